"""`python -m ct_adapt.nodes.readiness /NODE...` exits with status 0 once all the nodes are ready.

A node answers requests only after it has configured itself, and activated itself if it is to.
"""

import sys
from collections.abc import Sequence
from typing import Any

from lifecycle_msgs.srv import GetState
from rclpy.node import Node

from ct_adapt.nodes.main import catch_stop_signals, ros_executor, spin

REQUEST_PERIOD = 0.25  # s; an answer is lost until its node has discovered us, so we ask again


class Readiness(Node):
    """Asks each named node for its lifecycle state, and finishes once all have answered."""

    def __init__(self, names: Sequence[str]) -> None:
        super().__init__("_readiness")
        self._silent: dict[str, Any] = {
            name: self.create_client(GetState, f"{name}/get_state") for name in names
        }
        self._due = 0.0

    @property
    def is_finished(self) -> bool:
        """Whether every node has answered."""
        return not self._silent

    def poll(self, now: float) -> float:
        """Ask the silent nodes again when it is time; return the seconds until then."""
        if now >= self._due:
            self._due = now + REQUEST_PERIOD
            for name in list(self._silent):
                self._ask(name)
        return self._due - now

    def _ask(self, name: str) -> None:
        if self._silent[name].service_is_ready():
            answer = self._silent[name].call_async(GetState.Request())
            answer.add_done_callback(lambda _: self._silent.pop(name, None))


def wait_for_nodes(names: Sequence[str]) -> None:
    """Return once the nodes are ready, or on a stop signal."""
    stop_signals = catch_stop_signals()
    with ros_executor([]) as executor:
        node = Readiness(names)
        executor.add_node(node)
        spin(node, executor, lambda: stop_signals)
        executor.shutdown()
        node.destroy_node()


if __name__ == "__main__":
    wait_for_nodes(sys.argv[1:])
