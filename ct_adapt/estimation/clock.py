"""The stamps of the estimator's samples: which to drop, and the usual period between them."""

import math
from typing import Any

import numpy as np

from ct_adapt.estimation.caching import inner

REASONS = ("not finite", "outlier", "late", "equal stamp")
NOT_FINITE, OUTLIER, LATE, EQUAL_STAMP = range(len(REASONS))

CLOCK = np.dtype(
    [
        ("stamp", float),  # of the last sample that was taken
        ("stray_stamp", float),  # of the sample before this one, if it was from far in the past
        ("period", float),
        ("periods", np.int64),  # averaged so far
        ("long_gaps", np.int64),  # in a row
        ("short_steps", np.int64),  # in a row
        ("short_time", float),  # that they took
        ("dropped", np.int64, (len(REASONS),)),
    ],
    align=True,
)
Clock = Any

LONGEST_GAP = 20.0  # sample periods; after a longer one a signal's filters start afresh

# Until the rate is known, two stamps closer than this would turn noise into a huge derivative.
_SHORTEST_FIRST_PERIOD = 5e-4  # s
_SAME_STAMP = 5e-10  # s


def reset(clock: Clock) -> None:
    """Forget all but the counts."""
    clock["stamp"], clock["stray_stamp"] = -math.inf, math.inf
    clock["period"], clock["periods"], clock["long_gaps"] = _SHORTEST_FIRST_PERIOD, 0, 0


@inner()
def advance(clock: Clock, t: float) -> float:
    """Return the time since the last sample: infinite on a new clock, and 0 to drop this one."""
    dt = t - clock.stamp
    if not math.isfinite(t):
        return _drop(clock, NOT_FINITE)
    if dt < -_SAME_STAMP:
        # One stamp from the past is a late message. Two in order are a new clock.
        is_far = -dt > LONGEST_GAP * clock.period
        is_confirmed = is_far and clock.stray_stamp < t
        clock.stray_stamp = t if is_far else math.inf
        if not is_confirmed:
            return _drop(clock, LATE)
        dt = math.inf
    elif dt < (_SAME_STAMP if clock.periods else _SHORTEST_FIRST_PERIOD):
        return _drop(clock, EQUAL_STAMP)
    clock.stamp, clock.stray_stamp = t, math.inf
    if dt < math.inf:
        _learn_period(clock, dt)
    return dt


@inner()
def _learn_period(clock: Clock, dt: float) -> None:
    """Average dt over time, not over samples, so that bursts of close stamps count little.

    The average starts again when the rate is plainly another.
    """
    ratio = dt / clock.period
    clock.long_gaps = clock.long_gaps + 1 if ratio > LONGEST_GAP else 0
    is_short = ratio < 0.25
    clock.short_steps = clock.short_steps + 1 if is_short else 0
    clock.short_time = clock.short_time + dt if is_short else 0.0
    began_with_a_gap = clock.short_steps > max(clock.periods / 2, 2) and dt > _SHORTEST_FIRST_PERIOD
    sped_up = clock.short_time > 3 * clock.period or began_with_a_gap
    if clock.periods == 0 or clock.long_gaps > 1 or sped_up:
        usual = clock.short_time / clock.short_steps if sped_up else dt
        clock.period, clock.periods = max(usual, _SHORTEST_FIRST_PERIOD), 1
        clock.long_gaps, clock.short_steps, clock.short_time = 0, 0, 0.0
    else:
        clock.periods += 1
        ratio = min(ratio, 4.0)
        weight = min(1.0, ratio * max(0.01, 1 / clock.periods))
        clock.period *= 1 + weight * (ratio - 1)


@inner()
def _drop(clock: Clock, reason: int) -> float:
    clock.dropped[reason] += 1
    return 0.0
