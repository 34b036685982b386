"""Tracking through the live nodes: in Gazebo, and on a robot that the test plays."""

import math
import os
import signal
import sys
from contextlib import ExitStack

import numpy as np
import pytest
from builtin_interfaces.msg import Duration
from std_msgs.msg import Float64MultiArray
from trajectory_msgs.msg import JointTrajectory, JointTrajectoryPoint

from ct_adapt import Network
from ct_adapt.plants.gazebo import GazeboMissingError
from ct_adapt.scenarios import processes
from ct_adapt.scenarios.file import load_scenario
from ct_adapt.trial.efforts import EffortRunner
from ct_adapt.trial.rig import open_rig
from ct_adapt.trial.settings import Setup
from rigs.played import PENDULUM, Pendulum
from rigs.played import PENDULUM_FILES as FILES


def trial_run(scenario, duration):
    setup = Setup(scenario)
    with ExitStack() as stack:
        try:
            rig = stack.enter_context(open_rig(setup.real, setup.controller.states))
        except GazeboMissingError as error:
            pytest.skip(str(error))
        runner = EffortRunner(setup, rig, *setup.stored())
        return runner.run(runner.controller("adaptive", setup.real, 0), setup.real, duration)


def start(ros, scenario, *topics, **plant_changes):
    """Start the scenario's nodes, the plant last; return them, and the messages on the topics."""
    plan = processes.simulation(scenario, ros.namespace, real_time_factor=0.0, **plant_changes)
    nodes, heard = {}, []
    for node in reversed(plan.nodes):
        if node.kind == "plant":
            heard = [ros.listen(topic) for topic in topics]
        arguments = plan.ros_arguments(node, ros.folder)
        nodes[node.name] = ros.spawn(sys.executable, "-m", "ct_adapt.nodes", node.kind, *arguments)
    return nodes, heard


@pytest.mark.slow
def test_the_nodes_send_the_very_commands_of_the_trial(ros):
    scenario = load_scenario("arm")
    expected = trial_run(scenario, 3.0).command
    nodes, (sent,) = start(ros, scenario, "command", duration=3.0, answer_timeout=60.0)
    ros.wait(lambda: nodes["plant"].poll() is not None)
    ros.spin(0.5)
    by_stamp = {m.header.stamp.sec * 10**9 + m.header.stamp.nanosec: m.effort for m in sent}
    found = [by_stamp[10**9 + k * 10**7] for k in range(300)]
    assert np.array(found) == pytest.approx(expected, abs=1e-6)


@pytest.mark.slow
def test_killing_the_predictor_leaves_the_loop_stable_and_diagnostics_say_so(ros):
    scenario = load_scenario("pendulum")
    trial_run(scenario, 0.01)
    nodes, (errors,) = start(ros, scenario, "controller/error")

    def error_over_next(samples):
        errors.clear()
        ros.wait(lambda: len(errors) >= samples)
        return math.sqrt(np.mean([message.position[0] ** 2 for message in errors]))

    error_over_next(500)
    assert error_over_next(200) < 0.004
    assert ros.status("controller")[1]["feed-forward"] == "adapting"
    nodes["predictor"].stop(signal.SIGKILL)
    ros.status("controller", "not adapting: predictions are stale")
    assert 0.01 < error_over_next(1000) < 0.1  # that of the frozen model
    assert ros.status("controller")[1]["safe command"] == "False"
    ros.status("plant", "no answer from predictor")

    ros.start("predictor", use_sim_time=True, **FILES)
    ros.status("controller", "feed-forward=adapting")
    error_over_next(600)
    assert error_over_next(200) < 0.004


def test_a_terminals_ctrl_c_ends_the_gazebo_plant_cleanly(ros):
    trial_run(load_scenario("pendulum"), 0.01)
    plant = ros.start("plant", system="gazebo", lock_step=True, prefix=["setsid"])
    states = ros.listen("state")
    ros.wait(lambda: len(states) > 100)
    os.killpg(plant.pid, signal.SIGINT)
    assert plant.wait(60) == 0, plant.output


def waypoints(names, *points):
    return JointTrajectory(
        joint_names=names,
        points=[
            JointTrajectoryPoint(positions=p, time_from_start=Duration(sec=t)) for t, p in points
        ],
    )


