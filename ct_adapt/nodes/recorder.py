"""The node inside `ct-adapt run` that writes what the other nodes publish to a bag."""

import time
from collections.abc import Sequence
from functools import partial
from struct import unpack_from
from typing import Any

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from rclpy.node import Node, NodeNameNonExistentError
from rclpy.qos import QoSProfile
from rclpy.serialization import deserialize_message
from rosbags.rosbag2 import Writer
from rosbags.typesys import Stores, get_typestore
from std_msgs.msg import Header

from ct_adapt.nodes.inputs import message_class
from ct_adapt.scenarios.processes import RECORDER

_NOT_RECORDED = (
    *("/parameter_events", "/rosout", "/transition_event", "/clock"),
    *("/ack", "controller/sample", "predictor/adaptation"),  # only for our nodes to read
)
_QUEUE_SIZE = 400


class Recorder(Node):
    """Records every topic of the named nodes, and keeps their latest diagnostics in `statuses`.

    In lock-step it answers each state like any other node, and keeps the bag on the plant's time.
    """

    def __init__(self, bag: Writer, nodes: Sequence[str], is_lock_step: bool) -> None:
        super().__init__(RECORDER)
        self.is_finished = False
        self.statuses: dict[str, DiagnosticStatus] = {}
        self.has_samples = False
        self._bag, self._nodes = bag, nodes
        self._types = get_typestore(Stores.ROS2_JAZZY)
        self._prefix = self.get_namespace().rstrip("/") + "/"
        self._paced_topic = self._prefix + "state" if is_lock_step else None
        self._recorded: dict[str, Any] = {}
        self._acks = self.create_publisher(Header, "ack", 10)
        self._ack = Header(frame_id=RECORDER)
        self._plant_ns = 0
        self._search_due = 0.0
        self._is_ready = False

    def poll(self, now: float) -> float:
        """Subscribe to new topics, and say that we are ready once all nodes have been heard."""
        if now >= self._search_due:
            self._subscribe_to_new_topics()
            is_matched = all(map(self.count_publishers, self._recorded))
            self._is_ready |= is_matched and len(self.statuses) == len(self._nodes)
            if self._is_ready and not self._plant_ns:
                self._acks.publish(self._ack)
            self._search_due = now + 0.1
        return self._search_due - now

    def _subscribe_to_new_topics(self) -> None:
        for name in self._nodes:
            try:
                topics = self.get_publisher_names_and_types_by_node(name, self.get_namespace())
            except NodeNameNonExistentError:
                continue
            for topic, (type_name, *_) in topics:
                is_new = topic not in self._recorded and not topic.endswith(_NOT_RECORDED)
                # A played topic may have a type of the user's own; it is in their bag already.
                if is_new and type_name in self._types.types:
                    self._subscribe(topic, type_name)

    def _subscribe(self, topic: str, type_name: str) -> None:
        if publishers := self.get_publishers_info_by_topic(topic):
            qos = QoSProfile(depth=_QUEUE_SIZE, durability=publishers[0].qos_profile.durability)
            connection = self._bag.add_connection(topic, type_name, typestore=self._types)
            self._recorded[topic] = self.create_subscription(
                message_class(type_name), topic, partial(self._record, connection), qos, raw=True
            )

    def _record(self, connection: Any, data: bytes) -> None:
        self.has_samples |= connection.topic == self._prefix + "state"
        if connection.topic == self._paced_topic:
            self._ack.stamp.sec, self._ack.stamp.nanosec = unpack_from("=iI", data, 4)
            self._plant_ns = self._ack.stamp.sec * 10**9 + self._ack.stamp.nanosec
            self._acks.publish(self._ack)
        elif connection.topic == "/diagnostics":
            for status in deserialize_message(data, DiagnosticArray).status:
                if (name := status.name.removeprefix(self._prefix)) in self._nodes:
                    self.statuses[name] = status
                    self.has_samples |= any(
                        v.key == "time" and float(v.value) for v in status.values
                    )
        self._bag.write(connection, self._plant_ns if self._paced_topic else time.time_ns(), data)
