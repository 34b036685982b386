"""The certified controller, one sample at a time."""

import numpy as np
from numpy.typing import ArrayLike

from ct_adapt.arrays import Array
from ct_adapt.jit import bind, jit
from ct_adapt.sls.outputs import at_rest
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
    """Runs episodes back to back: each starts from the state at which the last one ended.

    `state` (nx,) is the problem's state at the latest step, which is what a monitor takes. With
    outputs it stacks their past and that of the commands.
    """

    def __init__(self, problem: Problem, gains: Gains) -> None:
        self._measured, self._commands = problem.measured_size, problem.command_size
        self._problem, self._has_past = problem, problem.order > 1
        self.state, self._is_fresh = np.zeros(problem.state_size), True
        self._horizon = problem.horizon
        self._last = np.zeros(problem.augmented_size + problem.command_size)
        model, seen = np.hstack([problem.A, problem.B]), np.zeros(gains.history.shape[-1])
        self._arrays = (model, gains.feedback.copy(), gains.history.copy(), self._last, seen)
        self.phase = 0  # samples since the episode began
        self._step = bind(_step, 0, self.state, *self._arrays)

    def reset(self) -> None:
        """Start a new episode, with no command pending and no past."""
        self.phase, self._is_fresh = 0, True
        self._last[:] = 0.0

    def step(self, x: ArrayLike) -> Array:
        """Return the command for the measured state or outputs `x`. Call it once every `dt`."""
        state = np.array(sample("the state", x, self._measured))
        self.state = state = self._with_past(state) if self._has_past else state
        command = self._step(self.phase, state, *self._arrays)
        self.phase = (self.phase + 1) % self._horizon
        return command

    def record_applied(self, command: ArrayLike) -> None:
        """Say which command was really sent after `step`, so that a limit is not taken for w."""
        self._last[-self._commands :] = sample("the applied command", command, self._commands)

    def skip(self, samples: int, held: Array) -> None:
        """Start a new episode after lost samples, during which the plant kept the command `held`.

        Pending commands move on, and the model's predictions stand in for lost outputs.
        """
        problem = self._problem
        for _ in range(samples if self._has_past else min(samples, problem.delay)):
            predicted = problem.A @ self.state + problem.B @ held if self._has_past else self.state
            self.step(predicted[: self._measured])
            self.record_applied(held)
        self.phase = 0

    def _with_past(self, outputs: Array) -> Array:
        """Return the stacked state. At first the outputs count as having been at rest."""
        ny, nu = self._measured, self._commands
        if self._is_fresh:
            self._is_fresh = False
            return at_rest(self._problem.order, ny, nu) @ outputs
        before = self.state
        return np.concatenate([outputs, before[:ny], self._last[-nu:], before[ny : -ny - nu]])
