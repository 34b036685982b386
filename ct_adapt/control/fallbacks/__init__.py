"""What a robot is sent while the certified controller does not command it."""

import numpy as np

from ct_adapt.control.envelope import Envelope
from ct_adapt.control.fallbacks.constant import Fallback, HoldPosition
from ct_adapt.control.fallbacks.weight import CarryWeight
from ct_adapt.control.feedforward import FeedForward
from ct_adapt.robot import EffortJoints, PositionJoints
from ct_adapt.sls.problem import Problem


def chosen_fallback(problem: Problem, envelope: Envelope, feedforward: FeedForward) -> Fallback:
    """Return the user's `safe_command` if there is one, and otherwise the robot's own fallback."""
    robot = problem.robot
    if robot.safe_command is not None:
        return Fallback(robot.safe_command)
    if isinstance(robot, EffortJoints):
        return CarryWeight(problem, envelope, feedforward)
    if isinstance(robot, PositionJoints):
        return HoldPosition(problem, envelope)
    return Fallback(np.clip(np.zeros(robot.command_size), robot.lowest, robot.highest))
