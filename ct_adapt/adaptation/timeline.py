"""The stamps of the latest inputs: where each is kept, and which one a label belongs to.

Inputs are numbered as they come, and input n is kept in slot n mod capacity. The laws count time
in ticks: seconds divided by the usual period, so that they need no tuning for the rate. Their
thresholds lie between whole ticks, so that the rounding of even stamps decides nothing.
"""

from typing import NamedTuple

import numpy as np

from ct_adapt.adaptation.compiled import Record, kernel, record
from ct_adapt.arrays import Array

LONG_GAP = 1e5  # ticks; stands for a restart, and for any longer pause
NEW, REPEATED, LATE, JUMPED = range(4)

_JUMP = 10.5  # periods by which two stamps in a row must be behind for the clock to have jumped
_MATCH = 0.02  # periods by which a label's stamp may miss its input's


class Timeline(NamedTuple):
    """The last slot of each array is a spare, for an input that is answered but not kept."""

    stamps: Array
    ticks: Array
    clock: Record


def new_timeline(capacity: int) -> Timeline:
    """Return an empty timeline."""
    clock = record(first=0, count=0, period=0.0, periods_seen=0, stray=np.inf)
    return Timeline(np.zeros(capacity + 1), np.zeros(capacity + 1), clock)


@kernel
def spare_slot(line: Timeline) -> int:
    """Return the slot of an input that is not kept."""
    return line.stamps.size - 1


@kernel
def slot_of(line: Timeline, number: int) -> int:
    """Return the slot of the input with this number."""
    return number % spare_slot(line)


@kernel
def classify(line: Timeline, t: float) -> int:
    """Say how `t` stands to the newest stamp. One stray stamp is late; a second may be a jump."""
    clock = line.clock
    newest = line.stamps[slot_of(line, clock.count - 1)]
    previous_stray, clock.stray = clock.stray, np.inf
    if clock.count == clock.first or t > newest:
        return NEW
    if t == newest:
        return REPEATED
    clock.stray = t
    is_far = newest - t > _JUMP * clock.period or clock.count - clock.first <= 2
    return JUMPED if is_far and t > previous_stray else LATE


@kernel
def append(line: Timeline, t: float) -> int:
    """Keep a new stamp and return its slot."""
    clock = line.clock
    previous, slot = slot_of(line, clock.count - 1), slot_of(line, clock.count)
    gap = LONG_GAP
    if clock.count > clock.first:
        dt = min(max(t - line.stamps[previous], 1e-12), 1e12)
        usual = min(dt, 8.0 * clock.period) if clock.periods_seen else dt  # a pause is no period
        clock.periods_seen += 1
        clock.period += (usual - clock.period) / min(clock.periods_seen, 100)
        if clock.periods_seen <= 2:  # the very first period may have been a pause
            clock.period = min(clock.period, 8.0 * dt)
        gap = min(dt / clock.period, LONG_GAP)
    line.ticks[slot] = line.ticks[previous] + gap
    line.stamps[slot] = t
    clock.count += 1
    return slot


@kernel
def lend_spare(line: Timeline, t: float) -> int:
    """Return the spare slot, for a stamp that is not after the newest."""
    newest, slot = slot_of(line, line.clock.count - 1), spare_slot(line)
    is_near = line.stamps[newest] - t <= _JUMP * line.clock.period
    line.ticks[slot] = line.ticks[newest] + (0.0 if is_near else LONG_GAP)
    return slot


@kernel
def find(line: Timeline, t: float) -> int:
    """Return the number of the kept input stamped `t`, or -1."""
    clock = line.clock
    low, high = max(clock.first, clock.count - spare_slot(line)), clock.count - 1
    if high < low:
        return -1
    if line.stamps[slot_of(line, high)] == t:
        return high
    while high - low > 1:
        middle = (low + high) // 2
        if line.stamps[slot_of(line, middle)] <= t:
            low = middle
        else:
            high = middle
    before, after = t - line.stamps[slot_of(line, low)], line.stamps[slot_of(line, high)] - t
    number, miss = (low, abs(before)) if abs(before) <= abs(after) else (high, abs(after))
    return number if miss <= _MATCH * clock.period else -1
