"""A mobile base."""

import math

import numpy as np

from ct_adapt.errors import InputError
from ct_adapt.robot.robot import Robot


class PlanarBase(Robot):
    """A base whose states are the speeds that its commands ask for, in m/s and rad/s.

    The fallback is zero. Without a `speed_limit`, references keep to the commands' limits.
    """

    robot_type = "base"
    has_fallback = True

    def _lay_out(self) -> None:
        axes = self.command_size
        if self.state_size != axes:
            raise InputError(
                f"the states of a base must be the {axes} speed(s) that its commands ask for; "
                f"there are {self.state_size} states"
            )
        self._refuse("position_min", "position_max")
        self.velocities = np.arange(axes)
        speed = self.vector("speed_limit", axes, math.inf)
        self.state_min = np.maximum(-speed, self.lowest)
        self.state_max = np.minimum(speed, self.highest)
        self.top_rate = self.vector("acceleration_limit", axes, math.inf)
