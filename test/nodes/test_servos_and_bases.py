"""The guides for servos and bases: the files of `init`, run by real nodes on played drivers."""

import shutil
import signal

import numpy as np
import pytest
import yaml
from geometry_msgs.msg import Twist, TwistStamped
from rclpy.qos import qos_profile_sensor_data
from std_msgs.msg import Float64MultiArray, String
from trajectory_msgs.msg import JointTrajectory

from ct_adapt.cli import main
from rigs.arms import SIX_JOINTS
from rigs.drivers import Base, Servos, start_node
from rigs.pages import blocks, run_commands

PATIENT = {"state_timeout": 60.0}  # so that no test depends on the machine's speed


def rms(values):
    return np.sqrt(np.mean(np.square(values)))


def section(page, name):
    return next(v[name] for v in map(yaml.safe_load, blocks(page, "yaml")) if name in v)


def test_an_arm_learns_keeps_it_gets_a_promise_and_outlives_its_predictor(ros, tmp_path):
    guide, folder = "guides/servos.md", tmp_path / "my_arm"
    shutil.copy(SIX_JOINTS, tmp_path / "my_arm.urdf")
    run_commands(guide, tmp_path, only=slice(1))
    joints = section(guide, "forward_position_controller")["ros__parameters"]["joints"]
    assert section(guide, "moveit_simple_controller_manager")["controller"]["joints"] == joints
    topics = "/joint_states", "/forward_position_controller/commands"
    predictor = start_node(ros, "predictor", folder)
    controller = start_node(ros, "controller", folder, *topics, **PATIENT)
    arm = Servos(ros, joints, 50, topics[1][1:])
    verdicts = ros.listen("controller/monitor", String, latched=True)
    trajectories = ros.publisher("joint_trajectory", JointTrajectory)

    def swing(seconds):
        """Return the errors and the corrections, (samples, joints)."""
        arm.run(0.1)
        trajectories.publish(arm.swings(seconds))
        ros.spin(0.2)
        state, reference, command = arm.run(seconds)
        assert np.ptp(reference, axis=0) == pytest.approx(0.5, abs=0.02)
        return state - reference, command - reference

    assert arm.activate()
    with ros.recording("controller/promised", tmp_path / "work"):
        first, _ = swing(21)
    assert "no promise" in verdicts[-1].data
    assert "pan" in run_commands(guide, tmp_path, only=slice(-1, None))

    assert predictor.stop() == 0
    predictor = start_node(ros, "predictor", folder)
    assert "resuming from" in predictor.output
    assert ros.call("predictor/freeze").success
    assert controller.stop() == 0
    start_node(ros, "controller", folder, *topics, **PATIENT)
    arm.reconnect()
    assert arm.activate()
    kept, _ = swing(11)
    ros.wait(lambda: verdicts[-1].data == "certified", 10)

    predictor.stop(signal.SIGKILL)
    arm.awaits_predictor = False
    direct, corrections = (rms(values[100:]) for values in swing(4))
    ros.status("controller", "not adapting: predictions are stale")
    assert corrections < 1e-6
    assert rms(first[250:500]) < 0.15 * direct
    assert rms(kept[50:150]) < 0.15 * direct  # it is frozen, so this was learned before


def test_a_base_learns_its_slip_from_the_imu_and_stops_when_told_or_not_told(ros, tmp_path):
    guide, folder = "guides/base.md", tmp_path / "my_base"
    run_commands(guide, tmp_path, only=slice(1))
    topics = "/diff_drive_controller/cmd_vel", "/diff_drive_controller/odom", "/imu/data"
    start_node(ros, "predictor", folder)
    start_node(ros, "controller", folder, *topics, **PATIENT)
    base = Base(ros, 50, topics[0][1:], odom_topic=topics[1][1:])
    assert base.activate()

    def drive(publisher, seconds, size=1.0):
        def send():
            message = publisher.msg_type()
            twist = getattr(message, "twist", message)
            twist.linear.x = size * (0.3 + 0.15 * np.sin(1.1 * base.t))
            twist.angular.z = size * 0.8 * np.sin(0.9 * base.t)
            publisher.publish(message)

        return base.run(seconds, send)

    nav2 = ros.publisher("cmd_vel", TwistStamped)
    with ros.recording("controller/promised", tmp_path / "work"):
        state, reference, _ = drive(nav2, 21)[:, 400:]
    assert rms((state - reference)[:, 1]) < 0.1 * rms(reference[:, 1])  # it slips by 0.25
    assert "rad/s" in run_commands(guide, tmp_path, only=slice(-1, None))
    assert not drive(nav2, 1.5, size=0.0)[2, -25:].any()

    ros.node.destroy_publisher(nav2)
    ros.spin(0.5)
    joystick = ros.publisher("cmd_vel", Twist, qos_profile_sensor_data)
    assert drive(joystick, 1)[0, -1, 0] > 0.1
    assert not base.run(1.5)[2, -20:].any()


def two_joints(ros, folder, command, rate=50, **settings):
    arguments = ["--command", command, "--joints", "pan,lift", "--rate", rate, "--out", folder]
    assert not main(["init", *map(str, [SIX_JOINTS, *arguments])])
    return start_node(ros, "controller", folder, "/joint_states", **PATIENT, **settings)


@pytest.mark.parametrize("command", ["position", "velocity"])
@pytest.mark.slow
def test_streamed_targets_are_followed_within_the_limits(ros, tmp_path, command):
    is_position = command == "position"
    output = {"command_type": "joint_trajectory"} if is_position else {}
    two_joints(ros, tmp_path, command, **output)
    kind = JointTrajectory if is_position else Float64MultiArray
    arm = Servos(ros, ["pan", "lift"], 50, kind=kind, takes_velocities=not is_position)
    arm.awaits_predictor = False
    targets = ros.publisher("joint_targets", Float64MultiArray)
    targets.publish(Float64MultiArray(data=[2.0, 2.0]))
    ros.status("controller", "refused: the controller is not commanding")
    assert arm.activate()
    arm.run(0.1)
    for bad, cause in (([np.nan, 0.0], "holds a NaN"), ([1.0], "has shape")):
        targets.publish(Float64MultiArray(data=bad))
        ros.status("controller", f"refused: the target {cause}")
    ros.node.destroy_publisher(targets)
    ros.spin(0.5)
    leader, far = ros.publisher("joint_targets"), ros.joints(0, ["lift", "pan"], position=[9, 0])
    state, reference, _ = arm.run(4, lambda: leader.publish(far))
    assert reference[0] == pytest.approx(0.3, abs=0.03)
    assert reference.max() <= 2.2
    assert np.abs(np.diff(reference, axis=0)).max() <= 2.5 * arm.dt
    assert state[-1] == pytest.approx([0, 2.2], abs=0.03)


def test_states_at_another_rate_name_the_rate_to_set(ros, tmp_path):
    controller = two_joints(ros, tmp_path, "position", rate=100)
    arm = Servos(ros, ["pan", "lift"], 50)
    assert not arm.activate()
    assert "set control_rate to about 50" in controller.output
    assert not arm.commands
