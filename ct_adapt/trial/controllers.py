"""The controllers of a trial. They share one feedback law, and differ in what they add to it."""

from abc import ABC, abstractmethod
from collections import deque

import numpy as np

from ct_adapt.adaptation.laws.closed_loop import Learner
from ct_adapt.arrays import Array
from ct_adapt.control.tracking.tracker import Tracker
from ct_adapt.sls.linear import regulator


class Frozen:
    """The tracker with no predictor: the unadapted network is the feed-forward."""

    def __init__(self, tracker: Tracker) -> None:
        self.tracker = tracker

    def step(self, t: float, state: Array) -> Array | None:
        """Return the command (nu,) for the state (nx,) at t seconds, or None to hold the last."""
        return self.tracker.step(t, state)


class Adaptive(Frozen):
    """The tracker and the learner, passing what the controller and predictor nodes pass."""

    def __init__(self, tracker: Tracker, learner: Learner) -> None:
        super().__init__(tracker)
        self.learner = learner

    def step(self, t: float, state: Array) -> Array | None:
        """Command, and then learn."""
        command = self.tracker.step(t, state)
        if self.tracker.sample and (adaptation := self.learner.update(self.tracker.sample)):
            self.tracker.offer(adaptation)
        return command


class Peer(Frozen, ABC):
    """Adds a term with one gain to the frozen feed-forward, which looks the true delay ahead."""

    def __init__(self, tracker: Tracker, delay: int, gain: float) -> None:
        super().__init__(tracker)
        self._delay, self._gain = delay, gain
        self._problem = tracker.loop.posterior.problem
        self._added = np.zeros(tracker.model.commands)
        self._sent = deque([self._added] * (delay + 1), delay + 1)

    def step(self, t: float, state: Array) -> Array | None:
        """Update the added term, which never winds up past the commands' range, and command."""
        loop, model, motion = self.tracker.loop, self.tracker.model, self.tracker.reference
        reference, span = motion.at(t), loop.highest - loop.lowest
        self._added = np.clip(
            self._added + self._gain * self._change(state, reference), -span, span
        )
        frozen, _ = model.along(motion.at, t + self._delay * model.dt)
        command = loop.step(t, state, reference, frozen + self._added)
        self._sent.append(self._sent[-1] if command is None else command)
        return command

    @abstractmethod
    def _change(self, state: Array, reference: Array) -> Array:
        """Return the change in the added term, for a gain of 1."""


class Integral(Peer):
    """Integral action on the position error, through LQR's gain on the positions."""

    def __init__(self, tracker: Tracker, delay: int, gain: float) -> None:
        super().__init__(tracker, delay, gain)
        self._stiffness = regulator(self._problem)
        self._stiffness[:, tracker.model.commands :] = 0.0

    def _change(self, state: Array, reference: Array) -> Array:
        return self._stiffness @ (reference - state)


class Observer(Peer):
    """A disturbance observer: the command that acted, less the one that the network says the
    measured motion needed, through a first-order low-pass filter."""

    _last: Array | None = None

    def _change(self, state: Array, reference: Array) -> Array:
        last, self._last = self._last, state
        if last is None:
            return np.zeros_like(self._added)
        return self._sent[0] - self.tracker.model.evaluate(last, state)[0] - self._added
