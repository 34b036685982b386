"""Hands JointTrajectory messages to the controller's motion."""

from collections.abc import Callable, Sequence

import numpy as np
from trajectory_msgs.msg import JointTrajectory

from ct_adapt.control.references.trajectory import Trajectory
from ct_adapt.errors import InputError
from ct_adapt.nodes.base import ManagedNode
from ct_adapt.scenarios.settings import ControllerNodeSettings


class TrajectoryInput:
    """Subscribes to `trajectory_topic`. A refusal is logged, and becomes the motion's `problem`."""

    def __init__(
        self,
        node: ManagedNode[ControllerNodeSettings],
        motion: Trajectory,
        commands: Sequence[str],
        is_commanding: Callable[[], bool],
    ) -> None:
        self._node, self._motion, self._is_commanding = node, motion, is_commanding
        self._joints = node.settings.trajectory_joints or tuple(commands)
        if not len(set(self._joints)) == len(self._joints) == len(commands):
            raise InputError(f"trajectory_joints must hold {len(commands)} different names")
        subscription = node.create_subscription(
            JointTrajectory, node.settings.trajectory_topic, self._receive, 10
        )
        node.on_release.callback(node.destroy_subscription, subscription)

    def _receive(self, message: JointTrajectory) -> None:
        try:
            self._follow(message)
        except InputError as error:
            self._motion.problem = f"the latest trajectory was refused: {error}"
            self._node.get_logger().warning(self._motion.problem)

    def _follow(self, message: JointTrajectory) -> None:
        points, names = message.points, list(message.joint_names)
        if not self._is_commanding():
            raise InputError("the controller is not commanding the robot")
        if not points:
            self._motion.stop()
            return
        if missing := [joint for joint in self._joints if names.count(joint) != 1]:
            raise InputError(f"it must name {' and '.join(missing)} once")
        if any(len(point.positions) != len(names) for point in points):
            raise InputError("each waypoint needs a position for each joint")
        columns, stamp = [names.index(joint) for joint in self._joints], message.header.stamp
        times = [p.time_from_start.sec + p.time_from_start.nanosec / 1e9 for p in points]
        positions, velocities = np.array([point.positions for point in points])[:, columns], None
        if all(len(point.velocities) == len(names) for point in points):
            velocities = np.array([point.velocities for point in points])[:, columns]
        self._motion.follow(stamp.sec + stamp.nanosec / 1e9 or None, times, positions, velocities)
