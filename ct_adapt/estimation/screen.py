"""What a sample means: a move, a wrap, an outlier, or a jump to a new level.

Each signal has one record, a track. A sample is judged by its miss against the Kalman bank's
prediction, in units of the misses so far.
"""

import math
from typing import Any

import numpy as np

from ct_adapt.jit import inner
from ct_adapt.samples.gate import CHANNEL, Verdict, judge, release
from ct_adapt.samples.wrap import detect_wrap, whole_turns

TRACK = np.dtype(
    [
        ("is_angle", np.bool_),
        ("stamp", float),  # of the last sample that was used; −inf before the first
        ("value", float),  # of that sample
        ("used", np.int64),  # samples since the filters started
        ("variance", float),  # of the noise, lately
        ("lasting_variance", float),  # over a longer time
        ("quantum", float),  # the smallest step so far, as of an encoder; 0 before the first
        ("gate", CHANNEL),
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

# Set with `python -m benchmarks.estimation.accuracy`.
WARM_UP = 8  # samples before the noise level is trusted
_GATE_WIDTH = 7.0  # standard deviations
_GATE_STEPS = 2.5  # expected steps and encoder counts on top: a bounce or a count is no outlier
_FEW_SAMPLES = 12.0  # up to about this many give a poor noise level, and a wider gate
_PATIENCE = 3.0  # outliers in a row, after which the signal has jumped
_MODEST_MISS = 3.0  # tolerances; a second miss on the same side up to this is a manoeuvre
_LEAST_GROWTH, _MOST_GROWTH = 1.3, 100.0  # so is a miss that grows like a ramp or a power
_WRAP_WIDTH, _WRAP_SLACK, _FIRST_WRAP_TOLERANCE = 5.0, 0.3, 1.5  # standard deviations; rad; rad
_QUIET_FACTOR = 30.0  # by which a step is smaller than the first ones, if those held an outlier
_NOISE_MEMORY, _LASTING_MEMORY = 50.0, 200.0  # samples
_LEAST_VARIANCE = 1e-200


@inner()
def classify(track: Track, value: float, expected_step: float, inflation: float) -> int:
    """Return the verdict on a finite sample, and set `track.step`.

    `inflation` is the variance of the predicted sample in units of the noise's.
    """
    deviation = math.sqrt(track.variance * inflation)
    step = track.step = _unwrapped_step(track, value, expected_step, deviation)
    miss = step - expected_step
    if track.used >= 3:
        tolerance = _GATE_WIDTH * (1.0 + (_FEW_SAMPLES / track.used) ** 2) * deviation
        tolerance += _GATE_STEPS * (abs(expected_step) + track.quantum)
        growth = miss / track.gate.held if track.gate.held else 0.0
        largest = math.inf if _LEAST_GROWTH < growth < _MOST_GROWTH else _MODEST_MISS * tolerance
        verdict = judge(track.gate, miss, tolerance, largest, _PATIENCE)
        if verdict == Verdict.HELD:
            return OUTLIER
        release(track.gate)
        if verdict == Verdict.LASTING:
            track.quantum = track.quantum or abs(step)
            return JUMPED
    if track.used <= 3 and abs(step) > track.first_step:
        track.first_step = abs(step)
    track.quiet = track.quiet + 1 if _QUIET_FACTOR * abs(step) < track.first_step else 0
    if step != 0.0 and not 0.0 < track.quantum < abs(step):
        track.quantum = abs(step)
    if track.used >= 2:  # the first misses measure the signal's speed, not its noise
        square = miss * miss / inflation + _LEAST_VARIANCE
        memory = (track.used + 1) / 3.0  # under n, so that the filters' settling is forgotten
        track.variance = _blend(track.variance, square, min(memory, _NOISE_MEMORY))
        track.lasting_variance = _blend(
            track.lasting_variance, square, min(memory, _LASTING_MEMORY)
        )
    return USED


@inner()
def began_on_an_outlier(track: Track) -> bool:
    """Return True if one of the first three samples, which pass unjudged, was an outlier."""
    return track.used <= WARM_UP and track.quiet >= 3


@inner()
def _unwrapped_step(track: Track, value: float, expected_step: float, deviation: float) -> float:
    """Return the step from the last sample that was used, less any wrap."""
    step = value - track.value
    if track.is_angle:
        return step - whole_turns(step - expected_step)
    tolerance = _WRAP_WIDTH * deviation + _WRAP_SLACK
    if track.used < WARM_UP:
        expected_step, tolerance = 0.0, _FIRST_WRAP_TOLERANCE
    return step - detect_wrap(track.value, value, expected_step, tolerance)


@inner()
def _blend(old: float, new: float, memory: float) -> float:
    """Return a running mean, written so that a huge old value cannot cancel a tiny new one."""
    return (1.0 - 1.0 / memory) * old + new / memory
