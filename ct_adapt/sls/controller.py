"""The certified controller, one sample at a time."""

import numpy as np
from numpy.typing import ArrayLike

from ct_adapt.arrays import Array
from ct_adapt.jit import bind, jit
from ct_adapt.sls.problem import Problem
from ct_adapt.sls.responses import Gains
from ct_adapt.sls.values import sample


@jit()
def _step(
    k: int, x: Array, model: Array, feedback: Array, history: Array, last: Array, seen: Array
) -> Array:
    """Return u[k] = −feedback[k]·z + history[k]·seen, where seen = (z[0], ŵ[0], ..., ŵ[k − 1]).

    `last` is the previous x, then the commands from the one that acted on it to the newest.
    """
    nx, (_, nu, nz) = len(x), feedback.shape
    known = nz + k * nx
    if k > 0:
        for i in range(nx):
            expected = 0.0
            for j in range(nx + nu):
                expected += model[i, j] * last[j]
            seen[known - nx + i] = x[i] - expected
    for i in range(nz):  # last[:nz] becomes z
        last[i] = x[i] if i < nx else last[i + nu]
        if k == 0:
            seen[i] = last[i]
    command = np.empty(nu)
    for i in range(nu):
        total = 0.0
        for j in range(nz):
            total -= feedback[k, i, j] * last[j]
        for j in range(known):
            total += history[k, i, j] * seen[j]
        command[i] = last[nz + i] = total
    return command


class Controller:
    """Runs episodes back to back: each starts from the state at which the last one ended."""

    def __init__(self, problem: Problem, gains: Gains) -> None:
        self._states, self._commands = problem.state_size, problem.command_size
        self._horizon = problem.horizon
        self._last = np.zeros(problem.augmented_size + problem.command_size)
        model, seen = np.hstack([problem.A, problem.B]), np.zeros(gains.history.shape[-1])
        self._arrays = (model, gains.feedback.copy(), gains.history.copy(), self._last, seen)
        self.phase = 0  # samples since the episode began
        self._step = bind(_step, 0, np.zeros(self._states), *self._arrays)

    def reset(self) -> None:
        """Start a new episode, with no command pending."""
        self.phase = 0
        self._last[:] = 0.0

    def step(self, x: ArrayLike) -> Array:
        """Return the command for the state `x`. Call it once every `dt`."""
        state = np.array(sample("the state", x, self._states))
        command = self._step(self.phase, state, *self._arrays)
        self.phase = (self.phase + 1) % self._horizon
        return command

    def record_applied(self, command: ArrayLike) -> None:
        """Say which command was really sent after `step`, so that a limit is not taken for w."""
        self._last[-self._commands :] = sample("the applied command", command, self._commands)
