"""Watch a running loop against the promises that were made from its own recording."""

import numpy as np
from numpy.typing import ArrayLike

from ct_adapt.sls.exceedances import Exceedances
from ct_adapt.sls.quantile import Promises
from ct_adapt.sls.values import sample
from ct_adapt.sls.verdict import MISSED, MonitorSettings, Reason, Status

_CHUNK = 10  # samples that are counted at once


class PromiseMonitor:
    """Counts each signal's samples outside its promise, once `settling` samples have passed."""

    def __init__(self, promises: Promises, settling: int, alpha: float) -> None:
        self._promises, self._settling = promises, settling
        self._alpha = MonitorSettings(alpha).alpha
        self._chunk = np.zeros((_CHUNK, len(promises.bounds)))
        self.reset()

    def reset(self) -> None:
        """Forget everything, a standing alarm included. The loop has to settle again."""
        self._exceedances = Exceedances(self._promises, self._alpha, self._settling)
        self._filled = self._interrupted_until = 0
        self._interruption = ""
        self._publish()

    def interrupt(self, reason: str = MISSED) -> None:
        """Say that the loop is not running as recorded. It is in doubt until a block has passed."""
        self._interruption = str(reason or MISSED)
        self._interrupted_until = self._exceedances.samples + self._filled + self._promises.block
        self._publish()

    def step(self, signals: ArrayLike) -> None:
        """Take one sample of the signals, in the order of the promises."""
        self._chunk[self._filled] = sample("the signals", signals, self._chunk.shape[1])
        self._filled = (self._filled + 1) % _CHUNK
        if not self._filled:
            self._exceedances.add(self._chunk)
            self._publish()

    def _publish(self) -> None:
        counted = self._exceedances
        texts = counted.objection()
        if not counted.samples:
            texts[Reason.SETTLING] = Reason.SETTLING.value
        elif counted.samples < self._interrupted_until:
            texts[MISSED] = self._interruption
        status = Status(exceedances=tuple(counted.counts.tolist()), samples=counted.samples)
        self.status = status.with_objections(texts)
