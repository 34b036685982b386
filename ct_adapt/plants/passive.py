"""A plant of which a controller commands only some joints."""

from collections.abc import Sequence
from typing import Any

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


def full_command(plant: Plant, names: Sequence[str], values: Sequence[float]) -> Array:
    """Return the plant's command for a JointState's fields. Joints that it leaves out idle."""
    indices = command_indices(plant, names or [""] * len(plant.command_names))
    if len(values) != len(indices):
        kinds = "velocities" if plant.command_kind == "velocity" else f"{plant.command_kind}s"
        raise InputError(f"a command needs {len(indices)} {kinds}, not {len(values)}")
    command = plant.idle_command().copy()
    command[indices] = values
    return command


class PartlyActuated(Plant):
    """Takes the named commands, in that order. The plant's other joints stay passive."""

    def __init__(self, plant: Plant, command_names: Sequence[str]) -> None:
        self._plant, self.names = plant, plant.names
        self._indices = command_indices(plant, command_names)
        self.command_names = tuple(plant.command_names[i] for i in self._indices)

    @property
    def limits(self) -> dict[str, JointLimits]:
        """Those of the plant."""
        return self._plant.limits

    @property
    def command_kind(self) -> str:
        """That of the plant."""
        return self._plant.command_kind

    def idle_command(self) -> Array:
        """That of the plant, for the named commands."""
        return self._plant.idle_command()[self._indices]

    def reset(self, settings: Any) -> None:
        """Start a new run of the plant."""
        self._plant.reset(settings)

    def measure(self) -> Measurement:
        """Measure every joint, the passive ones too."""
        return self._plant.measure()

    def advance(self, command: Array) -> None:
        """Apply the command, and let the passive joints idle."""
        whole = self._plant.idle_command().copy()
        whole[self._indices] = command
        self._plant.advance(whole)

    def retune(self, settings: Any) -> None:
        """Change the running plant."""
        self._plant.retune(settings)

    def close(self) -> None:
        """Close the plant."""
        self._plant.close()
