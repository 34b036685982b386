"""The signals that go with a model's inputs, and the search for those of one input's time."""

import math
from collections import deque
from collections.abc import Sequence

from ct_adapt.signals.align import MAX_BACKLOG, NOT_FINITE, Aligner, Row
from ct_adapt.signals.messages import Reading
from ct_adapt.signals.stamps import SECOND, time_after

MAX_WAIT = 0.1  # s of stamp time for which an input waits for another topic's due message


class Partner:
    """Labels or derivatives: aligned among themselves, and queued until their input is known."""

    def __init__(self, signals: Sequence[str]) -> None:
        self.aligner = Aligner(signals, MAX_WAIT)
        self.queue: deque[Row] = deque(maxlen=MAX_BACKLOG)
        self._size = len(signals)

    def is_whole_in(self, reading: Reading) -> bool:
        """Say whether a reading holds all our signals."""
        return len(self.aligner.positions(reading.signals)) == self._size

    def values_in(self, reading: Reading) -> list[float] | None:
        """Return our values in a reading that holds them all; None, and counted, if not finite."""
        positions = self.aligner.positions(reading.signals).values()
        values = [reading.values[position] for position in positions]
        if math.isfinite(sum(values)):
            return values
        self.aligner.dropped[NOT_FINITE] += 1
        return None

    def forget_after(self, first: Row) -> None:
        """The inputs have begun a new run at `first`: drop what is queued from the old one."""
        queue = self.queue
        restarts = [position for position, row in enumerate(queue) if row.restarted]
        for _ in range(restarts[-1] if restarts else 0):
            queue.popleft()
        while queue and not restarts and time_after(queue[0].reading, first.reading) > SECOND:
            queue.popleft()
        if queue:
            queue[0].restarted = False

    def match(
        self, row: Row, accept_older: bool, wait: bool = True
    ) -> tuple[bool, Sequence[float] | None]:
        """Return whether it is settled which values go with this input, and those, if any."""
        queue = self.queue
        while queue:
            candidate = queue[0]
            period = min(row.period or candidate.period, candidate.period or row.period)
            age = time_after(row.reading, candidate.reading)
            if abs(age) <= period / 4:
                if len(queue) > 1 and abs(time_after(row.reading, queue[1].reading)) < abs(age):
                    queue.popleft()
                    continue
                return True, queue.popleft().values
            if age < 0:
                return True, None
            if not accept_older or age > 1.5 * period > 0:
                queue.popleft()
            elif len(queue) > 1:
                if time_after(row.reading, queue[1].reading) < -period / 4:
                    return True, queue.popleft().values
                queue.popleft()
            elif not wait or age + period / 4 < candidate.period / 2:  # the next is far off
                return True, queue.popleft().values
            else:
                break
        return False, None
