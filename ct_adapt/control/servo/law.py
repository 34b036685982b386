"""The controller's half of the law for servos and bases.

    u = plain command + trust·(y(t + d) − y(t) + θ·φ(t + d) + feedback)

y is the position or speed that the reference asks for. The plain command is y(t), with a gentle
pull towards the reference if joints take velocities. It is all that is left without a predictor.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ct_adapt.adaptation.laws.loop_learner import Sample
from ct_adapt.adaptation.servo.features import (
    ACCELERATION,
    BASE,
    DERIVATIVE,
    FEATURES,
    INTEGRAL,
    NOISE,
    POSITION,
    PROPORTIONAL,
    SPEED,
    TRUST,
    VELOCITY,
    add_friction,
    set_motion,
    static_friction,
)
from ct_adapt.adaptation.servo.learner import LEAST_RESPONSE, LEAST_SPEED, LONGEST_DELAY
from ct_adapt.adaptation.servo.model import ServoModel
from ct_adapt.adaptation.settings import MAX_DELAY
from ct_adapt.adaptation.vectors import dot
from ct_adapt.arrays import Array
from ct_adapt.control.learned import LearnedFeedForward
from ct_adapt.control.references.motion import Motion
from ct_adapt.control.servo.outlook import Outlook
from ct_adapt.control.settings import CorrectionSettings
from ct_adapt.jit import bind, inner, jit

PULL = 2.0  # 1/s, on the position error of joints that take velocities
FADE = 0.5  # s in which the correction comes or goes
SETTLING = 1.0  # s for which the feedback works on a joint whose reference has stopped
LEAST_TOLERANCE, WIDEST_TOLERANCE = 1e-4, 0.02  # rad or m
UNEXPLAINED_TRAVEL = 0.1  # rad or m
BASE_PATIENCE = 0.7  # s
SLEW = 30.0  # times a usual correction, per second


class Tuning(NamedTuple):
    follow: float = 0.1
    play: float = 0.0003
    jitter: float = 1.0
    turn: float = 0.04
    largest_error: float = 0.15
    smoothing: float = 0.02
    largest_integral: float = 1.0
    trial: float = 0.01
    catching: float = 0.98
    unwind: float = 0.0


TUNING = {
    POSITION: Tuning(),
    VELOCITY: Tuning(largest_error=0.05),
    BASE: Tuning(largest_error=0.3, largest_integral=0.4),
}

_AXIS = np.dtype(
    [
        (name, float)
        for name in (
            "trust",  # the share of the correction that is in use
            "freedom",  # 1, or fading to 0 while the axis is blocked
            "direction",  # of friction, from −1 to 1
            "play",  # what that direction follows
            "place",  # the reference, one delay ahead
            "error",  # smoothed
            "integral",
            "wound",  # how much of that came while the reference rested
            "excess",  # by which a limit held the command back
            "feedback",
            "correction",
            "command",
            "settling",  # s for which the feedback has worked on a reference at rest
            "holding",  # the error beyond which it works again; 0 while it does
            "slack",  # what the next such bound allows
            "anchor",  # where the axis last moved to
            "anchor_command",
            "stalled",  # s since
            "travel",  # that the commands have asked for since
            "blocked",  # s since it was last free, or 0
        )
    ],
    align=True,
)


class ServoLaw(LearnedFeedForward[ServoModel]):
    """`command` returns the whole command, of which `feedback` (nu,) depends on the error.

    stuck: a joint that takes velocities and has not answered them, or −1.
    """

    _blocked_for = 0.0

    def __init__(self, model: ServoModel, settings: CorrectionSettings) -> None:
        super().__init__(model.problem, model, settings)
        robot, axes = model.problem.robot, model.commands
        self._outlook = Outlook(axes, model.dt, MAX_DELAY, int(model.kind == VELOCITY))
        self._axes, self._lags = np.zeros(axes, _AXIS), np.zeros((2, axes))
        self._weights, self._nothing = np.zeros((2, *model.prior.shape))
        self.feedback = np.zeros(axes)

        lowest, highest, slew = robot.lowest, robot.highest, robot.top_rate
        if model.kind == VELOCITY:
            slew = robot.top_acceleration
            lowest, highest = (
                np.maximum(lowest, -robot.top_rate),
                np.minimum(highest, robot.top_rate),
            )
        elif model.kind == POSITION:
            lowest, highest = (
                np.maximum(lowest, robot.state_min),
                np.minimum(highest, robot.state_max),
            )
        limits = _Limits(lowest, highest, slew, self._limit, model.scale)
        outlook = self._outlook
        self._own = (model.kind, limits, outlook.ahead, outlook.jitter, outlook.is_resting)
        self._own += (self._weights, self._axes, self._lags, self.correction, self.feedback)
        self._own += (TUNING[model.kind],)
        axis = np.zeros(axes)
        self._step = bind(_step, axis, axis, axis, self._nothing, 0.0, 0.0, True, *self._own)
        self.reset()

    def reset(self) -> None:
        """Start by passing commands through."""
        self._axes[:], self.correction[:], self.feedback[:] = 0, 0.0, 0.0
        self._outlook.reset()
        self._last_t, self._look_ahead = math.inf, 0.0
        self.is_blocked, self.stuck = False, -1

    def command(self, t: float, motion: Motion, reference: Array, state: Array) -> Array:
        """Return the command (nu,) for the sample at t."""
        dt, kind = self.model.dt, self.model.kind
        self._choose_mode(t)
        is_first = not t > self._last_t
        elapsed = dt if is_first else max(round((t - self._last_t) / dt), 1) * dt
        self._last_t, goal = t, self._nothing
        if self._in_use:
            goal, self.delay = self._in_use.weights, self._in_use.delay
            change = self.delay * dt - self._look_ahead
            share = min(elapsed / TUNING[kind].follow, 1.0) if abs(change) > 1e-6 else 1.0
            self._look_ahead += share * change
        self._outlook.look(t, elapsed, motion, reference, self._look_ahead, self._lags)
        wanted = motion.destination(state) if kind == BASE and not motion.is_planned else reference
        error = self._problem.robot.difference(state, reference)
        timing = elapsed, self._look_ahead, is_first
        command, self._blocked_for, self.stuck = self._step(
            reference, wanted, error, goal, *timing, *self._own
        )
        return command

    def observe(
        self, t: float, reference: Array, error: Array, feedback: Array, command: Array
    ) -> None:
        """Prepare the lesson. The meeting with an obstacle is taken back, and nothing more."""
        is_new = self._blocked_for > 0 and not self.is_blocked
        missing = -PULL * error if self.model.kind == VELOCITY else -error
        blocked_for = self._blocked_for / self.model.dt if is_new else 0.0
        self._conclude(Sample(t, reference, error, command), missing, blocked_for)
        self.is_blocked = self._blocked_for > 0

    def holding(self) -> Callable[[Array], Array]:
        """Return a function from a steady reference to its plain command."""
        return lambda state: self.model.evaluate(state, state)[0]


class _Limits(NamedTuple):
    """For each command: its range and top rate, its largest correction, and a usual one."""

    lowest: Array
    highest: Array
    slew: Array
    correction: Array
    scale: Array


@jit()
def _step(
    reference: Array,
    wanted: Array,
    error: Array,
    goal: Array,
    elapsed: float,
    delay: float,
    is_first: bool,
    kind: int,
    limits: _Limits,
    ahead: Array,
    jitter: Array,
    is_resting: Array,
    weights: Array,
    axes: Any,
    lags: Array,
    correction: Array,
    feedback: Array,
    tuning: Tuning,
) -> tuple[Array, float, int]:
    """Return the command, the seconds for which an axis has been blocked, and a stuck joint."""
    motion, features = ahead, np.zeros(FEATURES)
    if kind == BASE:
        motion = np.zeros(ahead.shape)
        motion[1:] = ahead[:2]
    command, blocked_for, stuck = np.zeros(reference.size), 0.0, -1
    for j in range(reference.size):
        axis, row, measured = axes[j], weights[j], reference[j] + error[j]
        if is_first:
            axis.place, axis.anchor, axis.error = ahead[0, j], measured, error[j]
            axis.command = axis.anchor_command = 0.0 if kind == VELOCITY else reference[j]
            axis.freedom = 1.0
        _follow_predictor(axis, row, goal[j], elapsed, tuning)
        gain = max(1 + row[SPEED], LEAST_RESPONSE)
        lags[0, j] = axis.trust * max(
            row[SPEED] if kind == POSITION else row[ACCELERATION] / gain, 0.0
        )
        lags[1, j] = axis.trust * max(row[ACCELERATION], 0.0) if kind == POSITION else 0.0

        speed = motion[1, j]
        load = set_motion(kind, j, motion, row, features)
        _turn(kind, axis, ahead[0, j], speed, jitter[j], elapsed, tuning)
        add_friction(axis.direction, speed, load, features)
        tolerance = 3 * row[NOISE] + LEAST_TOLERANCE
        if kind == BASE:
            _watch_base(axis, reference[j], measured, tolerance, delay, elapsed)
        else:
            _settle(axis, error[j], is_resting[j], tolerance, elapsed)
            friction = static_friction(row, load)
            if _watch_joint(
                kind, axis, measured, error[j], tolerance, friction, delay, elapsed, tuning
            ):
                stuck = j
        axis.freedom = _towards(axis.freedom, 0.0 if axis.blocked else 1.0, 2 * elapsed / FADE)
        blocked_for = max(blocked_for, axis.blocked)
        _feed_back(kind, axis, row, error[j], limits.scale[j], elapsed, tuning)

        plain, lead, pull = reference[j], ahead[0, j] - reference[j], 0.0
        if kind == VELOCITY:
            pull = -PULL * error[j]
            plain, lead = speed - delay * motion[2, j] + pull, delay * motion[2, j] - pull
        learned = lead + dot(row[:FEATURES], features) + axis.feedback
        kept = load if kind == POSITION else 0.0  # a blocked joint still carries its weight
        learned = axis.trust * (kept + axis.freedom * (learned - kept))
        learned = min(max(learned, -limits.correction[j]), limits.correction[j])
        axis.correction = _towards(axis.correction, learned, SLEW * limits.scale[j] * elapsed)

        value = plain + axis.correction
        if kind == BASE and wanted[j] == 0.0:  # it may only slow down, and then stop
            value = min(max(value, min(plain, 0.0)), max(plain, 0.0)) if abs(plain) > 1e-9 else 0.0
            axis.integral = 0.0
        elif kind == VELOCITY and axis.holding:
            value = 0.0
        if kind == POSITION:  # a joint that starts beyond a limit comes back with its reference
            value = min(max(value, min(limits.lowest[j], plain)), max(limits.highest[j], plain))
        else:
            value = min(max(value, limits.lowest[j]), limits.highest[j])
        value = _towards(axis.command, value, limits.slew[j] * elapsed)
        axis.excess = plain + axis.correction - value
        command[j] = axis.command = value
        correction[j] = value - plain
        feedback[j] = pull + axis.trust * axis.freedom * (axis.feedback - pull)
    return command, blocked_for, stuck


@inner()
def _follow_predictor(axis: Any, row: Array, goal: Array, elapsed: float, tuning: Tuning) -> None:
    """Move the weights towards the predictor's. Without one, keep them and lose trust in them."""
    if goal[TRUST]:
        share = min(elapsed / tuning.follow, 1.0) if axis.trust else 1.0
        for i in range(row.size):
            change = goal[i] - row[i]
            row[i] = row[i] + share * change if abs(change) > 1e-7 else goal[i]
    axis.trust = _towards(axis.trust, min(max(goal[TRUST], 0.0), 1.0), elapsed / FADE)


