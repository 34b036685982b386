"""The control loop of a robot that has no posterior."""

import math
from collections.abc import Sequence

import numpy as np

from ct_adapt.adaptation.servo.features import VELOCITY
from ct_adapt.adaptation.servo.model import ServoModel
from ct_adapt.arrays import Array
from ct_adapt.control.loop import ControlLoop
from ct_adapt.control.servo.law import PULL, ServoLaw
from ct_adapt.control.settings import ControlSettings
from ct_adapt.errors import InputError

USUAL_LAG = 0.3  # s by which a healthy robot may trail its reference


class ServoLoop(ControlLoop):
    """A `ServoLaw` takes the place of the certified controller and its feed-forward.

    Only a promise from its own recording certifies it. Unless `error_limit` is declared, lagging
    behind the reference does not count towards it, as long as the robot moves.
    """

    def __init__(self, model: ServoModel, settings: ControlSettings) -> None:
        if settings.states and len(settings.states) != model.commands:
            raise InputError(
                f"states must name {model.commands} signal(s), one for each command: the joints' "
                "positions, or a base's speeds"
            )
        self.posterior, self.model = None, model
        self.feedforward = self.law = ServoLaw(model, settings)
        self._trail: Array | None = None  # the reference, lagged
        self._assemble(model.problem, settings, None)
        self.monitor = self.promised
        self.engage()

    def _reset_feedback(self) -> None:
        self._trail = None

    def _after_outage(self) -> None:
        self._trail = None
        self.law.resume()

    def _is_beyond_limit(self, elapsed: float) -> bool:
        if self.robot.settings.error_limit:
            return super()._is_beyond_limit(elapsed)
        reference, trail = self.reference, self.reference if self._trail is None else self._trail
        self._trail = trail - math.expm1(-elapsed / USUAL_LAG) * (reference - trail)
        if not super()._is_beyond_limit(elapsed):
            return False
        behind = (self._trail - reference) * (self.law.blocked_axes == 0)
        allowed = np.clip(self.error, np.minimum(behind, 0.0), np.maximum(behind, 0.0))
        return bool((np.abs(self.error - allowed) > self.envelope.error_limit).any())

    def _wanted(self, t: float, state: Array) -> tuple[Array, Array]:
        command = self.law.command(t, self.motion, self.reference, state)
        if self.law.unresponsive >= 0:
            name = self._name(self.law.unresponsive)
            self._stop(
                f"{name} does not follow its commands: it is blocked, or its sensor is wrong"
            )
        return command - self.law.feedback, command

    def _at_once(self) -> Array:
        plain = self.law.holding()(self.reference)
        return plain - PULL * self.error if self.model.kind == VELOCITY else plain

    def _record(self, is_saturated: bool) -> None:
        """There is no certified controller to tell."""

    def _end_episode(self, reason: str) -> None:
        """The law has no episodes."""

    def _bridge_gap(self, missed: int) -> None:
        """The law takes the time from the stamps."""


def servo_loop(settings: ControlSettings, commands: Sequence[str]) -> ServoLoop:
    """Return the loop for the robot that the settings declare, with these named commands."""
    return ServoLoop(ServoModel.declared(settings, commands), settings)
