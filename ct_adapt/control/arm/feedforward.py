"""The feed-forward of an arm with a URDF."""

import math
from collections.abc import Callable

import numpy as np

from ct_adapt.adaptation.arm.model import ArmModel
from ct_adapt.adaptation.laws.loop_learner import Sample
from ct_adapt.arrays import Array
from ct_adapt.control.arm import law
from ct_adapt.control.learned import LearnedFeedForward
from ct_adapt.control.references.motion import Motion
from ct_adapt.control.settings import CorrectionSettings
from ct_adapt.control.watches.oscillation import OscillationWatch
from ct_adapt.jit.state import Handle
from ct_adapt.sls.problem import Problem

SWING_SCALE = 3.0


class ArmFeedForward(LearnedFeedForward[ArmModel]):
    """The learned model's command, and a faster feedback once the delay is known: see `law`."""

    def __init__(self, problem: Problem, model: ArmModel, settings: CorrectionSettings) -> None:
        super().__init__(problem, model, settings)
        self._swings = OscillationWatch(SWING_SCALE * model.scale, model.response)
        self._law = law.new_law(model, self._limit)
        self._handle = handle = Handle(self._law)
        self._weights, self.correction = np.zeros(model.prior.shape), self._law.correction
        x = np.zeros(model.states)
        self._step = handle.bind(law.step, 0.0, x, x, x, x, x, True, x)
        self._note_command = handle.bind(law.note_command, 0.0, x)
        self._rescale = handle.bind(law.rescale, x, True, x)
        self._law.observer.inertia[:], self._law.observer.mobility[:] = self._law.held
        self.delay, self._lead = model.delay, model.delay * model.dt

    def reset(self) -> None:
        """Begin afresh, with the payload and the friction that were learned."""
        self._law.now.sent_at, self.is_blocked = -math.inf, False

    def command(self, t: float, motion: Motion, reference: Array, state: Array) -> Array:
        """Return the URDF's command plus the correction."""
        self._choose_mode(t)
        if self._in_use:
            _, self.delay, self._weights = self._in_use
            self._lead = self._weights.item(self.model.size) * self.model.dt
        ahead, command = t + self._lead, np.empty(self.model.commands)
        path = motion.at(ahead), motion.at(ahead + self.model.dt)
        address = self._handle.address
        self._step(address, t, reference, state, *path, self._weights, self.is_adapting, command)
        return command

    def scheduled(self, feedback: Array) -> Array:
        """Return M(q)·M⁻¹·feedback, for the M in the problem's B."""
        result = np.empty(len(feedback))
        self._rescale(self._handle.address, feedback, True, result)
        return result

    def unscheduled(self, feedback: Array) -> Array:
        """Undo `scheduled`."""
        result = np.empty(len(feedback))
        self._rescale(self._handle.address, feedback, False, result)
        return result

    def observe(
        self, t: float, reference: Array, error: Array, feedback: Array, command: Array
    ) -> None:
        """Remember the command, watch what the correction does, and prepare the lesson."""
        self._note_command(self._handle.address, t, command)
        self._conclude(Sample(t, reference, error, command), feedback, 0.0)

    def holding(self) -> Callable[[Array], Array]:
        """Return the model at rest."""
        model, weights = self.model, self._weights

        def holding_command(state: Array) -> Array:
            motion = np.zeros((3, model.commands))
            motion[0] = state[: model.commands]
            return model.command(model.values(weights), motion)

        return holding_command
