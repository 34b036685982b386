"""What the robot is: its kind, angles, operating point and limits. All of it is declared.

    robot = Robot.from_mapping({"robot_type": "effort_joints", "command_max": [75, 20]}, 4, 2)

`robot_type` chooses the subclass. The keys are those of `RobotSettings`.
"""

from ct_adapt.robot.joints import EffortJoints, Joints, PositionJoints, VelocityJoints
from ct_adapt.robot.planar_base import PlanarBase
from ct_adapt.robot.robot import Robot
from ct_adapt.robot.settings import RateSettings, RobotSettings, as_limits

__all__ = [
    "EffortJoints",
    "Joints",
    "PlanarBase",
    "PositionJoints",
    "RateSettings",
    "Robot",
    "RobotSettings",
    "VelocityJoints",
    "as_limits",
]
