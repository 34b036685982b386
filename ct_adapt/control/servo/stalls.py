"""Finding an axis that does not yield: a blocked joint, a held base, or a sensor that is wrong."""

from typing import Any

import numpy as np

from ct_adapt.adaptation.servo.features import LEAST_RESPONSE, MOST_RESPONSE
from ct_adapt.jit import inner

# `python -m benchmarks.mishaps` measures what these give.
PROGRESS = 0.1  # of the error: an axis that goes this far has moved
TRIAL, TRIAL_FRICTION = 0.01, 2.5  # rad or m, and times the static friction, that must move a joint
BREAKAWAY = 0.06  # s beyond the delay, in which it must then move
UNEXPLAINED_TRAVEL = 0.1  # rad or m
BASE_PATIENCE, REVERSED_PATIENCE = 0.5, 1.5  # s beyond the delay
BASE_TRIAL = 0.25  # of a usual correction: a command that must move a base
LONGEST_BLOCK = 2.0  # s of lessons that a block takes back


@inner()
def watch_position(
    axis: Any, position: float, error: float, friction: float, delay: float, elapsed: float
) -> None:
    """A joint is blocked if its command has moved on by more than friction explains.

    One that was pushed off its reference has met a load and no wall, so it may try harder.
    """
    _note_move(axis, position, error, elapsed)
    if not axis.slack:  # it has not come to rest
        axis.displaced = 0.0
    elif not axis.stalled:
        axis.displaced = max(axis.displaced, abs(error))
    if abs(error) < 2 * axis.tolerance + TRIAL / 4:
        axis.anchor_command, axis.blocked, axis.strained = axis.command - axis.haste, 0.0, 0.0
    pushed = (axis.anchor_command - axis.command) * np.sign(error)
    if axis.stalled and pushed > TRIAL_FRICTION * friction + TRIAL + axis.displaced:
        axis.strained += elapsed
    if axis.strained > delay + BREAKAWAY:
        axis.blocked = min(axis.stalled, LONGEST_BLOCK)


@inner()
def watch_velocity(axis: Any, position: float, error: float, delay: float, elapsed: float) -> bool:
    """Return True if the speeds that were sent should have moved the joint a long way.

    It may be blocked, but with a stuck sensor it would run on for as long as there is an error.
    """
    _note_move(axis, position, error, elapsed)
    axis.travel = 0.0 if axis.holding else axis.travel + axis.command * elapsed
    return abs(axis.travel) > UNEXPLAINED_TRAVEL + abs(axis.command) * (delay + BREAKAWAY)


@inner()
def watch_base(axis: Any, speed: float, scale: float, delay: float, elapsed: float) -> bool:
    """An axis is blocked if no ground would give such a speed for its command, and it stays so.

    The base is then held, or has a wheel in the air. Return True if it keeps going the other way.
    """
    onward, asked, trial = speed * np.sign(axis.command), abs(axis.command), BASE_TRIAL * scale
    is_behind = onward < LEAST_RESPONSE * asked + axis.tolerance / 2
    if not axis.blocked:
        is_behind &= asked > trial
    is_off = (is_behind and asked > axis.least_speed) or abs(speed) > MOST_RESPONSE * asked + trial
    gap = axis.command - speed
    is_nearer = (speed - axis.anchor) * np.sign(gap) > PROGRESS * abs(gap) + 2 * axis.tolerance
    axis.stalled += elapsed
    axis.strained = axis.strained + elapsed if onward < -asked / 3 - trial else 0.0
    if is_nearer or not is_off:
        axis.anchor, axis.strained = speed, 0.0
        axis.stalled = axis.stalled if is_off and axis.blocked else 0.0
    is_blocked = max(axis.stalled, 3 * axis.strained) > delay + BASE_PATIENCE
    axis.blocked = min(axis.stalled, LONGEST_BLOCK) if is_blocked or axis.blocked else 0.0
    return axis.strained > delay + REVERSED_PATIENCE


@inner()
def _note_move(axis: Any, position: float, error: float, elapsed: float) -> None:
    axis.stalled += elapsed
    if abs(position - axis.anchor) > 2 * axis.tolerance + PROGRESS * min(abs(error), 0.1):
        axis.anchor, axis.anchor_command = position, axis.command - axis.haste
        axis.stalled = axis.strained = axis.travel = axis.blocked = 0.0
