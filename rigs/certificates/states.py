"""Three mechanical plants for the promises, and a simulation of them by SciPy alone."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import expm, solve_discrete_are
from scipy.signal import lfilter

from ct_adapt import Problem
from ct_adapt.sls.recorded import Segment


class Plant(NamedTuple):
    """ẋ = a·x + b·(u + d), where d is white, of standard deviation `force`."""

    a: list
    b: list
    dt: float
    force: float
    R: float
    limits: dict  # of the signals that matter, which are also those that Q weighs

    def problem(self, **changes):
        n = len(self.a)
        held = expm(self.dt * np.block([[np.array(self.a), np.c_[self.b]], [np.zeros((1, n + 1))]]))
        Q = [float(f"x{i}" in self.limits) for i in range(n)]
        entries = {"horizon": 10, "dt": self.dt, "terminal": "lqr"} | changes
        return Problem(held[:n, :n], held[:n, n:], Q, self.R, **entries)


JOINT = Plant([[0, 1], [-20, -0.5]], [0, 5], 0.01, 0.3, 1e-3, {"x0": 0.008, "u0": 0.6})
TWO_MASS = Plant(
    [[0, 0, 1, 0], [0, 0, 0, 1], [-100, 100, -0.7, 0.2], [100, -100, 0.2, -0.2]],
    [0, 0, 1, 0],
    *(0.02, 0.5, 1e-4, {"x1": 0.01, "u0": 1.2}),
)
CART_POLE = Plant(
    [[0, 0, 1, 0], [0, 0, 0, 1], [0, -1.962, 0, 0], [0, 23.544, 0, 0]],
    [0, 0, 1, -2],
    *(0.02, 0.5, 1e-3, {"x0": 0.012, "x1": 0.012, "u0": 1.5}),
)
PLANTS = {"joint": JOINT, "two-mass": TWO_MASS, "cart-pole": CART_POLE}


def gaussian(rng, samples):
    return rng.normal(size=samples)


def gusty(rng, samples):
    """Five times as strong in one stretch of 20 samples in fifty."""
    gusts = np.where(rng.random(samples // 20 + 1) < 0.02, 5.0, 1.0)
    return gaussian(rng, samples) * np.repeat(gusts, 20)[:samples]


def drifting(rng, samples):
    """AR(1) with a pole at 0.995: correlated for far longer than the loops are."""
    return lfilter([np.sqrt(1 - 0.995**2)], [1, -0.995], gaussian(rng, samples + 2000))[2000:]


def lqr(problem, effort=1.0):
    A, B, R = problem.A, problem.B, effort * problem.R
    cost = solve_discrete_are(A, B, problem.Q, R)
    return np.linalg.solve(R + B.T @ cost @ B, B.T @ cost @ A)


def respond(problem, gain, force):
    """Return (x, u) under u = −gain·x and an added force, one mode at a time."""
    poles, modes = np.linalg.eig(problem.A - problem.B @ gain)
    pushes = np.linalg.solve(modes, problem.B[:, 0])
    each = [lfilter([0, push], [1, -pole], force) for push, pole in zip(pushes, poles, strict=True)]
    x = (modes @ each).real.T
    return np.hstack([x, -x @ gain.T])


def record(problem, force, dither=0.0):
    """Return a recording under a gentler controller than the one to certify."""
    signals = respond(problem, lqr(problem, 10.0), force + dither)
    return Segment(signals[:, :-1], signals[:, -1:] + np.reshape(dither, (-1, 1)))


def true_quantiles(problem, gain, force, load=0.0, share=0.99):
    """Return each signal's quantile under the worse of a steady load and a resonant one."""
    calm = respond(problem, gain, force)
    if not load:
        return np.quantile(np.abs(calm), share, axis=0)
    impulse = respond(problem, gain, np.eye(1, 4096)[0])
    peaks = np.abs(np.fft.rfft(impulse, axis=0)).argmax(axis=0) / 4096
    waves = [np.sign(np.cos(2 * np.pi * f * np.arange(len(force)))) for f in {0.0, *peaks}]
    loaded = (np.abs(calm + respond(problem, gain, load * wave)) for wave in waves)
    return np.max([np.quantile(each, share, axis=0) for each in loaded], axis=0)
