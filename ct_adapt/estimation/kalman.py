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

_FACTORIALS = (1.0, 1.0, 2.0, 6.0)
_FIRST_DOUBT = 1e6  # variance of a derivative at the start, per sample period
_NEGLIGIBLE = 1e-100  # keeps a standstill out of the subnormal numbers, which are slow
_SHARPNESS = 0.15
_BANDWIDTH_COST = 0.05
_LEAST_WEIGHT = 1e-6


def default_bank() -> Array:
    """Return orders 2 to 4, each at 20 bandwidths from 0.005 to 2.5 radians per sample."""
    orders, bandwidths = np.meshgrid(
        [2.0, 3.0, 4.0], np.geomspace(0.005, FASTEST, 20), indexing="ij"
    )
    equivalent = bandwidths * np.array([[0.8], [1.0], [1.5]])
    return np.stack([orders.ravel(), bandwidths.ravel(), equivalent.ravel()])


def first_weights(bank: Array) -> Array:
    """Favour the low orders, whose first estimates make the least of the noise."""
    weights = np.exp(-2.0 * bank[ORDER])
    return weights / weights.sum()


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


@njit(cache=True, error_model="numpy")
def reweigh(
    bank: Array, step: float, variance: float, quantum: float, state: Array, weights: Array
) -> None:
    """Charge each filter for its miss e: w ← w·exp(−η·(e²/variance + κ·ω·h)), normalised, + ε.

    A miss within an encoder's rounding is free. κ stands for the noise that a fast filter lets
    into the derivative. With ε, any filter can take over soon after the signal changes character.
    """
    nearest = np.inf
    for k in range(weights.size):
        nearest = min(nearest, abs(step - state[0, k]))
    least = max(nearest - quantum / 2, 0.0) ** 2
    total = 0.0
    for k in range(weights.size):
        excess = max(abs(step - state[0, k]) - quantum / 2, 0.0) ** 2 - least
        charge = excess / variance + _BANDWIDTH_COST * bank[BANDWIDTH, k]
        weights[k] *= math.exp(-_SHARPNESS * charge) if charge < 200.0 else 0.0
        total += weights[k]
    for k in range(weights.size):
        weights[k] = weights[k] / total * (1.0 - weights.size * _LEAST_WEIGHT) + _LEAST_WEIGHT


@njit(cache=True, fastmath={"reassoc"})
def mix(weights: Array, values: Array) -> float:
    """Return the weighted mean of one value per filter."""
    total = 0.0
    for k in range(values.size):
        total += weights[k] * values[k]
    return total
