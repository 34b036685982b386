"""The feed-forward of an arm with a URDF."""

import math
from collections.abc import Callable
from functools import cache

import numpy as np

from ct_adapt.adaptation.arm.model import DELAY, ArmModel
from ct_adapt.adaptation.laws.loop_learner import Sample
from ct_adapt.adaptation.settings import MAX_DELAY
from ct_adapt.arrays import Array
from ct_adapt.control.arm import law
from ct_adapt.control.arm.contact import CALM, PROVEN
from ct_adapt.control.learned import LearnedFeedForward, Mode
from ct_adapt.control.references.motion import Motion
from ct_adapt.control.settings import CorrectionSettings
from ct_adapt.control.watches.oscillation import OscillationWatch
from ct_adapt.jit.state import Handle
from ct_adapt.sls.problem import Problem

SWING_SCALE = 0.3  # of a drive's size, for the oscillation watch; friction causes smaller swings
BACK_OFF = 0.6  # on the faster feedback's bandwidth, after each oscillation
SWINGS = 2  # returns to the end of the allowance; a heavy payload causes one
RELAPSE = 2.0  # s
RINGING = 0.55  # share of the recent samples
QUICK, RESTING = 1.5, 2.0  # response times


class ArmFeedForward(LearnedFeedForward[ArmModel]):
    """The learned model's command, and a faster feedback once the delay is known: see `law`.

    In any mode but `ADAPTING`, the faster feedback fades out and the weights stay as they are, so
    the payload and the friction are kept. Weights that did harm give way to earlier ones.
    """

    def __init__(self, problem: Problem, model: ArmModel, settings: CorrectionSettings) -> None:
        super().__init__(problem, model, settings)
        self._law = law.new_law(model, self._limit, settings.top_bandwidth)
        self._swings = OscillationWatch(SWING_SCALE * model.sizes, model.response)
        self._handle = handle = Handle(self._law)
        self._weights, self.correction = np.zeros(model.prior.shape), self._law.correction
        self._weights[model.size + DELAY] = self.delay = model.delay
        self._now, self._swings_in_a_row = self._law.now, 0
        self._faltered_at = -math.inf
        self._contact, self._pressed_at = self._law.contact.now, -math.inf
        self._goal, self._moved_at, self._resting = b"", 0.0, RESTING * model.response * model.dt
        x = np.zeros(model.states)
        self._step = handle.bind(law.step, 0.0, x, x, x, x, x, True, x)
        self._note_command = handle.bind(law.note_command, 0.0, x, x, x)
        self._rescale = handle.bind(law.rescale, x, True, x)
        self._law.observer.inertia[:], self._law.observer.mobility[:] = self._law.held

    @property
    def bandwidths(self) -> Array:
        """Of each joint's feedback (n,), in rad/s."""
        return np.maximum(self._law.bandwidths, self._law.now.bandwidth)

    def reset(self) -> None:
        """Begin afresh, with the payload and the friction that were learned."""
        self._law.now.sent_at = -math.inf
        self.is_blocked = self._contact.is_blocked = False

    def command(self, t: float, motion: Motion, reference: Array, state: Array) -> Array:
        """Return the URDF's command plus the correction."""
        self._choose_mode(t)
        model, is_learning = self.model, self.is_adapting and not self.is_blocked
        if self.is_blocked:
            self._weights = self._earlier_weights(PROVEN)
        elif self._in_use:
            _, self.delay, self._weights = self._in_use
        elif self.mode is Mode.HARMFUL:
            self._weights = self._earlier_weights(CALM)
        ahead = t + min(max(self._weights.item(model.size + DELAY), 0.0), MAX_DELAY) * model.dt
        path, command = (motion.at(ahead), motion.at(ahead + model.dt)), np.empty(model.commands)
        self._step(
            self._handle.address, t, reference, state, *path, self._weights, is_learning, command
        )
        return command

    def scheduled(self, feedback: Array) -> Array:
        """Return M(q)·M⁻¹·feedback, for the M in the problem's B."""
        result = np.empty(self.model.commands)
        self._rescale(self._handle.address, feedback, True, result)
        return result

    def unscheduled(self, feedback: Array) -> Array:
        """Undo `scheduled`."""
        result = np.empty(self.model.commands)
        self._rescale(self._handle.address, feedback, False, result)
        return result

    def observe(
        self, t: float, reference: Array, error: Array, feedback: Array, command: Array
    ) -> None:
        """Remember the command, watch what the correction does, and prepare the lesson."""
        if (goal := reference.tobytes()) != self._goal:
            self._goal, self._moved_at = goal, t
        elif t - self._moved_at > self._resting and not self.is_blocked:
            self._law.contact.friction.fill(math.inf)  # what pushes it off its rest is a load
        blocked_for = self._note_command(self._handle.address, t, error, feedback, command)
        self._conclude(Sample(t, reference, error, command), self._law.feedback, blocked_for)
        if self._contact["is_pressing"]:
            self._note_pressing(t)
        if self._now["ringing"] > RINGING:
            self._now["ringing"] = RINGING / 2
            if self._law.shares.min() > 0.5:
                self._falter(t)
            elif self.is_adapting:
                self._begin_pause(Mode.OSCILLATING)

    def give_up(self, t: float) -> None:
        """Also leave the fallback the URDF's M, since the learned one may be the fault."""
        super().give_up(t)
        if self._law.now.engaged:
            observer, self._law.now.engaged = self._law.observer, 0.0
            observer.inertia[:] = self.model.dynamics.inertia(self._law.motion[0])
            observer.mobility[:] = np.linalg.inv(observer.inertia)

    def holding(self) -> Callable[[Array], Array]:
        """Return the model at rest, with the weights from before any contact."""
        model, is_suspect = self.model, self.is_blocked or self._contact.is_pressing
        weights = self._earlier_weights(PROVEN) if is_suspect else self._weights
        values = cache(lambda: model.values(weights))  # most such records are never used

        def holding_command(state: Array) -> Array:
            motion = np.zeros((3, model.commands))
            motion[0] = state[: model.commands]
            frozen = model.command(model.declared, motion)
            correction = model.command(values(), motion) - frozen
            return np.asarray(frozen + np.clip(correction, -self._limit, self._limit))

        return holding_command

    def _earlier_weights(self, which: int) -> Array:
        return np.concatenate([self._law.contact.weights[which], self._weights[self.model.size :]])

    def _note_pressing(self, t: float) -> None:
        """Back off if the allowance runs out again and again, as in a growing swing."""
        gap, self._pressed_at = (t - self._pressed_at) / self.model.dt, t
        if 1.5 < gap < QUICK * self.model.response:
            self._swings_in_a_row += 1
            if self._swings_in_a_row >= SWINGS:
                self._back_off()
                self._falter(t)
        elif gap > 1.5:
            self._swings_in_a_row = 0

    def _falter(self, t: float) -> None:
        """Drop the faster feedback for a moment. If that was needed just before, back off."""
        if 0 <= t - self._faltered_at < RELAPSE:
            self._back_off()
        self._faltered_at = t
        self._law.bandwidths[:] = np.minimum(self._law.bandwidths, self._now.bandwidth)

    def _back_off(self) -> None:
        """Cap the faster feedback below its present bandwidth."""
        self._now.cap = BACK_OFF * self.bandwidths.max()

    def _begin_pause(self, reason: Mode) -> None:
        super()._begin_pause(reason)
        if reason is Mode.OSCILLATING:
            self._back_off()
