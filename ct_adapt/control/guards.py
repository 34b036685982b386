"""Checks that stand between a robot's states and its controller."""

import math
from collections import deque
from collections.abc import Callable
from statistics import fmean, median_low

import numpy as np

from ct_adapt.arrays import Array
from ct_adapt.control.angles import Angles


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
    """Holds back a wild jump until the next state confirms it. An angle's wrap is no jump."""

    WILD = 20.0  # times the largest recent step
    MEMORY = 0.995  # per sample

    def __init__(self, least_step: float, angles: Angles) -> None:
        self._angles, self._believed = angles, angles.states
        self._least_step = self._usual_step = least_step
        self.restart()

    def restart(self) -> None:
        """Forget the previous states."""
        self._believed.clear()
        self._suspect: list[float] | None = None

    def admits(self, state: list[float], after_outage: bool) -> bool:
        """Say whether to believe this finite state, of length nx."""
        if self._believed:
            step = math.dist(self._believed[-1], state)
            if step > math.pi:
                if not after_outage:  # in which anything may have drifted by a turn
                    self._angles.note_jump(state, self._usual_step)
                step = self._distance(self._believed[-1], state)
            if step > self.WILD * self._usual_step:
                if self._suspect is None or self._distance(self._suspect, state) >= step:
                    self._suspect = state
                    return False
                step = 4 * self._usual_step  # one real jump must not blind the gate
            self._usual_step = max(step, self.MEMORY * self._usual_step, self._least_step)
        self._believed.append(state)
        self._suspect = None
        return True

    def _distance(self, old: list[float], new: list[float]) -> float:
        return math.hypot(*self._angles.shorten(np.subtract(new, old)))


class GrowthWatch:
    """Tells an unstable loop from a stable one that was pushed.

    Time is cut into windows in which the nominal loop settles, so that a push or a steady force
    sets two records at most. The loop is unstable when the windows' RMS cost doubles its record
    three times, starting from `floor`. It is unstable too when window after window drives a
    command to both limits, at over three times the `usual` cost, and three of them gain no ground.
    A window counts for neither if its cost is below `explained()`, which a moving reference causes.
    """

    STRIKES = 3
    MEMORY = 0.95  # of the record, per window

    def __init__(
        self, window: int, floor: float, usual: float, commands: int, explained: Callable[[], float]
    ) -> None:
        self._window, self._floor, self._explained = window, floor, explained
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
            if level > self._explained():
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
            self._doublings += level > self._explained()
        elif level < self._record / 2 or level < self._floor:
            self._calm_windows += 1
            if self._calm_windows > 1:  # not sooner, or a wobble would double a fading record
                self._record = max(self.MEMORY * self._record, self._floor)
                self._doublings = 0
        else:
            self._calm_windows = 0
