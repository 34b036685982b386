"""The stamps of the latest inputs: where each is kept, and which one a label belongs to.

Inputs are numbered as they come, and input n is kept in slot n mod capacity. The laws count time
in ticks: seconds divided by the usual period, so that they need no tuning for the rate. Their
thresholds lie between whole ticks, so that the rounding of even stamps decides nothing.
"""

from dataclasses import asdict
from typing import NamedTuple

import numpy as np

from ct_adapt.arrays import Array
from ct_adapt.jit import inner
from ct_adapt.jit.state import Record, record
from ct_adapt.samples.clock import Clock

LONG_GAP = 1e5  # ticks; stands for a restart, and for any longer pause

_NEAR = 10.5  # periods by which a late input may lie back and still be answered as of now
MATCH = 0.02  # periods by which a label's stamp may miss its input's


class Timeline(NamedTuple):
    """The last slot of each array is a spare, for an input that is answered but not kept."""

    stamps: Array
    ticks: Array
    clock: Record
    kept: Record  # the number of the run's first input, and the count of all inputs


def new_timeline(capacity: int) -> Timeline:
    """Return an empty timeline."""
    clock, kept = record(**asdict(Clock())), record(first=0, count=0)
    return Timeline(np.zeros(capacity + 1), np.zeros(capacity + 1), clock, kept)


@inner(lean=True)
def spare_slot(line: Timeline) -> int:
    """Return the slot of an input that is not kept."""
    return line.stamps.size - 1


@inner(lean=True)
def slot_of(line: Timeline, number: int) -> int:
    """Return the slot of the input with this number."""
    return number % spare_slot(line)


@inner(lean=True)
def append(line: Timeline) -> int:
    """Keep the stamp that the clock has just taken, and return its slot."""
    clock, kept = line.clock, line.kept
    previous, slot = slot_of(line, kept.count - 1), slot_of(line, kept.count)
    ticks = LONG_GAP
    if kept.count > kept.first:
        ticks = min((clock.stamp - line.stamps[previous]) / clock.period, LONG_GAP)
    line.ticks[slot] = line.ticks[previous] + ticks
    line.stamps[slot] = clock.stamp
    kept.count += 1
    return slot


@inner(lean=True)
def lend_spare(line: Timeline, t: float) -> int:
    """Return the spare slot, for a stamp that is not after the newest."""
    newest, slot = slot_of(line, line.kept.count - 1), spare_slot(line)
    is_near = line.stamps[newest] - t <= _NEAR * line.clock.period
    line.ticks[slot] = line.ticks[newest] + (0.0 if is_near else LONG_GAP)
    return slot


@inner(lean=True)
def find(line: Timeline, t: float) -> int:
    """Return the number of the kept input stamped `t`, or -1."""
    kept = line.kept
    low, high = max(kept.first, kept.count - spare_slot(line)), kept.count - 1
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
    return number if miss <= MATCH * line.clock.period else -1
