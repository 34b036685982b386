"""The controller as a process. Its clock is the test's, so that nothing here is timed."""

import math
import signal

import numpy as np
import pytest
from diagnostic_msgs.msg import DiagnosticStatus
from geometry_msgs.msg import Twist, TwistStamped
from std_msgs.msg import Float64, Float64MultiArray, String

from ct_adapt import Posterior
from rigs.played import LIMIT, LTI, SAFE, Robot

POSTERIOR, DT = LTI["posterior"], Robot.dt


def test_it_shows_but_sends_nothing_until_it_has_limits_and_is_activated(ros):
    robot = Robot(ros, safe_command="")
    expected = Posterior.load(POSTERIOR).controller().step(np.array([0.1, 0.0]))
    assert robot.step([0.1, 0.0]) == pytest.approx(expected[0])
    assert not ros.transition("controller", "activate")
    assert "without safe_command" in robot.process.output
    robot.step([0.1, 0.0])
    assert robot.process.stop() == 0
    ros.spin(0.2)
    assert robot.commands == []


def test_it_runs_the_certified_controller_about_a_reference(ros):
    robot = Robot(ros, reference=[1, 0], autostart=True)
    posterior, random = Posterior.load(POSTERIOR), np.random.default_rng(0)
    controller, problem, x = posterior.controller(), posterior.problem, np.array([1.0, 0.0])
    for _ in range(35):
        u = robot.step(x)
        assert u == pytest.approx(controller.step(x - [1, 0])[0], abs=1e-9)
        robot.wait_for(u)
        x = problem.A @ x + problem.B @ [u] + random.normal(0, 0.02, 2)
    verdicts = ros.listen("controller/monitor", String, latched=True)
    ros.wait(lambda: any(verdict.data == "certified" for verdict in verdicts))
    certificates = ros.listen("controller/certificate", DiagnosticStatus, latched=True)
    ros.wait(lambda: certificates)
    assert f"{posterior.running_bound:.4g}" in certificates[0].message


def test_the_safe_command_goes_out_within_a_period_of_the_timeout_and_it_recovers(ros):
    robot = Robot(ros, autostart=True, state_timeout=0.3)
    robot.wait_for(robot.step([0.1, 0.0]))
    last_state = robot.t
    robot.tick(0.29)
    ros.spin(0.3)
    assert robot.commands[-1].data[0] != SAFE
    robot.tick(0.01 + DT / 2)
    robot.wait_for(SAFE)
    ros.wait(lambda: robot.intended[-1].effort[0] == SAFE)
    assert ros.seconds(robot.intended[-1]) <= last_state + 0.3 + DT
    ros.status("controller", "stale input")
    assert robot.step([0.1, 0.0], dt=DT / 2) != SAFE


@pytest.mark.parametrize("use_sim_time", [False, True])
def test_with_no_clock_the_safe_command_follows_a_state_but_never_leads(ros, use_sim_time):
    ros.start("controller", **LTI, autostart=True, use_sim_time=use_sim_time)
    commands = ros.listen("command", Float64MultiArray)
    ros.status("controller", "no topic carries state/x0/position")
    assert commands == []
    ros.publisher("state").publish(ros.joints(1, ["x0", "x1"], position=[0.1, 0]))
    ros.wait(lambda: any(m.data[0] != SAFE for m in commands) and commands[-1].data[0] == SAFE)


@pytest.mark.parametrize("ending", ["deactivate", "shutdown", signal.SIGINT, signal.SIGTERM])
def test_the_safe_command_is_the_last_word(ros, ending):
    robot = Robot(ros, state_timeout=60)
    robot.step([0.1, 0.0])
    assert ros.transition("controller", "activate")
    robot.wait_for(robot.step([0.1, 0.0]))
    if isinstance(ending, str):
        assert ros.transition("controller", ending)
        robot.send([0.1, 0.0])
    else:
        robot.process.send_signal(ending)  # twice, as `ros2 launch` may
        assert robot.process.stop(ending) == 0
    robot.wait_for(SAFE)
    ros.spin(0.2)
    ros.wait(lambda: [message.data[0] for message in robot.commands[-8:]] == [SAFE] * 8)
    assert robot.commands[-1].data[0] == SAFE


def test_no_command_is_nan_or_beyond_its_limits(ros):
    robot, random = Robot(ros, autostart=True, error_limit=1e12), np.random.default_rng(1)
    values = [0.0, 0.1, -3.0, 1e6, -1e11, 1e308, -1e308, math.nan, math.inf, 5e-324]
    for _ in range(400):
        gap = random.choice([DT] * 20 + [0, 1e-6, -0.05, -3, 50])
        robot.send(random.choice(values, random.choice([2, 2, 2, 2, 1, 0])), gap)
    ros.status("controller", "dropped")
    sent = [m.data[0] for m in robot.commands]
    assert len(set(sent)) > 2
    assert all(abs(command) <= LIMIT for command in sent)
    assert robot.process.poll() is None


def test_a_motor_delay_past_the_margin_ends_in_the_safe_command(ros):
    robot, posterior = Robot(ros, autostart=True, error_limit=1e3), Posterior.load(POSTERIOR)
    pending, x = [0.0] * (posterior.delay_margin + 1), np.array([0.05, 0.0])
    while pending[-1] != SAFE and robot.t < 120:
        pending.append(robot.step(x))
        x = posterior.problem.A @ x + posterior.problem.B @ [pending.pop(0)]
    assert pending[-1] == SAFE
    ros.status("controller", "loop unstable")


def test_states_at_another_rate_get_the_safe_command(ros):
    robot = Robot(ros, autostart=True)
    assert [robot.step([0.1, 0.0], dt=2 * DT) for _ in range(8)][-1] == SAFE
    ros.status("controller", "states arrive every 0.2 s, not every 0.1 s")


def test_a_reference_topic_is_awaited_and_then_held(ros):
    robot = Robot(ros, autostart=True, references=["goal/data", ""])
    assert robot.step([1.0, 0.0]) == pytest.approx(0)
    ros.status("controller", "no reference yet")
    wanted = ros.listen("controller/reference")
    ros.publisher("goal", Float64).publish(Float64(data=1.2))
    ros.spin(0.3)
    assert all(robot.step([1.0, 0.0]) > 0 for _ in range(25))
    ros.wait(lambda: wanted[-1].position[0] == pytest.approx(1.2))


@pytest.mark.parametrize(
    ("command_type", "kind", "read"),
    [
        ("float64", Float64, lambda m: m.data),
        ("twist", Twist, lambda m: m.angular.z),
        ("twist_stamped", TwistStamped, lambda m: m.twist.angular.z),
    ],
)
@pytest.mark.slow
def test_each_message_type_carries_the_command(ros, command_type, kind, read):
    outputs = {"command_topics": ["motor"], "command_names": ["angular/z"]}
    robot = Robot(ros, autostart=True, command_type=command_type, **outputs)
    messages = ros.listen("motor", kind)
    command = robot.step([0.1, 0.0])
    ros.wait(lambda: messages and read(messages[-1]) == command)
    assert robot.process.stop() == 0
    ros.wait(lambda: read(messages[-1]) == SAFE)
