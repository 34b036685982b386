"""Count the samples outside each promise, and test whether they are too many."""

import numpy as np

from ct_adapt.arrays import Array
from ct_adapt.sls.quantile import Promises
from ct_adapt.sls.sequential import SequentialTest
from ct_adapt.sls.verdict import Reason

RECENT_BLOCKS = 20
_DOUBTFUL = 4.0  # times the allowed share of the recent blocks


class Exceedances:
    """Takes a running loop's promised signals, and judges them block by block.

    `counts` are each signal's samples outside its promise, of `samples`. `broken` is a signal that
    a sequential test has convicted, and `doubtful` one that was often outside lately; or −1.
    """

    def __init__(self, promises: Promises, alpha: float, settling: int) -> None:
        assert promises.share is not None
        self._names = list(promises.bounds)
        self._bounds = np.array(list(promises.bounds.values()))
        self._block, self._allowed, self._alpha = promises.block, 1 - promises.share, alpha
        doubtful_share = min(_DOUBTFUL * self._allowed, (1 + self._allowed) / 2)
        self._doubtful_count = doubtful_share * RECENT_BLOCKS * self._block
        self.counts, self.samples = np.zeros(len(self._bounds), int), 0
        self.broken = self.doubtful = -1
        self._recent = np.zeros((RECENT_BLOCKS, len(self._bounds)), int)
        self._settling = settling  # samples still to skip: the promise is for a settled loop
        self._new_test()

    def add(self, signals: Array) -> None:
        """Take consecutive samples (n, signals)."""
        outside = np.abs(signals[self._settling :]) > self._bounds
        self._settling = max(self._settling - len(signals), 0)
        while len(outside):
            number, filled = divmod(self.samples, self._block)
            part, outside = outside[: self._block - filled], outside[self._block - filled :]
            current, counts = self._recent[number % RECENT_BLOCKS], part.sum(axis=0)
            current[:] = current + counts if filled else counts
            self.counts += counts
            self.samples += len(part)
            if filled + len(part) == self._block:
                self._judge(number, current)
        recent = self._recent.sum(axis=0)
        self.doubtful = int(recent.argmax()) if recent.max() > self._doubtful_count else -1

    def objection(self) -> dict[Reason, str]:
        """Return the gravest finding, in words; or nothing."""
        if self.broken >= 0:
            return {Reason.EXCEEDED: f"{Reason.EXCEEDED} for {self._names[self.broken]}"}
        if self.doubtful >= 0:
            return {Reason.OFTEN_OUTSIDE: f"{self._names[self.doubtful]} {Reason.OFTEN_OUTSIDE}"}
        return {}

    def _new_test(self) -> None:
        self._test = SequentialTest(2 * len(self._bounds), self._alpha)

    def _judge(self, number: int, counts: Array) -> None:
        if self.broken >= 0:
            if self._recent.mean(axis=0).max() <= self._allowed * self._block:
                self.broken = -1
                self._new_test()
            return
        # One excursion can span two blocks, so odd and even blocks have bets of their own.
        ratios = np.ones((2, len(counts)))
        ratios[number % 2] = counts / (self._block * self._allowed)
        if self._test.rejects(ratios.ravel()):
            self.broken = int(self._test.wealth.sum(axis=1).argmax()) % len(counts)
