"""Where the reference will be one delay from now, with its first two derivatives.

A planned motion says so. A stream has to be extrapolated, and how boldly depends on how clean it
is: a policy's targets may be smooth, while a leader arm's or a planner's come in steps. So a bank
of polynomial filters runs on it, and each is weighted by what it would lately have given on the
learned robot: the tracking error times the roughness of the commands.
"""

import math
from typing import NamedTuple

import numpy as np

from ct_adapt.arrays import Array
from ct_adapt.control.references.motion import Motion
from ct_adapt.jit import bind, inner, jit

SHORTEST_STEP = 0.01  # s between the points from which a plan's derivatives are taken
# Each filter's degree, and its memory in seconds. The first holds the reference.
FILTERS = np.array(
    [(0, 0.0)]
    + [(1, memory) for memory in (0.005, 0.015, 0.03, 0.06, 0.12)]
    + [(2, memory) for memory in (0.005, 0.012, 0.025, 0.05, 0.1)]
)
SCORE_MEMORY = 3.0  # s of motion
STILL = 0.1  # s without a change, after which a stream is at rest


class Tuning(NamedTuple):
    roughness: float = 1.0
    sharpness: float = 4.0


TUNING = Tuning()

# Each filter's value and its derivatives; its last command; the error that it would have given,
# with its rate; and its mean squared error and step.
_VALUE, _RATE, _CURVATURE, _COMMAND, _ERROR, _ERROR_RATE, _MISS, _STEP = range(8)


class Outlook:
    """After `look`, `ahead` (3, axes) holds the reference and its derivatives at that time.

    jitter (axes,): the stream's RMS third difference, in its unit.
    is_resting (axes,): whether the reference has stopped, now and ahead.
    """

    def __init__(self, axes: int, dt: float, longest_delay: int, derivative: int) -> None:
        self._dt, self._step, self._derivative = dt, max(dt, SHORTEST_STEP), derivative
        self.ahead, self.jitter = np.zeros((3, axes)), np.zeros(axes)
        self.is_resting = np.ones(axes, bool)
        self._filters = np.zeros((axes, len(FILTERS), _STEP + 1))
        self._sent = np.zeros((axes, longest_delay + 3, len(FILTERS)))
        self._past, self._still = np.zeros((axes, 4)), np.zeros(axes)
        self._own = (self._filters, self._sent, self._past, self._still, self.jitter)
        self._own += (self.ahead, self.is_resting, TUNING)
        axis = np.zeros(axes)
        self._extrapolate = bind(
            _extrapolate, axis, np.zeros((2, axes)), 0.0, dt, dt, 0, 0, *self._own
        )
        self._fit = bind(_fit, axis, axis, axis, axis, dt, dt, self.ahead, self.is_resting)
        self.reset()

    def reset(self) -> None:
        """Forget the reference's past, but not which filters suit it."""
        self._samples = 0

    def look(
        self, t: float, elapsed: float, motion: Motion, reference: Array, delay: float, lags: Array
    ) -> None:
        """Look `delay` seconds past t. lags (2, axes): the robot's, in s and s²."""
        if motion.is_planned:
            step, self._samples = self._step, 0
            first = max(delay - step, 0.0)
            points = [motion.at(t + first + k * step) for k in range(3)]
            self._fit(reference, *points, step, delay - first - step, self.ahead, self.is_resting)
            self.jitter[:] = 0.0
        else:
            timing = delay, elapsed, self._dt, self._samples, self._derivative
            self._extrapolate(reference, lags, *timing, *self._own)
            self._samples += 1


@jit(lean=True)
def _fit(
    now: Array,
    before: Array,
    middle: Array,
    after: Array,
    step: float,
    offset: float,
    ahead: Array,
    is_resting: Array,
) -> None:
    """Take a parabola through three points `step` apart, `offset` seconds past the middle one."""
    for j in range(now.size):
        rise, next_rise = middle[j] - before[j], after[j] - middle[j]
        rate, curvature = (rise + next_rise) / (2 * step), (next_rise - rise) / step**2
        ahead[0, j] = middle[j] + offset * (rate + offset * curvature / 2)
        ahead[1, j], ahead[2, j] = rate + offset * curvature, curvature
        is_resting[j] = abs(now[j] - middle[j]) + abs(rise) + abs(next_rise) < 1e-9


