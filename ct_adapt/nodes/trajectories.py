"""Hands trajectories and streamed joint targets to the controller's motion."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from rclpy.qos import QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import JointState
from std_msgs.msg import Float64MultiArray
from trajectory_msgs.msg import JointTrajectory

from ct_adapt.arrays import Array
from ct_adapt.control.references.targets import TrajectoryOrTargets
from ct_adapt.errors import InputError
from ct_adapt.nodes.base import ManagedNode
from ct_adapt.nodes.inputs import chosen_type, subscription_if_free
from ct_adapt.scenarios.settings import ControllerNodeSettings

_TARGET_TYPES = {
    "sensor_msgs/msg/JointState": JointState,
    "std_msgs/msg/Float64MultiArray": Float64MultiArray,
}


class JointInputs:
    """Subscribes to `trajectory_topic` and `target_topic`.

    A refusal is logged, and becomes the motion's `problem`.
    """

    def __init__(
        self,
        node: ManagedNode[ControllerNodeSettings],
        motion: TrajectoryOrTargets,
        commands: Sequence[str],
        is_commanding: Callable[[], bool],
    ) -> None:
        self._node, self.motion, self.is_commanding = node, motion, is_commanding
        self.joints = node.settings.trajectory_joints or tuple(commands)
        if not len(set(self.joints)) == len(self.joints) == len(commands):
            raise InputError(f"trajectory_joints must hold {len(commands)} different names")
        self._subscriptions: dict[str, Any] = {}
        self._target_type = ""
        node.on_release.callback(self._close)
        self._subscribe(node.settings.trajectory_topic, JointTrajectory, self._on_trajectory, True)
        self.connect()

    def connect(self) -> None:
        """Follow the graph, for the targets' type and for publishers that are best-effort."""
        settings = self._node.settings
        for topic in filter(None, (settings.trajectory_topic, settings.target_topic)):
            found = self._node.get_publishers_info_by_topic(self._node.resolve_topic_name(topic))
            if not found:
                continue
            is_reliable = {p.qos_profile.reliability for p in found} == {ReliabilityPolicy.RELIABLE}
            if topic == settings.trajectory_topic:
                self._subscribe(topic, JointTrajectory, self._on_trajectory, is_reliable)
                continue
            self._target_type = chosen_type(found, self._target_type)
            if kind := _TARGET_TYPES.get(self._target_type):
                self._subscribe(topic, kind, self._on_target, is_reliable)
            else:
                self.motion.problem = f"{topic} must carry {' or '.join(_TARGET_TYPES)}"

    @contextmanager
    def refusals(self, what: str) -> Iterator[None]:
        """Report an InputError as the reason why a trajectory, a goal or a target was refused."""
        try:
            yield
        except InputError as error:
            self.motion.problem = f"the latest {what} was refused: {error}"
            self._node.get_logger().warning(self.motion.problem, throttle_duration_sec=0.2)

    def check_commanding(self) -> None:
        """Refuse any motion while the robot is not ours to move."""
        if not self.is_commanding():
            raise InputError("the controller is not commanding the robot")

    def waypoints(self, message: JointTrajectory) -> tuple[Any, ...]:
        """Return the arguments of `Trajectory.follow`, in our joints' order."""
        points, stamp, names = message.points, message.header.stamp, list(message.joint_names)
        columns = self._columns(names)
        positions, velocities, accelerations = (
            _table(points, field, len(names), columns)
            for field in ("positions", "velocities", "accelerations")
        )
        if positions is None:
            raise InputError("each waypoint needs a position for each joint")
        times = [seconds(point.time_from_start) for point in points]
        return seconds(stamp) or None, times, positions, velocities, accelerations

    def _on_trajectory(self, message: JointTrajectory) -> None:
        with self.refusals("trajectory"):
            self.check_commanding()
            if message.points:
                self.motion.hear(*self.waypoints(message))
            else:
                self.motion.stop()

    def _on_target(self, message: JointState | Float64MultiArray) -> None:
        with self.refusals("target"):
            self.check_commanding()
            if isinstance(message, Float64MultiArray):
                self.motion.target(message.data)
            elif len(message.position) != len(message.name):
                raise InputError("it needs a position for each name")
            else:
                self.motion.target([message.position[i] for i in self._columns(message.name)])

    def _columns(self, names: list[str]) -> list[int]:
        if missing := [joint for joint in self.joints if names.count(joint) != 1]:
            raise InputError(f"it must name {' and '.join(missing)} once")
        return [names.index(joint) for joint in self.joints]

    def _subscribe(self, topic: str, kind: type, receive: Any, is_reliable: bool) -> None:
        reliability = ReliabilityPolicy.RELIABLE if is_reliable else ReliabilityPolicy.BEST_EFFORT
        if present := self._subscriptions.get(topic):
            if (present.msg_type, present.qos_profile.reliability) == (kind, reliability):
                return
            self._node.destroy_subscription(self._subscriptions.pop(topic))
        qos = QoSProfile(depth=10, reliability=reliability)
        if subscription := subscription_if_free(self._node, kind, topic, receive, qos):
            self._subscriptions[topic] = subscription

    def _close(self) -> None:
        for subscription in self._subscriptions.values():
            self._node.destroy_subscription(subscription)


def seconds(time: Any) -> float:
    """Return a ROS time or duration in seconds."""
    return time.sec + time.nanosec / 1e9


def _table(points: Sequence[Any], field: str, width: int, columns: list[int]) -> Array | None:
    """Return one field (points, columns) of all waypoints, or None if any leaves it empty."""
    rows = [getattr(point, field) for point in points]
    lengths = set(map(len, rows))
    if lengths - {0, width}:
        raise InputError(f"a waypoint's {field} must be as many as the joint names")
    return (
        np.frombuffer(b"".join(rows)).reshape(-1, width)[:, columns] if lengths == {width} else None
    )
