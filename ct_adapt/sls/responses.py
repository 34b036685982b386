"""A controller's gains, and its closed loop found by stepping the plant's own equation.

Certificates rest on this simulation alone, and on none of the optimiser's algebra. It shares no
code with `Controller`, which runs the same loop on a robot, so each checks the other.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ct_adapt.arrays import Array
from ct_adapt.sls.linalg import spectral_radius
from ct_adapt.sls.load_observer import load_observer
from ct_adapt.sls.problem import Problem

LONGEST_MARGIN = 20  # samples; the search for the delay margin ends here


class Gains(NamedTuple):
    """u[k] = −feedback[k]·z[k] + history[k]·(z[0], ŵ[0], ..., ŵ[k − 1], 0, ...).

    z is the state followed by the pending commands, and ŵ[k] = x[k+1] − A x[k] − B u[k − delay].
    """

    feedback: Array  # (T, nu, nz)
    history: Array  # (T, nu, nz + T·nx)

    @property
    def is_time_invariant(self) -> bool:
        """Whether this is one gain on z, which does not know where an episode starts."""
        return not self.history.any() and bool((self.feedback == self.feedback[0]).all())


class Responses(NamedTuple):
    """The closed loop over one episode. The last axis of each array is (z0, w0, ..., w(T-1)).

    With a load observer, z0 ends with its estimate.
    """

    cost: Array  # M: an episode costs ‖M·(z0, w)‖
    end: Array  # [F, H]: the next episode's z0
    states: Array  # x[0], ..., x[T-1], stacked
    acting: Array  # the commands that reach the plant, stacked
    first_command: Array  # u[0], for z0 alone: (nu, nz)


def simulate(
    problem: Problem,
    feedback: Array,
    start: Array,
    added: Callable[[int], Array] | None = None,
    disturbance: Callable[[int, Array, Array], Array] | None = None,
) -> tuple[Array, Array]:
    """Return z (T + 1, nz, n) and u (T, nu, n) of n episodes side by side, from `start` (nz, n).

    u[k] = −feedback[k]·z[k] + added(k)
    x[k+1] = A x[k] + B u[k − delay] + disturbance(k, z[k], u[k])
    """
    A, B, _ = problem.augmented
    states = np.empty((problem.horizon + 1, *start.shape))
    commands = np.empty((problem.horizon, problem.command_size, start.shape[1]))
    states[0] = start
    for k in range(problem.horizon):
        commands[k] = -feedback[k] @ states[k]
        if added:
            commands[k] += added(k)
        states[k + 1] = A @ states[k] + B @ commands[k]
        if disturbance:
            states[k + 1, : problem.state_size] += disturbance(k, states[k], commands[k])
    return states, commands


def unit_responses(
    problem: Problem, feedback: Array, added: Callable[[int], Array], columns: int
) -> tuple[Array, Array]:
    """Return `simulate`'s z and u, where the first columns are a unit of each of (z0, w)."""
    nx, nz = problem.state_size, problem.augmented_size
    start = np.eye(nz, columns)
    return simulate(problem, feedback, start, added, lambda k, *_: np.eye(nx, columns, nz + k * nx))


def respond(problem: Problem, gains: Gains) -> Responses:
    """Return the closed loop's response to a unit of each start value and each disturbance."""
    nx, nz = problem.state_size, problem.augmented_size
    observer = load_observer(problem, gains.feedback[0])
    known, estimates = nz + problem.horizon * nx, problem.command_size if observer else 0
    columns = known + estimates
    loads = [np.eye(estimates, columns, known)]

    def added(k: int) -> Array:  # the model is exact, so ŵ = w
        if not observer:
            return np.where(np.arange(columns) < nz + k * nx, gains.history[k], 0.0)
        loads.append(observer.updated(loads[k], np.eye(nx, columns, nz + k * nx)))
        return -observer.effect @ loads[k]

    states, commands = unit_responses(problem, gains.feedback, added, columns)
    end = np.vstack([states[-1], loads[-1]])
    if observer:
        order = np.r_[:nz, known:columns, nz:known]
        states, commands, end = states[..., order], commands[..., order], end[:, order]
    acting = states[:-1, nx : nx + problem.command_size] if problem.delay else commands
    return Responses(
        problem.weigh(states, commands),
        end,
        states[:-1, :nx].reshape(-1, columns),
        acting.reshape(-1, columns),
        commands[0, :, :nz].copy(),
    )


def growth(
    problem: Problem, gains: Gains, true_delay: int, plant: tuple[Array, Array] | None = None
) -> float:
    """Return the factor by which the state grows per episode, on a plant with this delay.

    To the controller, the wrong delay is a load of u[k − true] − u[k − delay]. The error of its A
    and B, if the true ones are `plant`, is a disturbance too.
    """
    nx, nu, nz = problem.state_size, problem.command_size, problem.augmented_size
    taps = problem.load_taps if true_delay != problem.delay else problem.load_taps[:0]
    remembered = max(true_delay, problem.delay) + max(len(taps) - 1, 0)
    observer = load_observer(problem, gains.feedback[0])
    # Of x, of each command sent before the episode, and of the observer's estimate.
    units = np.eye(nx + remembered * nu + (nu if observer else 0))
    loads = [units[nx + remembered * nu :]]
    sent = [units[nx + i * nu : nx + (i + 1) * nu] for i in range(remembered)]
    start = np.vstack([units[:nx], *sent[remembered - problem.delay :]])
    seen = np.vstack([start, np.zeros((problem.horizon * nx, len(units)))])

    def disturbance(k: int, z: Array, command: Array) -> Array:
        sent.append(command)
        w = np.zeros((nx, len(units)))
        for lag, tap in enumerate(taps, 1):
            w += tap @ (sent[-lag - true_delay] - sent[-lag - problem.delay])
        if plant is not None:
            w += (plant[0] - problem.A) @ z[:nx] + (plant[1] - problem.B) @ sent[-1 - true_delay]
        seen[nz + k * nx : nz + (k + 1) * nx] = w
        if observer:
            loads.append(observer.updated(loads[k], w))
        return w

    def added(k: int) -> Array:
        return -observer.effect @ loads[k] if observer else gains.history[k] @ seen

    with np.errstate(all="ignore"):
        states, _ = simulate(problem, gains.feedback, start, added, disturbance)
    return spectral_radius(np.vstack([states[-1, :nx], *sent[len(sent) - remembered :], loads[-1]]))


def delay_margin(problem: Problem, gains: Gains) -> int:
    """Return how many samples of delay beyond the problem's leave the repeated loop stable."""
    for margin in range(LONGEST_MARGIN):
        if growth(problem, gains, problem.delay + margin + 1) >= 1:
            return margin
    return LONGEST_MARGIN
