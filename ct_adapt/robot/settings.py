"""What a user can declare about a robot: in a problem file, as options, or as parameters."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ct_adapt.settings import Settings, setting

NO_LIMIT = 1e12  # stands for infinity, which a setting cannot hold
ROBOT_TYPES = ("effort_joints", "position_joints", "velocity_joints", "joints", "base", "linear")


def _values(description: str, is_positive: bool = False, live: bool = False) -> tuple[float, ...]:
    lowest = {"above": 0.0} if is_positive else {"minimum": -NO_LIMIT}
    return setting((), description, maximum=NO_LIMIT, live=live, **lowest)  # type: ignore[arg-type]


@dataclass(frozen=True)
class RobotSettings(Settings):
    """Each list holds one value for all, or one each. An empty one declares nothing."""

    robot_type: str | None = setting(
        None, "What the states and commands are. It gives the fallback.", choices=ROBOT_TYPES
    )
    angles: tuple[int, ...] = setting(
        (), "Indices of the states that are angles and wrap, counted from 0.", minimum=0
    )
    units: tuple[str, ...] = setting(
        (), "Unit of each state and then each command, to print. Nothing is converted."
    )
    reference: tuple[float, ...] = _values("The state to hold. Unset, zero.", live=True)
    command_offset: tuple[float, ...] = _values(
        "Added to the command that holds a state by A and B."
    )
    command_min: tuple[float, ...] = _values("Lowest command. Needed for activation.")
    command_max: tuple[float, ...] = _values("Highest command. Needed for activation.")
    safe_command: tuple[float, ...] = _values(
        "A constant to send in place of the robot's fallback."
    )
    position_min: tuple[float, ...] = _values("Lowest reference for each joint's position.")
    position_max: tuple[float, ...] = _values("Highest reference for each joint's position.")
    speed_limit: tuple[float, ...] = _values(
        "Top speed of each joint's or base axis's reference.", True
    )
    acceleration_limit: tuple[float, ...] = _values("Top acceleration of those references.", True)
    error_limit: tuple[float, ...] = _values(
        "Stop when a state is this far from its reference.", True
    )


@dataclass(frozen=True)
class RateSettings(Settings):
    """What takes a posterior's place for a robot that closes its own loop."""

    control_rate: float | None = setting(
        None,
        "Rate of the commands, for servos or a base that have no posterior.",
        unit="Hz",
        minimum=5.0,
        maximum=1000.0,
    )


def as_limits(values: ArrayLike) -> tuple[float, ...]:
    """Return limits, some of which may be infinite, as the value of a setting."""
    limits = np.clip(values, -NO_LIMIT, NO_LIMIT)
    return () if (np.abs(limits) == NO_LIMIT).all() else tuple(limits.tolist())
