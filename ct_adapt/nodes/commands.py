"""Sends a command vector in the message type that the robot takes."""

from array import array
from collections.abc import Sequence
from typing import Any

from geometry_msgs.msg import Twist, TwistStamped
from rclpy.duration import Duration
from sensor_msgs.msg import JointState
from std_msgs.msg import Float64, Float64MultiArray

from ct_adapt.arrays import Array
from ct_adapt.errors import InputError, unknown_name
from ct_adapt.nodes.base import ManagedNode
from ct_adapt.scenarios.settings import ControllerNodeSettings

_MESSAGES = {
    "float64_array": Float64MultiArray,
    "float64": Float64,
    "twist": Twist,
    "twist_stamped": TwistStamped,
    "joint_state": JointState,
}
_TWIST_FIELDS = [f"{part}/{axis}" for part in ("linear", "angular") for axis in "xyz"]
_DELIVERY_TIME = Duration(seconds=0.5)


def command_names(settings: ControllerNodeSettings, count: int) -> tuple[str, ...]:
    """Return the names of the `count` commands, once the settings are seen to fit that count."""
    is_twist = settings.command_type.startswith("twist")
    topics = count if settings.command_type == "float64" else 1
    if not len(set(settings.command_topics)) == len(settings.command_topics) == topics:
        raise InputError(f"command_topics must name {topics} for {settings.command_type}")
    names = settings.command_names or (() if is_twist else tuple(f"u{i}" for i in range(count)))
    if not len(set(names)) == len(names) == count:
        raise InputError(f"command_names must hold {count} different names, one per command")
    for name in names:
        if is_twist and name not in _TWIST_FIELDS:
            raise unknown_name("twist field", name, _TWIST_FIELDS)
    return names


class CommandOutput:
    """The controller's only way to a robot."""

    def __init__(self, node: ManagedNode[ControllerNodeSettings], names: Sequence[str]) -> None:
        settings = node.settings
        kind = _MESSAGES[settings.command_type]
        self._publishers = [node.add_publisher(kind, topic, 1) for topic in settings.command_topics]
        self._message: Any = kind()
        self._stamp = self._message.header.stamp if hasattr(self._message, "header") else None
        self._twist_fields = []
        if kind is JointState:
            self._message.name = list(names)
            self._message.header.frame_id = node.get_name()  # the answer to a plant in lock-step
        elif kind in (Twist, TwistStamped):
            twist = self._message if kind is Twist else self._message.twist
            paths = (name.split("/") for name in names)
            self._twist_fields = [(getattr(twist, part), axis) for part, axis in paths]

    def send(self, stamp_ns: int, command: Array) -> None:
        """Publish the command, of shape (nu,)."""
        message, values = self._message, command.tolist()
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
        else:
            message.data = array("d", values)
        self._publishers[0].publish(message)

    def wait_until_delivered(self) -> None:
        """Give the last command time to arrive before its publisher goes away."""
        for publisher in self._publishers:
            publisher.wait_for_all_acked(_DELIVERY_TIME)
