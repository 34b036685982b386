"""Which states are angles that wrap: those declared, and those seen to do so."""

import math
from collections import deque

import numpy as np

from ct_adapt.arrays import Array

TURN = 2 * math.pi
FASTEST = 0.5  # rad per sample, at which a wrap is still recognised
RANGE_TOLERANCE = 0.01  # rad
MEMORY = 200  # samples


def short_way(angles: Array) -> Array:
    """Return the angles, in radians, moved by whole turns into [−π, π)."""
    return (angles + math.pi) % TURN - math.pi


class Angles:
    """A state taken for an angle by mistake would be steered to the wrong place, so a wrap counts
    only where nothing else explains the jump. `input_gain` is B, of shape (nx, nu).
    """

    def __init__(self, declared: tuple[int, ...], input_gain: Array) -> None:
        self.is_angle = np.isin(np.arange(len(input_gain)), declared)
        self.states: deque[list[float]] = deque(maxlen=MEMORY)  # the latest that were believed
        self.feedbacks: deque[Array] = deque([np.zeros(input_gain.shape[1])], MEMORY)
        self._guessed: list[int] = []  # the states that only their own jump made angles
        self._gain = np.abs(input_gain)
        self._reference_step = np.zeros(len(input_gain))

    def shorten(self, change: Array) -> Array:
        """Take the angles in `change` (nx, ...) the short way round, in place."""
        if True in self.is_angle.tolist():
            change[self.is_angle] = short_way(change[self.is_angle])
        return change

    def note_jump(self, state: list[float], usual_step: float) -> None:
        """Look for wraps between the latest of `states` and this one, which follows it closely.

        A wrap is a turn, give or take a usual step, in a state that has kept to [−π, π] or to
        [0, 2π], and that no recent command could have moved so far.
        """
        if usual_step < TURN / 4:
            recent = np.array([*self.states, state])
            low, high = recent.min(axis=0) + RANGE_TOLERANCE, recent.max(axis=0) - RANGE_TOLERANCE
            is_in_range = ((low >= -math.pi) & (high <= math.pi)) | ((low >= 0) & (high <= TURN))
            is_turn = np.abs(recent[-1] - recent[-2]) > TURN - min(4 * usual_step + 0.05, FASTEST)
            is_slow = self._gain @ np.abs(self.feedbacks).max(axis=0) < TURN / 4
            wraps = is_in_range & is_turn & is_slow
            self._guessed += np.flatnonzero(wraps & ~self.is_angle).tolist()
            self.is_angle |= wraps

    def review(self) -> None:
        """Take back a wrap once its state goes where no wrapping angle does.

        One count of a speed, say from 1,000 lines read at 1 kHz, looks just like a wrap at first.
        """
        for i in self._guessed.copy():
            if not -math.pi - FASTEST < self.states[-1][i] < TURN + FASTEST:
                self.is_angle[i] = False
                self._guessed.remove(i)

    def note_reference(self, old: Array, new: Array) -> None:
        """A reference that glides up to π and goes on from −π wraps, though its state has not yet.

        One that is sent from rest at one end to the other does not.
        """
        change, before = new - old, self._reference_step
        if np.abs(change).max() > math.pi:
            is_at_the_ends = (np.abs(np.abs([old, new]) - math.pi) < 0.1).all(axis=0)
            was_gliding = (before * change < 0) & (np.abs(before) < FASTEST)
            self.is_angle |= is_at_the_ends & (old * new < 0) & was_gliding
        np.copyto(before, change, where=change != 0)
