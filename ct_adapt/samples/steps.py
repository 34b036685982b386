"""Which pairs of consecutive samples are one step of a forward model."""

import numpy as np
from numpy.typing import NDArray

from ct_adapt.arrays import Array
from ct_adapt.samples.wrap import TURN

Flags = NDArray[np.bool_]

_SHORTEST, _LONGEST = 0.5, 1.5  # periods
_WRAP_TOLERANCE = 0.5  # rad


def is_one_period(dt: Array | float, period: float | None) -> Flags:
    """Return whether `dt` seconds are a model's step. Any finite time is, if it has no period."""
    shortest, longest = (_SHORTEST * period, _LONGEST * period) if period else (0.0, np.inf)
    return np.logical_and(shortest < dt, dt < longest)


def wraps(states: Array) -> Flags:
    """Return (n − 1, nx): whether a state goes from one end of [−π, π] or [0, 2π] to the other."""
    low, high = np.minimum(states[:-1], states[1:]), np.maximum(states[:-1], states[1:])
    is_at_an_end = np.minimum(np.abs(low), np.abs(low + TURN / 2)) < _WRAP_TOLERANCE
    is_angle = np.abs(states).max(axis=0, initial=0.0) < TURN + _WRAP_TOLERANCE
    return is_angle & is_at_an_end & (np.abs(high - low - TURN) < _WRAP_TOLERANCE)


def are_steps(states: Array, dt: Array, period: float | None) -> Flags:
    """Return (n − 1,): whether each sample leads to the next, with no gap and no wrap between."""
    return is_one_period(dt, period) & ~wraps(states).any(axis=1)


def whole_windows(is_step: Flags, length: int) -> NDArray[np.intp]:
    """Return the samples from which `length` steps follow in a row."""
    breaks = np.concatenate([[0], np.cumsum(~is_step)])
    return np.flatnonzero(breaks[length:] == breaks[: max(len(breaks) - length, 0)])
