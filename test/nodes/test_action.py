"""FollowJointTrajectory, with a real action client. It needs control_msgs."""

import numpy as np
import pytest
from action_msgs.msg import GoalStatus
from rclpy.action import ActionClient
from rclpy.duration import Duration
from trajectory_msgs.msg import JointTrajectory

from ct_adapt.cli import main
from rigs.arms import SIX_JOINTS
from rigs.drivers import Servos, start_node

FollowJointTrajectory = pytest.importorskip("control_msgs.action").FollowJointTrajectory
JointTolerance = pytest.importorskip("control_msgs.msg").JointTolerance
Result = FollowJointTrajectory.Result


class Planner:
    """Sends goals to a controller of two servos, which pass their commands through."""

    def __init__(self, ros, folder):
        options = ["--command", "position", "--joints", "pan,lift", "--rate", "50"]
        main(["init", str(SIX_JOINTS), *options, "--out", str(folder)])
        self.process = start_node(ros, "controller", folder, "/joint_states", state_timeout=60.0)
        self.ros, self.arm, self.feedback = ros, Servos(ros, ["pan", "lift"], 50), []
        self.arm.awaits_predictor = False
        name = "controller/follow_joint_trajectory"
        self.client = ActionClient(ros.node, FollowJointTrajectory, name)
        ros.wait(self.client.server_is_ready)
        ros.spin(0.3)

    def answer(self, future):
        self.ros.wait(future.done, 30)
        return future.result()

    def send(self, trajectory=None, **fields):
        goal = FollowJointTrajectory.Goal(trajectory=trajectory or self.arm.swings(2), **fields)
        return self.answer(self.client.send_goal_async(goal, self.feedback.append))

    def ending(self, handle):
        answer = self.answer(handle.get_result_async())
        return answer.status, answer.result.error_code, answer.result.error_string

    def is_at_rest(self):
        return not np.ptp(self.arm.run(1.0)[1, -10:], axis=0).any()


@pytest.fixture
def planner(ros, tmp_path):
    planner = Planner(ros, tmp_path)
    assert not planner.send().accepted  # while inactive
    assert planner.arm.activate()
    planner.arm.run(0.1)
    yield planner
    planner.client.destroy()


def test_a_goal_is_followed_with_feedback_and_a_bad_one_is_rejected(planner):
    arm, trajectory = planner.arm, planner.arm.swings(2)
    handle = planner.send(trajectory)
    for names in (["pan", "gripper"], ["pan", "pan"]):
        other = arm.swings(2)
        other.joint_names = names
        assert not planner.send(other).accepted
    for bad in (arm.swings(8, size=3.0), arm.swings(0.2), JointTrajectory(joint_names=arm.joints)):
        assert not planner.send(bad).accepted
    _, reference, _ = arm.run(2.5)
    assert planner.ending(handle) == (GoalStatus.STATUS_SUCCEEDED, Result.SUCCESSFUL, "reached")
    assert reference[49] == pytest.approx(trajectory.points[10].positions, abs=1e-6)
    assert 30 <= len(planner.feedback) <= 50
    shown = planner.feedback[8].feedback
    error = np.subtract(shown.desired.positions, shown.actual.positions)
    assert shown.joint_names == arm.joints
    assert list(shown.error.positions) == pytest.approx(error)
    assert error.min() > 0.05


def test_a_goal_is_pre_empted_cancelled_or_ended_by_the_topic(planner, ros):
    arm, first = planner.arm, planner.send()
    arm.run(0.5)
    second = planner.send()
    assert planner.ending(first)[:2] == (GoalStatus.STATUS_ABORTED, Result.INVALID_GOAL)
    arm.run(0.5)
    assert planner.answer(second.cancel_goal_async()).goals_canceling
    assert planner.ending(second)[0] == GoalStatus.STATUS_CANCELED
    assert planner.is_at_rest()

    third = planner.send()
    ros.publisher("joint_trajectory", JointTrajectory).publish(JointTrajectory())
    ros.spin(0.2)
    assert planner.is_at_rest()
    assert planner.ending(third)[0] == GoalStatus.STATUS_ABORTED


def test_tolerances_abort_a_goal(planner):
    tight = [JointTolerance(name="lift", position=1e-3)]
    handle = planner.send(path_tolerance=tight)
    assert planner.is_at_rest()
    status, code, text = planner.ending(handle)
    assert (status, code) == (GoalStatus.STATUS_ABORTED, Result.PATH_TOLERANCE_VIOLATED)
    assert "the position of lift" in text

    planner.arm.bodies[1].push = 0.05
    time = Duration(seconds=0.3).to_msg()
    handle = planner.send(goal_tolerance=tight, goal_time_tolerance=time)
    planner.arm.run(2.5)
    assert planner.ending(handle)[1] == Result.GOAL_TOLERANCE_VIOLATED


@pytest.mark.parametrize("mishap", ["blocked", "outage", "deactivate", "Ctrl-C"])
def test_whatever_stops_the_arm_ends_the_goal(planner, ros, mishap):
    arm = planner.arm
    result = planner.send(arm.swings(3, size=1.0)).get_result_async()
    arm.run(0.4)
    if mishap == "blocked":
        arm.bodies[0].wall = arm.state[0]
        for _ in range(60):
            arm.publish()
            arm.advance(arm.commands[-1].data)
            ros.spin(0.01)
    elif mishap == "outage":
        arm.t += 100
        for _ in range(12):
            arm.publish()
            ros.spin(0.02)
    elif mishap == "deactivate":
        assert ros.transition("controller", "deactivate")
    else:
        assert planner.process.stop() == 0
    assert planner.answer(result).status == GoalStatus.STATUS_ABORTED
