"""Levant's second-order robust exact differentiator, stepped implicitly so that it never chatters.

    ż₀ = z₁ + 2·L^⅓·⌊e⌉^⅔,   ż₁ = z₂ + 2.12·L^⅔·⌊e⌉^⅓,   ż₂ ∈ 1.1·L·sign(e),   e = x − z₀

L bounds the signal's third derivative, and ⌊e⌉ᵖ is |e|ᵖ·sign(e).
"""

import math

from ct_adapt.arrays import Array
from ct_adapt.jit import inner

_GAINS = (2.0, 2.12, 1.1)


@inner()
def levant_update(z: Array, dt: float, x: float, lipschitz: float) -> None:
    """Advance z = (signal, rate, acceleration) by `dt` to the sample `x`.

    The corrections use the error after the step. With r = (|e|/L)^⅓ and m the miss of the Taylor
    prediction, that is the cubic L·(r³ + 2·dt·r² + 2.12·dt²·r + 1.1·dt³) = |m|. A smaller miss is
    taken up whole by sign(0) ∈ [−1, 1].
    """
    z[0] += dt * (z[1] + dt * z[2] / 2)
    z[1] += dt * z[2]
    miss = x - z[0]
    a, b, c = _GAINS[0] * dt, _GAINS[1] * dt**2, _GAINS[2] * dt**3
    if abs(miss) <= lipschitz * c:
        root, push = 0.0, miss / c
    else:
        push, excess = math.copysign(lipschitz, miss), abs(miss) / lipschitz - c
        root = min(excess ** (1 / 3), excess / b)
        for _ in range(6):  # Newton's method, from above on a convex function
            root -= (((root + a) * root + b) * root - excess) / ((3 * root + 2 * a) * root + b)
    z[0] = x - push * root**3
    z[1] += push * (b * root + 1.5 * c) / dt
    z[2] += push * c / dt**2
