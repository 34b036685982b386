"""The gate that keeps wild labels from every law.

It watches the frozen network's residual r = y − f₀(x), so it does not depend on the law. A label
is refused if r has stepped by more than 8 times the running RMS step (times √gap, after a gap).
A step that the next label confirms is a real jump. That passes at once if it is within 3 standard
deviations of the target, and each further confirmation doubles the size that may pass.
"""

import math
from typing import NamedTuple

import numpy as np

from ct_adapt.adaptation.compiled import kernel
from ct_adapt.arrays import Array

_WIDTH = 8.0
_FIRST_JUMP, _LEAP = 3.0, 10.0
_MEMORY = 50.0  # labels
_FLOOR = 1e-3  # of the target's scale, so that a silent signal does not close the gate


class LabelGate(NamedTuple):
    """Per target: the latest accepted residual and its tick, and how far the next may be."""

    scale: Array
    residual: Array
    tick: Array
    mean_square: Array
    seen: Array
    jump: Array  # the largest that may pass, with the sign of the refused one
    leap: Array  # the latest accepted step, if it was a jump of over 10 standard deviations


def label_gate(scale: Array) -> LabelGate:
    """Return a gate for targets of about this standard deviation."""
    residual, tick, *zeros = np.zeros((5, len(scale)))
    return LabelGate(scale.copy(), residual, tick - np.inf, scale**2, *zeros)


@kernel
def admit_label(gate: LabelGate, target: int, tick: float, residual: float) -> bool:
    """Say whether this residual is believable, and if so take it in."""
    gap = min(max(abs(tick - gate.tick[target]), 1.0), 1000.0)
    step, scale, jump = residual - gate.residual[target], gate.scale[target], gate.jump[target]
    usual = max(math.sqrt(gate.mean_square[target]), _FLOOR * scale)
    allowed = _WIDTH * min(usual * math.sqrt(gap), max(usual, scale))
    is_confirmed = step * jump > 0.0 and abs(step) <= abs(jump)
    if abs(step) > allowed and not is_confirmed:
        first = max(_FIRST_JUMP * scale, 2.0 * allowed)
        # Labels that leap both ways, on and on, are noisier than the gate knew.
        gate.mean_square[target] *= 1.0 if step * jump >= 0.0 else 4.0
        gate.jump[target] = 2.0 * jump if step * jump > 0.0 else math.copysign(first, step)
        return False
    gate.leap[target] = step if abs(step) > max(allowed, _LEAP * scale) else 0.0
    gate.seen[target] += 1.0
    # The first steps say little, so the scale that the gate started from fades over several.
    weight = max(min(1.0 / 3.0, 4.0 / gate.seen[target]), 1.0 / _MEMORY)
    square = min(abs(step), allowed) ** 2 / gap
    gate.mean_square[target] += weight * (square - gate.mean_square[target])
    gate.residual[target], gate.tick[target], gate.jump[target] = residual, tick, 0.0
    return True
