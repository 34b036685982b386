"""How old each target's newest label is when a prediction is made, and how old it usually is."""

from typing import NamedTuple

import numpy as np

from ct_adapt.adaptation.timeline import LONG_GAP
from ct_adapt.arrays import Array
from ct_adapt.jit import inner

# Check a change with `python -m benchmarks.adaptation`, on late labels and on outages.
_AGE_BLEND = 0.05  # per label
_OVERDUE_SHARE, _OVERDUE_TICKS = 1.5, 1.25  # a label is overdue after share·usual age + ticks
_HALF_OVERDUE = 10.0  # ticks after that


class Ages(NamedTuple):
    """Per target, in ticks."""

    newest: Array  # the tick of the newest label
    usual: Array
    issued: Array  # by slot


def new_ages(slots: int, targets: int) -> Ages:
    """Return the ages before any label."""
    return Ages(np.full(targets, -np.inf), np.zeros(targets), np.zeros((slots, targets)))


@inner(lean=True)
def note_input(ages: Ages, slot: int, tick: float) -> None:
    """Keep the ages at this input."""
    for target in range(ages.usual.size):
        ages.issued[slot, target] = min(tick - ages.newest[target], LONG_GAP)


@inner(lean=True)
def note_label(ages: Ages, slot: int, target: int, tick: float) -> None:
    """Take in that this input has had its label."""
    ages.newest[target] = max(ages.newest[target], tick)
    age, usual = ages.issued[slot, target], ages.usual[target]
    if age < LONG_GAP:  # an outage moves the usual age only a little
        change = _AGE_BLEND * (min(age, 4.0 * usual + 1.0) - usual)
        ages.usual[target] += change if usual > 0.0 else age


@inner(lean=True)
def overdue(ages: Ages, slot: int, target: int) -> float:
    """Return a share that is 0 up to about the usual age, and nears 1 in an outage."""
    ticks = max(
        0.0, ages.issued[slot, target] - _OVERDUE_SHARE * ages.usual[target] - _OVERDUE_TICKS
    )
    return ticks / (ticks + _HALF_OVERDUE)
