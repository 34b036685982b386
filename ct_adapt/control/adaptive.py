"""The feed-forward of a controller with a model. It uses what the predictor learns."""

import math
from collections.abc import Callable

import numpy as np

from ct_adapt.adaptation.inverse_model import InverseModel
from ct_adapt.adaptation.laws.closed_loop import Sample
from ct_adapt.arrays import Array
from ct_adapt.control.learned import LearnedFeedForward, Mode
from ct_adapt.control.references.motion import Motion
from ct_adapt.control.settings import CorrectionSettings
from ct_adapt.control.watches.contact import ContactWatch
from ct_adapt.jit import jit
from ct_adapt.samples.wrap import TURN, whole_turns
from ct_adapt.sls.problem import Problem

__all__ = ["AdaptiveFeedForward", "Mode"]

SEAM = 0.25  # rad on each side of the end of an angle's turn, at the least


class AdaptiveFeedForward(LearnedFeedForward[InverseModel]):
    """f₀(z) + clip(θ·φ(z)), where z is the reference one delay ahead.

    It is a function of the reference alone, and θ follows the predictor's through a low-pass
    filter, so neither adds a fast feedback path. In any mode but `ADAPTING`, θ fades to zero, which
    leaves the frozen model.
    """

    def __init__(self, problem: Problem, model: InverseModel, settings: CorrectionSettings) -> None:
        super().__init__(problem, model, settings)
        self._weights, self._features = np.zeros((2, *model.prior.shape))
        self._contact = ContactWatch(problem, model.scale, model.response, self._weights)
        low, high = model.state_range
        self._middle, self._seam = (low + high) / 2, np.maximum(math.pi - (high - low) / 2, SEAM)
        self.correction = _clipped_products(self._weights, self._features, self._limit)

    def reset(self) -> None:
        """Start from the frozen model, since the robot may have changed while others moved it."""
        self._weights[:], self.is_blocked = 0.0, False
        self._contact.reset(self._weights)

    def command(self, t: float, motion: Motion, reference: Array, state: Array) -> Array:
        """Return f₀ plus the correction."""
        model = self.model
        self._choose_mode(t)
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
        self._conclude(
            Sample(t, self.in_model_turn(reference), error, command), feedback, blocked_for
        )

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


@jit()
def _clipped_products(weights: Array, features: Array, limit: Array) -> Array:
    """Return θⱼ·φⱼ for each command j, within ±limitⱼ."""
    products = np.zeros(limit.size)
    for j in range(limit.size):
        for i in range(weights.shape[1]):
            products[j] += weights[j, i] * features[j, i]
        products[j] = min(max(products[j], -limit[j]), limit[j])
    return products
