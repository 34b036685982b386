"""When a controller's last state has become too old."""

import math
import time

from ct_adapt.nodes.base import ManagedNode
from ct_adapt.scenarios.settings import ControllerNodeSettings

SLOW_SIMULATION = 4.0  # times the recent wall time between states
LONGEST_WAIT = 2.0  # s of wall time, however slowly a simulation runs


class StateTimeout:
    """Counts `seconds` on the node's clock, and on wall time too in case a simulated clock stops.

    Only in lock-step is it known that the robot stops with the clock.
    """

    def __init__(self, node: ManagedNode[ControllerNodeSettings], seconds: float) -> None:
        self._node, self._seconds = node, seconds
        self._stamp_ns = self._heard_ns = 0
        self._heard_at, self._wall_gap = math.inf, 0.0

    def restart(self, stamp_ns: int) -> float:
        """Take in that the state with this stamp was answered. Return the monotonic time."""
        now = time.monotonic()
        self._wall_gap += (min(max(now - self._heard_at, 0.0), LONGEST_WAIT) - self._wall_gap) / 8
        self._stamp_ns, self._heard_ns, self._heard_at = stamp_ns, self._node.now_ns(), now
        return now

    def time_left(self, now: float) -> float:
        """Return the wall time, in seconds, until the last state is stale."""
        node, allowed = self._node, self._seconds
        if node.uses_sim_time:
            simulated_ns = node.now_ns()
            self._heard_ns = self._heard_ns or simulated_ns  # the first state may beat the clock
            if (simulated_ns - self._heard_ns) / 1e9 > self._seconds:
                return 0.0
            if node.settings.lock_step:
                return math.inf
            allowed = max(allowed, min(SLOW_SIMULATION * self._wall_gap, LONGEST_WAIT))
        return self._heard_at + allowed - now

    def present_stamp_ns(self) -> int:
        """Return the present time on the states' clock.

        The odd nanosecond keeps a plant in lock-step from taking it for the answer to a new state.
        """
        return self._stamp_ns + max(self._node.now_ns() - self._heard_ns, 0) + 1
