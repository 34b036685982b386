"""Finding an axis that does not yield: a blocked joint, a held base, or a sensor that is wrong."""

from typing import Any

import numpy as np

from ct_adapt.adaptation.servo.features import LEAST_RESPONSE
from ct_adapt.adaptation.servo.learner import LEAST_SPEED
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
    """A joint is blocked if its command has moved on by more than friction explains."""
    _note_move(axis, position, error, elapsed)
    if abs(error) < 2 * axis.tolerance + TRIAL / 4:
        axis.anchor_command, axis.blocked, axis.strained = axis.command - axis.haste, 0.0, 0.0
    pushed = (axis.anchor_command - axis.command) * np.sign(error)
    if axis.stalled and pushed > TRIAL_FRICTION * friction + TRIAL:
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
def watch_base(axis: Any, speed: float, reference: float, scale: float, delay: float, elapsed: float) -> bool:
    """An axis is blocked if it stays far below its reference. Return True if it goes the other way."""
    onward, wanted = speed * np.sign(reference), abs(reference)
    is_behind = wanted > LEAST_SPEED and onward < LEAST_RESPONSE * wanted + axis.tolerance / 2
    if axis.blocked or axis.command * np.sign(reference) > BASE_TRIAL * scale:
        axis.stalled += elapsed
    if not is_behind or onward > axis.anchor + PROGRESS * (wanted - onward) + 2 * axis.tolerance:
        axis.anchor, axis.stalled, axis.strained = onward, 0.0, 0.0
    axis.anchor = min(axis.anchor, onward)
    is_reversed = onward < -wanted / 3 - BASE_TRIAL * scale
    axis.strained = axis.strained + elapsed if is_reversed else 0.0
    is_blocked = max(axis.stalled, 3 * axis.strained) > delay + BASE_PATIENCE
    axis.blocked = min(axis.stalled, LONGEST_BLOCK) if is_blocked else 0.0
    return axis.strained > delay + REVERSED_PATIENCE


@inner()
def _note_move(axis: Any, position: float, error: float, elapsed: float) -> None:
    axis.stalled += elapsed
    if abs(position - axis.anchor) > 2 * axis.tolerance + PROGRESS * min(abs(error), 0.1):
        axis.anchor, axis.anchor_command = position, axis.command - axis.haste
        axis.stalled = axis.strained = axis.travel = axis.blocked = 0.0
