"""A sample's way through the clock, the screen, the Kalman bank and then the chosen method.

The bank runs under every method. It judges the samples, and finds the noise level and bandwidth
from which the other methods take their window or their bound.
"""

import math
from typing import Any

import numpy as np

from ct_adapt.arrays import Array
from ct_adapt.estimation import kalman, screen
from ct_adapt.estimation.levant import levant_update
from ct_adapt.estimation.savitzky_golay import DT, STEP, fit_parabola
from ct_adapt.estimation.settings import METHODS
from ct_adapt.jit import inner, jit
from ct_adapt.samples.clock import CLOCK, LONG_GAP, Drop, advance
from ct_adapt.samples.gate import TOO_LARGE, release

_SAVITZKY_GOLAY, _LEVANT = METHODS.index("savitzky_golay"), METHODS.index("levant")
_MATRICES = (kalman.STATES, kalman.STATES, kalman.FILTERS)

# One record for the estimator, and one for each signal. The compiler knows their arrays' shapes.
SHARED = np.dtype(
    [
        ("clock", CLOCK),
        ("dropped", np.int64, (len(Drop),)),
        ("method", np.int64),
        ("bandwidth", float),  # rad/s; this and the next two are the settings, and 0 finds them
        ("window", float),
        ("lipschitz", float),
        ("noise", float, _MATRICES),
    ],
    align=True,
)
SIGNAL = np.dtype(
    [
        ("track", screen.TRACK),
        ("bandwidth", float),  # the bank's, in rad/s
        ("jerk", float),  # the bank's recent peak of the third derivative
        ("fit", float, (3,)),  # the signal less its last sample, and two derivatives
        ("smoothed", float),
        ("derivative", float),
        ("weights", float, (kalman.FILTERS,)),
        ("state", float, _MATRICES[1:]),
        ("covariance", float, _MATRICES),
    ],
    align=True,
)
Shared = Any
Signal = Any

# Set with `python -m benchmarks.estimation.accuracy`.
_WINDOW_TIMES_BANDWIDTH = 4.8
_LIPSCHITZ_FACTOR = 0.6


@jit()
def step(
    shared: Shared, signals: Signal, histories: Array, t: float, x: Array, result: Array
) -> None:
    """Take in the sample `x`, and fill `result` (2, signals) with the values and derivatives."""
    common = shared[0]
    drop = advance(common.clock, t)
    dt, period = common.clock.dt, common.clock.period
    if drop != Drop.NONE:
        common.dropped[drop.value] += 1
    elif dt <= LONG_GAP * period:
        fixed = min(common.bandwidth * period, kalman.FASTEST)
        kalman.process_noise(period, dt, fixed, common.noise)
    for i in range(len(signals)):
        signal = signals[i]
        if drop == Drop.NONE:
            _step_bank(common, signal, t, dt, x[i])
            if common.method == _SAVITZKY_GOLAY:
                _step_savitzky_golay(signal, t, common.window, histories[i])
            elif common.method == _LEVANT:
                _step_levant(signal, t, common.lipschitz)
        result[0, i], result[1, i] = signal.smoothed, signal.derivative


@jit()
def step_rows(
    shared: Shared, signals: Signal, histories: Array, t: Array, x: Array, results: Array
) -> None:
    """Call `step` on each row."""
    for k in range(len(t)):
        step(shared, signals, histories, t[k], x[k], results[k])


