"""Estimate the load on the actuators, and cancel it: integral action that cannot wind up.

    d̂[k+1] = d̂[k] + γ·(B⁺ŵ[k] − d̂[k])        u[k] = −K z[k] − M d̂[k]

ŵ is what the model leaves unexplained, given the command that was really applied. So on the
model's own plant d̂ is a filter on w, and leaves the loop's poles where they were.
"""

import math

import numpy as np

from ct_adapt.arrays import Array
from ct_adapt.sls.problem import Problem


class LoadObserver:
    """The observer of a problem that sets `load_time`, beside the time-invariant gain K (nu, nz).

    Its methods take one sample, or many side by side in a last axis.
    """

    def __init__(self, problem: Problem, gain: Array) -> None:
        m, nu = problem.measured_size, problem.command_size
        self._problem = problem
        self._rate = -math.expm1(-problem.dt / (problem.promise.load_time or math.inf))  # γ
        self._model = np.hstack([problem.A, problem.B])[:m]
        # z holds past and pending commands, which under a steady load all cancel it.
        past = [np.eye(m + nu, nu, -m)] * (problem.order - 1)
        held = np.vstack([np.zeros((m, nu)), *past, *[np.eye(nu)] * problem.delay])
        self.effect = np.eye(nu) + gain @ held  # M

    def unexplained(self, before: Array, measured: Array) -> Array:
        """Return ŵ (m,), from the last sample's z and u, stacked, and the measured signals now."""
        return np.asarray(measured - self._model @ before[: self._model.shape[1]])

    def updated(self, estimate: Array, w: Array) -> Array:
        """Return the next d̂ (nu,). Only the measured entries of `w` count."""
        load = self._problem.load_inverse @ w[: len(self._model)]
        return np.asarray(estimate + self._rate * (load - estimate))


def load_observer(problem: Problem, gain: Array) -> LoadObserver | None:
    """Return the observer, if the problem asks for one."""
    return LoadObserver(problem, gain) if problem.promise.load_time else None
