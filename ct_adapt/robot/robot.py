"""The robot of which only a linear model is known. The other kinds derive from it."""

import math
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from ct_adapt.arrays import Array
from ct_adapt.errors import InputError
from ct_adapt.robot.settings import NO_LIMIT, RobotSettings
from ct_adapt.samples.wrap import detect_wrap, short_way
from ct_adapt.settings import one_or_each

_MOTION_LIMITS = ("position_min", "position_max", "speed_limit", "acceleration_limit")
_WRAP_TOLERANCE = 0.3  # rad
_LARGEST_SIZE = 10_000  # states or commands


class Robot:
    """A robot with nx states and nu commands. It never changes: see `updated`.

    is_angle (nx,): the states that wrap.
    positions, velocities: indices of the states that are known to be such.
    reference (nx,), command_offset (nu,): the operating point.
    lowest, highest (nu,): the commands' limits.
    state_min, state_max, top_rate, top_acceleration (nx,): the limits on a reference r, on |ṙ| and
        on |r̈|. Each is infinite unless declared.
    """

    robot_type: ClassVar[str] = "linear"
    has_fallback: ClassVar[bool] = False  # whether it can be stopped without a `safe_command`
    _by_type: ClassVar[dict[str | None, type["Robot"]]] = {}

    def __init_subclass__(cls) -> None:
        Robot._by_type[cls.robot_type] = cls

    def __init__(self, settings: RobotSettings, states: int, commands: int) -> None:
        self.settings, self.state_size, self.command_size = settings, states, commands
        if any(index >= states for index in settings.angles):
            raise InputError(f"angles must be indices of states, from 0 to {states - 1}")
        self.is_angle = np.isin(np.arange(states), settings.angles)
        self.reference = self.vector("reference", states, 0.0)
        self.command_offset = self.vector("command_offset", commands, 0.0)
        self.lowest = self.vector("command_min", commands, -math.inf)
        self.highest = self.vector("command_max", commands, math.inf)
        self.vector("error_limit", states, math.inf)
        if (self.lowest >= self.highest).any():
            raise InputError("command_min must be below command_max")
        self.safe_command = None
        if settings.safe_command:
            self.safe_command = self.vector("safe_command", commands, 0.0)
            if ((self.safe_command < self.lowest) | (self.safe_command > self.highest)).any():
                raise InputError("safe_command must lie between command_min and command_max")

        self.positions = self.velocities = np.arange(0)
        self.state_min = np.full(states, -math.inf)
        self.state_max, self.top_rate, self.top_acceleration = np.full((3, states), math.inf)
        self._lay_out()
        if self.is_angle[self.velocities].any():
            raise InputError("angles lists a state that is a velocity")

    @staticmethod
    def from_mapping(
        values: Mapping[str, Any], states: int | None = None, commands: int | None = None
    ) -> "Robot":
        """Build the robot that these settings declare. The sizes default to `to_mapping`'s."""
        given = dict(values)
        sizes = given.pop("state_size", states), given.pop("command_size", commands)
        if not all(isinstance(size, int) and 0 < size <= _LARGEST_SIZE for size in sizes):
            raise InputError(f"a robot needs 1 to {_LARGEST_SIZE:,} states and commands")
        settings = RobotSettings.from_mapping(given)
        return Robot._by_type.get(settings.robot_type, Robot)(settings, *sizes)

    def declared(self) -> dict[str, Any]:
        """Return the settings that were given, as plain values."""
        return _given(self.settings)

    def to_mapping(self) -> dict[str, Any]:
        """Return the settings that were given and the sizes, as plain values."""
        return {"state_size": self.state_size, "command_size": self.command_size, **self.declared()}

    def updated(self, settings: RobotSettings) -> "Robot":
        """Return the robot with the settings that are given there in place of its own."""
        return self.from_mapping(self.to_mapping() | _given(settings))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Robot) and self.to_mapping() == other.to_mapping()

    def __repr__(self) -> str:
        return f"Robot.from_mapping({self.to_mapping()})"

    def vector(self, name: str, count: int, if_unset: float) -> Array:
        """Return the `count` values of a list setting."""
        values = np.array(one_or_each(name, getattr(self.settings, name) or (if_unset,), count))
        is_unlimited = (np.abs(values) >= NO_LIMIT) & math.isinf(if_unset)
        return np.where(is_unlimited, np.copysign(math.inf, values), values)

    def difference(self, state: Array, other: Array) -> Array:
        """Return `state − other` (..., nx), with each angle taken the short way round."""
        change = state - other
        if self.settings.angles:
            change[..., self.is_angle] = short_way(change[..., self.is_angle])
        return change

    def linearised(self, state: Array) -> Array:
        """Return the state (nx,) to give a linear model, whose terms in an angle must be periodic.

        An angle q becomes q₀ + sin(q − q₀), which agrees with q near the operating point q₀.
        """
        if not self.settings.angles:
            return state
        return np.where(self.is_angle, self.reference + np.sin(state - self.reference), state)

    def check_reference(self, state: Array) -> None:
        """Refuse a state (nx,) to hold that lies outside the limits."""
        for i in np.flatnonzero((state < self.state_min) | (state > self.state_max)):
            raise InputError(
                f"reference puts state {i} at {state[i]:g}, outside its limits of "
                f"{self.state_min[i]:g} to {self.state_max[i]:g}"
            )

    def undeclared_wrap(self, before: Array, after: Array) -> int:
        """Return a state that jumps by a turn as an angle would, but is not declared one; or −1.

        Nothing is suspected of a velocity, of a unit other than rad, or of a `linear` robot.
        """
        if self.settings.robot_type != "linear":
            for i, (old, new) in enumerate(zip(before.tolist(), after.tolist(), strict=True)):
                is_known = abs(new - old) < math.pi or self.is_angle[i] or i in self.velocities
                is_known = is_known or self.settings.units[i : i + 1] not in ((), ("",), ("rad",))
                if not is_known and detect_wrap(old, new, 0.0, _WRAP_TOLERANCE):
                    return i
        return -1

    def _lay_out(self) -> None:
        """Say which states are positions and velocities, and put the limits on them."""
        self._refuse(*_MOTION_LIMITS)

    def _refuse(self, *names: str) -> None:
        for name in names:
            if getattr(self.settings, name):
                raise InputError(
                    f"{name} has no meaning for a robot_type of {self.robot_type}: set robot_type"
                )


def _given(settings: RobotSettings) -> dict[str, Any]:
    values = settings.subset(RobotSettings)
    return {name: list(v) if isinstance(v, tuple) else v for name, v in values.items() if v}
