"""Telling an unstable loop from a stable one that was pushed."""

import math
from enum import IntEnum

import numpy as np

from ct_adapt.arrays import Array
from ct_adapt.control.envelope import Envelope
from ct_adapt.jit import bind, jit
from ct_adapt.sls.problem import Problem

DOUBLINGS = 3
RECORD_MEMORY = 0.95  # per window
SETTLING = 5.0  # response times, after which a push has died down
PEAKS = 3  # at alternate limits: two swings
DYING = 0.8  # a peak under this share of the one before belongs to a transient
LEAST_REACH = 0.1  # of a command's range
SWING_COST = 4.0  # times the usual cost, below which only noise saturates a weak motor

_SIDE, _PEAKS, _PEAK, _PEAK_BEFORE, _QUIET = range(5)
_SUM, _SAMPLES, _RECORD, _DOUBLINGS, _CALM = range(5)


class Symptom(IntEnum):
    """What shows that the loop is unstable. `NONE` is false."""

    NONE, GROWTH, SWINGS = range(3)


class InstabilityWatch:
    """Looks for growth, and for the limit cycle in which growth ends.

    Growth: time is cut into windows in which the loop settles, so that a push or a steady force
    sets two records at most. The windows' RMS cost √(eᵀQe) doubles its record three times.

    Swings: the feedback asks for more than the command's limits allow, one way, then the other and
    then the first again, without dying down. No clock is involved, so any period counts.
    """

    def __init__(self, problem: Problem, envelope: Envelope) -> None:
        robot, commands = problem.robot, problem.command_size
        swing_floor = min(envelope.certified_cost, SWING_COST * envelope.usual_cost)
        settling = max(SETTLING * envelope.response / 2, problem.horizon)
        self._constants = (
            np.array(problem.Q[: robot.state_size, : robot.state_size]),
            np.array([robot.lowest, robot.highest]),
            np.array([envelope.certified_cost, swing_floor, settling]),
        )
        self._swings, self._growth = np.zeros((commands, _QUIET + 1)), np.zeros(_CALM + 1)
        example = (np.zeros(robot.state_size), np.zeros(commands), np.zeros(commands))
        self._add = bind(_add, *example, *self._constants, self._swings, self._growth)

    def reset(self) -> None:
        """Forget all samples."""
        self._swings[:], self._growth[:] = 0.0, 0.0

    def add(self, error: Array, feedforward: Array, wanted: Array) -> Symptom:
        """Take in an error (nx,), and the feed-forward and the unclipped command (nu,)."""
        return self._add(error, feedforward, wanted, *self._constants, self._swings, self._growth)


@jit()
def _add(
    error: Array,
    feedforward: Array,
    wanted: Array,
    weight: Array,
    limits: Array,
    constants: Array,
    swings: Array,
    growth: Array,
) -> Symptom:
    growth_floor, swing_floor, settling = constants
    cost = 0.0
    for i in range(error.size):
        for k in range(error.size):
            cost += error[i] * weight[i, k] * error[k]
    for j, row in enumerate(swings):
        room = min(feedforward[j] - limits[0, j], limits[1, j] - feedforward[j])
        reach = max(room, LEAST_REACH * (limits[1, j] - limits[0, j]))
        share = (wanted[j] - feedforward[j]) / reach
        if _swings_on(row, share, cost > swing_floor**2, 2 * settling):
            return Symptom.SWINGS
    growth[_SUM] += cost
    growth[_SAMPLES] += 1
    if growth[_SAMPLES] >= settling:
        _count_doublings(growth, math.sqrt(growth[_SUM] / growth[_SAMPLES]), growth_floor)
        growth[_SUM] = growth[_SAMPLES] = 0.0
    return Symptom.GROWTH if growth[_DOUBLINGS] >= DOUBLINGS else Symptom.NONE


@jit()
def _swings_on(row: Array, share: float, is_large: bool, patience: float) -> bool:
    """Count one command's peaks. `share` is its feedback, over the room to the nearer limit."""
    row[_QUIET] = row[_QUIET] + 1 if abs(share) < 0.25 or not is_large else 0
    if row[_QUIET] > patience:
        row[:_QUIET] = 0.0
    if abs(share) > 1 and is_large and share * row[_SIDE] <= 0:
        is_dying = row[_PEAK] < DYING * row[_PEAK_BEFORE]
        row[_PEAKS] = 2 if is_dying else row[_PEAKS] + 1
        row[_SIDE], row[_PEAK_BEFORE], row[_PEAK] = np.sign(share), row[_PEAK], 0.0
    row[_PEAK] = max(row[_PEAK], share * row[_SIDE])
    return row[_PEAKS] >= PEAKS


@jit()
def _count_doublings(growth: Array, level: float, floor: float) -> None:
    if growth[_RECORD] == 0.0:
        growth[_RECORD] = max(level, floor)
    elif level > 2 * growth[_RECORD]:
        growth[_RECORD], growth[_CALM] = level, 0
        growth[_DOUBLINGS] += 1
    elif level < growth[_RECORD] / 2 or level < floor:
        growth[_CALM] += 1
        if growth[_CALM] > 1:  # not sooner, or a wobble would double a fading record
            growth[_RECORD], growth[_DOUBLINGS] = max(RECORD_MEMORY * growth[_RECORD], floor), 0
    else:
        growth[_CALM] = 0
