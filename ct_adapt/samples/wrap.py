"""Angles that wrap. Every function works in Python and in kernels. All values are in radians."""

import math
from typing import TypeVar

from ct_adapt.arrays import Array
from ct_adapt.jit import portable

TURN = 2 * math.pi
_ROUNDING = 0.01  # π written with few digits, and noise added after the wrap

Angle = TypeVar("Angle", float, Array)


@portable
def whole_turns(angle: Angle) -> Angle:
    """Return the multiple of 2π that is nearest to an angle, or to each in an array."""
    return TURN * ((angle / TURN + 0.5) // 1.0)


@portable
def short_way(angle: Angle) -> Angle:
    """Return an angle, or each in an array, moved by whole turns into [−π, π)."""
    return angle - whole_turns(angle)


@portable
def detect_wrap(previous: float, value: float, expected_step: float, tolerance: float) -> float:
    """Return the ±2π that a wrap added to `value − previous`, or 0 if this is no wrap.

    A wrap has both ends in [−π, π] or both in [0, 2π], and leaves a step within `tolerance` of the
    expected one. A signal so rough that `tolerance` exceeds a quarter turn never wraps. This is a
    guess from the data, so it must not change a number that moves a motor.
    """
    surprise = value - previous - expected_step
    slack = tolerance + _ROUNDING
    if tolerance > TURN / 4 or abs(abs(surprise) - TURN) > slack:
        return 0.0
    low, high = min(previous, value), max(previous, value)
    is_signed = low >= -math.pi - slack and high <= math.pi + slack
    is_unsigned = low >= -slack and high <= TURN + slack
    return math.copysign(TURN, surprise) if is_signed or is_unsigned else 0.0
