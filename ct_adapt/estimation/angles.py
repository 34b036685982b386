"""Telling an angle's wrap from a real step, with no word from the user."""

import math

from numba import njit

TURN = 2 * math.pi
_ROUNDING = 0.01  # rad; π written with few digits, and noise added after the wrap


@njit(cache=True)
def nearest_turn(change: float) -> float:
    """Return the whole number of turns nearest to `change`, in radians."""
    return TURN * ((change / TURN + 0.5) // 1.0)


@njit(cache=True)
def hidden_turn(previous: float, value: float, expected_step: float, doubt: float) -> float:
    """Return the ±2π that a wrap added to `value − previous`, or 0 if this is no wrap.

    A wrap has both ends in [−π, π] or both in [0, 2π], and leaves a step within `doubt` of the
    expected one. A signal so rough that `doubt` exceeds a quarter turn never wraps.
    """
    surprise = value - previous - expected_step
    slack = doubt + _ROUNDING
    if doubt > TURN / 4 or abs(abs(surprise) - TURN) > slack:
        return 0.0
    low, high = min(previous, value), max(previous, value)
    is_signed = low >= -math.pi - slack and high <= math.pi + slack
    is_unsigned = low >= -slack and high <= TURN + slack
    return math.copysign(TURN, surprise) if is_signed or is_unsigned else 0.0
