"""Finds a servo's delay and correction from its commands and its measured positions or speeds.

Both sides of u(t − d) − y(t) = θ·φ(t) are smoothed over a short window, whose derivatives give φ.
It holds whatever made the command, so learning does not depend on what was learned. One Kalman
filter for each axis serves every delay that is tried: they share φ, and so the gain.

An axis teaches only while it is asked to move, and does. At rest, friction takes up any command,
so a standstill, a blocked joint or a stuck sensor teaches nothing.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ct_adapt.adaptation.kalman import find_gain
from ct_adapt.adaptation.laws.loop_learner import LONGEST_BRIDGE, LoopLearner, Sample
from ct_adapt.adaptation.saved_state import restore_state
from ct_adapt.adaptation.servo.features import (
    ACCELERATION,
    BASE,
    DERIVATIVE,
    FEATURES,
    INTEGRAL,
    LEAST_RESPONSE,
    MOST_RESPONSE,
    NOISE,
    POSITION,
    PROPORTIONAL,
    SPEED,
    TRUST,
    TURNING,
    VELOCITY,
    add_friction,
    response_of,
    set_motion,
)
from ct_adapt.adaptation.servo.model import ServoModel, by_feature
from ct_adapt.adaptation.settings import MAX_DELAY, LearnerSettings
from ct_adapt.adaptation.vectors import dot
from ct_adapt.arrays import Array
from ct_adapt.jit import bind, inner, jit

LONGEST_DELAY, DELAY_STEP = 0.25, 0.01  # s
PERIOD = 0.02  # s between updates, so that the constants hold at any rate
HALF_WINDOW, LONGEST_GAP = 0.1, 0.04  # s; lost samples are filled in across such a gap
NOISE_MARGIN = 3.0  # standard deviations
LEAST_PLAY = 1.5e-4  # rad or m, in which friction changes its direction
WANDER_TIME = 0.5  # s, for which the misfit lasts
UNTRUSTED, TRUSTED = 0.3, 1.0  # s of motion
SCORE_MEMORY = 20.0  # s of motion
# `python -m benchmarks.servos` measures what these give.
REVERSAL = (300.0, 10.0, 100.0)  # for each kind, on the misfit of a window of unknown direction
OUTLIER = 3.0  # standard deviations, past which an error counts for less
UNREAL = 10.0  # added to the logarithm of a score
DELAY_PRICE = 3.0  # added to it per second: a lag can be cancelled without a preview
HYSTERESIS = 0.03  # share by which another delay must be better
PLAUSIBLE, LEAST_MISFIT = 1.3, 0.05  # times the best score, plus this share of the expected misfit
DELAY_MARGIN, LAG_MARGIN, FLOOR = 2.0, 0.6, 0.02  # the feedback's time constant: see `_set_gains`

_REFERENCE, _MEASURED, _COMMAND, _HEADING = range(4)  # the rows of `history`
_SECONDS, _VARIANCE, _MISFIT = range(3)  # the columns of `totals`


class _Window(NamedTuple):
    """taps (3, n): give a smoothed value and two derivatives. times (n,): from the middle, in s."""

    taps: Array
    times: Array


class _Learned(NamedTuple):
    """For each axis: θ and the misfit at each delay, their covariance, and each delay's score."""

    weights: Array
    covariance: Array
    scores: Array
    totals: Array


