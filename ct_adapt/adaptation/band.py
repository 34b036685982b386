"""The 90% band: a running mean of the errors, times a factor that is steered by its misses.

    factor ← factor · exp(η·(missed − 0.1))

so in the long run a tenth of the labels fall outside, whatever the errors' distribution. When
labels are older than usual, the band widens towards that of the frozen network.
"""

import math
from typing import NamedTuple

import numpy as np

from ct_adapt.arrays import Array
from ct_adapt.jit import inner

_MISS_RATE = 0.1
_GAUSSIAN_FACTOR = 2.06  # the 90% point of |e| over the mean of |e|
# Check a change with `python -m benchmarks.adaptation`, by its column "In band".
_STEERING = 0.02  # η
_MEMORY, _FROZEN_MEMORY = 50.0, 500.0  # labels
_LEAST_FACTOR, _MOST_FACTOR = 1.0, 10.0


class Band(NamedTuple):
    """Per target: mean absolute errors of the law and of the frozen network."""

    error: Array
    frozen_error: Array
    factor: Array
    seen: Array


def new_band(scale: Array) -> Band:
    """Return a band as wide as the targets vary, until labels come."""
    return Band(0.8 * scale, 0.8 * scale, np.full(len(scale), _GAUSSIAN_FACTOR), 0.0 * scale)


@inner(lean=True)
def half_width(band: Band, target: int, overdue: float) -> float:
    """Return the band; `overdue` goes from 0 for a label of the usual age to 1 in an outage."""
    usual = band.factor[target] * band.error[target]
    widest = max(usual, _GAUSSIAN_FACTOR * band.frozen_error[target])
    return usual + (widest - usual) * overdue


@inner(lean=True)
def score(band: Band, target: int, error: float, frozen_error: float, width: float) -> None:
    """Take in the errors of a prediction that was issued with this half-width."""
    band.seen[target] += 1.0
    seen = band.seen[target] + 1.0
    band.error[target] += (abs(error) - band.error[target]) / min(seen, _MEMORY)
    change = abs(frozen_error) - band.frozen_error[target]
    band.frozen_error[target] += change / min(seen, _FROZEN_MEMORY)
    steered = band.factor[target] * math.exp(_STEERING * ((abs(error) > width) - _MISS_RATE))
    band.factor[target] = min(max(steered, _LEAST_FACTOR), _MOST_FACTOR)
