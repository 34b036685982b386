"""A value below the worst-case risk E‖Mw‖ + ρ‖M‖ of every causal linear controller.

For any Z ≥ 0 of unit trace, ‖M‖² is at least ⟨H, Z⟩, where H = MᵀM. So the least
E‖Mw‖ + ρ√⟨H, Z⟩ is such a value. That problem is smooth and convex in M, and is solved here to
convergence. The certifier only suggests Z: a poor one would lower the floor, never raise it.
"""

import numpy as np
from scipy.linalg import solve_triangular

from ct_adapt.sls.parametrisation import Parametrisation
from ct_adapt.sls.synthesis import Synthesis


def mean_norm(gram, std):
    """Return E√(wᵀHw) for w ~ N(0, std²I), and its gradient in H.

    They follow from √q = ∫(1 − e^(−tq)) t^(−3/2) dt / 2√π, here summed over steps in ln t.
    """
    values, vectors = np.linalg.eigh(gram)
    values, step = values.clip(0.0), 0.25
    t = np.exp(np.arange(-50, 30, step))[:, None] / values.sum()
    transform = np.exp(-np.log1p(2 * t * values).sum(axis=1, keepdims=True) / 2)  # E e^(−tq)
    slopes = std * step * (np.sqrt(t / np.pi) * transform / (2 + 4 * t * values)).sum(axis=0)
    return 2 * slopes @ values, (vectors * slopes) @ vectors.T


def floor(problem):
    """Return the floor of a problem whose noise is N(0, std²I)."""
    controllers, std = Parametrisation(problem), problem.noise.size
    adversary = Synthesis(controllers).fit(std**2 * np.eye(problem.width), 1e-5).adversary
    coupling = controllers.directions.T @ controllers.base
    cost, value = controllers.base, np.inf
    while True:  # both terms are concave in H, so minimising their tangent lowers them
        gram = cost.T @ cost
        (risk, slope), peak = mean_norm(gram, std), np.sqrt(np.vdot(gram, adversary))
        value, previous = risk + problem.rho * peak, value
        if value > previous * (1 - 1e-10):
            return float(value)
        root = np.linalg.cholesky(slope + problem.rho * adversary / (2 * peak))
        cancelled = (coupling @ root) * controllers.causal
        theta = -solve_triangular(root, cancelled.T, lower=True, trans="T").T
        cost = controllers.base + controllers.directions @ theta


def solve_with_cvxpy(problem, solver="SCS"):
    """Return the least std·‖M‖_F + ρ‖M‖ under the SLS constraints."""
    import cvxpy as cp

    nx, nu, horizon = problem.state_size, problem.command_size, problem.horizon
    states, rows, constraints = np.eye(nx), [], []
    for k in range(horizon):
        commands = cp.Variable((nu, (k + 1) * nx))
        for weight, response in ((problem.Q, states), (problem.R, commands)):
            future = np.zeros((len(weight), (horizon - k) * nx))
            rows.append(cp.hstack([np.linalg.cholesky(weight).T @ response, future]))
        following = cp.Variable((nx, (k + 1) * nx))
        constraints.append(following == problem.A @ states + problem.B @ commands)
        states = cp.hstack([following, np.eye(nx)])
    cost = cp.vstack([*rows, np.linalg.cholesky(problem.Q).T @ states])
    objective = problem.noise.size * cp.norm(cost, "fro") + problem.rho * cp.sigma_max(cost)
    return cp.Problem(cp.Minimize(objective), constraints).solve(solver=solver)