class ServoLearner(LoopLearner[ServoModel]):
    """Delays up to `LONGEST_DELAY` are tried, or up to `max_delay` samples if that is longer."""

    def __init__(self, model: ServoModel, settings: LearnerSettings | None = None) -> None:
        super().__init__(model, settings)
        dt, axes, expected = model.dt, model.commands, model.expected
        longest = min(max(self._delays - 1, round(LONGEST_DELAY / dt)), MAX_DELAY)
        self._tried = np.arange(0, longest + 1, max(round(DELAY_STEP / dt), 1))
        self.longest_bridge = max(LONGEST_BRIDGE, round(LONGEST_GAP / dt))
        self._stride = max(round(PERIOD / dt), 1)
        self._window, period = _window(dt), self._stride * dt

        # The last weight is the slow part of the misfit, which would otherwise end up in θ.
        prior = np.append(by_feature(expected.prior) ** 2, expected.wander**2 * WANDER_TIME / 2)
        drift = np.append(by_feature(expected.drift) ** 2, expected.wander**2)
        self._prior, decay = prior, np.exp(-period * drift / (2 * prior + 1e-300))
        size, delays, length = len(prior), len(self._tried), len(self._window.times)
        shapes = (delays, size), (size, size), (delays,), (_MISFIT + 1,)
        self._state = _Learned(*(np.zeros((axes, *shape)) for shape in shapes))
        self._history = np.zeros((_HEADING + 1, axes, length + longest))
        self._found = np.zeros(model.prior.shape)
        misfit = expected.misfit**2 * PERIOD / period
        self._constants = (model.kind, dt, period, misfit, self._tried)
        kalman = (prior, decay, self._state)
        self._arguments = (*self._constants, model.least_speed, self._window, *kalman)
        self._learn = bind(_learn, self._history, 0, *self._arguments)
        self.reset()

    def reset(self) -> None:
        """Go back to knowing nothing, or to what the model had learned before it was saved."""
        for part in self._state:
            part[:] = 0.0
        self._state.covariance[:] = np.diag(self._prior)
        restore_state(self.model.network, self._owner, self._learned(), ("weights", "scores"))
        best = _best_delay(self.model.kind, self.model.dt, self._tried, self._state, 0)
        self.delay = int(self._tried[best])
        self.restart()

    def restart(self) -> None:
        """Forget the recent samples, and keep what was learned."""
        super().restart()
        self._samples = 0
        self._conclude()

    def found(self) -> dict[str, object]:
        """Return the delay in samples, and each axis's lag behind it in seconds."""
        lags = self._found[:, SPEED]
        if self.model.kind != POSITION:
            lags = self._found[:, ACCELERATION] / (1 + lags)
        return {"delay": self.delay, "lags": lags.round(3).tolist()}

    @property
    def longest_delay(self) -> int:
        """The longest delay that is tried, in samples."""
        return int(self._tried[-1])

    def _learned(self) -> dict[str, Array]:
        state = self._state
        return state._asdict() | {"weights": state.weights.swapaxes(0, 1), "scores": state.scores.T}

    def _weights_found(self) -> Array:
        return self._found.copy()

    def _take(self, last: Sample | None, sample: Sample) -> None:
        self._samples = 1 if last is None else self._samples + 1
        _append(self._history, sample.reference, sample.error, sample.command, self._found)
        is_due = self._samples >= self._history.shape[2] and self._samples % self._stride == 0
        if self.learning and is_due:
            best = self._learn(self._history, self._best, *self._arguments)
            self.delay = int(self._tried[best])
            self._conclude()

    def _conclude(self) -> None:
        self._best = int(np.abs(self._tried - self.delay).argmin())
        _report(self._best, *self._constants, self._state, self._found)


def _window(dt: float) -> _Window:
    half = max(round(HALF_WINDOW / dt), 2)
    steps = np.arange(-half, half + 1.0)
    bump = np.clip(1 - (steps / half) ** 2, 0.0, None) ** 2
    bump /= bump.sum()
    differences = ([0, 1, 0], np.array([-0.5, 0, 0.5]) / dt, np.array([1, -2, 1]) / dt**2)
    taps = np.array([np.convolve(bump, each, "same") for each in differences])
    return _Window(taps, np.array(steps * dt, float))


@jit(lean=True)
def _append(history: Array, reference: Array, error: Array, command: Array, found: Array) -> None:
    """Add a sample, and the way in which each axis last went by more than its noise."""
    for j in range(reference.size):
        measured = reference[j] + error[j]
        step = (measured - history[_MEASURED, j, -1]) / (3 * found[j, NOISE] + LEAST_PLAY)
        heading = min(max(history[_HEADING, j, -1] + step, -1.0), 1.0)
        values = (reference[j], measured, command[j], heading)
        for row in range(len(values)):
            past = history[row, j]
            for k in range(past.size - 1):
                past[k] = past[k + 1]
            past[-1] = values[row]


