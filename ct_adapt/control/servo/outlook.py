"""Where the reference will be one delay from now, with its first two derivatives."""

import numpy as np

from ct_adapt.adaptation.settings import MAX_DELAY
from ct_adapt.arrays import Array
from ct_adapt.control.references.motion import Motion
from ct_adapt.control.servo.streams import FILTER, FILTERS, STREAM, Plan, extrapolate
from ct_adapt.jit import bind, jit

SHORTEST_STEP = 0.01  # s between the points from which a plan's derivatives are taken


class Outlook:
    """Keeps the `plan`. A planned motion says what comes, and any other is extrapolated.

    goal (axes,): what the reference is being eased to, or else the reference.
    """

    def __init__(self, kind: int, axes: int, dt: float, least_step: Array) -> None:
        self._step, axis = max(dt, SHORTEST_STEP), np.zeros(axes)
        ahead, lags, flags = np.zeros((3, axes)), np.zeros((2, axes)), np.zeros((2, axes), bool)
        self.plan = plan = Plan(ahead, 0 * axis, 0 * axis, flags[0], flags[1], lags, 0 * axis)
        self.goal = axis
        self._streams, self._was_streamed = np.zeros(axes, STREAM), False
        aims = np.zeros((axes, MAX_DELAY + 1, len(FILTERS) + 1))
        self._own = (
            dt,
            kind,
            least_step,
            self._streams,
            np.zeros((axes, len(FILTERS)), FILTER),
            aims,
            plan,
        )
        self._extrapolate = bind(extrapolate, axis, axis, 0.0, dt, *self._own)
        self._fit = bind(_fit, axis, axis, axis, axis, dt, dt, plan.ahead, plan.is_resting)

    def reset(self) -> None:
        """Forget a stream's past, but not which filters suit it."""
        self._streams["samples"] = self.plan.jitter[:] = self.plan.expected[:] = 0
        self._was_streamed = self.plan.is_easing[:] = False

    def look(
        self, t: float, elapsed: float, motion: Motion, reference: Array, delay: float
    ) -> None:
        """Look `delay` seconds past the sample at t, which came `elapsed` after the last."""
        if (step_left := motion.step_left()) is not None:
            self.goal = reference + step_left
            self._extrapolate(reference, step_left, delay, elapsed, *self._own)
            self._was_streamed = True
            return
        self.goal = reference
        if self._was_streamed:
            self.reset()
        step, plan = self._step, self.plan
        first = max(delay - step, 0.0)
        points = [motion.at(t + first + k * step) for k in range(3)]
        self._fit(reference, *points, step, delay - first - step, plan.ahead, plan.is_resting)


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
