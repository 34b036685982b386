"""Three mechanical plants for the promises, and a simulation of them by SciPy alone."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_discrete_are
from scipy.signal import lfilter, oaconvolve

from ct_adapt import Problem
from ct_adapt.sls.recorded import Segment
from rigs import output_plants


class Plant(NamedTuple):
    """One of `output_plants`, with its whole state measured and no sensor noise."""

    model: output_plants.Plant
    limits: dict  # of the signals that matter, which are also those that Q weighs

    @property
    def dt(self):
        return self.model.dt

    @property
    def force(self):
        """The standard deviation of the white force that is added to the command."""
        return self.model.force_noise

    def problem(self, **changes):
        A, B, C = self.model[:3]
        entries = {"horizon": 10, "dt": self.dt, "terminal": "lqr"} | changes
        return Problem(A, B, C.T @ C, self.model.R, **entries)


JOINT = Plant(output_plants.PLANTS["joint"], {"x0": 0.008, "u0": 0.6})
TWO_MASS = Plant(output_plants.PLANTS["two-mass"], {"x1": 0.01, "u0": 1.2})
CART_POLE = Plant(output_plants.PLANTS["cart-pole"], {"x0": 0.012, "x1": 0.012, "u0": 1.5})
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


def timed_load_quantiles(problem, gain, force, load, share=0.99):
    """Return each signal's quantile under a load of ±`load` that is timed to add to its peaks.

    No such search finds the very worst load, so the truth is at least this.
    """
    impulses, found = respond(problem, gain, np.eye(1, 1024)[0]), []
    for calm, impulse in zip(respond(problem, gain, force).T, impulses.T, strict=True):
        signal = calm
        for margin in (4, 2, 1.5):
            peaks = np.sign(signal) * (
                abs(signal) > np.quantile(abs(signal), 1 - margin * (1 - share))
            )
            pushes = load * np.sign(oaconvolve(peaks, impulse[::-1])[len(impulse) - 1 :])
            signal = calm + oaconvolve(pushes, impulse)[: len(calm)]
        found.append(np.quantile(abs(signal), share))
    return np.array(found)
