"""How a topic's messages travel: how many are lost, and how late the others come."""

import math
from collections import Counter
from collections.abc import Mapping
from typing import Any

LOST = "lost or overrun"
HOLD_UP = 0.2  # s on the way, more than usual, that show a link to be losing packets
CLOCK_STEP = 5.0  # s for which all messages seem late before a clock is taken to have been set
CLOCK_DRIFT = 1e-6  # s per message


class Link:
    """Adds to `dropped` the messages that were lost, or that came `max_age` seconds late.

    The sender's clock has an unknown offset, so lateness is counted from the quickest message.
    Times are monotonic seconds.
    """

    def __init__(self, dropped: Counter[str], max_age: float) -> None:
        self._dropped, self._max_age = dropped, max_age
        self.has_one_publisher = False  # sequence numbers and clocks are per publisher
        self.heard_at = self.idle_at = -math.inf  # the node sets idle_at whenever it does chores
        self.was_held_up = False
        self._sequence = self._least_transit = self._late_since = math.inf

    def admits(self, now: float, info: Mapping[str, Any] | None) -> bool:
        """Take in a message's arrival and its rclpy info, and say whether to use it."""
        previous, self.heard_at = self.heard_at, now
        if not (info and self.has_one_publisher):
            return True
        sequence = info.get("publication_sequence_number") or 0  # Humble has none
        if sequence > self._sequence + 1:
            self._dropped[LOST] += int(sequence - self._sequence - 1)
        transit = now - info["source_timestamp"] * 1e-9
        if sequence < self._sequence or now - self._late_since > CLOCK_STEP:
            self._least_transit = transit
        self._sequence = sequence
        self._least_transit = min(self._least_transit + CLOCK_DRIFT, transit)
        age = transit - self._least_transit
        if age > HOLD_UP and previous + HOLD_UP < self.idle_at > now - HOLD_UP:
            self.was_held_up = True  # the node sat waiting, so the delay was not its own
        if age <= self._max_age:
            self._late_since = math.inf
            return True
        self._late_since = min(self._late_since, now)
        self._dropped["too long on the way"] += 1
        return False
