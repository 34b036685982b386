"""A goal that comes on topics."""

import math
from collections.abc import Sequence

import numpy as np

from ct_adapt.arrays import Array
from ct_adapt.control.envelope import Envelope
from ct_adapt.control.references.set_point import Limits, SetPoint
from ct_adapt.control.settings import ControlSettings
from ct_adapt.errors import InputError
from ct_adapt.sls.problem import Problem

_VELOCITY_FIELDS = {"velocity", "twist", "linear", "angular", "angular_velocity"}  # in ROS messages


class TopicGoal(SetPoint):
    """A set point whose goal has a signal for some states, and the fixed `reference` for the rest.

    The robot stays put until each signal has been heard. A position is then held for ever, since
    it may be published only once. A velocity becomes zero after `reference_timeout`.
    """

    def __init__(
        self,
        problem: Problem,
        envelope: Envelope,
        limits: Limits,
        goal: Array,
        settings: ControlSettings,
    ) -> None:
        robot, signals = problem.robot, settings.references
        if len(signals) != robot.state_size:
            raise InputError(f"references must name {robot.state_size} signals, not {len(signals)}")
        states = settings.states or problem.states or signals
        self._signals, self._timeout = signals, settings.reference_timeout
        self._expiring = {
            signal
            for i, (signal, state) in enumerate(zip(signals, states, strict=True))
            if i in robot.velocities or _VELOCITY_FIELDS & {*signal.split("/"), *state.split("/")}
        }
        self._values: dict[str, float] = {}
        self._ages: dict[str, float] = {}  # s, on the states' clock
        self._is_news, self._last_sample = False, math.inf
        super().__init__(robot, envelope, limits, goal, problem.dt)

    @property
    def is_complete(self) -> bool:
        """Whether each signal has been heard."""
        return all(signal in self._values for signal in self._signals if signal)

    def hear(self, signals: Sequence[str], values: Sequence[float]) -> None:
        """Take in one message's finite values."""
        self._values.update(zip(signals, values, strict=True))
        self._ages.update(dict.fromkeys(self._expiring.intersection(signals), 0.0))
        self._is_news = True

    def set_goal(self, goal: Array) -> None:
        """Take on other fixed values."""
        self._robot.check_reference(goal)
        self._fixed, self._is_news = goal, True
        if not self._values:
            super().set_goal(goal)

    def start(self, t: float, state: Array) -> None:
        """Stay at the measured state, and go on to a goal if there is one."""
        self.halt(t, state, "" if self.is_complete else "no reference yet")
        self._is_news = True

    def halt(self, t: float, state: Array, problem: str) -> None:
        """Stay at the measured state until the next message."""
        super().halt(t, state, problem)
        self._is_news = False

    def advance(self, t: float) -> Array:
        """Take in what was heard or has expired, and move on by one sample."""
        if self._is_news and self.is_complete:
            self._is_news = False
            self.stream(t, self._heard_goal())
        return super().advance(t)

    def note_time(self, t: float) -> None:
        """Let velocities expire."""
        elapsed, self._last_sample = max(t - self._last_sample, 0.0), t
        for signal in list(self._ages):
            self._ages[signal] += elapsed
            if self._ages[signal] > self._timeout:
                del self._ages[signal]
                self._values[signal] = 0.0
                self._is_news |= self._goal is self._wanted  # but no restart after a halt

    def destination(self, state: Array) -> Array:
        """Return the goal that was heard, or else where the robot is."""
        if not self.is_complete:
            return self._envelope.at_rest(state, self._fixed)
        return np.clip(self._heard_goal(), self._limits.lowest, self._limits.highest)

    def _heard_goal(self) -> Array:
        pairs = zip(self._signals, self._fixed.tolist(), strict=True)
        return np.array([self._values.get(signal, fixed) for signal, fixed in pairs])
