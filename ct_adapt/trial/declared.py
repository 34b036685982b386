"""The robot of a trial: what its controller's section declares, and what its world adds."""

from typing import Any

import numpy as np

from ct_adapt.errors import InputError
from ct_adapt.plants.base import JointLimits
from ct_adapt.robot import EffortJoints, Robot, as_limits
from ct_adapt.settings import one_or_each
from ct_adapt.sls.promised_signals import named_signals
from ct_adapt.trial.rig import Rig
from ct_adapt.trial.settings import Setup


def declared_robot(setup: Setup, rig: Rig) -> Robot:
    """Return the controller's robot. Effort joints take the world's limits where it has none."""
    robot = setup.robot(len(rig.commands))
    if not isinstance(robot, EffortJoints):
        return robot
    limits, joints = rig.plant.limits, rig.state_joints[: len(rig.commands)]
    for name in rig.commands:
        if name in limits and name not in joints:
            raise InputError(
                f"a trial's states must be the actuated joints' positions, and then their "
                f"velocities, but the first {len(joints)} leave out {name!r}"
            )
    lower, upper, speed, _ = np.array([limits[name] for name in joints]).T
    effort = np.array([limits.get(name, JointLimits()).effort for name in rig.commands])
    if not effort.all():
        name = rig.commands[int(effort.argmin())]
        raise InputError(f"joint {name!r} has an effort limit of 0, so it cannot be actuated")
    declared: dict[str, Any] = {
        "position_min": as_limits(lower),
        "position_max": as_limits(upper),
        "speed_limit": as_limits(speed),
    }
    declared |= robot.declared()
    for name in ("command_min", "command_max"):
        given = one_or_each(name, getattr(setup.controller, name), len(joints))
        declared[name] = as_limits(np.clip(given, -effort, effort))
    return Robot.from_mapping(declared, len(rig.state_joints), len(joints))


def units_of(robot: Robot) -> list[str]:
    """Return the unit of each state and then of each command; empty where none was declared."""
    return named_signals(robot, (), ()).units
