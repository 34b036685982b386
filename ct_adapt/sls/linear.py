"""What tracking takes from the certified linear model x⁺ = Ax + Bu."""

import math

import numpy as np
from scipy.linalg import qr

from ct_adapt.arrays import Array
from ct_adapt.errors import InputError
from ct_adapt.sls.linalg import stationary_gain
from ct_adapt.sls.problem import Problem

SHORTEST_RESPONSE, LONGEST_RESPONSE = 6.0, 2000.0  # samples


def actuated_states(b: Array) -> list[int]:
    """Return the nu states on which the commands act most directly: for joints, the velocities."""
    if np.linalg.matrix_rank(b) < b.shape[1]:
        raise InputError("tracking needs commands that act independently, and B's columns do not")
    return sorted(qr(b.T, mode="r", pivoting=True)[1][: b.shape[1]].tolist())


def linear_inverse(a: Array, b: Array) -> Array:
    """Return N (nu, 2nx) such that u = N·[x; x⁺] takes the actuated states from x to x⁺."""
    actuated = actuated_states(b)
    return np.linalg.solve(b[actuated], np.hstack([-a, np.eye(len(a))])[actuated])


def velocity_lag(problem: Problem) -> float:
    """Return the seconds by which the velocity state trails the rate of the position state.

    A plant that holds its command exactly has none, and one stepped by Euler's rule has ±dt/2.
    A reference without the same lag is one that the plant cannot follow.
    """
    joints, b = problem.command_size, problem.B
    if len(b) != 2 * joints or actuated_states(b) != list(range(joints, 2 * joints)):
        raise InputError(
            f"to follow a motion, the states must be the positions of the {joints} commanded "
            "joint(s), and then their velocities"
        )
    lag = np.trace(np.linalg.solve(b[joints:], b[:joints])) / joints - problem.dt / 2
    return float(np.clip(lag, -problem.dt / 2, problem.dt / 2))


def regulator(problem: Problem) -> Array:
    """Return the LQR gain K (nu, nx), leaving out the problem's delay."""
    return stationary_gain(problem.A, problem.B, problem.Q, problem.R)


def response_samples(problem: Problem, gain: Array) -> float:
    """Return the time constant of the slowest mode under this gain. It paces all learning."""
    radius = np.abs(np.linalg.eigvals(problem.A - problem.B @ gain)).max()
    rate = -math.log(max(radius, 1e-9))
    return 1 / min(max(rate, 1 / LONGEST_RESPONSE), 1 / SHORTEST_RESPONSE)
