"""The guard against `predict` being used to look ahead.

Each input waits for the label of its stamp. An imagined input at a future stamp would get the real
one's label, and teach the law something false. It shows when stamps that still wait come again.
"""

import warnings

import numpy as np

from ct_adapt.adaptation import timeline
from ct_adapt.adaptation.stream import REASONS, Stream

REASON = "predicted ahead"

_MESSAGE = (
    "predict() keeps going back over stamps that have no label yet, as if it were used to look "
    "ahead. That stops the learning. To look ahead, use rollout(), or predict() on a copy.copy of "
    "the predictor. To begin a new run, call restart()."
)
_SEARCHED = 1024  # of the latest inputs
_STEPS_BACK, _FEWEST_LABELS = 10, 15  # late messages are rarer than this many among so many
_UNMATCHED = next(code for code, why in REASONS.items() if why == "label without input")


class LookAheadGuard:
    """Warns once, and keeps the labels from inputs that may have been imagined."""

    def __init__(self, stream: Stream) -> None:
        self.closed = 0  # inputs that will get no label
        self._stream = stream
        self._has_warned = self._saw_second_pass = False
        self._stamp, self._count, self._was_repeat = 0.0, -1, False  # at the previous check
        self._steps_back, self._labels_before = 0, 0.0

    def check(self, t: float) -> None:
        """Take a stamp that is not after the stream's newest, before the stream does."""
        stream, line = self._stream, self._stream.line
        labels = stream.band.seen.max() + stream.dropped[_UNMATCHED]
        count, capacity = int(line.kept["count"]), len(line.stamps) - 1
        first = max(int(line.kept["first"]), count - min(capacity, _SEARCHED))
        slots, margin = np.arange(first, count) % capacity, timeline.MATCH * line.clock["period"]
        later = slots[line.stamps[slots] >= t - margin]
        waiting = later[~stream.labelled[later].any(axis=1)]
        if not labels or not len(later) or (len(waiting) < len(later) and not self._has_warned):
            return  # nothing is at stake, or this is a late message or a new run

        is_repeat = line.stamps[later[0]] <= t + margin
        goes_on = count == self._count and t > self._stamp
        # One stamp may come twice as a duplicate. Two in a row are a second pass.
        self._saw_second_pass |= is_repeat and goes_on and self._was_repeat
        self._stamp, self._count, self._was_repeat = t, count, is_repeat
        if self._saw_second_pass or (self._has_warned and len(later) > 1):
            stream.labelled[waiting] = True
            self.closed += len(waiting)

        is_frequent = False  # on uneven stamps nothing repeats, but the real inputs are refused
        self._steps_back += not goes_on
        if self._steps_back == _STEPS_BACK:
            is_frequent = labels - self._labels_before < _FEWEST_LABELS
            self._steps_back, self._labels_before = 0, labels
        if (self._saw_second_pass or is_frequent) and not self._has_warned:
            self._has_warned = True
            warnings.warn(_MESSAGE, RuntimeWarning, stacklevel=3)
