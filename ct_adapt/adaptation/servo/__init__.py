"""The model and the learner of a robot that closes its own loop: servos, and mobile bases."""

from ct_adapt.adaptation.servo.learner import ServoLearner
from ct_adapt.adaptation.servo.model import ServoModel

__all__ = ["ServoLearner", "ServoModel"]
