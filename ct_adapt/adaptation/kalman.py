"""One step of a Kalman filter whose states drift, each on its own, within a prior.

    P ← A·P·A + (I − A²)·P₀,   K = P·g / (noise + c·gᵀ·P·g),   P ← P − K·gᵀ·P

with A and P₀ diagonal. P never exceeds P₀, so a standstill cannot blow it up as it does in
recursive least squares. The textbook filter has c = 1; with c > 1, an innovation takes at least c
steps to be taken up. With g = 0, P only drifts.
"""

import math

from ct_adapt.adaptation.vectors import dot
from ct_adapt.arrays import Array
from ct_adapt.jit import inner

TINY = 1e-100  # added to squared errors, so that none is zero

_LEAST_NOISE = 1e-12  # of gᵀ·P₀·g, which keeps P positive in spite of rounding


@inner(lean=True)
def find_gain(
    p: Array, prior: Array, decay: Array, g: Array, noise: float, least_steps: float, work: Array
) -> None:
    """Update P (n, n) for the features `g` (n,), and leave K in `work[0]`; `work` is (2, n).

    `prior` and `decay` (n,) are the diagonals of P₀ and A, and `least_steps` is c.
    """
    gain, decayed = work[0], work[1]
    for i in range(g.size):
        decayed[i] = decay[i] * g[i]
        noise += _LEAST_NOISE * prior[i] * g[i] ** 2
    for i in range(g.size):
        gain[i] = decay[i] * dot(p[i], decayed) + (1.0 - decay[i] ** 2) * prior[i] * g[i]
    root = 1.0 / math.sqrt(noise + least_steps * max(dot(gain, g), 0.0))
    for i in range(g.size):
        gain[i] *= root
    for i in range(g.size):
        row, a, k = p[i], decay[i], gain[i]
        for j in range(g.size):
            row[j] = a * decay[j] * row[j] - k * gain[j]
        row[i] += (1.0 - a * a) * prior[i]
    for i in range(g.size):
        gain[i] *= root