@inner()
def _turn(
    kind: int, axis: Any, place: float, speed: float, jitter: float, elapsed: float, tuning: Tuning
) -> None:
    """Turn the direction of friction. A joint that takes positions keeps it while it rests."""
    if kind == POSITION:
        width = tuning.play + tuning.jitter * jitter
        axis.play = _clipped(axis.play + (place - axis.place) / width, 1.0)
    else:
        axis.play = _clipped(speed / LEAST_SPEED, 1.0)
    axis.direction = _towards(axis.direction, axis.play, 2 * elapsed / tuning.turn)
    axis.place = place


@inner()
def _settle(axis: Any, error: float, is_resting: bool, tolerance: float, elapsed: float) -> None:
    """Hold the feedback once a joint has come to rest, until something moves it.

    Feedback against static friction never ends by itself. Each new start takes a larger error.
    """
    if not is_resting:
        axis.integral -= axis.wound if axis.settling else 0.0
        axis.wound = axis.wound if axis.stalled > 0.05 and not axis.settling else 0.0
        axis.settling = axis.holding = axis.slack = 0.0
    elif axis.holding:
        if abs(error) > axis.holding:
            axis.settling = axis.holding = 0.0
    else:
        axis.settling += elapsed
        has_arrived = abs(error) + abs(axis.error) < 2 * tolerance and axis.stalled > 0.1
        if has_arrived or axis.settling > SETTLING:
            axis.slack = min(
                max(2 * axis.slack, 3 * tolerance), max(WIDEST_TOLERANCE, 3 * tolerance)
            )
            axis.holding = abs(error) + axis.slack


