"""Causal differentiators with fixed gains, each with the grid that it is tuned over."""

import math
from functools import partial

import numpy as np
from numba import njit
from scipy.signal import lfilter, savgol_coeffs

from ct_adapt.estimation.estimator import Estimator
from ct_adapt.estimation.levant import levant_update
from ct_adapt.estimation.settings import EstimatorSettings


def filtered_difference(t, x, weight):
    """A weight of 1 is the plain difference."""
    rate = partial(lfilter, [weight], [1, weight - 1])
    return np.r_[0.0, rate(np.diff(x)) / rate(np.diff(t))]


def savitzky_golay(t, x, window, degree):
    period = t[1] - t[0]
    if np.allclose(np.diff(t), period):
        taps = savgol_coeffs(window, degree, deriv=1, delta=period, pos=window - 1)
        return lfilter(taps, 1, x - x[0])
    return fit_each_window(t, x, window, degree)


@njit(cache=True)
def fit_each_window(t, x, window, degree):
    derivative = np.zeros_like(x)
    for k in range(window - 1, len(t)):
        gram, moment = np.zeros((degree + 1, degree + 1)), np.zeros(degree + 1)
        span = t[k] - t[k - window + 1]
        for n in range(k - window + 1, k + 1):
            age = (t[n] - t[k]) / span
            for i in range(degree + 1):
                moment[i] += age**i * x[n]
                for j in range(degree + 1):
                    gram[i, j] += age ** (i + j)
        derivative[k] = np.linalg.solve(gram, moment)[1] / span
    return derivative


@njit(cache=True)
def kalman(t, x, order, bandwidth):
    """The textbook filter on a chain of `order` integrators; `bandwidth` is in rad per sample."""
    period = (t[-1] - t[0]) / (len(t) - 1)
    state, derivative = np.zeros(order), np.zeros_like(x)
    state[0] = x[0]
    covariance = np.diag(1e6 / period ** (2.0 * np.arange(order)))
    transition, noise, dt = np.eye(order), np.zeros((order, order)), 0.0
    for k in range(1, len(t)):
        if abs(t[k] - t[k - 1] - dt) > 1e-9:
            dt = t[k] - t[k - 1]
            for i in range(order):
                for j in range(order):
                    power = 2 * order - 1 - i - j
                    divisor = power * math.gamma(order - i) * math.gamma(order - j)
                    noise[i, j] = (bandwidth / period) ** (2 * order) * period * dt**power / divisor
                    transition[i, j] = dt ** (j - i) / math.gamma(j - i + 1) if j >= i else 0.0
        state = transition @ state
        covariance = transition @ covariance @ transition.T + noise
        gain = covariance[0] / (covariance[0, 0] + 1)
        state += gain * (x[k] - state[0])
        covariance -= np.outer(gain, covariance[0])
        covariance = (covariance + covariance.T) / 2
        derivative[k] = state[1]
    return derivative


@njit(cache=True)
def levant(t, x, lipschitz):
    state, derivative = np.array([x[0], 0.0, 0.0]), np.zeros_like(x)
    for k in range(1, len(t)):
        levant_update(state, t[k] - t[k - 1], x[k], lipschitz)
        derivative[k] = state[1]
    return derivative


WINDOWS = np.unique(np.geomspace(3, 500, 28).round().astype(int))

PEERS = {
    "Filtered difference": [
        partial(filtered_difference, weight=weight) for weight in np.geomspace(0.005, 1, 30)
    ],
    "Savitzky-Golay": [
        partial(savitzky_golay, window=window, degree=degree)
        for degree in (1, 2, 3, 4)
        for window in WINDOWS[degree < WINDOWS]
    ],
    "Kalman": [
        partial(kalman, order=order, bandwidth=bandwidth)
        for order in (2, 3, 4)
        for bandwidth in np.geomspace(0.004, 3, 40)
    ],
    "Levant": [partial(levant, lipschitz=bound) for bound in np.geomspace(1e-3, 1e5, 60)],
}


def untuned(method):
    return lambda t, x: Estimator(1, EstimatorSettings(method=method)).run(t, x)[1]
