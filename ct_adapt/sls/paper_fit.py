"""Minimise the paper's bound over its posterior: 150 L-BFGS iterations on 24 fixed samples."""

import math

import numpy as np
from scipy.linalg import eigh
from scipy.optimize import minimize

from ct_adapt.arrays import Array
from ct_adapt.sls.linalg import row_norms
from ct_adapt.sls.paper import complexity_factor, divergence, proxy_share, unit_weights
from ct_adapt.sls.parametrisation import Parametrisation
from ct_adapt.sls.problem import Problem

ITERATIONS = 150
SAMPLES = 24


class PaperObjective:
    """Equation (25) and its gradient, as a function of (μ, ln s)."""

    def __init__(self, problem: Problem, rows: Array, about_lqr: bool = False) -> None:
        self.problem, self.rows = problem, rows
        self.controllers = Parametrisation(problem, None if about_lqr else unit_weights(problem))
        self.dimension = int(self.controllers.causal.sum())
        self._draws = np.random.default_rng(0).standard_normal((SAMPLES, self.dimension))

    def unpack(self, free: Array) -> Array:
        """Return the causal matrix Θ with these free entries."""
        theta = np.zeros(self.controllers.causal.shape)
        theta[self.controllers.causal] = free
        return theta

    def __call__(self, point: Array) -> tuple[float, Array]:
        """Return the bound and its gradient."""
        problem, count = self.problem, len(self.rows)
        mean, std = point[:-1], math.exp(point[-1])
        samples = [self._terms(mean + std * draw) for draw in self._draws]
        risk, variance = np.mean([values for values, _ in samples], axis=0)
        factor = complexity_factor(
            divergence(float(mean @ mean), std, self.dimension), count, problem.delta
        )
        proxy = math.sqrt(variance)
        slopes = np.array([both[0] + factor / (2 * proxy) * both[1] for _, both in samples])
        per_kl = proxy / (factor * (count - 1))
        along_std = std * np.vdot(slopes, self._draws) / SAMPLES
        gradient = np.append(
            slopes.mean(axis=0) + per_kl * mean, along_std + per_kl * self.dimension * (std**2 - 1)
        )
        return risk + proxy * factor, gradient

    def _terms(self, free: Array) -> tuple[tuple[float, float], list[Array]]:
        """Return R̂ + ρ‖M‖ and σ² of one controller, and their gradients."""
        noise, rho, controllers = self.problem.noise, self.problem.rho, self.controllers
        cost = controllers.base + controllers.directions @ self.unpack(free)
        outputs = self.rows @ cost.T
        losses = np.maximum(row_norms(outputs), 1e-300)
        risk_slope = (outputs / losses[:, None]).T @ self.rows / len(losses)
        norm, norm_slope = _norm_and_slope(cost)
        spread, spread_slope = (
            (norm * noise.size, norm_slope) if noise.size else _norm_and_slope(noise.scaled(cost))
        )
        share = proxy_share(noise) ** 2
        slopes = (risk_slope + rho * norm_slope, 2 * share * spread * noise.scaled(spread_slope))
        values = (losses.mean() + rho * norm, share * spread**2)
        return values, [(controllers.directions.T @ slope)[controllers.causal] for slope in slopes]


def _norm_and_slope(matrix: Array) -> tuple[float, Array]:
    top = [matrix.shape[1] - 1] * 2
    values, vectors = eigh(matrix.T @ matrix, subset_by_index=top, check_finite=False)
    norm = math.sqrt(values[0])
    return norm, matrix @ vectors @ vectors.T / norm


def fit_paper(
    problem: Problem, rows: Array, about_lqr: bool = False
) -> tuple[Parametrisation, Array, float]:
    """Return the paper's coordinates, and the posterior's mean Θ and standard deviation."""
    objective = PaperObjective(problem, rows, about_lqr)
    start = np.zeros(objective.dimension + 1)
    scale = objective(start)[0]  # so that the stopping rule does not depend on the units

    def scaled(point: Array) -> tuple[float, Array]:
        value, gradient = objective(np.append(point[:-1], np.clip(point[-1], -20, 5)))
        return value / scale, gradient / scale

    point = minimize(
        scaled,
        start,
        jac=True,
        method="L-BFGS-B",
        options={"maxiter": ITERATIONS},
    ).x
    return objective.controllers, objective.unpack(point[:-1]), math.exp(np.clip(point[-1], -20, 5))
