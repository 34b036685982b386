"""A bank of Kalman filters for one signal, mixed by how well each has lately predicted it.

A filter of order n takes the signal's n-th derivative to be white noise. With the sample period h
and a measurement noise of variance 1, the density q = ω²ⁿ·h gives it the bandwidth ω. Only that
ratio sets the gain, so the filters need neither the signal's unit nor its noise level.

The last axis of every array runs over the K filters, in loops that compile to vector instructions.
`state` (4, K) holds the signal, less its last sample, and three derivatives. Of `covariance`
(4, 4, K), only the upper triangle is kept.
"""

import numpy as np

from ct_adapt.arrays import Array
from ct_adapt.jit import inner

STATES = 4
_PER_ORDER = 20
FILTERS = 3 * _PER_ORDER
FASTEST = 2.5  # radians per sample

ORDERS = np.repeat([2, 3, 4], _PER_ORDER)
BANDWIDTHS = np.geomspace(0.005, [FASTEST, 2.0, 1.8], _PER_ORDER).T.ravel()  # ω·h
# The ω·h of the filter of order 3 that would stand in for each.
EQUIVALENTS = BANDWIDTHS * np.repeat([0.8, 1.0, 1.5], _PER_ORDER)
# The low orders start ahead, since their first estimates make the least of the noise.
FIRST_WEIGHTS = np.exp(-2.0 * ORDERS) / np.exp(-2.0 * ORDERS).sum()

_STRENGTHS = BANDWIDTHS ** (2 * ORDERS)
_FACTORIALS = (1.0, 1.0, 2.0, 6.0)
_FIRST_VARIANCE = 1e6  # of a derivative at the start, per sample period
_NEGLIGIBLE = 1e-100  # keeps a standstill out of the subnormal numbers, which are slow
# η, κ and ε of `reweigh`, set with `python -m benchmarks.estimation.accuracy`.
_SHARPNESS, _BANDWIDTH_COST, _LEAST_WEIGHT = 0.09, 0.14, 1e-6

_vectorised = inner(error_model="numpy", fastmath={"reassoc", "contract"})


@_vectorised
def process_noise(period: float, dt: float, bandwidth: float, noise: Array) -> None:
    """Set Qᵢⱼ = q·dt^(a+b+1) / ((a + b + 1)·a!·b!), with a = n − 1 − i and b = n − 1 − j.

    A `bandwidth` other than 0, as ω·h, replaces that of every filter.
    """
    for order in range(2, STATES + 1):
        first, fixed = (order - 2) * _PER_ORDER, bandwidth ** (2 * order)
        scale = (dt / period) ** (2 * order - 1)
        for i in range(order):
            for j in range(i, order):
                a, b = order - 1 - i, order - 1 - j
                factor = scale / ((a + b + 1) * _FACTORIALS[a] * _FACTORIALS[b] * dt ** (i + j))
                for k in range(first, first + _PER_ORDER):
                    noise[i, j, k] = factor * (fixed if bandwidth else _STRENGTHS[k])


@_vectorised
def start(period: float, state: Array, covariance: Array) -> None:
    """Start each filter on the last sample, knowing nothing of the derivatives."""
    state[:] = 0.0
    covariance[:] = 0.0
    for k in range(FILTERS):
        covariance[0, 0, k] = 1.0
        for i in range(1, ORDERS[k]):
            covariance[i, i, k] = _FIRST_VARIANCE / period ** (2 * i)


