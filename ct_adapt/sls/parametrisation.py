"""Every causal linear controller, as finite-horizon LQR plus a free causal matrix Θ.

With the Riccati solution P, its gains K and S = R + BᵀPB, let u[k] = −K[k]z[k] + S[k]^-½ (Θŵ)[k].
The cost is then ‖(M0 + UΘ)w‖, where UᵀU = I and M0 is LQR's.
"""

import numpy as np

from ct_adapt.arrays import Array
from ct_adapt.errors import InputError
from ct_adapt.sls.linalg import spectral_radius, stationary_cost
from ct_adapt.sls.problem import UNSTABILISABLE, Problem
from ct_adapt.sls.responses import Gains


class Parametrisation:
    """The controllers of a problem, in coordinates that are orthonormal for the cost of `metric`.

    `base` is M0 and `directions` is U, both weighed by the problem's own cost. Θ has shape
    (T·nu, width), and is zero outside `causal`.
    """

    def __init__(self, problem: Problem, metric: Problem | None = None) -> None:
        self.problem = problem
        self._steady = _stabilising_gain(problem)
        self._feedback, self._scales = riccati(metric or problem)
        nx, nu, horizon = problem.state_size, problem.command_size, problem.horizon
        self.causal = np.arange(problem.width) // nx <= np.arange(horizon * nu)[:, None] // nu
        states, commands = self._trajectories()
        free = problem.augmented_size + horizon * nx
        cost = problem.weigh(states, commands)
        self.base, self.directions = problem.row_columns(cost[:, :free]), cost[:, free:]
        self._end = states[-1].copy()

    def _trajectories(self) -> tuple[Array, Array]:
        """Return z and u under LQR, for a unit of each of z0, w and the entries of Θŵ."""
        problem = self.problem
        nx, nu, nz = problem.state_size, problem.command_size, problem.augmented_size
        A, B, _ = problem.augmented
        free = nz + problem.horizon * nx
        states = np.zeros((problem.horizon + 1, nz, free + problem.horizon * nu))
        commands = np.zeros((problem.horizon, nu, states.shape[-1]))
        states[0, :, :nz], identity = np.eye(nz), np.eye(nx)
        for k in range(problem.horizon):
            commands[k] = -self._feedback[k] @ states[k]
            commands[k, :, free + k * nu : free + (k + 1) * nu] = self._scales[k]
            states[k + 1] = A @ states[k] + B @ commands[k]
            states[k + 1, :nx, nz + k * nx : nz + (k + 1) * nx] = identity
        return states, commands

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
        gains, nz = self.gains(theta), self.problem.augmented_size
        A, B, _ = self.problem.augmented
        own = gains.history[..., :nz]
        steady, steady_end = np.empty_like(own), np.eye(nz)
        for k, feedback in enumerate(self._feedback):
            steady[k] = (feedback - self._steady) @ steady_end
            steady_end = (A - B @ self._steady) @ steady_end
        drive = np.linalg.solve(self._scales, own).reshape(-1, nz)
        own_end = self._end[:, :nz] + self._end[:, -len(drive) :] @ drive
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
        cost = _after_the_worst_push(cost, problem.state_size, level)
        curvature = problem.R + B.T @ cost @ B
        gain = np.linalg.solve(curvature, B.T @ cost @ A)
        closed = A - B @ gain
        cost = Q + gain.T @ problem.R @ gain + closed.T @ cost @ closed
        gains.append(gain)
        curvatures.append(curvature)
    _after_the_worst_push(cost, problem.state_size, level)  # x0 is one too
    roots = np.linalg.cholesky(np.array(curvatures[::-1]))
    return np.array(gains[::-1]), np.array(np.linalg.inv(roots).transpose(0, 2, 1), float)


def _after_the_worst_push(cost: Array, states: int, level: float | None) -> Array:
    """Return the quadratic form of max over w of (z + w)ᵀP(z + w) − level²‖w‖²."""
    if level is None:
        return cost
    root = np.linalg.cholesky(level**2 * np.eye(states) - cost[:states, :states])
    half = np.linalg.solve(root, cost[:states])
    return cost + half.T @ half


def _stabilising_gain(problem: Problem) -> Array:
    """Return stationary LQR's gain, with a small cost on the states that Q lets drift."""
    A, B, Q = problem.augmented
    for extra in (0.0, 1e-3 * Q.max()):
        try:
            cost = stationary_cost(A, B, Q + extra * np.eye(len(A)), problem.R)
        except np.linalg.LinAlgError:
            continue
        gain = np.asarray(np.linalg.solve(problem.R + B.T @ cost @ B, B.T @ cost @ A), float)
        if spectral_radius(A - B @ gain) < 1 - 1e-7:
            return gain
    raise InputError(UNSTABILISABLE)
