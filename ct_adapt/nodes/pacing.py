"""Lets a source of samples wait for the nodes that follow it."""

import math
from collections.abc import Sequence

from rosgraph_msgs.msg import Clock
from std_msgs.msg import Header

from ct_adapt.nodes.base import ManagedNode

SETTLING_TIME = 0.5  # s for discovery to finish in both directions


class Followers:
    """The nodes named in `wait_for`. Each answers on `ack` with its name as the frame id."""

    def __init__(self, node: ManagedNode, names: Sequence[str]) -> None:
        self._node, self._names = node, frozenset(names)
        self._answers: dict[str, int] = {}
        self._start_at = math.inf
        subscription = node.create_subscription(Header, "ack", self.hear, 100)
        node.on_release.callback(node.destroy_subscription, subscription)

    def hear(self, header: Header) -> None:
        """Take in an answer; one stamped zero only says that its node is ready."""
        stamp_ns = header.stamp.sec * 10**9 + header.stamp.nanosec
        if header.frame_id in self._names and (stamp_ns or self._start_at == math.inf):
            self._answers[header.frame_id] = max(stamp_ns, self._answers.get(header.frame_id, 0))

    @property
    def absent(self) -> list[str]:
        """The nodes that are not ready yet, or that were left behind."""
        return sorted(self._names - self._answers.keys())

    def are_ready(self, now: float) -> bool:
        """Say whether the first sample would reach them all. Once true, this stays true."""
        if self._start_at == math.inf and not self.absent:
            self._start_at = now + SETTLING_TIME
        return now >= self._start_at

    def have_answered(self, stamp_ns: int) -> bool:
        """Say whether all that are present have dealt with this sample."""
        return min(self._answers.values(), default=stamp_ns) >= stamp_ns

    def leave_behind(self, stamp_ns: int) -> None:
        """Stop waiting for those that have not answered this sample, until they answer again."""
        for name in [name for name, answer in self._answers.items() if answer < stamp_ns]:
            del self._answers[name]
            self._node.get_logger().warning(f"{name} does not answer; going on without it")


class ClockOutput:
    """Simulated time, on /clock."""

    def __init__(self, node: ManagedNode) -> None:
        self._publisher, self._message = node.add_publisher(Clock, "/clock"), Clock()

    def publish(self, stamp_ns: int) -> None:
        """Set the time."""
        self._message.clock.sec, self._message.clock.nanosec = divmod(stamp_ns, 10**9)
        self._publisher.publish(self._message)
