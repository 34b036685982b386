"""Named, stamped vectors, published as JointState."""

from array import array
from collections.abc import Sequence

from sensor_msgs.msg import JointState

from ct_adapt.arrays import Array
from ct_adapt.nodes.base import ManagedNode


class VectorOutput:
    """A JointState topic whose names never change. It costs nothing while nobody listens."""

    def __init__(self, node: ManagedNode, topic: str, names: Sequence[str]) -> None:
        self.publisher = node.add_publisher(JointState, topic)
        self.message = JointState(name=list(names))

    def publish(self, stamp_ns: int, **fields: Array) -> None:
        """Publish float64 arrays as `position`, `velocity` or `effort`."""
        if self.publisher.get_subscription_count():
            stamp = self.message.header.stamp
            stamp.sec, stamp.nanosec = divmod(stamp_ns, 10**9)
            for field, values in fields.items():
                setattr(self.message, field, array("d", values.tobytes()))
            self.publisher.publish(self.message)
