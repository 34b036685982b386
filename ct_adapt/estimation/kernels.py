"""One sample through the estimator: the screen and the Kalman bank, then the chosen method.

The bank runs under every method. It judges the samples, and finds the noise level and bandwidth
from which the other methods take their window or their bound.
"""

import math

from numba import njit

from ct_adapt.arrays import Array
from ct_adapt.estimation import kalman, screen
from ct_adapt.estimation.levant import levant_update
from ct_adapt.estimation.savitzky_golay import DT, STEP, fit_parabola
from ct_adapt.estimation.screen import Track

LONGEST_GAP = 20.0  # sample periods; after a longer one a signal's filters start afresh

_WINDOW_TIMES_BANDWIDTH = 4.8
_LIPSCHITZ_FACTOR = 0.6


@njit(cache=True)
def step_bank(
    t: float,
    dt: float,
    period: float,
    x: Array,
    tracks: Track,
    bank: Array,
    noise: Array,
    states: Array,
    covariances: Array,
    all_weights: Array,
    estimates: Array,
) -> int:
    """Fill `estimates` (2, signals), leave a verdict in each track, and count the refusals."""
    if dt <= LONGEST_GAP * period:
        kalman.process_noise(bank, period, dt, noise)
    refused = 0
    for i in range(x.size):
        track, state, covariance, weights = tracks[i], states[i], covariances[i], all_weights[i]
        is_lost = t - track.stamp > LONGEST_GAP * period
        if is_lost:
            kalman.start(bank, period, state, covariance)
            track.used = track.suspects = 0
            track.jerk = 0.0
        else:
            kalman.predict(dt, noise, state, covariance)

        if not abs(x[i]) < screen.LARGEST_VALUE:
            track.verdict = screen.NOT_FINITE
        elif is_lost:
            track.verdict = screen.STARTED
        else:
            expected = kalman.mix(weights, state[0])
            inflation = 1.0 + kalman.mix(weights, covariance[0, 0])
            track.verdict = screen.judge(track, x[i], expected, inflation)
            if track.verdict == screen.JUMPED:
                track.step = expected
            elif track.verdict == screen.USED and track.used >= 2:
                variance = (track.lasting_variance + track.quantum**2 / 12) * inflation
                kalman.reweigh(bank, track.step, variance, track.quantum, state, weights)
            if track.verdict != screen.OUTLIER:
                kalman.correct(track.step, state, covariance)

        if track.verdict >= screen.NOT_FINITE:
            refused += 1
        else:
            track.dt, track.stamp, track.value = t - track.stamp, t, x[i]
            track.used += 1
            found = kalman.mix(weights, bank[kalman.EQUIVALENT]) / period
            track.bandwidth += max(0.05, 1.0 / track.used) * (found - track.bandwidth)
            track.jerk = max(0.99 * track.jerk, abs(kalman.mix(weights, state[3])))
        estimates[0, i] = track.value + kalman.mix(weights, state[0])
        estimates[1, i] = kalman.mix(weights, state[1])
    return refused


@njit(cache=True)
def step_savitzky_golay(
    t: float,
    window: float,
    tracks: Track,
    fits: Array,
    histories: Array,
    estimates: Array,
) -> None:
    """Replace the bank's estimates by those of a parabola over `window` seconds; 0 finds it."""
    for i in range(len(tracks)):
        track, history = tracks[i], histories[i]
        if track.used < 2:
            fits[i] = 0.0
        elif track.verdict < screen.NOT_FINITE:
            row = (track.used - 2) % len(history)
            history[row, DT], history[row, STEP] = track.dt, track.step
            span = window or _WINDOW_TIMES_BANDWIDTH / track.bandwidth
            fit_parabola(history, track.used - 1, span, fits[i])
        estimates[0, i], estimates[1, i] = _extrapolate(track, fits[i], t)


@njit(cache=True)
def step_levant(
    t: float,
    lipschitz: float,
    tracks: Track,
    fits: Array,
    estimates: Array,
) -> None:
    """Replace the bank's estimates by Levant's, with the bound `lipschitz`; 0 finds it."""
    for i in range(len(tracks)):
        track, z = tracks[i], fits[i]
        if track.used < screen.WARM_UP:  # it converges slowly from afar, so the bank starts it
            z[0], z[1], z[2] = estimates[0, i] - track.value, estimates[1, i], 0.0
            continue
        if track.verdict < screen.NOT_FINITE:
            noise = math.sqrt(track.variance + track.quantum**2 / 12)
            bound = lipschitz or max(_LIPSCHITZ_FACTOR * noise * track.bandwidth**3, track.jerk)
            levant_update(z, track.dt, track.step, bound)
            z[0] -= track.step
        estimates[0, i], estimates[1, i] = _extrapolate(track, z, t)


@njit(cache=True)
def _extrapolate(track: Track, z: Array, t: float) -> tuple[float, float]:
    """Carry z, the estimate at the last sample that was used, on to the time t."""
    age = t - track.stamp if track.used > 0 else 0.0
    return track.value + z[0] + age * (z[1] + age * z[2] / 2), z[1] + age * z[2]
