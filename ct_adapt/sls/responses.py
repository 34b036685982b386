"""A controller's gains, and its closed loop found by stepping the plant's own equation.

Certificates rest on this simulation alone, and on none of the optimiser's algebra.
"""

from typing import NamedTuple

import numpy as np

from ct_adapt.arrays import Array
from ct_adapt.sls.linalg import spectral_radius
from ct_adapt.sls.problem import Problem

LONGEST_MARGIN = 20  # samples; the search for the delay margin ends here


class Gains(NamedTuple):
    """u[k] = −feedback[k]·z[k] + history[k]·(z[0], ŵ[0], ..., ŵ[k − 1], 0, ...).

    z is the state followed by the pending commands, and ŵ[k] = x[k+1] − A x[k] − B u[k − delay].
    """

    feedback: Array  # (T, nu, nz)
    history: Array  # (T, nu, nz + T·nx)


class Responses(NamedTuple):
    """The closed loop over one episode. The last axis of each array is (z0, w0, ..., w(T-1))."""

    cost: Array  # M: an episode costs ‖M·(z0, w)‖
    end: Array  # [F, H]: the next episode's z0
    states: Array  # x[0], ..., x[T-1], stacked
    acting: Array  # the commands that reach the plant, stacked


def respond(problem: Problem, gains: Gains) -> Responses:
    """Return the closed loop's response to a unit of each start value and each disturbance."""
    nx, nz, horizon = problem.state_size, problem.augmented_size, problem.horizon
    A, B, _ = problem.augmented
    columns = nz + horizon * nx
    states = np.empty((horizon + 1, nz, columns))
    commands = np.empty((horizon, problem.command_size, columns))
    states[0], identity = np.eye(nz, columns), np.eye(nx)
    for k in range(horizon):
        seen = nz + k * nx
        commands[k] = -gains.feedback[k] @ states[k]
        commands[k, :, :seen] += gains.history[k, :, :seen]  # the model is exact, so ŵ = w
        states[k + 1] = A @ states[k] + B @ commands[k]
        states[k + 1, :nx, seen : seen + nx] += identity
    acting = states[:-1, nx : nx + problem.command_size] if problem.delay else commands
    return Responses(
        problem.weigh(states, commands),
        states[-1].copy(),
        states[:-1, :nx].reshape(-1, columns),
        acting.reshape(-1, columns),
    )


def growth(problem: Problem, gains: Gains, true_delay: int) -> float:
    """Return the factor by which the state grows per episode, on a plant with this delay."""
    nx, nu, nz = problem.state_size, problem.command_size, problem.augmented_size
    remembered = max(true_delay, problem.delay)
    start = np.eye(nx + remembered * nu)
    x, sent = start[:nx], [start[nx + i * nu : nx + (i + 1) * nu] for i in range(remembered)]
    seen = np.zeros((gains.history.shape[-1], len(start)))
    with np.errstate(all="ignore"):
        for k in range(problem.horizon):
            z = np.vstack([x, *sent[len(sent) - problem.delay :]])
            if k == 0:
                seen[:nz] = z
            sent.append(gains.history[k] @ seen - gains.feedback[k] @ z)
            acting, expected = sent[-1 - true_delay], sent[-1 - problem.delay]
            x = problem.A @ x + problem.B @ acting
            seen[nz + k * nx : nz + (k + 1) * nx] = problem.B @ (acting - expected)
    return spectral_radius(np.vstack([x, *sent[len(sent) - remembered :]]))


def delay_margin(problem: Problem, gains: Gains) -> int:
    """Return how many samples of delay beyond the problem's leave the repeated loop stable."""
    for margin in range(LONGEST_MARGIN):
        if growth(problem, gains, problem.delay + margin + 1) >= 1:
            return margin
    return LONGEST_MARGIN
