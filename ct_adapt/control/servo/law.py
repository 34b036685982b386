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
    FEATURES,
    NOISE,
    POSITION,
    SPEED,
    TRUST,
    TURNING,
    VELOCITY,
    add_friction,
    response_of,
    set_motion,
    static_friction,
)
from ct_adapt.adaptation.servo.learner import LEAST_PLAY, LONGEST_DELAY
from ct_adapt.adaptation.servo.model import ServoModel
from ct_adapt.adaptation.vectors import dot
from ct_adapt.arrays import Array
from ct_adapt.control.learned import LearnedFeedForward
from ct_adapt.control.references.motion import Motion
from ct_adapt.control.servo.axis import AXIS, clipped, towards
from ct_adapt.control.servo.feedback import back_off, feed_back, hand_over, settle
from ct_adapt.control.servo.outlook import Outlook
from ct_adapt.control.servo.stalls import watch_base, watch_position, watch_velocity
from ct_adapt.control.servo.streams import Plan
from ct_adapt.control.settings import CorrectionSettings
from ct_adapt.jit import bind, inner, jit
from ct_adapt.robot import Robot

# `python -m benchmarks.servos` measures what these give.
PULL = 2.0  # 1/s, on the position error of joints that take velocities
FADE, FOLLOWING = 0.5, 0.1  # s in which the correction comes or goes, and θ follows the predictor
SLEW = 30.0  # times a usual correction, per second
LEAST_TOLERANCE = 1e-4  # rad or m
TURN, PULSE = 0.025, 0.08  # s in which friction turns, in a command that is a position or a speed
SLIDING = 0.15  # s for which friction stays low as a joint slows down
LEAST_STEP = 0.3  # of a usual error, from which a change in the goal is a step
VELOCITY_SCALE = 0.1  # rad or m, of the errors of joints that take velocities


class _Limits(NamedTuple):
    """For each command: its range and top rate, its largest correction, and a usual one."""

    lowest: Array
    highest: Array
    slew: Array
    correction: Array
    scale: Array


class ServoLaw(LearnedFeedForward[ServoModel]):
    """`command` returns the whole command: the plain one, `correction` and `feedback` (nu,).

    unresponsive: an axis that must not be commanded any longer, or −1.
    """

    def __init__(self, model: ServoModel, settings: CorrectionSettings) -> None:
        super().__init__(model.problem, model, settings)
        kind, axes = model.kind, model.commands
        usual_error = np.full(axes, VELOCITY_SCALE) if kind == VELOCITY else model.scale
        self._outlook = Outlook(kind, axes, model.dt, LEAST_STEP * usual_error)
        self._axes, self.feedback = np.zeros(axes, AXIS), np.zeros(axes)
        weights, self._nothing = np.zeros((2, *model.prior.shape))
        limits = _Limits(*_command_limits(kind, model.problem.robot), self._limit, model.scale)
        outputs = (self.correction, self.feedback)
        self._own = (kind, limits, self._outlook.plan, weights, self._axes, *outputs)
        example = (*np.zeros((3, model.commands)), self._nothing, 0.0, 0.0, True)
        self._step = bind(_step, *example, *self._own)
        self.reset()

    def reset(self) -> None:
        """Start by passing commands through."""
        self._axes[:], self.correction[:], self.feedback[:] = 0, 0.0, 0.0
        self._axes["least_speed"], self._look_ahead = self.model.least_speed, 0.0
        self.resume()

    def resume(self) -> None:
        """Go on from a new reference after an outage, with the same trust in what was learned."""
        self._outlook.reset()
        self._last_t, self._blocked_for = math.inf, 0.0
        self.is_blocked, self.unresponsive = False, -1

    def command(self, t: float, motion: Motion, reference: Array, state: Array) -> Array:
        """Return the command (nu,) for the sample at t."""
        dt, is_first = self.model.dt, not t > self._last_t
        elapsed = dt if is_first else max(round((t - self._last_t) / dt), 1) * dt
        self._last_t = t
        self._choose_mode(t)
        goal, self.delay = self._nothing, self.delay if self._axes["trust"].any() else 0
        if self._in_use:
            goal, self.delay = self._in_use.weights, self._in_use.delay
        left = self.delay * dt - self._look_ahead
        self._look_ahead += left * (min(elapsed / FOLLOWING, 1.0) if abs(left) > 1e-6 else 1.0)
        self._outlook.look(t, elapsed, motion, reference, self._look_ahead)
        error = self._problem.robot.difference(state, reference)
        command, self._blocked_for, self.unresponsive = self._step(
            reference,
            self._outlook.goal,
            error,
            goal,
            elapsed,
            self._look_ahead,
            is_first,
            *self._own,
        )
        return command

    def observe(
        self, t: float, reference: Array, error: Array, feedback: Array, command: Array
    ) -> None:
        """Prepare the lesson. A blocked joint teaches nothing anyway, and the others go on."""
        blocked_for = self._blocked_for / self.model.dt if self.model.kind == BASE else 0.0
        self._conclude(Sample(t, reference, error, command), feedback, blocked_for)
        self.is_blocked = self._blocked_for > 0

    @property
    def blocked_axes(self) -> Array:
        """The seconds (nu,) for which each axis has not yielded, or 0."""
        return self._axes["blocked"]

    def holding(self) -> Callable[[Array], Array]:
        """Return a function from a steady reference to its plain command."""
        return lambda state: self.model.evaluate(state, state)[0]


