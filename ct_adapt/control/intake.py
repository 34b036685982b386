"""Which of a robot's states reach the controller."""

import math
from collections import Counter, deque
from statistics import fmean, median_low

import numpy as np

from ct_adapt.arrays import Array
from ct_adapt.robot import Robot
from ct_adapt.samples.clock import Clock, Drop
from ct_adapt.samples.gate import TOO_LARGE, Gate

GATE_WIDTH = 20.0  # times a state's recent RMS step
WRAP_GAP = 8.0  # periods; in a longer gap a state may really have moved by a turn


class Intake:
    """Drops states with bad stamps or values, and keeps one in `decimation` of the others.

    usual_step (nx,): a change in a state that is never an outlier.

    After `admits` has returned True, `periods` is the number of dt since the state before, which
    is infinite at first and after a jump of the clock. `wrapped` is a state that seems to have
    wrapped, though it is not declared an angle.
    """

    def __init__(self, robot: Robot, dt: float, decimation: int, usual_step: Array) -> None:
        self.dropped: Counter[str] = Counter()
        self.periods, self.wrapped = math.inf, -1
        self._robot, self._dt, self._decimation = robot, dt, decimation
        self._clock, self._meter = Clock.with_period(dt / decimation), _PeriodMeter()
        self._gate = Gate(usual_step / GATE_WIDTH, GATE_WIDTH)
        self._believed, self._believed_at = np.zeros(robot.state_size), -math.inf

    @property
    def period(self) -> float:
        """The seconds between the states that arrive, lost ones apart."""
        return self._meter.period or self._dt / self._decimation

    @property
    def rate_error(self) -> float:
        """How far that is from the certified period, as a share of it."""
        return abs(self.period * self._decimation / self._dt - 1)

    def admits(self, t: float, state: Array) -> bool:
        """Return True if the state (nx,) stamped t seconds gets a command."""
        clock = self._clock
        if drop := clock.advance(t):
            return self._drop(drop.text)
        if clock.jumped:
            self._believed_at = -math.inf
        elif clock.dt < math.inf:
            self._meter.add(clock.dt)
        periods = (t - self._believed_at) / self._dt
        if periods < 1 - 0.5 / self._decimation:
            return self._decimation == 1 and self._drop("too soon after the previous state")
        if not math.hypot(*state.tolist()) < TOO_LARGE:
            return self._drop(Drop.NOT_FINITE.text)
        self.wrapped = -1
        if periods < math.inf:
            step = self._robot.difference(state, self._believed)
            if not self._gate.admits(step, periods):
                return self._drop(Drop.OUTLIER.text)
            if periods < WRAP_GAP:
                self.wrapped = self._robot.undeclared_wrap(self._believed, state)
        self._believed, self._believed_at, self.periods = state, t, periods
        return True

    def _drop(self, reason: str) -> bool:
        self.dropped[reason] += 1
        return False


class _PeriodMeter:
    """Measures the time between samples, leaving out the gaps of lost ones."""

    WINDOW, BATCH = 64, 4  # samples

    def __init__(self) -> None:
        self.period: float | None = None  # s
        self._gaps: deque[float] = deque(maxlen=self.WINDOW)
        self._count = 0

    def add(self, gap: float) -> None:
        self._gaps.append(gap)
        self._count += 1
        if self._count % self.BATCH == 0:
            usual = median_low(self._gaps)
            # A mean, because the jitter of successive stamps cancels in it.
            self.period = fmean([gap for gap in self._gaps if gap < 1.75 * usual])
