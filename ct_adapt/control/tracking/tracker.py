"""The half of tracking that runs in the controller: it uses what the predictor learns."""

import math
from collections import Counter
from enum import Enum

import numpy as np

from ct_adapt.adaptation.inverse_model import InverseModel
from ct_adapt.adaptation.laws.closed_loop import Adaptation, Sample
from ct_adapt.adaptation.settings import MAX_DELAY
from ct_adapt.arrays import Array
from ct_adapt.control.loop import ControlLoop
from ct_adapt.control.tracking.references import Reference
from ct_adapt.control.tracking.settings import TrackingSettings
from ct_adapt.control.tracking.watches import HarmWatch, OscillationWatch
from ct_adapt.settings import one_or_each

DEFAULT_LIMIT = 1.5  # times the largest command in training
FIRST_PAUSE, LONGEST_PAUSE = 50.0, 3200.0  # response times without adaptation
LARGEST_WEIGHT = 1e6


class Mode(Enum):
    """Whether the learned correction is in use, and if not, why."""

    ADAPTING = "adapting"
    WAITING = "no prediction yet"
    STALE = "predictions are stale"
    OSCILLATING = "the loop began to oscillate"
    HARMFUL = "the correction made tracking worse"


class Tracker:
    """u = certified feedback(x − r(t)) + f₀(z) + clip(θ·φ(z)), z being r one delay ahead.

    The feed-forward is a function of the reference alone, and θ follows the predictor's through a
    low-pass filter, so neither adds a fast feedback path. In any mode but `ADAPTING`, θ fades to
    zero, which leaves the certified controller on the frozen model. `loop` then sends the safe
    command if the error still grows.
    """

    def __init__(
        self,
        loop: ControlLoop,
        model: InverseModel,
        reference: Reference,
        settings: TrackingSettings | None = None,
    ) -> None:
        settings = settings or TrackingSettings()
        self.loop, self.model, self.reference = loop, model, reference
        limit = settings.correction_limit or tuple(DEFAULT_LIMIT * model.peak)
        self._limit = np.array(one_or_each("correction_limit", limit, model.commands))
        self._timeout = max(settings.prediction_timeout, 3 * model.dt)
        self._swings = OscillationWatch(model.scale, model.response)
        self._harm = HarmWatch(model.scale, model.response)
        loop.tolerate(model.harmless_cost)

        self.mode, self.delay, self.pauses = Mode.WAITING, 0, 0
        self.wanted, self.correction = reference.at(0.0), np.zeros(model.commands)
        self.sample: Sample | None = None  # for the predictor, if the latest step gave one
        self.dropped: Counter[str] = Counter()
        self._weights = np.zeros(model.prior.shape)
        self._latest: Adaptation | None = None
        self._in_use: Adaptation | None = None
        self._since_pause, self._paused_for = math.inf, 0.0  # samples
        self._pause = Mode.OSCILLATING

    def offer(self, adaptation: Adaptation) -> None:
        """Take the predictor's latest result. One that makes no sense is counted and left out."""
        if (
            adaptation.weights.shape == self._weights.shape
            and 0 <= adaptation.delay <= MAX_DELAY
            and np.abs(adaptation.weights).max() < LARGEST_WEIGHT
        ):
            self._latest = adaptation
        else:
            self.dropped["prediction not usable"] += 1

    def step(self, t: float, state: Array) -> Array | None:
        """Return the command (nu,) for the state (nx,) stamped t seconds, or None to skip it."""
        feedforward, loop = self._feedforward(t), self.loop
        command = loop.step(t, state, self.wanted, feedforward)
        if command is not None:
            self._blend_weights()
        if command is not None and loop.is_under_way and not loop.stopped:
            self.sample = Sample(t, self.wanted, loop.error, command)
            self._since_pause += 1
            oscillates = self._swings.add(loop.feedback)
            harms = self._harm.add(loop.feedback, self.correction)
            if (oscillates or harms) and self.mode is Mode.ADAPTING:
                self._begin_pause(Mode.OSCILLATING if oscillates else Mode.HARMFUL)
        return command

    def preview(self, t: float, state: Array) -> Array | None:
        """Return the command that would go out if the loop were engaged at this sample."""
        self._weights[:] = 0.0  # the robot may change while others command it
        feedforward = self._feedforward(t)
        return self.loop.preview(t, state, self.wanted, feedforward)

    def _feedforward(self, t: float) -> Array:
        model, self.mode = self.model, self._mode_at(t)
        self.wanted, self.sample = self.reference.at(t), None
        self._in_use = self._latest if self.mode is Mode.ADAPTING else None
        self.delay = self._in_use.delay if self._in_use else model.delay
        frozen, features = model.along(self.reference.at, t + self.delay * model.dt)
        correction = (self._weights * features).sum(axis=1)
        self.correction = np.minimum(np.maximum(correction, -self._limit), self._limit)
        return frozen + self.correction

    def _blend_weights(self) -> None:
        goal = self._in_use.weights if self._in_use else 0.0
        self._weights += (goal - self._weights) / self.model.response

    def _mode_at(self, t: float) -> Mode:
        if self._since_pause < self._paused_for:
            return self._pause
        if self._latest is None:
            return Mode.WAITING
        return Mode.ADAPTING if abs(t - self._latest.t) <= self._timeout else Mode.STALE

    def _begin_pause(self, reason: Mode) -> None:
        """Do without adaptation for a while, and twice as long if it soon happens again."""
        first, longest = FIRST_PAUSE * self.model.response, LONGEST_PAUSE * self.model.response
        is_relapse = self._since_pause < 3 * self._paused_for
        self._paused_for = min(2 * self._paused_for, longest) if is_relapse else first
        self._pause, self._since_pause = reason, 0
        self.pauses += 1