def _command_limits(kind: int, robot: Robot) -> tuple[Array, Array, Array]:
    """Return the lowest and highest commands and their top rate, by every declared limit."""
    lowest, highest = robot.lowest, robot.highest
    if kind == POSITION:
        lowest, highest = np.maximum(lowest, robot.state_min), np.minimum(highest, robot.state_max)
    if kind == VELOCITY:
        top = robot.top_rate
        return np.maximum(lowest, -top), np.minimum(highest, top), robot.top_acceleration
    return lowest, highest, robot.top_rate


@jit()
def _step(
    reference: Array,
    asked: Array,
    error: Array,
    goal: Array,
    elapsed: float,
    delay: float,
    is_first: bool,
    kind: int,
    limits: _Limits,
    plan: Plan,
    weights: Array,
    axes: Any,
    correction: Array,
    feedback: Array,
) -> tuple[Array, float, int]:
    """Return the command, the seconds for which an axis has been blocked, and an unresponsive one.

    `asked` is what a base's reference is being eased to.
    """
    motion, features = plan.ahead, np.zeros(FEATURES)
    if kind == BASE:
        motion = np.zeros(motion.shape)
        motion[1:] = plan.ahead[:2]
    command, blocked_for, unresponsive = np.zeros(reference.size), 0.0, -1
    for j in range(reference.size):
        axis, row, measured = axes[j], weights[j], reference[j] + error[j]
        place, speed = plan.ahead[0, j], motion[1, j]
        if is_first:
            _begin(axis, place, measured, reference[j] if kind == POSITION else 0.0)
        before = row[:FEATURES].copy()
        _follow_predictor(axis, row, goal[j], elapsed)
        gain, lag, inertia = response_of(kind, row[SPEED], row[ACCELERATION])
        plan.lags[0, j], plan.lags[1, j] = axis.trust * lag, axis.trust * inertia
        load = set_motion(kind, j, motion, row, features)
        features[TURNING] = _turn(
            kind, axis, place, speed, plan.jitter[j], plan.is_resting[j], elapsed
        )
        add_friction(axis.direction, axis.pace, load, features)
        if kind == BASE:
            hand_over(axis, dot(features, row) - dot(features, before))

        late = delay if axis.trust == 1 else LONGEST_DELAY
        if kind != BASE:
            settle(axis, error[j], plan.is_resting[j], elapsed)
        if kind == POSITION:
            watch_position(axis, measured, error[j], static_friction(row, load), late, elapsed)
        elif kind == VELOCITY:
            if watch_velocity(axis, measured, error[j], late, elapsed):
                unresponsive = j
        elif watch_base(axis, measured, limits.scale[j], late, elapsed):
            unresponsive = j
        axis.freedom = towards(axis.freedom, 0.0 if axis.blocked else 1.0, 2 * elapsed / FADE)
        blocked_for = max(blocked_for, axis.blocked)
        surprise = error[j] - plan.expected[j]
        back_off(axis, surprise if axis.trust == 1 else axis.middle, elapsed)
        scale = VELOCITY_SCALE if kind == VELOCITY else limits.scale[j]
        feed_back(
            axis,
            row,
            surprise if kind == BASE or plan.is_easing[j] else error[j],
            surprise,
            scale,
            elapsed,
        )

        plain, lead, pull = reference[j], place - reference[j], 0.0
        if kind == VELOCITY:
            lead, pull = delay * motion[2, j], -PULL * error[j]
            plain = speed - lead + pull
        learned = lead + dot(features, row) + axis.feedback
        carried = load if kind == POSITION else 0.0  # a blocked joint still carries its weight
        learned = axis.trust * (carried + axis.freedom * (learned - carried))
        haste = lead + row[SPEED] * speed + row[ACCELERATION] * motion[2, j]
        axis.haste = axis.trust * axis.freedom * haste
        slew = math.inf if is_first else SLEW * limits.scale[j] * elapsed
        axis.correction = towards(axis.correction, clipped(learned, limits.correction[j]), slew)

        value, is_stopping = plain + axis.correction, kind == BASE and abs(asked[j]) < 1e-9
        if is_stopping:
            value = min(max(value, min(plain, 0.0)), max(plain, 0.0)) if abs(plain) > 1e-6 else 0.0
            axis.integral = axis.feedback = 0.0
        elif kind == VELOCITY and axis.holding:
            value = plain = pull = axis.feedback = axis.correction = 0.0
        lowest, highest = limits.lowest[j], limits.highest[j]
        if kind == POSITION:  # a joint that starts beyond a limit comes back with its reference
            lowest, highest = min(lowest, plain), max(highest, plain)
        value = towards(axis.command, min(max(value, lowest), highest), limits.slew[j] * elapsed)

        command[j], axis.command, axis.excess = value, value, plain + learned - value
        if abs(axis.excess) < 1e-9 or is_stopping:
            axis.excess = 0.0
        if kind == BASE:
            plan.shortfall[j] = (
                clipped(axis.excess, 10 * scale) * elapsed / (gain * (lag + elapsed))
            )
        feedback[j] = clipped(axis.trust * axis.freedom * axis.feedback, limits.correction[j])
        correction[j] = value - plain - feedback[j]
        feedback[j] += pull
    return command, blocked_for, unresponsive


