"""A state to hold, which may be changed now and then, or streamed."""

import math
from typing import NamedTuple

import numpy as np

from ct_adapt.arrays import Array
from ct_adapt.control.envelope import Envelope
from ct_adapt.control.references.motion import Motion
from ct_adapt.jit import jit
from ct_adapt.robot import PlanarBase, Robot

LONGEST_GAP = 0.2  # s between changes of a goal that still count as one stream
STREAM_PATIENCE = 3.5  # gaps without a change, after which a stream of positions has ended
HARD_BRAKING = 4.0  # times the ease's acceleration, before a position limit
_HUGE = 1e100  # stands for no limit in the kernel

# The rows of the kernel's state: the reference before and after the ease's velocity is added, and
# the rates of those two and of the ease; then the streamed change still to pass, and its rate.
_PLAIN, _OUTPUT, _PLAIN_RATE, _OUTPUT_RATE, _EASE, _PENDING, _STREAM_RATE = range(7)


class Limits(NamedTuple):
    """Bounds (nx,) on a reference r, on |ṙ| and on |r̈|."""

    lowest: Array
    highest: Array
    rate: Array
    acceleration: Array

    @classmethod
    def of(cls, robot: Robot) -> "Limits":
        """Return a copy of the robot's declared limits."""
        limits = (robot.state_min, robot.state_max, robot.top_rate, robot.top_acceleration)
        return cls(*np.array(limits))


class SetPoint(Motion):
    """A reference that goes to its goal along a line, at the ease's rate and within the limits.

    A smooth stream is no step: each of its changes passes over the time that it took to come.
    """

    is_planned = False

    def __init__(
        self, robot: Robot, envelope: Envelope, limits: Limits, goal: Array, dt: float
    ) -> None:
        self._robot, self._envelope, self._limits, self._dt = robot, envelope, limits, dt
        rate = np.minimum(np.minimum(envelope.ease_rate, limits.rate), _HUGE)
        is_bounded = np.isfinite(limits.acceleration)
        self._ease_time = float((rate / limits.acceleration)[is_bounded].max(initial=0.0))
        self._ease_time = max(self._ease_time, envelope.ease_time)
        braking = np.where(is_bounded, limits.acceleration, HARD_BRAKING * rate / self._ease_time)
        self._table = np.clip([*limits, braking, rate], -_HUGE, _HUGE)
        self._joints = len(robot.velocities) if len(robot.positions) else 0
        self._largest_change = envelope.harmless_step * (not isinstance(robot, PlanarBase))
        self._rows = np.zeros((_STREAM_RATE + 1, robot.state_size))
        self._streamed: list[float] = []
        self._trend = np.zeros(robot.state_size)  # the stream's latest rate
        self._now, self._changed_at, self._gap = 0.0, -math.inf, math.inf
        self.set_goal(goal)
        self.start(0.0, goal)
        self._step(dt)  # compiles, or loads

    @property
    def is_near_goal(self) -> bool:
        """Whether no more than a harmless step is left, and the reference is inside its limits."""
        left, limits = self._robot.difference(self._goal, self._reference), self._limits
        is_inside = (limits.lowest <= self._reference) & (self._reference <= limits.highest)
        return bool((is_inside & (np.abs(left) <= self._envelope.harmless_step)).all())

    @property
    def rate(self) -> Array:
        """The reference's change per second (nx,) over the latest sample."""
        return self._rows[_OUTPUT_RATE].copy()

    def set_goal(self, goal: Array) -> None:
        """Ease to this state (nx,)."""
        self._robot.check_reference(goal)
        self._wanted = self._goal = goal
        self._has_arrived, self.problem = False, ""

    def stream(self, t: float, goal: Array) -> None:
        """Follow a goal (nx,) that came on a topic, as far as the limits allow."""
        limits, joints, since = self._limits, self._joints, t - self._changed_at
        if goal.tolist() == self._streamed and self._goal is self._wanted:
            return
        inside = np.clip(goal, limits.lowest, limits.highest)
        self.problem = "" if (inside == goal).all() else "the reference is held at a limit"
        inside[joints : 2 * joints] *= (inside == goal)[:joints]
        self._gap = since if 0 < since <= LONGEST_GAP else math.inf
        if self._gap < math.inf:
            self.wrapped = max(self.wrapped, self._robot.undeclared_wrap(self._goal, inside))
            self._pass_on(self._robot.difference(inside, self._goal), max(since, self._dt))
        else:
            self._trend[:] = 0.0
        self._streamed, self._changed_at = goal.tolist(), t
        self._wanted = self._goal = inside
        self._has_arrived = False

    def start(self, t: float, state: Array) -> None:
        """Ease from the measured state to the goal."""
        self._goal, self.problem = self._wanted, ""
        self._begin(t, state)

    def resume(self, t: float, state: Array, may_restart: bool) -> None:
        """Ease back to a goal at which the robot was resting, and otherwise stay put."""
        was_resting = self._has_arrived and not self._goal[self._robot.velocities].any()
        if was_resting or may_restart:
            self._begin(t, state)
        else:
            self.halt(t, state, "an outage interrupted the motion; give the reference again")

    def halt(self, t: float, state: Array, problem: str) -> None:
        """Stay at the measured state until there is a new goal, and give the reason."""
        self._goal, self.problem = self._envelope.at_rest(state, self._wanted), problem
        self._begin(t, state)

    def take_over(self, t: float, reference: Array, rate: Array) -> None:
        """Go on from another motion's reference (nx,) and its positions' rates, and brake."""
        self._wanted = self._goal = self._envelope.at_rest(reference, reference)
        self._begin(t, reference)
        self._rows[[_PLAIN_RATE, _OUTPUT_RATE, _EASE], : len(rate)] = rate
        self._rows[_OUTPUT], self._reference = reference, reference
        self._streamed, self.problem = [], ""

    def advance(self, t: float) -> Array:
        """Take the reference one sample further."""
        elapsed, self._now = t - self._now, t
        if self._joints and t - self._changed_at > STREAM_PATIENCE * self._gap:
            self._end_stream()
        if not self._has_arrived:
            self._step(max(min(elapsed, LONGEST_GAP), self._dt / 2) if elapsed else self._dt)
        return self._reference

    def at(self, t: float) -> Array:
        """Extrapolate along a line."""
        if self._has_arrived:
            return self._reference
        return self._reference + self._rows[_OUTPUT_RATE] * min(t - self._now, LONGEST_GAP)

    def destination(self, state: Array) -> Array:
        """Return the goal."""
        return self._wanted

    def step_left(self) -> Array:
        """Return the way to the goal, but for streamed changes that are passing."""
        return self._robot.difference(self._goal, self._rows[_PLAIN] + self._rows[_PENDING])

    def _pass_on(self, change: Array, seconds: float) -> None:
        """Let a streamed change pass if it is harmless, or harmlessly far from the stream's trend.

        Any other is a step, which is left to the ease.
        """
        surprise = np.minimum(np.abs(change), np.abs(change - self._trend * seconds))
        if (surprise <= self._largest_change).all():
            self._trend = change / seconds
            self._rows[_PENDING] += change
            self._rows[_STREAM_RATE] = np.abs(self._rows[_PENDING]) / seconds

    def _begin(self, t: float, state: Array) -> None:
        self._reference = self._envelope.nearest_equilibrium(state, self._goal)
        self._rows[:], self._rows[[_PLAIN, _OUTPUT]] = 0.0, self._reference
        self._now, self._has_arrived, self.wrapped = t, False, -1
        self._changed_at, self._gap, self._trend = -math.inf, math.inf, np.zeros(len(state))

    def _end_stream(self) -> None:
        """Drop the last velocities at once: with the positions at rest, they would only push."""
        velocities = slice(self._joints, None)
        self._goal[velocities] = self._rows[[_PLAIN, _PENDING], velocities] = 0.0
        self._gap, self._has_arrived = math.inf, False

    def _step(self, dt: float) -> None:
        rows = self._rows
        gap = self.step_left()
        self._has_arrived = _step(rows, gap, self._table, self._ease_time, self._joints, dt)
        self._reference = rows[_OUTPUT].copy()


