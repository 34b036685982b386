"""Checks that stand between a robot's states and its controller."""

import math
from collections import deque
from statistics import fmean, median_low

import numpy as np
from numpy.typing import NDArray

from ct_adapt.arrays import Array

TURN = 2 * math.pi


def short_way(angles: Array) -> Array:
    """Return the angles, in radians, moved by whole turns into [−π, π)."""
    return (angles + math.pi) % TURN - math.pi


class PeriodMeter:
    """Measures the time between samples, leaving out the gaps of lost ones."""

    WINDOW, BATCH = 64, 4  # samples

    def __init__(self) -> None:
        self.period: float | None = None  # s
        self._gaps: deque[float] = deque(maxlen=self.WINDOW)
        self._count = 0

    def add(self, gap: float) -> None:
        """Take in the time since the previous sample, in seconds."""
        self._gaps.append(gap)
        self._count += 1
        if self._count % self.BATCH == 0:
            usual = median_low(self._gaps)
            # A mean, because the jitter of successive stamps cancels in it.
            self.period = fmean([gap for gap in self._gaps if gap < 1.75 * usual])


class JumpGate:
    """Holds back a wild jump until the next state confirms it, and finds the angles that wrap."""

    WILD = 20.0  # times the largest recent step
    MEMORY = 0.995  # per sample

    def __init__(self, least_step: float, is_angle: NDArray[np.bool_]) -> None:
        self.is_angle = is_angle
        self._least_step = self._usual_step = least_step
        self.restart()

    def restart(self) -> None:
        """Forget the previous state."""
        self._previous: list[float] | None = None
        self._suspect: list[float] | None = None

    def admits(self, state: list[float]) -> bool:
        """Say whether to believe this finite state, of length nx."""
        if self._previous is not None:
            step = self._distance(self._previous, state)
            if step > self.WILD * self._usual_step:
                if self._suspect is None or self._distance(self._suspect, state) >= step:
                    self._suspect = state
                    return False
                step = 4 * self._usual_step  # one real jump must not blind the gate
            self._usual_step = max(step, self.MEMORY * self._usual_step, self._least_step)
        self._previous, self._suspect = state, None
        return True

    def note_reference(self, old: Array, new: Array) -> None:
        """A reference that leaps between π and −π is an angle's, though the state has not yet."""
        if np.abs(new - old).max() > math.pi:
            self.is_angle |= (old * new < 0) & (np.abs(np.abs([old, new]) - math.pi) < 0.1).all(0)

    def _distance(self, old: list[float], new: list[float]) -> float:
        distance = math.dist(old, new)
        if distance > math.pi:
            change = np.subtract(new, old)
            # A wrap is a turn, give or take a usual step, between the two ends of the range.
            slack = min(4 * self._usual_step + 0.05, TURN / 4)
            low = np.minimum(old, new)
            at_an_end = (np.abs(low + math.pi) < slack) | (np.abs(low) < slack)
            wraps = at_an_end & (np.abs(np.abs(change) - TURN) < slack)
            if self._usual_step < TURN / 4:
                self.is_angle |= wraps
            change[self.is_angle] = short_way(change[self.is_angle])
            distance = math.sqrt(change @ change)
        return distance


class GrowthWatch:
    """Tells an unstable loop from a stable one that was pushed.

    Time is cut into windows in which the nominal loop settles, so that a push or a steady force
    sets two records at most. The loop is unstable when the windows' RMS cost doubles its record
    three times, starting from `floor`. It is unstable too when window after window drives a
    command to both limits, at over three times the `usual` cost, and three of them gain no ground.
    """

    STRIKES = 3
    MEMORY = 0.95  # of the record, per window

    def __init__(self, window: int, floor: float, usual: float, commands: int) -> None:
        self._window, self._floor = window, floor
        self._swing_floor, self._least_swing = min(floor, 3 * usual), math.inf
        self._hit_low, self._hit_high = np.zeros(commands, bool), np.zeros(commands, bool)
        self._record: float | None = None
        self._sum = 0.0
        self._count = self._doublings = self._calm_windows = self._swings = 0

    def note_saturation(self, excess: Array) -> None:
        """Take in the wanted command minus the limited one, of shape (nu,)."""
        self._hit_low |= excess < 0
        self._hit_high |= excess > 0

    def add(self, cost: float) -> str | None:
        """Take in one sample's quadratic cost; return the symptom if the loop is unstable."""
        self._sum += cost
        self._count += 1
        if self._count < self._window:
            return None
        level = math.sqrt(self._sum / self._count)
        self._count_doublings(level)
        if (self._hit_low & self._hit_high).any() and level > self._swing_floor:
            self._swings += level >= self._least_swing
            self._least_swing = min(level, self._least_swing)
        else:
            self._swings, self._least_swing = 0, math.inf
        self._sum, self._count = 0.0, 0
        self._hit_low[:] = self._hit_high[:] = False
        if self._doublings >= self.STRIKES:
            return "the state keeps growing"
        if self._swings >= self.STRIKES:
            return "the state has grown until the command swings between its limits"
        return None

    def _count_doublings(self, level: float) -> None:
        if self._record is None:
            self._record = max(level, self._floor)
        elif level > 2 * self._record:
            self._record, self._calm_windows = level, 0
            self._doublings += 1
        elif level < self._record / 2 or level < self._floor:
            self._calm_windows += 1
            if self._calm_windows > 1:  # not sooner, or a wobble would double a fading record
                self._record = max(self.MEMORY * self._record, self._floor)
                self._doublings = 0
        else:
            self._calm_windows = 0
