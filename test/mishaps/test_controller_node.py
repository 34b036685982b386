"""Mishaps that only a real controller node can have."""

import math
import signal
import time

import numpy as np
import pytest
from geometry_msgs.msg import Twist, TwistStamped
from std_msgs.msg import Float64MultiArray

from ct_adapt import Network, certify
from ct_adapt.scenarios.processes import REFUSED
from rigs.played import LTI, PENDULUM_FILES, SAFE, Pendulum, Robot
from rigs.robots import posterior_of


def test_activation_needs_a_state_and_a_stop_leaves_the_arm_carried(ros):
    robot = Pendulum(ros, start=1.0, reference=[1.0, 0.0])
    assert not ros.transition("controller", "activate")
    assert "without a state" in robot.process.output
    assert robot.commands == []

    robot.is_held = True
    robot.run(0.05)
    assert ros.transition("controller", "activate")
    robot.is_held = False
    robot.run(2.5)
    ros.spin(0.2)
    robot.commands.clear()
    assert robot.process.stop(signal.SIGTERM) == 0
    ros.wait(lambda: len(robot.commands) >= 8)
    ros.spin(0.3)
    weight = robot.body.scale * robot.body.GRAVITY * math.sin(robot.position)
    assert [m.data[0] for m in robot.commands[-8:]] == pytest.approx([weight] * 8, abs=0.5)


def test_a_simulated_clock_that_stops_gets_the_fallback_at_the_timeout(ros):
    """Diagnostics come once a second, so counting them tells 0.3 s from 6 s."""
    robot = Robot(ros, autostart=True, lock_step=False)
    robot.step([0.1, 0.0])
    ros.wait(lambda: any(message.data[0] != SAFE for message in robot.commands))
    ros.statuses("controller").clear()
    robot.wait_for(SAFE)
    assert len(ros.statuses("controller")) < 5
    ros.status("controller", "stale input")


def test_a_second_controller_on_the_topic_is_refused_and_any_rival_is_named(ros):
    first = Robot(ros, autostart=True)
    second = ros.start("controller", "second", **LTI, use_sim_time=True, lock_step=True)
    ros.wait(lambda: first.state.get_subscription_count() == 2)

    def stream():
        first.tick(first.dt)
        first.state.publish(first.message([np.sin(first.t) / 20, 0.0]))

    ros.node.create_timer(0.02, stream)
    ros.status("second", "another node sends commands")
    assert not ros.transition("second", "activate")
    assert "another node sends commands on" in second.output
    assert "another node" not in ros.status("controller")[0]

    rival = ros.publisher("command", Float64MultiArray)
    ros.node.create_timer(0.05, lambda: rival.publish(Float64MultiArray(data=[4.0])))
    ros.status("controller", "not certified: another node sends commands")


def test_a_base_stops_when_cmd_vel_goes_silent_and_its_twists_carry_the_nodes_clock(ros, tmp_path):
    base = posterior_of("base")
    robot = {"robot_type": "base", "command_min": -1, "command_max": 1}
    certify(base.problem.replace(robot=robot), base.disturbances).save(tmp_path / "base.npz")
    ros.start(
        "controller",
        posterior=str(tmp_path / "base.npz"),
        states=["state/v/velocity", "state/w/velocity"],
        references=["cmd_vel/linear/x", "cmd_vel/angular/z"],
        command_type="twist_stamped",
        command_names=["linear/x", "angular/z"],
        state_timeout=60.0,
        autostart=True,
    )
    twists, wanted = ros.listen("command", TwistStamped), ros.listen("controller/reference")
    state, goal = ros.publisher("state"), ros.publisher("cmd_vel", Twist)
    forward, stamps = Twist(), iter(np.arange(5, 100, 0.02))  # the sensor's clock began at boot
    forward.linear.x = 0.5

    def drive(samples, is_commanded):
        for _ in range(samples):
            if is_commanded:
                goal.publish(forward)
            speed = wanted[-1].position[0] if wanted else 0.0
            state.publish(ros.joints(next(stamps), ["v", "w"], velocity=[speed, 0]))
            ros.spin(0.01)

    began = time.time()
    ros.wait(lambda: drive(10, True) or (wanted and wanted[-1].position[0] > 0.499))
    drive(60, False)
    ros.spin(0.3)
    assert twists[-1].twist.linear.x == pytest.approx(0, abs=1e-6)
    assert all(began - 1 < ros.seconds(twist) < time.time() for twist in twists)


def test_the_error_of_a_declared_angle_is_published_the_short_way(ros):
    robot = Robot(ros, angles=[0], reference=[3.1, 0.0])
    errors = ros.listen("controller/error")
    robot.step([-3.1, 0.0])
    ros.wait(lambda: errors)
    assert errors[0].position[0] == pytest.approx(2 * math.pi - 6.2)


def test_a_run_that_is_given_up_saves_what_was_learned_before_the_fault(ros, tmp_path):
    path = tmp_path / "adapted.npz"
    predictor = ros.start("predictor", save_path=str(path), **PENDULUM_FILES)
    robot = Pendulum(ros, autostart=True, sine_amplitude=[1.5])
    robot.run(2.0)
    ros.spin(0.3)
    assert ros.transition("predictor", "deactivate")
    good = dict(Network.load(path).adaptation)
    assert ros.transition("predictor", "cleanup")
    assert ros.transition("predictor", "configure")
    assert ros.transition("predictor", "activate")
    ros.spin(1.0)

    robot.run(0.3)
    robot.body.push = 15.0
    for _ in range(60):  # not all of these states are answered
        robot.send(robot.body.state)
        robot.body.advance(np.zeros(1), robot.dt)
    ros.status("controller", "error_limit")
    assert "reactivate to resume" in robot.process.output
    assert predictor.stop() == 0
    saved = Network.load(path).adaptation
    assert all(np.array_equal(saved[name], good[name]) for name in good)

    model = Network.load(PENDULUM_FILES["model"])
    other = model.replace(weights=[*model.weights[:-1], 2 * model.weights[-1]])
    other.save(tmp_path / "other.npz")
    files = {**PENDULUM_FILES, "model": str(tmp_path / "other.npz")}
    refused = ros.start("predictor", "other", wait=False, save_path=str(path), **files)
    assert refused.wait(120) == REFUSED
    assert "was not adapted from" in refused.output
