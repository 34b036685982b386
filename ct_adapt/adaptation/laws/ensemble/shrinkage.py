"""The last stage of the law `ensemble`: a change that is lost in the noise must earn its place.

With a the change that the law would make to the network's output, and r the residual, it makes
c·a, where c is a ridge regression of r on a, between 0 and 1:

    c = (Σ r·a + k·a²) / (Σ a² + k·a² + evidence·σ²),    σ² = the mean of (r − a)²

The terms k·a² let a sudden large change through. c counts only while m·a² is small beside σ²,
since the members' own losses tell the rest. So a robot that has not changed gets the network's
predictions, and not the noise of filters that have nothing to learn.
"""

from typing import NamedTuple

import numpy as np

from ct_adapt.adaptation.kalman import TINY
from ct_adapt.adaptation.laws.ensemble import constants
from ct_adapt.adaptation.laws.ensemble.constants import Tuning
from ct_adapt.arrays import Array
from ct_adapt.jit import inner


class Shrinkage(NamedTuple):
    """Per target."""

    sums: Array  # decaying, of r·a, a², (r − a)² and 1
    changes: Array  # a, by slot


def new_shrinkage(slots: int, targets: int) -> Shrinkage:
    """Return the state before any label."""
    return Shrinkage(np.zeros((targets, 4)), np.zeros((slots, targets)))


@inner(lean=True)
def share(state: Shrinkage, tuning: Tuning, slot: int, target: int, change: float) -> float:
    """Return the share of this change to make, and keep the change for when its label comes."""
    state.changes[slot, target] = change
    agreement, size, loss, count = state.sums[target]
    if count == 0.0 or tuning.evidence == 0.0:
        return 1.0
    present = constants.PRESENT_WEIGHT * change**2
    earned = (agreement + present) / (size + present + tuning.evidence * loss / count)
    doubt = loss / (loss + constants.SMALL_CHANGE * (size + present))
    return 1.0 - doubt * (1.0 - min(max(earned, 0.0), 1.0))


@inner(lean=True)
def score(state: Shrinkage, slot: int, target: int, residual: float) -> None:
    """Take in the residual of the model as loaded."""
    change, sums = state.changes[slot, target], state.sums[target]
    for i, term in enumerate((residual * change, change**2, (residual - change) ** 2 + TINY, 1.0)):
        sums[i] = constants.SHRINKAGE_DECAY * sums[i] + term
