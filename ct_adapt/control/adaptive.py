"""The feed-forward of a controller with a model. It uses what the predictor learns."""

import math
from collections import Counter
from collections.abc import Callable
from enum import Enum

import numpy as np

from ct_adapt.adaptation.inverse_model import InverseModel
from ct_adapt.adaptation.laws.closed_loop import Adaptation, Sample
from ct_adapt.adaptation.settings import MAX_DELAY
from ct_adapt.arrays import Array
from ct_adapt.control.feedforward import FeedForward
from ct_adapt.control.lessons import Lesson
from ct_adapt.control.references.motion import Motion
from ct_adapt.control.settings import CorrectionSettings
from ct_adapt.control.watches.contact import ContactWatch
from ct_adapt.control.watches.harm import HarmWatch
from ct_adapt.control.watches.oscillation import OscillationWatch
from ct_adapt.jit import jit
from ct_adapt.samples.wrap import TURN, whole_turns
from ct_adapt.settings import one_or_each
from ct_adapt.sls.problem import Problem

DEFAULT_LIMIT = 1.5  # times the largest command in training
FIRST_PAUSE, LONGEST_PAUSE = 50.0, 3200.0  # response times without adaptation
BEFORE_CONTACT = 2.0  # response times; the impact comes before the feedback rises
SEAM = 0.25  # rad on each side of the end of an angle's turn, at the least
LARGEST_WEIGHT = 1e6


class Mode(Enum):
    """Whether the learned correction is in use, and if not, why."""

    ADAPTING = "adapting"
    WAITING = "no prediction yet"
    STALE = "predictions are stale"
    OSCILLATING = "the loop began to oscillate"
    HARMFUL = "the correction made tracking worse"


class AdaptiveFeedForward(FeedForward):
    """f₀(z) + clip(θ·φ(z)), where z is the reference one delay ahead.

    It is a function of the reference alone, and θ follows the predictor's through a low-pass
    filter, so neither adds a fast feedback path. In any mode but `ADAPTING`, θ fades to zero, which
    leaves the frozen model. After each sample, `lesson` holds what the predictor should be told.
    """

    def __init__(self, problem: Problem, model: InverseModel, settings: CorrectionSettings) -> None:
        super().__init__(problem)
        self.model = model
        limit = settings.correction_limit or tuple(DEFAULT_LIMIT * model.peak)
        self._limit = np.array(one_or_each("correction_limit", limit, model.commands))
        self._timeout = max(settings.prediction_timeout, 3 * model.dt)
        self._weights, self._features = np.zeros((2, *model.prior.shape))
        self._swings = OscillationWatch(model.scale, model.response)
        self._harm = HarmWatch(model.scale, model.response)
        self._contact = ContactWatch(problem, model.scale, model.response, self._weights)
        low, high = model.state_range
        self._middle, self._seam = (low + high) / 2, np.maximum(math.pi - (high - low) / 2, SEAM)

        self.mode, self.delay, self.pauses, self.is_blocked = Mode.WAITING, 0, 0, False
        self.correction = _clipped_products(self._weights, self._features, self._limit)
        self.lesson: Lesson | None = None
        self.dropped: Counter[str] = Counter()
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
            self._latest = adaptation._replace(
                weights=np.array(adaptation.weights, float, order="C")
            )
        else:
            self.dropped["prediction not usable"] += 1

    def take_lesson(self) -> Lesson | None:
        """Return the latest sample's lesson, once."""
        lesson, self.lesson = self.lesson, None
        return lesson

    def reset(self) -> None:
        """Start from the frozen model, since the robot may have changed while others moved it."""
        self._weights[:], self.is_blocked = 0.0, False
        self._contact.reset(self._weights)

    def command(self, t: float, motion: Motion, reference: Array, state: Array) -> Array:
        """Return f₀ plus the correction."""
        model, self.mode = self.model, self._mode_at(t)
        self.is_adapting = self.mode is Mode.ADAPTING
        self._in_use = self._latest if self.is_adapting else None
        self.delay = self._in_use.delay if self._in_use else model.delay
        ahead = t + self.delay * model.dt
        frozen, self._features = self._evaluate(motion.at(ahead), motion.at(ahead + model.dt))
        self.correction = _clipped_products(self._weights, self._features, self._limit)
        return frozen + self.correction

    def observe(
        self, t: float, reference: Array, error: Array, feedback: Array, command: Array
    ) -> None:
        """Move θ on, watch what the correction does, and prepare the lesson."""
        model, blocked_for = self.model, 0.0
        if self._in_use:
            goal = self._in_use.weights
            blocked_for = self._contact.step(reference, error, feedback, self._features, goal)
        else:
            self._weights *= 1 - 1 / model.response
            self._contact.reset(self._weights)
        self.is_blocked = blocked_for > 0
        discard = (blocked_for + BEFORE_CONTACT * model.response) * model.dt
        sample = Sample(t, self.in_model_turn(reference), error, command)
        self.lesson = Lesson(sample, discard if self.is_blocked else 0.0)
        self._since_pause += 1
        oscillates = self._swings.add(feedback)
        harms = self._harm.add(feedback, self.correction)
        if (oscillates or harms) and self.is_adapting:
            self._begin_pause(Mode.OSCILLATING if oscillates else Mode.HARMFUL)

    def give_up(self, t: float) -> None:
        """Have the predictor take back all that it can."""
        nothing = np.zeros(self.model.states)
        self.lesson = Lesson(Sample(t, nothing, nothing, np.zeros(self.model.commands)), math.inf)

    def holding(self) -> Callable[[Array], Array]:
        """Return the model at rest, with θ as it was before any contact."""
        weights = self._contact.free_weights.copy()

        def holding_command(state: Array) -> Array:
            frozen, features = self._evaluate(state, state)
            return frozen + _clipped_products(weights, features, self._limit)

        return holding_command

    def in_model_turn(self, state: Array) -> Array:
        """Return the state (nx,), with each angle in the turn that the model was trained on."""
        robot = self._problem.robot
        if not robot.settings.angles:
            return state
        return state - whole_turns(state - self._middle) * robot.is_angle

    def _evaluate(self, state: Array, following: Array) -> tuple[Array, Array]:
        """Return f₀ and φ. Where an angle's turn ends, its two ends are blended into one."""
        turned = self.in_model_turn(state)
        if turned is state:
            return self.model.evaluate(state, following)
        change, offset = following - state, turned - self._middle
        frozen, features = self.model.evaluate(turned, turned + change)
        shares = 0.5 - 0.5 * (math.pi - np.abs(offset)) / self._seam
        frozen_here, features_here = frozen.copy(), features.copy()
        for i in np.flatnonzero(self._problem.robot.is_angle & (shares > 0)):
            other = turned.copy()
            other[i] -= math.copysign(TURN, offset[i])
            frozen_there, features_there = self.model.evaluate(other, other + change)
            frozen += shares[i] * (frozen_there - frozen_here)
            features += shares[i] * (features_there - features_here)
        return frozen, features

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
def _clipped_products(weights: Array, features: Array, limit: Array) -> Array:
    """Return θⱼ·φⱼ for each command j, within ±limitⱼ."""
    products = np.zeros(limit.size)
    for j in range(limit.size):
        for i in range(weights.shape[1]):
            products[j] += weights[j, i] * features[j, i]
        products[j] = min(max(products[j], -limit[j]), limit[j])
    return products
