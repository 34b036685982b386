"""Runs a controller against a plant in this process, sample by sample as the nodes would."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Any

import numpy as np

from ct_adapt.arrays import Array
from ct_adapt.errors import unknown_name
from ct_adapt.plants.base import Measurement, Plant
from ct_adapt.plants.faults import FaultyPlant
from ct_adapt.plants.passive import PartlyActuated
from ct_adapt.scenarios.settings import make_plant


class Rig:
    """One plant, reset for each run, with its signals in the controller's order.

    commands: the plant's names for the commands. Any other joint is passive.
    state_joints: for each state, the plant's name for the joint that it measures.
    """

    def __init__(self, plant: Plant, states: Sequence[str], commands: Sequence[str] = ()) -> None:
        self.plant = PartlyActuated(plant, commands) if commands else plant
        self.commands = self.plant.command_names
        signals = [
            f"state/{name}/{field}"
            for field, values in plant.measure()._asdict().items()
            for name in plant.names[: len(values)]
        ]
        for state in states:
            if state.lstrip("/") not in signals:
                raise unknown_name("state of the plant", state, signals)
        self._indices = np.array([signals.index(state.lstrip("/")) for state in states])
        self.state_joints = tuple(plant.names[i % len(plant.names)] for i in self._indices)

    def start(self, world: Any) -> FaultyPlant:
        """Begin a run in the world with these settings."""
        self.plant.reset(world)
        return FaultyPlant(self.plant, world)

    def state(self, measurement: Measurement) -> Array:
        """Return the state (nx,) in a measurement."""
        return np.concatenate(measurement)[self._indices]

    def true_state(self) -> Array:
        """Return the present state, free of noise and delay."""
        return self.state(self.plant.measure())


@contextmanager
def open_rig(world: Any, states: Sequence[str], commands: Sequence[str] = ()) -> Iterator[Rig]:
    """Yield a rig, and stop its plant afterwards. With no `commands`, every joint is actuated."""
    with closing(make_plant(world)) as plant:
        yield Rig(plant, states, commands)
