"""A bank of Kalman filters for one signal, mixed by how well each has lately predicted it.

A filter of order n takes the signal's n-th derivative to be white noise. With the sample period h
and a measurement noise of variance 1, the density q = ω²ⁿ·h gives it the bandwidth ω. Only that
ratio sets the gain, so the filters need neither the signal's unit nor its noise level.

The last axis of every array runs over the filters. `state` (4, K) holds the signal, less its last
sample, and three derivatives; `covariance` is (4, 4, K).
"""

import math

import numpy as np
from numba import njit

from ct_adapt.arrays import Array

STATES = 4
FASTEST = 2.5  # radians per sample
# Rows of a bank: n, ω·h, and the ω·h of the filter of order 3 that would stand in for this one.
ORDER, BANDWIDTH, EQUIVALENT = range(3)
PENALTY, WEIGHT = range(2)  # rows of a mixture

_FACTORIALS = (1.0, 1.0, 2.0, 6.0)
_FIRST_DOUBT = 1e6  # variance of a derivative at the start, per sample period
_NEGLIGIBLE = 1e-100  # keeps a standstill out of the subnormal numbers, which are slow
_LARGEST_PENALTY = 12.0
_MEMORY = 0.998
_SHARPNESS = 0.5


def default_bank() -> Array:
    """Return orders 2 to 4, each at 16 bandwidths from 0.004 to 2.5 radians per sample."""
    orders, bandwidths = np.meshgrid(
        [2.0, 3.0, 4.0], np.geomspace(0.004, FASTEST, 16), indexing="ij"
    )
    equivalent = bandwidths * np.array([[0.8], [1.0], [1.25]])
    return np.stack([orders.ravel(), bandwidths.ravel(), equivalent.ravel()])


def first_mixture(bank: Array) -> Array:
    """Favour the low orders, whose first estimates make the least of the noise."""
    penalty = 3.0 * (bank[ORDER] - bank[ORDER].min())
    return np.stack([penalty, np.exp(-penalty) / np.exp(-penalty).sum()])


@njit(cache=True)
def process_noise(bank: Array, period: float, dt: float, noise: Array) -> None:
    """Set Qᵢⱼ = q·dt^(a+b+1) / ((a + b + 1)·a!·b!), with a = n − 1 − i and b = n − 1 − j."""
    for k in range(bank.shape[1]):
        order = int(bank[ORDER, k])
        scale = (bank[BANDWIDTH, k] * dt / period) ** (2 * order) * period / dt
        for i in range(order):
            for j in range(order):
                a, b = order - 1 - i, order - 1 - j
                divisor = (a + b + 1) * _FACTORIALS[a] * _FACTORIALS[b] * dt ** (i + j)
                noise[i, j, k] = scale / divisor


@njit(cache=True)
def start(bank: Array, period: float, state: Array, covariance: Array) -> None:
    """Start each filter on the last sample, knowing nothing of the derivatives."""
    state[:] = 0.0
    covariance[:] = 0.0
    for k in range(bank.shape[1]):
        covariance[0, 0, k] = 1.0
        for i in range(1, int(bank[ORDER, k])):
            covariance[i, i, k] = _FIRST_DOUBT / period ** (2 * i)


@njit(cache=True)
def predict(dt: float, noise: Array, state: Array, covariance: Array) -> None:
    """s ← F·s and P ← F·P·Fᵀ + Q, with Fᵢⱼ = dtʲ⁻ⁱ/(j − i)!."""
    taylor = (1.0, dt, dt * dt / 2, dt * dt * dt / 6)
    for k in range(state.shape[1]):
        for i in range(STATES):
            for j in range(i + 1, STATES):
                state[i, k] += taylor[j - i] * state[j, k]
                for column in range(STATES):
                    covariance[i, column, k] += taylor[j - i] * covariance[j, column, k]
        for i in range(STATES):
            for j in range(i, STATES):
                total = noise[i, j, k]
                for column in range(j, STATES):
                    total += taylor[column - j] * covariance[i, column, k]
                covariance[i, j, k] = total
        for i in range(STATES):
            for j in range(i):
                covariance[i, j, k] = covariance[j, i, k]


@njit(cache=True, error_model="numpy")
def correct(step: float, state: Array, covariance: Array) -> None:
    """Take in a sample that lies `step` above the last: s += K·e and P −= K·P₀, K = P₀/(P₀₀ + 1)."""
    for k in range(state.shape[1]):
        row = (covariance[0, 0, k], covariance[0, 1, k], covariance[0, 2, k], covariance[0, 3, k])
        inverse = 1.0 / (row[0] + 1.0)
        error = step - state[0, k]
        error = error if abs(error) > _NEGLIGIBLE else 0.0
        for i in range(STATES):
            state[i, k] += row[i] * inverse * error
            for j in range(STATES):
                covariance[i, j, k] -= row[i] * row[j] * inverse
        state[0, k] -= step


@njit(cache=True)
def reweigh(step: float, variance: float, state: Array, mixture: Array) -> None:
    """Charge each filter for its miss: c ← λ·c + η·e²/variance, and w ∝ exp(−c).

    No filter falls further behind than a fixed penalty, so any of them can take over in a few
    samples when the signal changes its character.
    """
    least = np.inf
    for k in range(state.shape[1]):
        miss = (step - state[0, k]) ** 2 / variance
        mixture[PENALTY, k] = _MEMORY * mixture[PENALTY, k] + _SHARPNESS * miss
        least = min(least, mixture[PENALTY, k])
    total = 0.0
    for k in range(state.shape[1]):
        mixture[PENALTY, k] = min(mixture[PENALTY, k] - least, _LARGEST_PENALTY)
        mixture[WEIGHT, k] = math.exp(-mixture[PENALTY, k])
        total += mixture[WEIGHT, k]
    for k in range(state.shape[1]):
        mixture[WEIGHT, k] /= total


@njit(cache=True, fastmath={"reassoc"})
def mix(mixture: Array, values: Array) -> float:
    """Return the weighted mean of one value per filter."""
    total = 0.0
    for k in range(values.size):
        total += mixture[WEIGHT, k] * values[k]
    return total
