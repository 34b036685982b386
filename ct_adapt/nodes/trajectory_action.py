"""The FollowJointTrajectory action, through which MoveIt executes. It needs control_msgs."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from control_msgs.action import FollowJointTrajectory
from rclpy.action import ActionServer, CancelResponse, GoalResponse
from rclpy.duration import Duration
from rclpy.task import Future
from trajectory_msgs.msg import JointTrajectoryPoint

from ct_adapt.arrays import Array
from ct_adapt.control.loop import ControlLoop
from ct_adapt.control.references.goals import Code, Goal, JointTolerance, Outcome, Tolerances
from ct_adapt.errors import InputError
from ct_adapt.nodes.base import ManagedNode
from ct_adapt.nodes.trajectories import JointInputs, seconds
from ct_adapt.scenarios.settings import ControllerNodeSettings
from ct_adapt.settings import one_or_each

FEEDBACK_PERIOD = 0.05  # s, as joint_trajectory_controller's
GOAL_SHARE = 0.25  # of `error_limit`: the default goal tolerance


class TrajectoryAction:
    """Serves one goal at a time on ~/follow_joint_trajectory.

    It lasts as long as its node, so that a client can fetch its result after a cleanup.
    """

    def __init__(self, node: ManagedNode[ControllerNodeSettings]) -> None:
        self._node = node
        self._inputs: JointInputs | None = None
        self._accepted: Goal | None = None
        self._active: tuple[Goal, Any] | None = None  # with its handle
        self._results: dict[bytes, Future] = {}  # by goal id, until they are handed to rclpy
        self._feedback_at = -math.inf
        self._server = ActionServer(
            node,
            FollowJointTrajectory,
            "~/follow_joint_trajectory",
            self._result,
            goal_callback=self._on_goal,
            handle_accepted_callback=self._on_accepted,
            cancel_callback=lambda _: CancelResponse.ACCEPT,
        )

    @property
    def owes_result(self) -> bool:
        """Whether a goal's result has yet to be handed to rclpy."""
        return bool(self._results)

    def attach(self, inputs: JointInputs, loop: ControlLoop) -> None:
        """Serve this loop until the node's cleanup."""
        settings, joints = self._node.settings, len(inputs.joints)
        path, goal = np.full((2, 2, joints), math.inf)
        goal[0] = GOAL_SHARE * loop.envelope.error_limit[:joints]
        for table, name in ((path, "path_tolerance"), (goal, "goal_tolerance")):
            if given := getattr(settings, name):
                table[0] = one_or_each(name, given, joints)
        self._defaults = Tolerances(path, goal, settings.goal_time)
        self._inputs, self._robot = inputs, loop.robot
        self._node.on_release.callback(setattr, self, "_inputs", None)

    def poll(self) -> None:
        """End a goal that its client has cancelled."""
        if self._active and self._active[1].is_cancel_requested:
            self._finish(Outcome(Code.SUCCESSFUL, "cancelled"))

    def observe(self, stamp_ns: int, state: Array, reference: Array) -> None:
        """Judge the goal at a sample that was commanded, and send feedback now and then."""
        if not self._active:
            return
        (goal, handle), t = self._active, stamp_ns / 1e9
        if outcome := goal.judge(t, state, reference):
            self._finish(outcome)
        elif abs(t - self._feedback_at) > FEEDBACK_PERIOD - 1e-6:
            self._feedback_at = t
            handle.publish_feedback(self._feedback(stamp_ns, t - goal.plan.stamp, state, reference))

    def abort(self, reason: str) -> None:
        """End the goal, if there is one, and brake."""
        self._finish(Outcome(Code.INVALID_GOAL, reason))

    def destroy(self) -> None:
        """Close the server."""
        self._server.destroy()

    def _on_goal(self, request: Any) -> GoalResponse:
        self._accepted = None
        if inputs := self._inputs:
            with inputs.refusals("goal"):
                self._accepted = self._checked(inputs, request)
        return GoalResponse.ACCEPT if self._accepted else GoalResponse.REJECT

    def _checked(self, inputs: JointInputs, request: Any) -> Goal:
        """Refuse what we would only do in part, since success would then be untrue."""
        inputs.check_commanding()
        trajectory, joints = request.trajectory, inputs.joints
        if others := [name for name in trajectory.joint_names if name not in joints]:
            raise InputError(f"this controller does not move {others[0]!r}")
        if request.multi_dof_trajectory.points or not trajectory.points:
            raise InputError("it must have waypoints in `trajectory`, and only there")
        tolerances = self._defaults.updated(
            joints,
            _tolerances(request.path_tolerance),
            _tolerances(request.goal_tolerance),
            seconds(request.goal_time_tolerance),
        )
        plan = inputs.motion.planned(*inputs.waypoints(trajectory))
        return Goal(inputs.motion, plan, tolerances, self._robot, joints)

    def _on_accepted(self, handle: Any) -> None:
        """Begin the goal that `_on_goal` has just checked: no sample comes between the two."""
        assert self._accepted
        self._accepted.begin()
        self.abort("pre-empted by another goal")
        self._active, self._feedback_at = (self._accepted, handle), -math.inf
        self._results[bytes(handle.goal_id.uuid)] = Future(executor=self._node.executor)
        handle.execute()

    async def _result(self, handle: Any) -> Any:
        key = bytes(handle.goal_id.uuid)
        result = await self._results[key]
        del self._results[key]
        return result

    def _finish(self, outcome: Outcome) -> None:
        if not self._active:
            return
        (goal, handle), self._active = self._active, None
        goal.end()
        if handle.is_cancel_requested:
            handle.canceled()
        elif outcome.code is Code.SUCCESSFUL:
            handle.succeed()
        else:
            handle.abort()
            self._node.get_logger().warning(f"goal aborted: {outcome.text}")
        result = FollowJointTrajectory.Result(
            error_code=int(outcome.code), error_string=outcome.text
        )
        self._results[bytes(handle.goal_id.uuid)].set_result(result)

    def _feedback(self, stamp_ns: int, elapsed: float, state: Array, reference: Array) -> Any:
        assert self._inputs
        joints, since = self._inputs.joints, Duration(seconds=elapsed).to_msg()

        def point(values: Array) -> JointTrajectoryPoint:
            positions, velocities = np.split(values, [len(joints)])
            return JointTrajectoryPoint(
                positions=positions.tolist(), velocities=velocities.tolist(), time_from_start=since
            )

        feedback = FollowJointTrajectory.Feedback(
            joint_names=joints,
            desired=point(reference),
            actual=point(state),
            error=point(self._robot.difference(reference, state)),
        )
        feedback.header.stamp.sec, feedback.header.stamp.nanosec = divmod(stamp_ns, 10**9)
        return feedback


def _tolerances(messages: Sequence[Any]) -> list[JointTolerance]:
    return [JointTolerance(each.name, each.position, each.velocity) for each in messages]