@pytest.mark.slow
def test_a_robot_follows_joint_trajectories_and_keeps_what_it_learned(ros, tmp_path):
    predictor = ros.start("predictor", save_path=str(tmp_path / "adapted.npz"), **FILES)
    robot = Pendulum(ros, trajectory_topic="trajectory")
    trajectories = ros.publisher("trajectory", JointTrajectory)
    samples = ros.listen("controller/sample", Float64MultiArray)

    def refuses(message, cause):
        trajectories.publish(message)
        ros.status("controller", f"refused: {cause}")

    robot.run(0.1)
    refuses(waypoints(["pivot"], (1, [1.0])), "the controller is not commanding the robot")
    assert {len(message.data) for message in samples} == {2}  # stamps alone: nothing was sent
    assert ros.transition("controller", "activate")
    robot.run(0.1)
    refuses(waypoints(["elbow"], (1, [1.0])), "it must name pivot once")
    refuses(waypoints(["pivot"], (1, [])), "each waypoint needs a position")
    refuses(waypoints(["pivot"], (1, [50.0])), "joint 1 would reach 50, outside its limits")

    trajectories.publish(waypoints(["other", "pivot"], (1, [9.0, -0.5]), (3, [9.0, 0.8])))
    ros.spin(0.3)
    robot.run(4.5)
    assert robot.position == pytest.approx(0.8, abs=0.01)  # frozen would hang 0.08 lower
    assert predictor.stop() == 0
    assert Network.load(tmp_path / "adapted.npz").adaptation


@pytest.mark.parametrize("jump", [2.0, -50.0], ids=["outage", "clock jumps back"])
@pytest.mark.parametrize(
    "motion", [{"trajectory_topic": "trajectory"}, {"sine_amplitude": [1.5]}], ids=["path", "sines"]
)
def test_a_break_in_the_states_ends_the_motion_where_the_robot_is(ros, motion, jump):
    robot = Pendulum(ros, autostart=True, **motion)
    wanted = ros.listen("controller/reference")
    robot.run(0.1)
    if "trajectory_topic" in motion:
        trajectories = ros.publisher("trajectory", JointTrajectory)
        trajectories.publish(waypoints(["pivot"], (4, [1.5])))
        ros.spin(0.3)
    robot.run(1.5)
    assert abs(robot.position) > 0.1
    robot.body.state[1] = 0.0
    robot.skip(jump)
    robot.run(0.2)
    assert np.ptp([message.position[0] for message in wanted[-20:]]) == 0
    assert wanted[-1].position[0] == pytest.approx(robot.position, abs=0.1)
    if "trajectory_topic" in motion:
        ros.status("controller", "interrupted the trajectory")
        robot.tick(1.0)
        ros.status("controller", "stale input")
        trajectories.publish(waypoints(["pivot"], (4, [0.0])))
        ros.status("controller", "refused: the controller is not commanding")


def test_awaiting_a_trajectory_it_holds_the_robot_where_it_finds_it(ros):
    robot = Pendulum(ros, start=1.0, trajectory_topic="trajectory")
    robot.run(0.02)
    assert ros.transition("controller", "activate")
    robot.run(1.0)
    assert robot.position == pytest.approx(1.0, abs=0.15)  # the frozen model lets it sag a little
    robot.body.state[:] = 0.3, 0.0  # it fell in an outage
    robot.skip(2.0)
    robot.run(1.0)
    assert robot.position == pytest.approx(0.3, abs=0.1)


def test_joints_that_are_given_no_velocity_have_it_derived(ros):
    robot = Pendulum(ros, autostart=True, sine_amplitude=[1.0], states=["state/pivot/position"])
    errors = ros.listen("controller/error")
    robot.run(2.0, sensor=lambda state: [state[0], math.nan])
    assert errors[-1].name == ["state/pivot/position", "state/pivot/velocity"]
    assert (np.abs([message.position for message in errors]).max(axis=0) < [0.15, 0.6]).all()
    assert abs(robot.position) > 0.05


def test_a_predictor_with_another_model_is_not_believed(ros, tmp_path):
    model = Network.load(FILES["model"])
    model.replace(biases=[bias * 1.01 for bias in model.biases]).save(tmp_path / "other.npz")
    ros.start("predictor", **{**FILES, "model": str(tmp_path / "other.npz")})
    robot = Pendulum(ros, autostart=True)
    robot.run(0.5)
    ros.status("predictor", "different models")
    ros.status("controller", "not adapting: no prediction yet")


@pytest.mark.parametrize(
    ("kind", "changes", "cause"),
    [
        ("controller", {"model": "", "trajectory_topic": "path"}, "needs a model"),
        ("predictor", {"law": "frozen"}, "law has no effect"),
    ],
)
def test_settings_that_would_do_nothing_are_refused(ros, kind, changes, cause):
    process = ros.start(
        kind, wait=False, **{**(PENDULUM if kind == "controller" else FILES), **changes}
    )
    assert process.wait(120) == processes.REFUSED
    assert cause in process.output
