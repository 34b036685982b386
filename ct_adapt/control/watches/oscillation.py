"""Noticing an oscillation early, so that adaptation can pause before the loop has to stop."""

import numpy as np

from ct_adapt.arrays import Array
from ct_adapt.jit import jit

SWINGS = 6  # half periods in a row that make an oscillation
LEAST_SWING = 0.15  # standard deviations of the command
NOISE_MARGIN = 2.5  # on the usual RMS step of the feedback
SLOWEST_SWING = 5.0  # response times per half period
DYING = 0.75  # a swing under this share of the one a period before starts the count again

_SAMPLES, _QUICK, _SLOW, _LAST, _NOISE = range(5)
_SIDE, _AGE, _COUNT, _PEAK, _PEAK_BEFORE, _PEAK_EARLIER = range(5, 11)


class OscillationWatch:
    """Counts swings of the band-passed feedback that are large, quick and not dying out.

    A push or a new payload rings down, sensor noise stays under the threshold, and the error of a
    poor model follows the reference, which is slower. None of them counts.
    """

    def __init__(self, scale: Array, response: float) -> None:
        self._least, self._response = LEAST_SWING * scale, response
        self._state = np.zeros((len(scale), _PEAK_EARLIER + 1))
        self.add(np.zeros(len(scale)))  # compiles, or loads

    def add(self, feedback: Array) -> bool:
        """Take in one sample's feedback (nu,), and say whether it completes an oscillation."""
        return _count_swings(feedback, self._least, self._response, self._state)


@jit()
def _count_swings(feedback: Array, least: Array, response: float, state: Array) -> bool:
    oscillates = False
    for j, row in enumerate(state):
        step = min(abs(feedback[j] - row[_LAST]), 2 * row[_NOISE] ** 0.5 + 0.1 * least[j])
        if step > 1e-6 * least[j]:  # at rest, a coarse encoder's rare counts are all of the noise
            row[_SAMPLES] = min(row[_SAMPLES] + 1, 100 * response)
            row[_NOISE] += (step**2 - row[_NOISE]) / row[_SAMPLES]
        row[_LAST] = feedback[j]
        row[_QUICK] += (feedback[j] - row[_QUICK]) * min(5 / response, 1.0)
        row[_SLOW] += (row[_QUICK] - row[_SLOW]) / response
        swing = row[_QUICK] - row[_SLOW]
        row[_AGE] += 1
        is_large = abs(swing) > max(least[j], NOISE_MARGIN * row[_NOISE] ** 0.5)
        if is_large and swing * row[_SIDE] <= 0:
            goes_on = (
                row[_AGE] < SLOWEST_SWING * response and row[_PEAK] > DYING * row[_PEAK_EARLIER]
            )
            row[_COUNT] = row[_COUNT] + 1 if goes_on else 0
            row[_PEAK_EARLIER], row[_PEAK_BEFORE], row[_PEAK] = row[_PEAK_BEFORE], row[_PEAK], 0.0
            row[_SIDE], row[_AGE] = np.sign(swing), 0
            if row[_COUNT] >= SWINGS:
                oscillates, row[_COUNT] = True, 0
        row[_PEAK] = max(row[_PEAK], abs(swing))
    return oscillates
