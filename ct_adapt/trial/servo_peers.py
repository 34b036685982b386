"""Our controller for servos and bases, and the one that a specialist would tune in its place."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ct_adapt.adaptation.servo import ServoLearner, ServoModel
from ct_adapt.adaptation.servo.features import VELOCITY
from ct_adapt.adaptation.settings import LearnerSettings
from ct_adapt.arrays import Array
from ct_adapt.control.servo import ServoLoop, servo_loop
from ct_adapt.control.servo.law import PULL
from ct_adapt.control.settings import ControlSettings
from ct_adapt.trial.controllers import Adaptive, Controller


class Gains(NamedTuple):
    """u = y(t + delay·dt + lead) + proportional·e + integral·∫e, where e = r − x.

    y is the position or speed that the reference r asks for; a stream is extrapolated along a
    line. `lead` is in seconds, and `delay` in samples. With no gains, commands go out directly.
    """

    lead: float = 0.0
    proportional: float = 0.0
    integral: float = 0.0
    delay: int = 0


class LeadPiLoop(ServoLoop):
    """The same references, limits and watches as ours, about lead and PI."""

    def __init__(self, model: ServoModel, settings: ControlSettings, gains: Gains) -> None:
        super().__init__(model, settings)
        self.gains, self._integral = gains, np.zeros(model.commands)
        self._before: Array | None = None

    def _wanted(self, t: float, state: Array) -> tuple[Array, Array]:
        gains, dt, robot = self.gains, self.problem.dt, self.robot
        lead, proportional = gains.delay * dt + gains.lead, gains.proportional
        if self.motion.is_planned:
            feedforward = self._asked(t + lead)
        else:
            now = self._asked(t)
            before, self._before = now if self._before is None else self._before, now
            feedforward = now + (now - before) * lead / dt
        if self.model.kind == VELOCITY:
            proportional += PULL
        wanted = feedforward + self._integral - proportional * self.error
        is_inside = (robot.lowest < wanted) & (wanted < robot.highest)
        self._integral -= gains.integral * dt * self.error * (is_inside | (wanted * self.error > 0))
        return feedforward, wanted

    def _asked(self, t: float) -> Array:
        if self.model.kind != VELOCITY:
            return self.motion.at(t)
        return (self.motion.at(t + self.problem.dt) - self.motion.at(t)) / self.problem.dt


def ours(
    settings: ControlSettings, commands: Sequence[str], learner: LearnerSettings | None = None
) -> Adaptive:
    """Return the loop with its learner."""
    loop = servo_loop(settings, commands)
    return Adaptive(loop, ServoLearner(loop.model, learner))


def peer(settings: ControlSettings, commands: Sequence[str], gains: Gains) -> Controller:
    """Return lead and PI with these gains."""
    return Controller(LeadPiLoop(ServoModel.declared(settings, commands), settings, gains))