@inner()
def _step_bank(common: Shared, signal: Signal, t: float, dt: float, x: float) -> None:
    """Take one signal's sample through the screen and the Kalman bank."""
    track, weights, period = signal.track, signal.weights, common.clock.period
    state, covariance = signal.state, signal.covariance
    starts_afresh = max(t - track.stamp, dt) > LONG_GAP * period
    if starts_afresh:
        track.first_step = 0.0
    else:
        if track.used == 1:  # only now may the period be known
            kalman.start(period, state, covariance)
        kalman.predict(t - track.stamp if track.used == 1 else dt, common.noise, state, covariance)
        starts_afresh = screen.began_on_an_outlier(track) or not kalman.is_sound(covariance)
        if starts_afresh:
            track.first_step = math.nan  # once only: a held signal would start afresh for ever
            if not common.bandwidth:
                for k in range(kalman.FILTERS):
                    weights[k] = kalman.FIRST_WEIGHTS[k]
    if starts_afresh:
        kalman.start(period, state, covariance)
        release(track.gate)
        track.used = track.quiet = 0
        track.stamp, signal.jerk = -math.inf, 0.0

    if not abs(x) < TOO_LARGE:
        track.verdict = screen.NOT_FINITE
        common.dropped[Drop.NOT_FINITE.value] += 1
    elif starts_afresh:
        track.verdict = screen.STARTED
    elif track.used < kalman.STATES and t - track.stamp < period / 20:
        track.verdict = screen.TOO_CLOSE  # the filters would take its noise for a derivative
        common.dropped[Drop.REPEATED_STAMP.value] += 1
    else:
        expected = kalman.mix(weights, state[0])
        inflation = 1.0 + kalman.mix(weights, covariance[0, 0])
        track.verdict = screen.classify(track, x, expected, inflation)
        if track.verdict == screen.JUMPED:
            track.step = expected
        elif track.verdict == screen.USED and track.used >= 2 and not common.bandwidth:
            variance = max(track.lasting_variance, track.quantum**2 / 12) * inflation
            rounding = track.quantum if abs(track.step) < 1.5 * track.quantum else 0.0
            kalman.reweigh(track.step, variance, rounding, state, weights)
        if track.verdict == screen.OUTLIER:
            common.dropped[Drop.OUTLIER.value] += 1
        else:
            kalman.correct(track.step, state, covariance)

    if track.verdict < screen.NOT_FINITE:
        track.dt, track.stamp, track.value = t - track.stamp, t, x
        track.used += 1
        found = common.bandwidth or kalman.mix(weights, kalman.EQUIVALENTS) / period
        signal.bandwidth += max(0.05, 1.0 / track.used) * (found - signal.bandwidth)
        if track.used > 2 * screen.WARM_UP:
            signal.jerk = max(0.99 * signal.jerk, abs(kalman.mix(weights, state[3])))
    signal.smoothed = track.value + kalman.mix(weights, state[0])
    signal.derivative = kalman.mix(weights, state[1])


@inner()
def _step_savitzky_golay(signal: Signal, t: float, window: float, history: Array) -> None:
    """Replace the bank's estimates by those of a parabola over `window` seconds."""
    track = signal.track
    if track.used < 2:
        signal.fit[:] = 0.0
    elif track.verdict < screen.NOT_FINITE:
        row = (track.used - 2) % len(history)
        history[row, DT], history[row, STEP] = track.dt, track.step
        span = window or _WINDOW_TIMES_BANDWIDTH / signal.bandwidth
        fit_parabola(history, track.used - 1, span, signal.fit)
    _extrapolate(signal, t)


@inner()
def _step_levant(signal: Signal, t: float, lipschitz: float) -> None:
    """Replace the bank's estimates by Levant's, with the bound `lipschitz`."""
    track, z = signal.track, signal.fit
    if track.used < screen.WARM_UP:  # it converges slowly from afar, so the bank starts it
        z[0], z[1], z[2] = signal.smoothed - track.value, signal.derivative, 0.0
        return
    if track.verdict < screen.NOT_FINITE:
        noise = math.sqrt(track.variance + track.quantum**2 / 12)
        bound = lipschitz or max(_LIPSCHITZ_FACTOR * noise * signal.bandwidth**3, signal.jerk)
        levant_update(z, track.dt, track.step, bound)
        z[0] -= track.step
    _extrapolate(signal, t)


@inner()
def _extrapolate(signal: Signal, t: float) -> None:
    """Carry the fit, which holds at the last sample that was used, on to the time t."""
    track, z = signal.track, signal.fit
    age = t - track.stamp if track.used > 0 else 0.0
    signal.smoothed = track.value + z[0] + age * (z[1] + age * z[2] / 2)
    signal.derivative = z[1] + age * z[2]