@_vectorised
def predict(dt: float, noise: Array, state: Array, covariance: Array) -> None:
    """s ← F·s and P ← F·P·Fᵀ + Q, with Fᵢⱼ = dtʲ⁻ⁱ/(j − i)!."""
    s, p = state, covariance
    for k in range(FILTERS):
        s[0, k], s[1, k], s[2, k], _ = _taylor(dt, s[0, k], s[1, k], s[2, k], s[3, k])
    for k in range(FILTERS):
        a = _taylor(dt, p[0, 0, k], p[0, 1, k], p[0, 2, k], p[0, 3, k])  # the columns of F·P
        b = _taylor(dt, p[0, 1, k], p[1, 1, k], p[1, 2, k], p[1, 3, k])
        c = _taylor(dt, p[0, 2, k], p[1, 2, k], p[2, 2, k], p[2, 3, k])
        d = _taylor(dt, p[0, 3, k], p[1, 3, k], p[2, 3, k], p[3, 3, k])
        p[0, 0, k], p[0, 1, k], p[0, 2, k], p[0, 3, k] = _taylor(dt, a[0], b[0], c[0], d[0])
        _, p[1, 1, k], p[1, 2, k], p[1, 3, k] = _taylor(dt, a[1], b[1], c[1], d[1])
        _, _, p[2, 2, k], p[2, 3, k] = _taylor(dt, a[2], b[2], c[2], d[2])
    for i in range(STATES):
        for j in range(i, STATES):
            for k in range(FILTERS):
                p[i, j, k] += noise[i, j, k]


@_vectorised
def _taylor(dt: float, x: float, v: float, a: float, jerk: float) -> tuple[float, ...]:
    """Return F·(x, v, a, jerk)."""
    half, sixth = dt * dt / 2, dt * dt * dt / 6
    return x + dt * v + half * a + sixth * jerk, v + dt * a + half * jerk, a + dt * jerk, jerk


@_vectorised
def is_sound(covariance: Array) -> bool:
    """Return False if a variance is negative, as rounding can make it after very uneven stamps."""
    faults = 0
    for i in range(STATES):
        for k in range(FILTERS):
            faults += not covariance[i, i, k] >= 0.0
    return faults == 0


@_vectorised
def correct(step: float, state: Array, covariance: Array) -> None:
    """Take in a sample `step` above the last: s += K·e and P −= K·P₀, with K = P₀/(P₀₀ + 1)."""
    s, p = state, covariance
    for k in range(FILTERS):
        row = (p[0, 0, k], p[0, 1, k], p[0, 2, k], p[0, 3, k])
        inverse = 1.0 / (row[0] + 1.0)
        error = step - s[0, k]
        error = error if abs(error) > _NEGLIGIBLE else 0.0
        for i in range(STATES):
            gain = row[i] * inverse
            s[i, k] += gain * error
            for j in range(STATES):
                if j >= i:
                    p[i, j, k] -= gain * row[j]
        s[0, k] -= step


@_vectorised
def reweigh(step: float, variance: float, quantum: float, state: Array, weights: Array) -> None:
    """Charge each filter for its miss e: w ← w·exp(−η·(e²/variance + κ·ω·h)), normalised, + ε.

    A miss within an encoder's rounding is free. κ stands for the noise that a fast filter lets
    into the derivative. With ε, any filter can take over soon after the signal changes character.
    """
    nearest = np.inf
    for k in range(FILTERS):
        nearest = min(nearest, abs(step - state[0, k]))
    least = max(nearest - quantum / 2, 0.0) ** 2
    total = 0.0
    for k in range(FILTERS):
        excess = max(abs(step - state[0, k]) - quantum / 2, 0.0) ** 2 - least
        weights[k] *= _decay(_SHARPNESS * (excess / variance + _BANDWIDTH_COST * BANDWIDTHS[k]))
        total += weights[k]
    for k in range(FILTERS):
        weights[k] = weights[k] / total * (1.0 - FILTERS * _LEAST_WEIGHT) + _LEAST_WEIGHT


@_vectorised
def _decay(x: float) -> float:
    """Return nearly exp(−x), for x ≥ 0, in arithmetic that has vector instructions."""
    return max(1.0 - x / 64, 1e-2) ** 64


@_vectorised
def mix(weights: Array, values: Array) -> float:
    """Return the weighted mean of one value per filter."""
    total = 0.0
    for k in range(FILTERS):
        total += weights[k] * values[k]
    return total
