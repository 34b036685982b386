"""Robots whose states are the positions of the commanded joints, and then their velocities."""

import math

import numpy as np

from ct_adapt.errors import InputError
from ct_adapt.robot.robot import Robot


class Joints(Robot):
    """Joints whose kind of command is not known. Units are rad or m, and seconds."""

    robot_type = "joints"
    needs_velocities = True

    def _lay_out(self) -> None:
        joints = self.command_size
        if self.state_size != 2 * joints and (self.needs_velocities or self.state_size != joints):
            raise InputError(
                f"the states of {self.robot_type} must be the positions of the {joints} commanded "
                f"joint(s), and then their velocities; there are {self.state_size} states"
            )
        self.positions, self.velocities = np.split(np.arange(self.state_size), [joints])
        self.state_min[:joints] = self.vector("position_min", joints, -math.inf)
        self.state_max[:joints] = self.vector("position_max", joints, math.inf)
        self.top_rate[:joints] = speed = self.vector("speed_limit", joints, math.inf)
        self.top_acceleration[:joints] = self.vector("acceleration_limit", joints, math.inf)
        if (self.state_min >= self.state_max).any():
            raise InputError("position_min must be below position_max")
        if np.isfinite([self.state_min, self.state_max])[:, self.is_angle].any():
            raise InputError("a joint with position limits does not wrap: leave it out of angles")
        if len(self.velocities):
            self.state_min[joints:], self.state_max[joints:] = -speed, speed
            self.top_rate[joints:] = self.top_acceleration[:joints]


class EffortJoints(Joints):
    """Joints that take torques or forces. The fallback carries their weight, with damping."""

    robot_type = "effort_joints"
    has_fallback = True


class PositionJoints(Joints):
    """Servos that take positions. The fallback holds the position."""

    robot_type = "position_joints"
    has_fallback = True
    needs_velocities = False


class VelocityJoints(Joints):
    """Servos that take velocities. The fallback is zero."""

    robot_type = "velocity_joints"
    has_fallback = True
    needs_velocities = False
