"""The steady controller with a load observer, one sample at a time."""

import numpy as np
from numpy.typing import ArrayLike

from ct_adapt.arrays import Array
from ct_adapt.sls.controller import Controller
from ct_adapt.sls.load_observer import LoadObserver
from ct_adapt.sls.problem import Problem
from ct_adapt.sls.responses import Gains


class LoadRejectingController(Controller):
    """`load` (nu,) is the estimate. It outlasts episodes and lost samples, but not `reset`."""

    def __init__(self, problem: Problem, gains: Gains) -> None:
        super().__init__(problem, gains)
        self._observer = LoadObserver(problem, gains.feedback[0])
        self.reset()

    def reset(self) -> None:
        """Start afresh, with no load."""
        super().reset()
        self.load, self._follows = np.zeros(self._commands), False

    def step(self, x: ArrayLike) -> Array:
        """Return the command for the measured state or outputs `x`. Call it once every `dt`."""
        before, command = self._last.copy(), super().step(x)
        if self._follows:
            w = self._observer.unexplained(before, self.state[: self._measured])
            self.load = self._observer.updated(self.load, w)
        self._follows = True
        command -= self._observer.effect @ self.load
        self.record_applied(command)
        return command

    def skip(self, samples: int, held: Array) -> None:
        """Bridge lost samples, which say nothing of the load."""
        load = self.load
        super().skip(samples, held)
        self.load, self._follows = load, False
