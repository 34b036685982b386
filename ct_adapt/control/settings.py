"""Settings of the control loop."""

import math
from dataclasses import dataclass

import numpy as np

from ct_adapt.arrays import Array
from ct_adapt.errors import InputError
from ct_adapt.settings import Settings, one_or_each, setting


@dataclass(frozen=True)
class AlarmSettings(Settings):
    """The monitor's one setting."""

    alpha: float = setting(
        0.01, "The monitor's chance of ever raising a false alarm.", above=0.0, maximum=0.5
    )


@dataclass(frozen=True)
class ControlSettings(Settings):
    """Each list holds one value for all, or one for each state or command."""

    reference: tuple[float, ...] = setting((0.0,), "The state to hold.", live=True)
    command_offset: tuple[float, ...] = setting(
        (0.0,), "The command at the point about which A and B were linearised."
    )
    command_min: tuple[float, ...] = setting((), "Lowest command. Needed for activation.")
    command_max: tuple[float, ...] = setting((), "Highest command. Needed for activation.")
    safe_command: tuple[float, ...] = setting(
        (), "Sent whenever the controller gives up or stops. Needed for activation."
    )
    error_limit: tuple[float, ...] = setting(
        (), "Stop as soon as a state is this far from its reference.", above=0.0
    )
    angles: tuple[int, ...] = setting(
        (),
        "Indices of the states that are angles, whose error goes the short way round. "
        "A state that is seen to wrap joins them.",
        minimum=0,
    )
    decimation: int = setting(
        1, "States arrive this many times per certified dt.", minimum=1, maximum=1000
    )
    alpha: float = setting(
        0.01, "The monitor's chance of ever raising a false alarm.", above=0.0, maximum=0.5
    )

    def vector(self, name: str, count: int, if_empty: float = 0.0) -> Array:
        """Return a list setting's `count` values."""
        return np.array(one_or_each(name, getattr(self, name) or (if_empty,), count))

    def limits(self, commands: int) -> tuple[Array, Array]:
        """Return the lowest and the highest commands."""
        lowest = self.vector("command_min", commands, -math.inf)
        return lowest, self.vector("command_max", commands, math.inf)

    def check_sizes(self, states: int, commands: int) -> None:
        """Refuse settings that do not fit a plant of this size, or each other."""
        self.vector("reference", states)
        self.vector("error_limit", states)
        self.vector("command_offset", commands)
        (lowest, highest), safe = self.limits(commands), self.vector("safe_command", commands)
        if (lowest >= highest).any():
            raise InputError("command_min must be below command_max")
        if self.safe_command and ((safe < lowest) | (safe > highest)).any():
            raise InputError("safe_command must lie between command_min and command_max")
        if any(index >= states for index in self.angles):
            raise InputError(f"angles must be indices of states, from 0 to {states - 1}")
