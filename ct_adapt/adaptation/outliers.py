"""The gate that keeps wild labels from every law.

It watches the frozen network's residual r = y − f₀(x), so it does not depend on the law. A label
is refused if r has stepped by more than 8 times the running RMS step (times √gap, after a gap).
Each refusal in a row widens the gate fourfold, so a real jump passes within a few samples.
"""

import math
from typing import NamedTuple

import numpy as np

from ct_adapt.adaptation.compiled import kernel
from ct_adapt.arrays import Array

_WIDTH = 8.0
_WIDENING = 4.0
_MEMORY = 50.0  # labels
_LONGEST_GAP = 1000.0  # ticks
_FLOOR = 1e-3  # of the target's scale, so that a silent signal does not close the gate


class LabelGate(NamedTuple):
    """Per target: the latest accepted residual and its tick, and how far the next may be."""

    scale: Array
    residual: Array
    tick: Array
    mean_square: Array
    seen: Array
    widening: Array


def label_gate(scale: Array) -> LabelGate:
    """Return a gate for targets of about this standard deviation."""
    zeros = np.zeros(len(scale))
    return LabelGate(scale.copy(), zeros.copy(), zeros - np.inf, scale**2, zeros, zeros + 1.0)


@kernel
def admit_label(gate: LabelGate, target: int, tick: float, residual: float) -> bool:
    """Say whether this residual is believable, and if so take it in."""
    gap = min(max(abs(tick - gate.tick[target]), 1.0), _LONGEST_GAP)
    step = abs(residual - gate.residual[target])
    usual = max(math.sqrt(gate.mean_square[target]), _FLOOR * gate.scale[target])
    allowed = min(usual * math.sqrt(gap), max(usual, gate.scale[target]))
    if step > _WIDTH * allowed * gate.widening[target]:
        gate.widening[target] *= _WIDENING
        return False
    gate.seen[target] = min(gate.seen[target] + 1.0, _MEMORY)
    # The first steps say little, so the scale that the gate started from fades over several.
    weight = min(1.0 / 3.0, 4.0 / gate.seen[target]) if gate.seen[target] < _MEMORY else 1 / _MEMORY
    square = min(step, _WIDTH * allowed) ** 2 / gap
    gate.mean_square[target] += weight * (square - gate.mean_square[target])
    gate.residual[target], gate.tick[target], gate.widening[target] = residual, tick, 1.0
    return True