@jit()
def _learn(
    history: Array,
    best: int,
    kind: int,
    dt: float,
    period: float,
    misfit: float,
    tried: Any,
    least_speed: Array,
    window: _Window,
    prior: Array,
    decay: Array,
    state: _Learned,
) -> int:
    """Learn from the latest window, and return the place in `tried` of the best delay."""
    axes, length = history.shape[1], window.times.size
    first, start = 1 if kind == BASE else 0, history.shape[2] - length
    motion, noise = np.zeros((3, axes)), np.zeros((3, axes))
    for j in range(axes):
        for row in range(first, 3):
            taps = window.taps[row - first]
            motion[row, j] = dot(taps, history[_MEASURED, j, start:])
            noise[row, j] = math.sqrt(dot(taps, taps) * state.totals[j, _VARIANCE])

    features, work = np.ones(FEATURES + 1), np.zeros((2, FEATURES + 1))
    errors = np.zeros(tried.size)
    for j in range(axes):
        weights, totals, speed = state.weights[j], state.totals[j], motion[1, j]
        commands, smooth = history[_COMMAND, j], window.taps[0]
        least = least_speed[j] + NOISE_MARGIN * noise[1, j]
        is_frozen = history[_MEASURED, j, start:].min() == history[_MEASURED, j, start:].max()
        if (
            is_frozen
            or abs(speed) <= least
            or not _was_asked(kind, history[_REFERENCE, j], least_speed[j], dt)
        ):
            continue
        if kind != POSITION:
            lag = response_of(kind, weights[best, SPEED], weights[best, ACCELERATION])[1]
            command = dot(smooth, commands[start - tried[best] :])
            if not _is_possible(command, speed + lag * motion[2, j], 2 * least):
                continue
        load = set_motion(kind, j, motion, weights[best], features)
        features[TURNING] = dot(window.taps[1], history[_HEADING, j, start:])
        doubt = 1.0  # of the direction
        for k in range(length):
            local = speed + motion[2, j] * window.times[k]
            direction = min(max(local / least, -1.0), 1.0)
            add_friction(smooth[k] * direction, local, load, features)
            doubt -= smooth[k] * abs(direction)

        plain = motion[0, j] if kind == POSITION else speed
        for i in range(tried.size):
            weights[i, FEATURES] *= decay[FEATURES]
            command = dot(smooth, commands[start - tried[i] :])
            errors[i] = command - plain - dot(weights[i], features)
        usual = totals[_MISFIT] if totals[_SECONDS] > TRUSTED else math.inf
        surprise = max(errors[best] ** 2 / (OUTLIER**2 * usual + 1e-300), 1.0)
        discount = math.sqrt(surprise) * (1 + REVERSAL[kind] * doubt**2)
        if abs(motion[2, j]) < NOISE_MARGIN * noise[2, j]:  # noise would wear its weight away
            features[ACCELERATION] = 0.0
        find_gain(state.covariance[j], prior, decay, features, misfit * discount, 1.0, work)
        unexplained = max(1 - dot(work[0], features), 0.0)
        for i in range(tried.size):
            for k in range(features.size):
                weights[i, k] += work[0, k] * errors[i]
            # A longer delay needs less of the noisy acceleration, which must not count for it.
            spared = max(weights[0, ACCELERATION] ** 2 - weights[i, ACCELERATION] ** 2, 0.0)
            squared = unexplained * (errors[i] ** 2 + spared * noise[2, j] ** 2) / discount
            state.scores[j, i] += squared - state.scores[j, i] * period / SCORE_MEMORY

        totals[_SECONDS] = min(totals[_SECONDS] + period, SCORE_MEMORY)
        blend = period / min(totals[_SECONDS], 2.0)
        totals[_MISFIT] += blend * (unexplained * errors[best] ** 2 / surprise - totals[_MISFIT])
        totals[_VARIANCE] += blend * (_jitter(history[_MEASURED, j]) - totals[_VARIANCE])
    return _best_delay(kind, dt, tried, state, best)


