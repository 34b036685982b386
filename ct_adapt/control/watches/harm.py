"""Noticing a learned correction that the feedback has to work against."""

from ct_adapt.arrays import Array
from ct_adapt.control.watches.oscillation import LEAST_SWING
from ct_adapt.jit import jit

HARM = 2.0  # times the squared feedback that the frozen model would need
MEMORY = 20.0  # response times


class HarmWatch:
    """Without the correction, the feedback would have to supply the sum of the two.

    scale (nu,): the commands' standard deviations. response: τ in samples.
    """

    def __init__(self, scale: Array, response: float) -> None:
        self._scale, self._blend = scale, 1 / (MEMORY * response)
        self._excess = _excess(scale, scale, scale) * 0.0  # compiles, or loads

    def add(self, feedback: Array, correction: Array) -> bool:
        """Take in one sample of each (nu,); return True if the correction has lately harmed."""
        self._excess += self._blend * (_excess(feedback, correction, self._scale) - self._excess)
        return self._excess > LEAST_SWING**2


@jit()
def _excess(feedback: Array, correction: Array, scale: Array) -> float:
    total = 0.0
    for j in range(scale.size):
        total += (feedback[j] ** 2 - HARM * (feedback[j] + correction[j]) ** 2) / scale[j] ** 2
    return total
