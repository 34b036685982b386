"""What a tracking controller and its predictor send each other at every sample.

A message is a Float64MultiArray: the stamp's seconds and nanoseconds, then the values. Its layout's
label is the model's fingerprint, since weights mean nothing to another model.
"""

from array import array
from collections.abc import Callable

import numpy as np
from std_msgs.msg import Float64MultiArray, MultiArrayDimension

from ct_adapt.arrays import Array
from ct_adapt.nodes.base import ManagedNode


class Exchange:
    """Sends on one topic, and calls `on_values(stamp_ns, values)` for what comes on another."""

    def __init__(
        self,
        node: ManagedNode,
        fingerprint: str,
        topics: tuple[str, str],
        on_values: Callable[[int, Array], None],
    ) -> None:
        self.problem = ""
        self._node, self._on_values, self._fingerprint = node, on_values, fingerprint
        self._publisher = node.add_publisher(Float64MultiArray, topics[0])
        self._message = Float64MultiArray()
        self._message.layout.dim = [MultiArrayDimension(label=fingerprint, stride=1)]
        self._subscription = node.create_subscription(
            Float64MultiArray, topics[1], self._receive, node.settings.queue_size
        )
        node.on_release.callback(node.destroy_subscription, self._subscription)

    @property
    def is_connected(self) -> bool:
        """Whether the other node is there, both ways."""
        listeners = self._publisher.get_subscription_count()
        return bool(listeners and self._node.count_publishers(self._subscription.topic_name))

    def send(self, stamp_ns: int, *parts: Array) -> None:
        """Publish flat float64 arrays, end to end."""
        data = array("d", divmod(stamp_ns, 10**9))
        for part in parts:
            data.frombytes(part.tobytes())
        self._message.data, self._message.layout.dim[0].size = data, len(data)
        self._publisher.publish(self._message)

    def _receive(self, message: Float64MultiArray) -> None:
        data, labels = message.data, [dimension.label for dimension in message.layout.dim]
        if len(data) < 2 or not (0 <= data[0] < 2**31 and 0 <= data[1] < 1e9):
            self.problem = f"{self._subscription.topic_name} holds no stamp"
            return
        is_ours = labels == [self._fingerprint]
        self.problem = "" if is_ours else "the controller and the predictor have different models"
        values = np.array(data[2:] if is_ours else (), dtype=float)
        self._on_values(int(data[0]) * 10**9 + int(data[1]), values)