@jit()
def _step(rows: Array, gap: Array, table: Array, ease_time: float, joints: int, dt: float) -> bool:
    """Move the reference by dt seconds towards a goal `gap` away; return True once it rests there.

    The first `joints` states are positions. The ease's velocity is added to the next `joints`.
    """
    lowest, highest, top_rate, top_acceleration, braking, ease_rate = table
    ease, pending = rows[_EASE], rows[_PENDING]
    seconds_left = np.max(np.abs(gap) / ease_rate)
    share = min(1.0, _stoppable_speed(seconds_left, 1 / ease_time, dt))
    change = (gap * (share / seconds_left) if seconds_left else 0.0 * gap) - ease
    ease += change / max(1.0, np.max(np.abs(change) / ease_rate) * ease_time / dt)

    for i in range(gap.size):
        passed = min(max(pending[i], -rows[_STREAM_RATE, i] * dt), rows[_STREAM_RATE, i] * dt)
        pending[i] -= passed
        now, before = rows[_PLAIN, i], rows[_PLAIN_RATE, i]
        up = min(top_rate[i], _stoppable_speed(highest[i] - now, braking[i], dt))
        down = min(top_rate[i], _stoppable_speed(now - lowest[i], braking[i], dt))
        rate = _limited(passed / dt + ease[i], before, -down, up, top_acceleration[i] * dt)
        rows[_PLAIN, i], rows[_PLAIN_RATE, i] = now + rate * dt, rate
    output = rows[_PLAIN].copy()
    for j in range(joints):
        up = min(top_rate[j], _stoppable_speed(highest[j] - output[j], braking[j], dt))
        down = min(top_rate[j], _stoppable_speed(output[j] - lowest[j], braking[j], dt))
        wanted, before = output[joints + j] + ease[j], rows[_OUTPUT, joints + j]
        output[joints + j] = _limited(wanted, before, -down, up, top_acceleration[j] * dt)
    rows[_OUTPUT_RATE], rows[_OUTPUT] = (output - rows[_OUTPUT]) / dt, output
    rounding = 1e-12 * np.abs(output) + 1e-15
    return bool((np.abs(gap) + np.abs(pending) + np.abs(rows[_OUTPUT_RATE]) * dt < rounding).all())


@jit()
def _stoppable_speed(room: float, deceleration: float, dt: float) -> float:
    """Return the largest v with v·dt + v²/(2·deceleration) ≤ room."""
    if room <= 0.0:
        return 0.0
    return 2 * room / (dt + math.sqrt(dt**2 + 2 * room / deceleration))


@jit()
def _limited(wanted: float, before: float, lowest: float, highest: float, change: float) -> float:
    """Return `wanted`, clipped to the range and then to within `change` of `before`."""
    return min(max(min(max(wanted, lowest), highest), before - change), before + change)
