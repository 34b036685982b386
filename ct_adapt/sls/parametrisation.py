"""Every causal linear controller, as finite-horizon LQR plus a free causal matrix Θ.

With the Riccati solution P, its gains K and S = R + BᵀPB, let u[k] = −K[k]z[k] + S[k]^-½ (Θŵ)[k].
The cost is then ‖(M0 + UΘ)w‖, where UᵀU = I and M0 is LQR's.
"""

import numpy as np

from ct_adapt.arrays import Array
from ct_adapt.errors import InputError
from ct_adapt.sls.linalg import spectral_radius, stationary_gain
from ct_adapt.sls.problem import UNSTABILISABLE, Problem
from ct_adapt.sls.responses import Gains, simulate, unit_responses


class Parametrisation:
    """The controllers of a problem, in coordinates that are orthonormal for the cost of `metric`.

    `base` is M0 and `directions` is U, both weighed by the problem's own cost. Θ has shape
    (T·nu, width), and is zero outside `causal`.
    """

    def __init__(self, problem: Problem, metric: Problem | None = None) -> None:
        self.problem = problem
        self._steady = stabilising_gain(problem)
        self._feedback, self._scales = riccati(metric or problem)
        nx, nu, horizon = problem.state_size, problem.command_size, problem.horizon
        self.causal = np.arange(problem.width) // nx <= np.arange(horizon * nu)[:, None] // nu
        free = problem.augmented_size + horizon * nx  # the columns of (z0, w); those of Θŵ follow
        columns = free + horizon * nu

        def from_theta(k: int) -> Array:
            added = np.zeros((nu, columns))
            added[:, free + k * nu : free + (k + 1) * nu] = self._scales[k]
            return added

        cost = problem.weigh(*unit_responses(problem, self._feedback, from_theta, columns))
        self.base, self.directions = problem.row_columns(cost[:, :free]), cost[:, free:]

    def gains(self, theta: Array | None = None) -> Gains:
        """Return the controller with these coordinates; by default LQR."""
        problem = self.problem
        nx, nz = problem.state_size, problem.augmented_size
        history = np.zeros((problem.horizon, problem.command_size, nz + problem.horizon * nx))
        if theta is not None:
            scaled = self._scales @ (theta * self.causal).reshape(*history.shape[:2], -1)
            history[..., :nx], history[..., nz:] = scaled[..., :nx], scaled[..., nx:]
        return Gains(self._feedback, history)

    def repeatable_gains(self, theta: Array) -> Gains:
        """Return `gains(theta)`, changed as little as it takes to be stable when repeated.

        Only the response to z0 decides that. It is blended with stationary LQR's, until the state
        shrinks per episode by at least a quarter of what it does under that controller.
        """
        problem, gains = self.problem, self.gains(theta)
        start = np.eye(problem.augmented_size)
        own = gains.history[..., : len(start)]
        own_end = simulate(problem, self._feedback, start, lambda k: own[k])[0][-1]
        states, _ = simulate(problem, np.broadcast_to(self._steady, own.shape), start)
        steady, steady_end = (self._feedback - self._steady) @ states[:-1], states[-1]
        limit = 1 - (1 - spectral_radius(steady_end)) / 4
        for share in np.linspace(0, 1, 33):
            if spectral_radius(own_end + share * (steady_end - own_end)) <= limit:
                break
        own += share * (steady - own)
        return gains


def riccati(problem: Problem, level: float | None = None) -> tuple[Array, Array]:
    """Return the gains K (T, nu, nz) of finite-horizon LQR, and S^-½ (T, nu, nu).

    With a `level` they are those of H∞ control, which keeps ‖M‖ under that level. LinAlgError is
    raised if no controller can.
    """
    A, B, Q = problem.augmented
    cost, gains, curvatures = problem.terminal_weight, [], []
    for _ in range(problem.horizon):
        cost = _worst_case_cost(cost, problem.state_size, level)
        curvature = problem.R + B.T @ cost @ B
        gain = np.linalg.solve(curvature, B.T @ cost @ A)
        closed = A - B @ gain
        cost = Q + gain.T @ problem.R @ gain + closed.T @ cost @ closed
        gains.append(gain)
        curvatures.append(curvature)
    _worst_case_cost(cost, problem.state_size, level)  # x0 counts as a disturbance too
    roots = np.linalg.cholesky(np.array(curvatures[::-1]))
    return np.array(gains[::-1]), np.array(np.linalg.inv(roots).transpose(0, 2, 1), float)


def _worst_case_cost(cost: Array, states: int, level: float | None) -> Array:
    """Return the quadratic form of max over w of (z + w)ᵀP(z + w) − level²‖w‖²."""
    if level is None:
        return cost
    root = np.linalg.cholesky(level**2 * np.eye(states) - cost[:states, :states])
    half = np.linalg.solve(root, cost[:states])
    return cost + half.T @ half


def stabilising_gain(problem: Problem) -> Array:
    """Return stationary LQR's gain, with a small cost on the states that Q lets drift."""
    A, B, Q = problem.augmented
    for extra in (0.0, 1e-3 * Q.max()):
        try:
            gain = stationary_gain(A, B, Q + extra * np.eye(len(A)), problem.R)
        except np.linalg.LinAlgError:
            continue
        if spectral_radius(A - B @ gain) < 1 - 1e-7:
            return gain
    raise InputError(UNSTABILISABLE)