@inner()
def _begin(axis: Any, place: float, measured: float, command: float) -> None:
    axis.place, axis.anchor, axis.freedom = place, measured, 1.0
    axis.command = axis.anchor_command = command
    axis.error = axis.integral = axis.wound = axis.settling = axis.holding = 0.0
    axis.stalled = axis.strained = axis.travel = axis.blocked = 0.0


@inner()
def _follow_predictor(axis: Any, row: Array, goal: Array, elapsed: float) -> None:
    """Move the weights towards the predictor's. Without one, keep them and lose trust in them."""
    if goal[TRUST] > 0:
        share = min(elapsed / FOLLOWING, 1.0) if axis.trust else 1.0
        for i in range(row.size):
            change = goal[i] - row[i]
            row[i] = row[i] + share * change if abs(change) > 1e-7 else goal[i]
    axis.trust = towards(axis.trust, min(max(goal[TRUST], 0.0), 1.0), elapsed / FADE)
    axis.tolerance = 3 * abs(row[NOISE]) + LEAST_TOLERANCE


@inner()
def _turn(
    kind: int,
    axis: Any,
    place: float,
    speed: float,
    jitter: float,
    is_resting: bool,
    elapsed: float,
) -> float:
    """Update the direction of friction and the speed that sets its size. At rest there is none.

    Return the rate at which the heading turns, which outlasts a rest.
    """
    axis.play = clipped(axis.play + (place - axis.place) / (LEAST_PLAY + jitter), 1.0)
    if kind == POSITION and is_resting:
        axis.play = 0.0
    wanted = axis.play if kind == POSITION else clipped(speed / axis.least_speed, 1.0)
    axis.direction, axis.place = towards(axis.direction, wanted, 2 * elapsed / TURN), place
    turning = clipped((axis.play - axis.heading) / elapsed, 2 / PULSE)
    axis.heading += turning * elapsed
    if axis.direction * wanted < 0 or axis.direction * speed < 0 or axis.pace < 1e-3:
        axis.pace = 0.0
    axis.pace = max(abs(speed), axis.pace * SLIDING / (SLIDING + elapsed))
    return turning
