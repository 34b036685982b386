"""Fit the controller that minimises √tr(MSMᵀ) + ρ‖M‖, for disturbances of second moment S.

With G = UᵀM0 and C = M0ᵀM0 − GᵀG, the Gram matrix of M = M0 + UΘ is H = C + (G + Θ)ᵀ(G + Θ).
‖M‖² is the largest ⟨H, Z⟩ over Z ≥ 0 of unit trace. For a fixed Z the best causal Θ has a closed
form, and its cost is a lower bound on the optimum. So the search climbs in Z, and stops when a
controller is within `tolerance` of that lower bound. It stalls where ρ dwarfs the noise, and there
H∞ control is nearly the answer. Nothing here is trusted by a certificate.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.linalg import cholesky, solve_triangular

from ct_adapt.arrays import Array
from ct_adapt.sls.parametrisation import Parametrisation, riccati
from ct_adapt.sls.responses import respond

_MOST_ITERATIONS = 40
_MOMENTUM = 0.3
_FLOOR = 1e-3  # of the mean variance, in every direction: no gain is free because data lack it


class Fit(NamedTuple):
    """A controller's coordinates, its objective, a value that no controller is below, and its Z."""

    theta: Array
    objective: float
    lower_bound: float
    adversary: Array


class Synthesis:
    """Fits controllers of one problem."""

    def __init__(self, controllers: Parametrisation) -> None:
        self._rho, self._state_size = controllers.problem.rho, controllers.problem.state_size
        self._controllers = controllers
        self._anticausal = ~controllers.causal
        self._coupling = controllers.directions.T @ controllers.base  # G
        self._fixed = controllers.base.T @ controllers.base - self._coupling.T @ self._coupling  # C

    def fit(self, moment: Array, tolerance: float = 2e-3) -> Fit:
        """Return the best controller for this second moment, of shape (width, width)."""
        width = len(moment)
        moment = self._floored(moment)
        residual = self._best_residual(moment)
        gram = self._gram(residual)
        mean = _root_product(gram, moment)
        adversary = np.eye(width) / width
        if self._rho == 0:
            return Fit(residual - self._coupling, mean, mean, adversary)

        best, objective, lower_bound = residual, self._objective(gram, moment), mean
        factor = previous = np.eye(width) / math.sqrt(width)  # Z = factor·factorᵀ
        average, step, last_value = residual, 1.0, 0.0
        for iteration in range(_MOST_ITERATIONS):
            factor, previous = _climb(gram, factor, previous, step), factor
            adversary = factor @ factor.T
            peak = _root_product(gram, adversary)
            residual = self._best_residual(moment / mean + adversary * (self._rho / peak))
            gram = self._gram(residual)
            mean = _root_product(gram, moment)
            value = mean + self._rho * _root_product(gram, adversary)
            if value < last_value:
                step, previous = max(step / 2, 1 / 16), factor
            else:
                step = min(step * 1.1, 4.0)
            last_value, lower_bound = value, max(lower_bound, value)
            average = residual if iteration < 3 else (average + residual) / 2
            if iteration % 2:
                reached = self._objective(self._gram(average), moment)
                if reached < objective:
                    best, objective = average, reached
                if objective <= lower_bound * (1 + tolerance):
                    break
        else:
            for central in self._h_infinity_residuals(self._gram(best)):
                for blend in (central, (central + best) / 2):
                    reached = self._objective(self._gram(blend), moment)
                    if reached < objective:
                        best, objective = blend, reached
        return Fit(best - self._coupling, objective, min(lower_bound, objective), adversary)

    def _h_infinity_residuals(self, gram: Array) -> Iterator[Array]:
        """Yield G + Θ of controllers whose ‖M‖ nears the least, searched for below ‖gram‖^½."""
        controllers, problem = self._controllers, self._controllers.problem
        low, high = 0.0, math.sqrt(np.linalg.eigvalsh(gram)[-1])
        while high - low > 1e-4 * high:
            try:
                riccati(problem, (low + high) / 2)
                high = (low + high) / 2
            except np.linalg.LinAlgError:
                low = (low + high) / 2
        for excess in (1.04, 1.01, 1.001):
            gains = controllers.gains()._replace(feedback=riccati(problem, excess * high)[0])
            yield controllers.directions.T @ problem.row_columns(respond(problem, gains).cost)

    def _floored(self, moment: Array) -> Array:
        """Return a positive definite moment, whose x0 is at least as large as one disturbance.

        Back to back every episode starts so, whatever the x0 of the data.
        """
        variances = moment.diagonal().reshape(-1, self._state_size)
        floors = np.full(variances.shape, _FLOOR * variances.mean())
        floors[0] = np.maximum(floors[0], variances[1:].mean(axis=0))
        floored = moment * (1 - _FLOOR)
        np.fill_diagonal(floored, np.maximum(variances, floors))
        return floored

    def _best_residual(self, weight: Array) -> Array:
        """Return the G + Θ of least ⟨H, LLᵀ⟩: Θ cancels the causal part of GL (Wiener-Hopf)."""
        root = cholesky(weight, lower=True, check_finite=False)
        left = (self._coupling @ root) * self._anticausal
        return solve_triangular(root, left.T, lower=True, trans="T", check_finite=False).T

    def _gram(self, residual: Array) -> Array:
        return self._fixed + residual.T @ residual

    def _objective(self, gram: Array, moment: Array) -> float:
        return _root_product(gram, moment) + self._rho * math.sqrt(np.linalg.eigvalsh(gram)[-1])


def _root_product(gram: Array, weight: Array) -> float:
    return math.sqrt(max(float(np.vdot(gram, weight)), 1e-300))


def _climb(gram: Array, factor: Array, previous: Array, step: float) -> Array:
    """Move Z towards the directions that cost most, by `step` steps of the power method."""
    moved, repeats = factor, math.ceil(step)
    for _ in range(repeats):
        pushed = gram @ moved
        moved = moved + step / repeats * (pushed / np.linalg.norm(pushed) - moved)
        moved /= np.linalg.norm(moved)
    moved += _MOMENTUM * (factor - previous)
    return moved / np.linalg.norm(moved)


def shrunk_moment(rows: Array) -> Array:
    """Return the rows' second moment, shrunk by Ledoit and Wolf's rule towards a diagonal."""
    count, width = rows.shape
    moment = rows.T @ rows / count
    level = moment.trace() / width
    variances = np.maximum(moment.diagonal(), _FLOOR * level)
    # Each entry is weighed by its own size, so that the states' units do not matter.
    squares = rows**2 / variances
    energy = np.sum(moment**2 / np.outer(variances, variances))
    diagonal = np.sum((moment.diagonal() / variances) ** 2)
    scatter = np.mean(squares.sum(axis=1) ** 2 - (squares**2).sum(axis=1)) - (energy - diagonal)
    share = min(1.0, scatter / count / max(energy - diagonal, 1e-300))
    return (1 - share) * moment + share * np.diag(variances)
