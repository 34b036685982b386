"""Fallbacks that send one value: a given one, zero, or a position."""

import numpy as np

from ct_adapt.arrays import Array
from ct_adapt.control.envelope import Envelope
from ct_adapt.sls.problem import Problem


class Fallback:
    """A constant: the user's `safe_command`, or zero for a robot that takes velocities."""

    is_settled = True  # whether the latest command may stay applied for ever

    def __init__(self, constant: Array) -> None:
        self._constant = constant

    def reset(self, state: Array) -> None:
        """Take in the robot's state (nx,) before any command has been sent."""

    def note(self, elapsed: float, state: Array | None, command: Array, feedback: Array) -> None:
        """Take in a command (nu,) that the controller sent, and the state if it is believed."""

    def begin(self, is_fault: bool) -> None:
        """Take over from the controller. Before a fault, its last commands were wrong already."""

    def command(self, elapsed: float, state: Array | None) -> Array:
        """Return the command (nu,), `elapsed` seconds after the last, for a state if one came."""
        return self._constant

    def settle(self) -> None:
        """Make the next command one that may stay applied for ever."""


class HoldPosition(Fallback):
    """Leaves servos at their last command or, after a fault, where they are."""

    def __init__(self, problem: Problem, envelope: Envelope) -> None:
        self._robot, self._reach = problem.robot, envelope.error_limit[problem.robot.positions]
        self.reset(problem.robot.reference)

    def reset(self, state: Array) -> None:
        """Hold the measured position."""
        self._position = self._steady = state[self._robot.positions]
        self._constant = np.clip(self._position, self._robot.lowest, self._robot.highest)

    def note(self, elapsed: float, state: Array | None, command: Array, feedback: Array) -> None:
        """Keep the command and the position."""
        self._constant, self._steady = command, command - feedback
        if state is not None:
            self._position = state[self._robot.positions]

    def begin(self, is_fault: bool) -> None:
        """Go to the measured position, but never far: the sensor may be what failed."""
        if is_fault:
            near = np.clip(self._position, self._steady - self._reach, self._steady + self._reach)
            self._constant = np.clip(near, self._robot.lowest, self._robot.highest)
