"""Sends a command vector in the message type that the robot takes."""

import math
import time
from array import array
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

from geometry_msgs.msg import Twist, TwistStamped
from rclpy.duration import Duration
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import JointState
from std_msgs.msg import Float64, Float64MultiArray
from trajectory_msgs.msg import JointTrajectory, JointTrajectoryPoint

from ct_adapt.arrays import Array
from ct_adapt.errors import InputError
from ct_adapt.nodes.base import ManagedNode
from ct_adapt.nodes.inputs import possible_topics
from ct_adapt.robot import PositionJoints
from ct_adapt.scenarios.settings import ControllerNodeSettings
from ct_adapt.sls.problem import Problem

_MESSAGES = {
    "float64_array": Float64MultiArray,
    "float64": Float64,
    "twist": Twist,
    "twist_stamped": TwistStamped,
    "joint_trajectory": JointTrajectory,
    "joint_state": JointState,
}
_DELIVERY_TIME = Duration(seconds=0.5)
_RIVAL_MEMORY = 1.0  # s for which another node's command counts
_OWN_MEMORY = 4096  # commands, which may still be on their way back to us


def _refuse_own_input(node: ManagedNode[ControllerNodeSettings]) -> None:
    """A controller that followed its own corrected commands would run away."""
    settings, resolve = node.settings, node.resolve_topic_name
    inputs = {resolve(t) for t in (settings.trajectory_topic, settings.target_topic) if t}
    for signal in filter(None, settings.references):
        inputs.update(possible_topics(node, signal))
    for topic in inputs.intersection(map(resolve, settings.command_topics)):
        raise InputError(f"the controller follows {topic}, so command_topics must name another")


class CommandOutput:
    """The controller's only way to a robot."""

    def __init__(
        self, node: ManagedNode[ControllerNodeSettings], names: Sequence[str], problem: Problem
    ) -> None:
        self._node, settings = node, node.settings
        kind = _MESSAGES[settings.command_type]
        if kind is JointTrajectory and not isinstance(problem.robot, PositionJoints):
            raise InputError("command_type joint_trajectory needs the robot_type position_joints")
        _refuse_own_input(node)
        self._publishers = [node.add_publisher(kind, topic, 1) for topic in settings.command_topics]
        self._message: Any = kind()
        self._stamp = self._message.header.stamp if hasattr(self._message, "header") else None
        self._sent: deque[list[float]] = deque(maxlen=_OWN_MEMORY)
        self._listeners: dict[int, Any] = {}
        self._rival_topic, self._rival_heard_at = "", -math.inf
        node.on_release.callback(self._stop_listening)
        self._names = list(names)
        self._twist_fields = []
        if kind is JointState:
            self._message.name = list(names)
            self._message.header.frame_id = node.get_name()  # the answer to a plant in lock-step
        elif kind in (Twist, TwistStamped):
            self._twist_fields = self._fields_of(self._message)
        elif kind is JointTrajectory:  # one waypoint, a period ahead; a stamp of zero means now
            due = Duration(seconds=problem.dt).to_msg()
            self._message.points = [JointTrajectoryPoint(time_from_start=due)]
            self._message.joint_names, self._stamp = list(names), None

    def send(self, stamp_ns: int, command: Array) -> None:
        """Publish the command (nu,) that answers the state with this stamp."""
        message, values = self._message, command.tolist()
        self._sent.append(values)
        if isinstance(message, TwistStamped):  # a base times out by comparing it with its own clock
            stamp_ns = self._node.now_ns()
        if isinstance(message, Float64):
            for publisher, message.data in zip(self._publishers, values, strict=True):
                publisher.publish(message)
            return
        if self._stamp is not None:
            self._stamp.sec, self._stamp.nanosec = divmod(stamp_ns, 10**9)
        if self._twist_fields:
            for (vector, axis), value in zip(self._twist_fields, values, strict=True):
                setattr(vector, axis, value)
        elif isinstance(message, JointState):
            message.effort = array("d", values)
        elif isinstance(message, JointTrajectory):
            message.points[0].positions = array("d", values)
        else:
            message.data = array("d", values)
        self._publishers[0].publish(message)

    def wait_until_delivered(self) -> None:
        """Give the last command time to arrive before its publisher goes away."""
        for publisher in self._publishers:
            publisher.wait_for_all_acked(_DELIVERY_TIME)

    def rival(self) -> str | None:
        """Say so if another node has lately sent a command on one of our topics."""
        if time.monotonic() - self._rival_heard_at > _RIVAL_MEMORY:
            return None
        return f"another node sends commands on {self._rival_topic}"

    def listen_for_rivals(self) -> None:
        """Subscribe to each of our topics that has gained another publisher. Call it often."""
        for place, publisher in enumerate(self._publishers):
            topic = publisher.topic_name
            if place not in self._listeners and self._node.count_publishers(topic) > 1:
                self._listeners[place] = self._node.create_subscription(
                    type(self._message), topic, self._listener(place), qos_profile_sensor_data
                )

    def _listener(self, place: int) -> Callable[[Any], None]:
        def hear(message: Any) -> None:
            if isinstance(message, Float64):
                is_ours = any(values[place] == message.data for values in reversed(self._sent))
            else:
                is_ours = self._values_of(message) in reversed(self._sent)
            if not is_ours:
                self._rival_topic = self._publishers[place].topic_name
                self._rival_heard_at = time.monotonic()

        return hear

    def _values_of(self, message: Any) -> list[float]:
        if self._twist_fields:
            return [getattr(vector, axis) for vector, axis in self._fields_of(message)]
        if isinstance(message, JointTrajectory):
            return [position for point in message.points for position in point.positions]
        return list(message.effort if isinstance(message, JointState) else message.data)

    def _fields_of(self, message: Any) -> list[tuple[Any, str]]:
        twist = message if isinstance(message, Twist) else message.twist
        return [(getattr(twist, part), axis) for part, axis in (n.split("/") for n in self._names)]

    def _stop_listening(self) -> None:
        for subscription in self._listeners.values():
            self._node.destroy_subscription(subscription)
