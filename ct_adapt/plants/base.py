"""What every simulated plant offers to the plant node and to trials."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ct_adapt.arrays import Array
from ct_adapt.settings import Settings, setting


@dataclass(frozen=True)
class PlantSettings(Settings):
    """The settings that all plants share."""

    dt: float = setting(0.01, "Time between samples.", unit="s", minimum=1e-4, maximum=10.0)
    seed: int = setting(0, "Seed of all noise and disturbances.", minimum=0, maximum=2**32)


class Measurement(NamedTuple):
    """One sample of a plant, as in a JointState: each array has one value per name, or is empty."""

    position: Array
    velocity: Array


class JointLimits(NamedTuple):
    """A joint's declared limits, infinite where it has none.

    Units are rad, rad/s and N·m, or m, m/s and N for a prismatic joint.
    """

    lower: float = -math.inf
    upper: float = math.inf
    speed: float = math.inf
    effort: float = math.inf


class Plant(ABC):
    """A system that advances one sample at a time, with its command held in between."""

    names: tuple[str, ...]  # of the states or joints that are measured
    command_names: tuple[str, ...]

    @property
    def limits(self) -> dict[str, JointLimits]:
        """The declared limits of each of `names`."""
        return dict.fromkeys(self.names, JointLimits())

    @property
    def command_kind(self) -> str:
        """The field of a JointState that holds its commands: effort, position or velocity."""
        return "effort"

    def idle_command(self) -> Array:
        """Return what acts before the first command, and once the last one has timed out."""
        return np.zeros(len(self.command_names))

    @abstractmethod
    def reset(self, settings: Any) -> None:
        """Start a new run, as a new plant with these settings would."""

    @abstractmethod
    def measure(self) -> Measurement:
        """Return the present state, free of noise."""

    @abstractmethod
    def advance(self, command: Array) -> None:
        """Apply `command`, of shape (len(command_names),), for one sample."""

    @abstractmethod
    def retune(self, settings: Any) -> None:
        """Take on changed live settings, and keep the state."""

    def close(self) -> None:  # noqa: B027 (most plants hold nothing)
        """Release what the plant holds."""
