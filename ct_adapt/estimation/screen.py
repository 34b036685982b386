"""What a sample means: a move, a wrap, an outlier, or a jump to a new level.

Each signal has one record, a track. A sample is judged by its miss against the Kalman bank's
prediction, in units of the misses so far.
"""

import math
from typing import Any

import numpy as np

from ct_adapt.estimation.angles import hidden_turn, nearest_turn
from ct_adapt.estimation.caching import inner

TRACK = np.dtype(
    [
        ("is_angle", np.bool_),
        ("stamp", float),  # of the last sample that was used; −inf before the first
        ("value", float),  # of that sample
        ("used", np.int64),  # samples since the filters started
        ("variance", float),  # of the noise, over some 50 samples
        ("lasting_variance", float),  # over some 200
        ("quantum", float),  # the smallest step so far, as of an encoder; 0 before the first
        ("suspects", np.int64),  # outliers in a row
        ("suspect_miss", float),  # of the last of them
        ("first_step", float),  # the largest of the first three; NaN after a fresh start for it
        ("quiet", np.int64),  # steps in a row that were far smaller than that
        ("verdict", np.int64),  # on the latest sample
        ("step", float),  # from the sample before it, less any wrap
        ("dt", float),  # likewise
    ],
    align=True,
)
Track = Any

# Verdicts. From NOT_FINITE on, the sample is not used.
USED, STARTED, JUMPED, NOT_FINITE, OUTLIER, TOO_CLOSE = range(6)

LARGEST_VALUE = 1e100  # beyond it a value counts as infinite, since its square must not overflow

_GATE = 7.0  # standard deviations
WARM_UP = 8  # samples before the noise level is trusted
_MOST_SUSPECTS = 3
_LEAST_VARIANCE = 1e-200


@inner()
def judge(track: Track, value: float, expected_step: float, inflation: float) -> int:
    """Return the verdict on a finite sample, and set `track.step`.

    `inflation` is the variance of the predicted sample in units of the noise's.
    """
    deviation = math.sqrt(track.variance * inflation)
    is_warm = track.used >= WARM_UP
    step = value - track.value
    if track.is_angle:
        step -= nearest_turn(step - expected_step)
    else:
        doubt = 5.0 * deviation + 0.3 if is_warm else 1.5
        step -= hidden_turn(track.value, value, expected_step if is_warm else 0.0, doubt)
    track.step = step
    miss = step - expected_step
    # Few samples give a poor noise level. A bounce, or an encoder's tick, is no outlier.
    gate = _GATE * (1.0 + (12.0 / track.used) ** 2) * deviation
    gate += 2.5 * (abs(expected_step) + track.quantum)
    if track.used >= 3 and abs(miss) > gate and not _is_manoeuvre(track, miss, gate):
        track.suspects += 1
        track.suspect_miss = miss
        if track.suspects <= _MOST_SUSPECTS:
            return OUTLIER
        track.suspects = 0
        track.quantum = track.quantum or abs(step)
        return JUMPED
    track.suspects = 0
    if track.used <= 3 and abs(step) > track.first_step:
        track.first_step = abs(step)
    track.quiet = track.quiet + 1 if 30.0 * abs(step) < track.first_step else 0
    if step != 0.0 and not 0.0 < track.quantum < abs(step):
        track.quantum = abs(step)
    if track.used >= 2:  # the first misses measure the signal's speed, not its noise
        square = miss * miss / inflation + _LEAST_VARIANCE
        share = 3.0 / (track.used + 1)  # more than 1/n, so that the filters' settling is forgotten
        track.variance = _blend(track.variance, square, max(0.02, share))
        track.lasting_variance = _blend(track.lasting_variance, square, max(0.005, share))
    return USED


@inner()
def began_on_an_outlier(track: Track) -> bool:
    """The first samples pass unjudged. Say whether one made a step that the next belie."""
    return track.used <= WARM_UP and track.quiet >= 3


@inner()
def _is_manoeuvre(track: Track, miss: float, gate: float) -> bool:
    """A second miss on the same side is real if it is modest, or grows like a ramp or a power."""
    if track.suspects == 0 or miss * track.suspect_miss <= 0.0:
        return False
    return abs(miss) < 3.0 * gate or 1.3 < miss / track.suspect_miss < 100.0


@inner()
def _blend(old: float, new: float, weight: float) -> float:
    """Written so that a huge old value cannot cancel a tiny new one to zero."""
    return (1.0 - weight) * old + weight * new
