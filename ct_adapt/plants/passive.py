"""A plant of which a controller commands only some joints."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ct_adapt.arrays import Array
from ct_adapt.errors import InputError, unknown_name
from ct_adapt.plants.base import JointLimits, Measurement, Plant


def command_indices(plant: Plant, names: Sequence[str]) -> list[int]:
    """Return where each named command goes among the plant's.

    If no name is the plant's, and there are as many as it has commands, they go in order.
    """
    is_unnamed = {*plant.names, *plant.command_names}.isdisjoint(names)
    if is_unnamed and len(names) == len(plant.command_names):
        return list(range(len(names)))
    for name in names:
        if name not in plant.command_names:
            raise unknown_name("actuated joint", name, plant.command_names)
    if not names or len(set(names)) < len(names):
        raise InputError("a command must name at least one joint, and none twice")
    return [plant.command_names.index(name) for name in names]


def full_command(plant: Plant, names: Sequence[str], efforts: Sequence[float]) -> Array:
    """Return the plant's command for a JointState's fields. Joints that it leaves out get zero."""
    indices = command_indices(plant, names or [""] * len(plant.command_names))
    if len(efforts) != len(indices):
        raise InputError(f"a command needs {len(indices)} efforts, not {len(efforts)}")
    command = np.zeros(len(plant.command_names))
    command[indices] = efforts
    return command


class PartlyActuated(Plant):
    """Takes the named commands, in that order. The plant's other joints stay passive."""

    def __init__(self, plant: Plant, command_names: Sequence[str]) -> None:
        self._plant, self.names = plant, plant.names
        indices = command_indices(plant, command_names)
        self.command_names = tuple(plant.command_names[i] for i in indices)

    @property
    def limits(self) -> dict[str, JointLimits]:
        """Those of the plant."""
        return self._plant.limits

    def reset(self, settings: Any) -> None:
        """Start a new run of the plant."""
        self._plant.reset(settings)

    def measure(self) -> Measurement:
        """Measure every joint, the passive ones too."""
        return self._plant.measure()

    def advance(self, command: Array) -> None:
        """Apply the command, and zero to the passive joints."""
        self._plant.advance(full_command(self._plant, self.command_names, command.tolist()))

    def retune(self, settings: Any) -> None:
        """Change the running plant."""
        self._plant.retune(settings)

    def close(self) -> None:
        """Close the plant."""
        self._plant.close()
