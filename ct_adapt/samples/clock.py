"""One source's stamps: which samples to drop, when its clock has jumped, and its usual period.

A sample is taken if its stamp is after the last one taken. A stamp from the past is a late message,
until enough of them in a row, each after the one before, show that the clock has jumped back.

From Python, at about a microsecond a call:

    clock = Clock.with_period(dt)        # or Clock(), to find the period from the stamps
    if drop := clock.advance(t):
        dropped[drop.text] += 1
    elif clock.jumped:
        ...                              # start afresh; clock.dt is infinite
    else:
        ...                              # clock.dt is the time since the last sample taken

A kernel calls `advance(record, t)`, on a record of the type `CLOCK`.
"""

import math
from dataclasses import dataclass, fields
from enum import IntEnum

import numpy as np

from ct_adapt.jit import portable

LONG_GAP = 20.0  # periods; a longer step is a pause, and two in a row are a new rate

_SAME_STAMP = 5e-10  # s; stamps count nanoseconds
_LATE_PERIODS, _LATE_SECONDS = 10.0, 1.0  # a message can be late by the longer of these
_STAMPS_FOR_A_JUMP, _STAMPS_FOR_A_SHORT_JUMP = 2, 5
_PERIOD_MEMORY = 100.0  # periods


class Drop(IntEnum):
    """Why a sample or a value is not used. `NONE`, which is false, says that it is used."""

    NONE = 0
    NOT_FINITE = 1  # or too large to be a signal
    OUTLIER = 2
    REPEATED_STAMP = 3
    LATE_MESSAGE = 4
    WILD_STAMP = 5  # far ahead, and the next stamps did not carry on from it

    @property
    def text(self) -> str:
        """The reason as users see it, such as "not finite"."""
        return self.name.lower().replace("_", " ")


@dataclass(slots=True)
class Clock:
    """The state of one clock. Times are in seconds.

    `period` is a mean over time, so bursts of close stamps count little, and lost samples count.
    """

    shortest_period: float = 0.0  # the first step must be this long, and `period` is no shorter
    period: float = 0.0  # `shortest_period` until a step is seen
    is_period_given: bool = False
    stamp: float = -math.inf  # of the last sample taken
    dt: float = math.inf  # from the sample taken before it; infinite at the start of a run
    jumped: bool = False  # whether the last sample taken confirmed a jump back
    start: float = -math.inf  # the run's first stamp
    first_late: float = 0.0  # of the late stamps in a row
    last_late: float = 0.0
    late_count: int = 0
    steps: int = 0  # in the mean
    long_steps: int = 0  # in a row
    short_steps: int = 0  # in a row
    short_time: float = 0.0  # that those took

    def __post_init__(self) -> None:
        self.period = max(self.period, self.shortest_period)

    @classmethod
    def with_period(cls, period: float) -> "Clock":
        """Return a clock that keeps this period, in seconds, and does not measure it."""
        return cls(period=period, is_period_given=True)

    def advance(self, t: float) -> Drop:
        """Take the stamp `t` and return `Drop.NONE`, or return why its sample must be dropped."""
        return advance(self, t)

    def restart(self) -> None:
        """Take any stamp next, as the first of a run. The period is kept."""
        restart(self)


CLOCK = np.dtype([(field.name, field.type) for field in fields(Clock)], align=True)


@portable
def stamps_to_confirm_jump(back: float, run_length: float, period: float) -> int:
    """Return how many stamps in order, the first `back` seconds in the past, prove a jump.

    It takes more where they could be a burst of late messages: a little way back, inside the run.
    """
    could_be_late = 0.0 < back < min(run_length, max(_LATE_PERIODS * period, _LATE_SECONDS))
    return _STAMPS_FOR_A_SHORT_JUMP if could_be_late else _STAMPS_FOR_A_JUMP


@portable
def advance(clock: Clock, t: float) -> Drop:
    """Do `Clock.advance`, on a `Clock` or a record."""
    if not math.isfinite(t):
        return Drop.NOT_FINITE
    dt, jumped = t - clock.stamp, False
    if dt < -_SAME_STAMP:
        if not _confirms_jump(clock, t):
            return Drop.LATE_MESSAGE
        dt, jumped = math.inf, True
    elif dt < _SAME_STAMP or (clock.steps == 0 and dt < clock.shortest_period):
        return Drop.REPEATED_STAMP
    clock.stamp, clock.dt, clock.jumped, clock.late_count = t, dt, jumped, 0
    if dt == math.inf:
        clock.start = t
    elif not clock.is_period_given:
        _measure_period(clock, dt)
    return Drop.NONE


@portable
def restart(clock: Clock) -> None:
    """Do `Clock.restart`, on a `Clock` or a record."""
    clock.stamp = -math.inf


@portable
def _confirms_jump(clock: Clock, t: float) -> bool:
    """Count this stamp from the past, and return True if it completes the proof of a jump."""
    if clock.late_count == 0 or t < clock.last_late:
        clock.first_late, clock.late_count = t, 1
    elif t > clock.last_late:
        clock.late_count += 1
    clock.last_late = t
    back, run_length = clock.stamp - clock.first_late, clock.stamp - clock.start
    return clock.late_count >= stamps_to_confirm_jump(back, run_length, clock.period)


@portable
def _measure_period(clock: Clock, dt: float) -> None:
    """Add a step to the mean, or start the mean again if the rate has plainly changed."""
    ratio = dt / clock.period if clock.steps else 1.0
    is_short = ratio < 0.25
    clock.long_steps = clock.long_steps + 1 if ratio > LONG_GAP else 0
    clock.short_steps = clock.short_steps + 1 if is_short else 0
    clock.short_time = clock.short_time + dt if is_short else 0.0
    began_with_pause = clock.short_steps > max(clock.steps / 2, 2) and dt > clock.shortest_period
    sped_up = clock.short_time > 3 * clock.period or began_with_pause
    if clock.steps == 0 or clock.long_steps > 1 or sped_up:
        usual = clock.short_time / clock.short_steps if sped_up else dt
        clock.period, clock.steps = max(usual, clock.shortest_period), 1
        clock.long_steps, clock.short_steps, clock.short_time = 0, 0, 0.0
    else:
        clock.steps += 1
        ratio = min(ratio, 4.0)  # a pause moves the mean only a little
        weight = min(1.0, ratio / min(clock.steps, _PERIOD_MEMORY))
        clock.period *= 1 + weight * (ratio - 1)
