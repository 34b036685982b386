"""Telling a sensor that repeats its last value from a robot at rest."""

import numpy as np

from ct_adapt.arrays import Array
from ct_adapt.jit import bind, jit
from ct_adapt.robot import Robot

SUSPECT = 3  # repeats in a row that neither noise nor motion explains
NOISY_REVERSALS = 0.25  # share of a state's steps that turn back, above which it is noisy
RARE_REPEATS = 0.1  # share of its steps that are zero, below which a run of them is no chance
LEAST_TRAVEL = 4.0  # encoder counts that a velocity must claim
TRAVEL_FLOOR = 1e-4  # rad or m
ROUNDING = 1e-9  # a simulator's jitter is smaller, and may well die out
MEMORY, WARM_UP = 200.0, 20.0  # samples

_VALUE, _STEP, _RUN, _SEEN, _REVERSALS, _REPEATS, _COUNT = range(7)


class StuckWatch:
    """Counts how long a state has kept its exact value although it cannot have.

    That is so if it was noisy and rarely repeated before, or if it is a joint's position and the
    joint's velocity, which repeats too, says that it moves. Zero is a value that sensors report at
    rest. A coarse encoder at rest repeats often, and has no velocity, so it never counts.
    """

    def __init__(self, robot: Robot, dt: float) -> None:
        self.state, self.repeats = 0, 0  # the state that has repeated longest so, and how often
        self._joints = len(robot.velocities) if len(robot.positions) else 0
        self._dt, self._rows = dt, np.zeros((robot.state_size, _COUNT + 1))
        self._add = bind(_add, self._rows, np.zeros(robot.state_size), self._joints, dt)

    @property
    def is_suspect(self) -> bool:
        """Whether the latest state should not be believed."""
        return self.repeats >= SUSPECT

    def add(self, state: Array) -> None:
        """Take in a state (nx,), as a contiguous array."""
        self.state, self.repeats = self._add(self._rows, state, self._joints, self._dt)


@jit()
def _add(rows: Array, state: Array, joints: int, dt: float) -> tuple[int, int]:
    for i, row in enumerate(rows):
        step = state[i] - row[_VALUE]
        if step == 0.0:
            row[_RUN] += 1
            continue
        # The shares change only when a run ends, so they describe the time before a freeze.
        samples = row[_RUN] + 1
        row[_SEEN] = min(row[_SEEN] + samples, MEMORY)
        weight = min(samples / row[_SEEN], 1.0)
        row[_REPEATS] += weight * (row[_RUN] / samples - row[_REPEATS])
        row[_REVERSALS] += weight * (
            (step * row[_STEP] < -(ROUNDING**2)) / samples - row[_REVERSALS]
        )
        row[_COUNT] = min(abs(step), row[_COUNT]) if row[_COUNT] else abs(step)
        row[_VALUE], row[_STEP], row[_RUN] = state[i], step, 0

    worst, longest = 0, 0.0
    for i, row in enumerate(rows):
        was_noisy = row[_REVERSALS] > NOISY_REVERSALS and row[_REPEATS] < RARE_REPEATS
        run = row[_RUN] if was_noisy and row[_SEEN] > WARM_UP and state[i] != 0.0 else 0.0
        if i < joints:
            both = min(row[_RUN], rows[joints + i, _RUN])
            if abs(state[joints + i]) * both * dt > LEAST_TRAVEL * row[_COUNT] + TRAVEL_FLOOR:
                run = max(run, both)
        if run > longest:
            worst, longest = i, run
    return worst, int(longest)
