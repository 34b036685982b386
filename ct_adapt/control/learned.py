"""What the feed-forwards that learn share: the predictor's answers, lessons, and pauses."""

import math
from collections import Counter
from enum import Enum
from typing import Generic

import numpy as np

from ct_adapt.adaptation.laws.loop_learner import Adaptation, Model, Sample
from ct_adapt.adaptation.settings import MAX_DELAY
from ct_adapt.arrays import Array
from ct_adapt.control.feedforward import FeedForward
from ct_adapt.control.lessons import Lesson
from ct_adapt.control.settings import CorrectionSettings
from ct_adapt.control.watches.harm import HarmWatch
from ct_adapt.control.watches.oscillation import OscillationWatch
from ct_adapt.jit import bind, jit
from ct_adapt.settings import one_or_each
from ct_adapt.sls.problem import Problem

DEFAULT_LIMIT = 1.5  # times the largest command that the model expects
FIRST_PAUSE, LONGEST_PAUSE = 50.0, 3200.0  # response times without adaptation
BEFORE_CONTACT = 2.0  # response times; the impact comes before the feedback rises
LARGEST_WEIGHT = 1e6


class Mode(Enum):
    """Whether the learned correction is in use, and if not, why."""

    ADAPTING = "adapting"
    WAITING = "no prediction yet"
    STALE = "predictions are stale"
    OSCILLATING = "the loop began to oscillate"
    HARMFUL = "the correction made tracking worse"


class LearnedFeedForward(FeedForward, Generic[Model]):
    """A model's command, plus a `correction` (nu,) from what the predictor has learned.

    After each sample, `lesson` holds what the predictor should be told.
    """

    def __init__(self, problem: Problem, model: Model, settings: CorrectionSettings) -> None:
        super().__init__(problem)
        self.model = model
        limit = settings.correction_limit or tuple(DEFAULT_LIMIT * model.peak)
        self._limit = np.array(one_or_each("correction_limit", limit, model.commands))
        self._timeout = max(settings.prediction_timeout, 3 * model.dt)
        self._swings = OscillationWatch(model.scale, model.response)
        self._harm = HarmWatch(model.scale, model.response)

        self.mode, self.delay, self.pauses, self.is_blocked = Mode.WAITING, 0, 0, False
        self.correction = np.zeros(model.commands)
        self.lesson: Lesson | None = None
        self.dropped: Counter[str] = Counter()
        self._latest: Adaptation | None = None
        self._in_use: Adaptation | None = None
        self._since_pause, self._paused_for = math.inf, 0.0  # samples
        self._pause = Mode.OSCILLATING
        self._are_usable = bind(_are_usable, model.prior.copy())

    def offer(self, adaptation: Adaptation) -> None:
        """Take the predictor's latest result. One that makes no sense is counted and left out."""
        t, delay, weights = adaptation
        weights = np.array(weights, float, order="C")
        if (
            weights.shape == self.model.prior.shape
            and 0 <= delay <= MAX_DELAY
            and self._are_usable(weights)
        ):
            self._latest = Adaptation(t, delay, weights)
        else:
            self.dropped["prediction not usable"] += 1

    def take_lesson(self) -> Lesson | None:
        """Return the latest sample's lesson, once."""
        lesson, self.lesson = self.lesson, None
        return lesson

    def give_up(self, t: float) -> None:
        """Have the predictor take back all that it can."""
        nothing = np.zeros(self.model.states)
        self.lesson = Lesson(Sample(t, nothing, nothing, np.zeros(self.model.commands)), math.inf)

    def in_model_turn(self, state: Array) -> Array:
        """Return the state (nx,), with each angle in the turn that the model knows."""
        return state

    def _choose_mode(self, t: float) -> None:
        self.mode = self._mode_at(t)
        self.is_adapting = self.mode is Mode.ADAPTING
        self._in_use = self._latest if self.is_adapting else None

    def _conclude(self, sample: Sample, feedback: Array, blocked_for: float) -> None:
        """Prepare the lesson, and pause if need be. `blocked_for` is in samples."""
        model, self.is_blocked = self.model, blocked_for > 0
        discard = (blocked_for + BEFORE_CONTACT * model.response) * model.dt
        self.lesson = Lesson(sample, discard if self.is_blocked else 0.0)
        self._since_pause += 1
        oscillates = self._swings.add(feedback)
        harms = self._harm.add(feedback, self.correction)
        if (oscillates or harms) and self.is_adapting:
            self._begin_pause(Mode.OSCILLATING if oscillates else Mode.HARMFUL)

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


@jit()
def _are_usable(weights: Array) -> bool:
    unusable = 0
    for i in range(weights.size):
        unusable += not abs(weights.flat[i]) < LARGEST_WEIGHT
    return unusable == 0