@jit()
def _extrapolate(
    reference: Array,
    lags: Array,
    delay: float,
    elapsed: float,
    dt: float,
    sample: int,
    derivative: int,
    filters: Array,
    sent: Array,
    past: Array,
    still: Array,
    jitter: Array,
    ahead: Array,
    is_resting: Array,
    tuning: Tuning,
) -> None:
    """`derivative` is 1 if the robot is commanded the reference's rate, and otherwise 0."""
    slots = sent.shape[1]
    for j, value in enumerate(reference):
        bank, (lag, inertia), recent = filters[j], lags[:, j], past[j]
        still[j] = still[j] + elapsed if abs(value - recent[0]) < 1e-9 else 0.0
        is_resting[j] = sample == 0 or still[j] >= STILL
        if sample == 0:
            sent[j], recent[:], still[j] = value, value, STILL
        if is_resting[j]:
            bank[:, _VALUE:_MISS] = 0.0
            bank[:, _VALUE], bank[:, _COMMAND] = value, 0.0 if derivative else value
        recent[3], recent[2], recent[1], recent[0] = recent[2], recent[1], recent[0], value
        # The command that would have been right for the last sample, in hindsight.
        rate, curvature = (
            (value - recent[2]) / (2 * dt),
            (value - 2 * recent[1] + recent[2]) / dt**2,
        )
        right = recent[1] + lag * rate + inertia * curvature
        blend = 0.0 if is_resting[j] or elapsed > 1.5 * dt else dt / SCORE_MEMORY
        third = value - 3 * recent[1] + 3 * recent[2] - recent[3]
        jitter[j] = math.sqrt(jitter[j] ** 2 + 3 * blend * (third**2 - jitter[j] ** 2))

        back = min(round(delay / dt), slots - 3)
        lead = delay - back * dt
        for i, row in enumerate(bank):
            _follow(row, value, elapsed, FILTERS[i, 0], FILTERS[i, 1])
            place, speed = _ahead(row, delay)
            wanted = place + lag * speed + inertia * row[_CURVATURE]
            sent[j, sample % slots, i] = wanted - lead * speed
            _respond(row, sent[j, (sample - back - 1) % slots, i] - right, lag, inertia, dt)
            command = speed + lag * row[_CURVATURE] if derivative else wanted
            row[_MISS] += blend * (row[_ERROR] ** 2 - row[_MISS])
            row[_STEP] += blend * ((command - row[_COMMAND]) ** 2 - row[_STEP])
            row[_COMMAND] = command

        first = 1 if derivative else 0  # a velocity cannot be had by holding
        least_step = bank[first:, _STEP].min()
        scores = np.log(bank[:, _MISS] + 1e-30) + tuning.roughness * np.log(
            bank[:, _STEP] + least_step + 1e-30
        )
        shares = np.exp(-tuning.sharpness * (scores[first:] - scores[first:].min()))
        ahead[:, j] = 0.0
        for share, row in zip(shares / shares.sum(), bank[first:]):  # noqa: B905 (Numba)
            place, speed = _ahead(row, delay)
            ahead[0, j] += share * (place - value)
            ahead[1, j] += share * speed
            ahead[2, j] += share * row[_CURVATURE]
        ahead[0, j] += value


@inner(lean=True)
def _follow(row: Array, value: float, elapsed: float, degree: float, memory: float) -> None:
    """Take one step of a least-squares polynomial whose memory fades."""
    place, speed = _ahead(row, elapsed)
    kept, surprise = math.exp(-elapsed / memory) if degree else 0.0, value - place
    row[_VALUE] = place + (1 - kept ** (degree + 1)) * surprise
    if degree == 1:
        row[_RATE] = speed + (1 - kept) ** 2 * surprise / elapsed
    elif degree == 2:
        row[_RATE] = speed + 1.5 * (1 - kept) ** 2 * (1 + kept) * surprise / elapsed
        row[_CURVATURE] += (1 - kept) ** 3 * surprise / elapsed**2


@inner(lean=True)
def _ahead(row: Array, seconds: float) -> tuple[float, float]:
    change = row[_CURVATURE] * seconds
    return row[_VALUE] + (row[_RATE] + change / 2) * seconds, row[_RATE] + change


@inner(lean=True)
def _respond(row: Array, miss: float, lag: float, inertia: float, dt: float) -> None:
    """Take an implicit step of e + lag·ė + inertia·ë = miss."""
    pull = (miss - row[_ERROR]) * dt + inertia * row[_ERROR_RATE]
    row[_ERROR_RATE] = pull / (inertia + lag * dt + dt**2)
    row[_ERROR] += row[_ERROR_RATE] * dt