@inner(lean=True)
def _was_asked(kind: int, reference: Array, least_speed: float, dt: float) -> bool:
    """Return True if the reference has lately moved. Otherwise something else moves the axis."""
    for k in range(1, reference.size):
        speed = reference[k] if kind == BASE else (reference[k] - reference[k - 1]) / dt
        if abs(speed) > least_speed / 2:
            return True
    return False


@inner(lean=True)
def _is_possible(command: float, answer: float, margin: float) -> bool:
    """Return True if some ground or load would turn a commanded speed into this one."""
    onward, asked = answer * np.sign(command), abs(command)
    return LEAST_RESPONSE * asked - margin < onward < MOST_RESPONSE * asked + margin


@inner(lean=True)
def _jitter(y: Array) -> float:
    """Return the variance of white noise that would give the latest fourth difference."""
    return (y[-1] - 4 * y[-2] + 6 * y[-3] - 4 * y[-4] + y[-5]) ** 2 / 70


@jit()
def _best_delay(kind: int, dt: float, tried: Any, state: _Learned, best: int) -> int:
    """Return the delay that predicts best over all axes, each in its own unit.

    A delay that is too long fits well with a negative lag, which no servo has.
    """
    total = np.zeros(state.scores.shape[1])
    for j, scores in enumerate(state.scores):
        is_unreal = state.weights[j, :, SPEED if kind == POSITION else ACCELERATION] < -dt / 2
        total += state.totals[j, _SECONDS] * (np.log(scores + 1e-300) + UNREAL * is_unreal)
    total = total / (state.totals[:, _SECONDS].sum() + 1e-300) + DELAY_PRICE * tried * dt
    rival = int(total.argmin())
    return rival if total[rival] < total[best] - HYSTERESIS else best


@jit()
def _report(
    best: int,
    kind: int,
    dt: float,
    period: float,
    misfit: float,
    tried: Any,
    state: _Learned,
    found: Array,
) -> None:
    """Fill in each axis's weights.

    A smooth motion hardly tells a delay from a lag, but feedback does. So its gains suit the
    longest delay that is still plausible.
    """
    for j, row in enumerate(found):
        weights, scores, totals = state.weights[j], state.scores[j], state.totals[j]
        row[:FEATURES], row[NOISE] = weights[best, :FEATURES], math.sqrt(totals[_VARIANCE])
        if kind != POSITION:
            row[SPEED] = response_of(kind, row[SPEED], 0.0)[0] - 1
        row[TRUST] = min(max((totals[_SECONDS] - UNTRUSTED) / (TRUSTED - UNTRUSTED), 0.0), 1.0)
        bound = PLAUSIBLE * scores[best] + LEAST_MISFIT**2 * misfit * totals[_SECONDS] / period
        longest, lag = best, SPEED if kind == POSITION else ACCELERATION
        for i in range(best + 1, tried.size):
            if scores[i] <= bound and weights[i - 1, lag] > 0:
                longest = i
        _set_gains(kind, (tried[longest] + 0.5) * dt, weights[longest], row)


@inner()
def _set_gains(kind: int, delay: float, weights: Array, row: Array) -> None:
    """Cancel the lags, and leave an integrator with a time constant that the delay allows."""
    gain, lag, inertia = response_of(kind, weights[SPEED], weights[ACCELERATION])
    integral = gain / (max(DELAY_MARGIN * delay, LAG_MARGIN * (delay + lag)) + FLOOR)
    row[INTEGRAL], row[PROPORTIONAL], row[DERIVATIVE] = integral, integral * lag, integral * inertia
    if kind == VELOCITY:  # the joint is the integrator
        row[INTEGRAL], row[PROPORTIONAL], row[DERIVATIVE] = (
            0.0,
            0.7 * integral,
            0.7 * integral * lag,
        )
