"""Errors of a stream of predictions, summed in memory that does not grow with its length."""

from collections.abc import Sequence

import numpy as np

from ct_adapt.adaptation.prediction import Score
from ct_adapt.arrays import Array
from ct_adapt.signals.batches import Integers
from ct_adapt.signals.stamps import SECOND

METHODS = ("adapted", "frozen", "last_label")
MAX_BINS = 1024
RECENT_SAMPLES = 200
_BUFFERED_SCORES = 1024
_LARGEST = 1e100  # so that the squares of wild labels still add up


class Scores:
    """Keeps the range of values and the squared errors in bins, which merge in pairs when full.

    Arrays have the shape (bins or samples, series, targets). The series of values are the label
    and then `METHODS`; those of errors are `METHODS`. Time is in seconds, with runs end to end.
    """

    def __init__(self, targets: Sequence[str]) -> None:
        self.targets = tuple(targets)
        self.count = 0
        self.duration = 0.0
        self.bin_size = 1
        size = len(self.targets)
        self.bin_counts, self.bin_times = np.zeros(0), np.zeros(0)
        self.lows, self.highs = np.zeros((0, 4, size)), np.zeros((0, 4, size))
        self.squares = np.zeros((0, 3, size))
        self.recent_times, self.recent = np.zeros(0), np.zeros((0, 4, size))
        self._buffer: list[Score] = []
        self._last_ns: int | None = None

    def add(self, score: Score) -> None:
        """Take one score."""
        self._buffer.append(score)
        if len(self._buffer) >= _BUFFERED_SCORES:
            self.flush()

    def flush(self) -> None:
        """Put the scores taken one by one into the bins."""
        scores, self._buffer = self._buffer, []
        if scores:
            stamps_ns = np.array([score.stamp_ns for score in scores])
            self.add_rows(stamps_ns, np.array([score[1:] for score in scores], dtype=float))

    def add_rows(self, stamps_ns: Integers, values: Array, restarted: bool = False) -> None:
        """Take `values` (n, series, targets). Rows whose label is NaN only pass the time."""
        before_ns = stamps_ns[0] if self._last_ns is None or restarted else self._last_ns
        steps = np.diff(stamps_ns, prepend=before_ns) / SECOND
        steps[(steps < -1) | (steps > 3600)] = 0  # the clock jumped
        times = self.duration + np.cumsum(steps)
        self._last_ns, self.duration = int(stamps_ns[-1]), float(times[-1])
        labelled = ~np.isnan(values[:, 0, 0])
        times, values = times[labelled], values[labelled].clip(-_LARGEST, _LARGEST)
        if not len(times):
            return
        self.recent_times = np.r_[self.recent_times, times][-RECENT_SAMPLES:]
        self.recent = np.concatenate([self.recent, values[-RECENT_SAMPLES:]])[-RECENT_SAMPLES:]
        # Each sample joins as a bin of its own, and then all that share a number merge.
        firsts = np.r_[
            np.arange(len(self.bin_counts)) * self.bin_size, self.count + np.arange(len(times))
        ]
        self.count += len(times)
        while self.count > MAX_BINS * self.bin_size:
            self.bin_size *= 2
        starts = np.flatnonzero(np.diff(firsts // self.bin_size, prepend=-1))
        squares = (values[:, 1:] - values[:, :1]) ** 2
        self.bin_counts = np.add.reduceat(np.r_[self.bin_counts, np.ones(len(times))], starts)
        self.bin_times = np.r_[self.bin_times, times][starts]
        self.lows = np.minimum.reduceat(np.concatenate([self.lows, values]), starts)
        self.highs = np.maximum.reduceat(np.concatenate([self.highs, values]), starts)
        self.squares = np.add.reduceat(np.concatenate([self.squares, squares]), starts)

    def windows(self, most: int) -> tuple[Array, Array]:
        """Return the start times and the RMSE of at most `most` windows of equal sample counts."""
        self.flush()
        starts = np.unique(np.linspace(0, len(self.bin_counts), most, endpoint=False).astype(int))
        counts = np.add.reduceat(self.bin_counts, starts)[:, None, None]
        return self.bin_times[starts], np.sqrt(np.add.reduceat(self.squares, starts) / counts)

    def summary(self) -> dict[str, dict[str, dict[str, float]]]:
        """Return target: measure: method: value. It is empty until a label has come."""
        self.flush()
        if not self.count:
            return {}
        half = len(self.bin_counts) // 2
        measures = {
            "rmse": np.sqrt(self.squares.sum(axis=0) / self.count),
            "rmse_second_half": np.sqrt(
                self.squares[half:].sum(axis=0) / self.bin_counts[half:].sum()
            ),
            "rmse_median_window": np.median(self.windows(100)[1], axis=0),
        }
        return {
            target: {
                measure: dict(zip(METHODS, values[:, column].tolist(), strict=True))
                for measure, values in measures.items()
            }
            for column, target in enumerate(self.targets)
        }
