"""The controllers of a trial. Most share one feedback law, and differ in what they add to it."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from ct_adapt.adaptation.laws.loop_learner import LoopLearner
from ct_adapt.arrays import Array
from ct_adapt.control.feedforward import FeedForward
from ct_adapt.control.lessons import Student
from ct_adapt.control.loop import ControlLoop
from ct_adapt.control.references.motion import Motion
from ct_adapt.sls.verdict import Status

RUNAWAY = 1.0  # rad or m


class Controller:
    """A loop with no predictor. With a model, that is the frozen network."""

    def __init__(self, loop: ControlLoop) -> None:
        self.loop = loop

    @property
    def delay(self) -> int:
        """The samples by which the feed-forward looks ahead."""
        return self.loop.problem.delay

    @property
    def pauses(self) -> int:
        """How often adaptation has paused."""
        return 0

    @property
    def stopped(self) -> str:
        """Why the loop gave up, if it did."""
        return self.loop.stopped or ""

    @property
    def status(self) -> Status | None:
        """What the certificate's monitor says, if there is one."""
        return self.loop.monitor.status if self.loop.posterior else None

    def step(self, t: float, state: Array) -> Array | None:
        """Return the command (nu,) for the state (nx,) at t seconds, or None to hold the last."""
        return self.loop.step(t, state)


class Adaptive(Controller):
    """The loop and the learner, passing what the controller and predictor nodes pass."""

    def __init__(self, loop: ControlLoop, learner: LoopLearner[Any]) -> None:
        super().__init__(loop)
        self.student = Student(learner)

    @property
    def delay(self) -> int:
        """The delay that is in use."""
        return self.loop.adaptive.delay

    @property
    def pauses(self) -> int:
        """How often adaptation has paused."""
        return self.loop.adaptive.pauses

    def step(self, t: float, state: Array) -> Array | None:
        """Command, and then learn."""
        command = self.loop.step(t, state)
        self.learn()
        return command

    def learn(self) -> None:
        """Pass the latest sample to the learner, and its answer back."""
        feedforward = self.loop.adaptive
        if (lesson := feedforward.take_lesson()) and (adaptation := self.student.take(lesson)):
            feedforward.offer(adaptation)


class Law(Protocol):
    """A whole control law, which is told the `delay` in samples."""

    delay: int

    def step(self, t: float, state: Array, at: Callable[[float], Array]) -> Array:
        """Return the command (nu,) for the state (nx,) at t seconds; `at` gives the reference."""


class Standalone(Controller):
    """Another law, which takes only its motion from the loop, and has none of the loop's guards."""

    def __init__(self, loop: ControlLoop, law: Law) -> None:
        super().__init__(loop)
        self._law, self._has_started = law, False

    @property
    def delay(self) -> int:
        """The delay that it was told."""
        return self._law.delay

    @property
    def status(self) -> None:
        """The certificate is not about this law."""

    def step(self, t: float, state: Array) -> Array | None:
        """Command, or give up on a loop that has run away."""
        loop = self.loop
        if not self._has_started:
            loop.motion.start(t, state)
            self._has_started = True
        error = loop.robot.difference(state, loop.motion.advance(t))[loop.robot.positions]
        command = self._law.step(t, state, loop.motion.at)
        if np.abs(error).max() < RUNAWAY and np.isfinite(command).all():
            return command
        loop.stopped = "it ran away"
        return None


class Corrector(FeedForward, ABC):
    """Adds a term with one gain to the loop's frozen model, which looks the true delay ahead."""

    def __init__(self, loop: ControlLoop, delay: int, gain: float) -> None:
        super().__init__(loop.problem)
        self._frozen, self._model, self._gain = loop.feedforward, loop.adaptive.model, gain
        self._ahead = (delay - self._model.delay) * self._model.dt
        self._span = loop.robot.highest - loop.robot.lowest
        self._feedback_gain = loop.envelope.gain
        self._added = np.zeros(self._model.commands)
        self._sent = deque([self._added] * (delay + 1), delay + 1)

    def command(self, t: float, motion: Motion, reference: Array, state: Array) -> Array:
        """Update the added term, which never winds up past the commands' range."""
        frozen = self._frozen.command(t + self._ahead, motion, reference, state)
        change = self._gain * self._change(state, reference)
        self._added = np.clip(self._added + change, -self._span, self._span)
        return frozen + self._added

    def scheduled(self, feedback: Array) -> Array:
        """Scale the feedback as the frozen model does."""
        return self._frozen.scheduled(feedback)

    def unscheduled(self, feedback: Array) -> Array:
        """Undo `scheduled`."""
        return self._frozen.unscheduled(feedback)

    def observe(
        self, t: float, reference: Array, error: Array, feedback: Array, command: Array
    ) -> None:
        """Remember the command."""
        self._sent.append(command)

    @abstractmethod
    def _change(self, state: Array, reference: Array) -> Array:
        """Return the change in the added term, for a gain of 1."""


class Integral(Corrector):
    """Integral action on the position error, through LQR's gain on the positions."""

    def _change(self, state: Array, reference: Array) -> Array:
        joints = self._model.commands
        error = self._problem.robot.difference(reference, state)
        return self.scheduled(self._feedback_gain[:, :joints] @ error[:joints])


class Observer(Corrector):
    """A disturbance observer: the command that acted, less the one that the network says the
    measured motion needed, through a first-order low-pass filter."""

    _last: Array | None = None

    def _change(self, state: Array, reference: Array) -> Array:
        last, self._last = self._last, state
        if last is None:
            return np.zeros_like(self._added)
        return self._sent[0] - self._model.evaluate(last, state)[0] - self._added