@inner()
def _feed_back(
    kind: int, axis: Any, row: Array, error: float, scale: float, elapsed: float, tuning: Tuning
) -> None:
    """Take a step of PID control. A large error counts as a modest one, since it may be a wall."""
    largest = tuning.largest_error * scale
    before = axis.error
    axis.error += (error - before) * -math.expm1(-elapsed / tuning.smoothing)
    if not (axis.trust and axis.freedom):
        axis.integral = axis.wound = axis.feedback = 0.0
    if axis.holding or axis.blocked:
        return
    now = _clipped(error, largest)
    is_catching_up = now != error and abs(axis.error) < tuning.catching * abs(before)
    if not is_catching_up and axis.excess * error >= 0:
        wanted = axis.integral - axis.trust * row[INTEGRAL] * now * elapsed
        change = _clipped(wanted, tuning.largest_integral * scale) - axis.integral
        axis.integral += change
        axis.wound += change if axis.settling or (tuning.unwind and axis.stalled > tuning.unwind) else 0.0
    rate = (_clipped(axis.error, largest) - _clipped(before, largest)) / elapsed
    axis.feedback = axis.integral - row[PROPORTIONAL] * now - row[DERIVATIVE] * rate
    if kind == VELOCITY:
        axis.feedback -= PULL * (error - now)


@inner()
def _watch_joint(
    kind: int,
    axis: Any,
    position: float,
    error: float,
    tolerance: float,
    friction: float,
    delay: float,
    elapsed: float,
    tuning: Tuning,
) -> bool:
    """Find a joint that does not yield. Return True if its command is a speed, and must end."""
    axis.stalled += elapsed
    if abs(position - axis.anchor) > 2 * tolerance + 0.1 * min(abs(error), 0.1):
        axis.anchor, axis.anchor_command = position, axis.command
        axis.stalled = axis.travel = axis.blocked = 0.0
    if kind == VELOCITY:
        axis.travel = axis.travel + axis.command * elapsed if not axis.holding else 0.0
        patience = delay + 0.1 if axis.trust == 1 else LONGEST_DELAY + 0.1
        return axis.stalled > patience and abs(axis.travel) > UNEXPLAINED_TRAVEL + abs(
            axis.command
        ) * (patience - 0.1)
    if abs(error) < 2 * tolerance + tuning.trial / 4:
        axis.anchor_command, axis.blocked, axis.travel = axis.command, 0.0, 0.0
    pushed = (axis.anchor_command - axis.command) * np.sign(error)
    if pushed > 2.5 * friction + tuning.trial:
        axis.travel += elapsed
    if axis.blocked or axis.travel > delay + 0.06:
        axis.blocked = min(axis.stalled, 2.0)
    return False


@inner()
def _watch_base(
    axis: Any, reference: float, speed: float, tolerance: float, delay: float, elapsed: float
) -> None:
    """Find an axis of a base that does not answer its command."""
    is_left = speed * np.sign(reference) < LEAST_RESPONSE * abs(reference) - tolerance / 3
    axis.stalled = axis.stalled + elapsed if is_left and abs(reference) > LEAST_SPEED else 0.0
    axis.blocked = axis.stalled if axis.stalled > delay + BASE_PATIENCE else 0.0


@inner(lean=True)
def _clipped(value: float, largest: float) -> float:
    return min(max(value, -largest), largest)


@inner(lean=True)
def _towards(value: float, goal: float, step: float) -> float:
    return min(max(goal, value - step), value + step)
