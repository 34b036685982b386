"""Runs a controller against a plant in this process, sample by sample as the nodes would."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from ct_adapt.arrays import Array
from ct_adapt.errors import unknown_name
from ct_adapt.plants.base import Measurement, Plant
from ct_adapt.plants.faults import FaultyPlant
from ct_adapt.scenarios.settings import make_plant


class Rig:
    """One plant, started afresh for each run, whose measurements it puts in the states' order."""

    def __init__(self, world: Any, states: Sequence[str]) -> None:
        self.plant: Plant = make_plant(world)
        self.commands = self.plant.command_names
        signals = [
            f"state/{name}/{field}"
            for field, values in self.plant.measure()._asdict().items()
            for name in self.plant.names[: len(values)]
        ]
        for state in states:
            if state.lstrip("/") not in signals:
                self.plant.close()
                raise unknown_name("state of the plant", state, signals)
        self._places = np.array([signals.index(state.lstrip("/")) for state in states])

    def start(self, world: Any) -> FaultyPlant:
        """Begin a run in the world with these settings."""
        self.plant.reset(world)
        return FaultyPlant(self.plant, world)

    def state(self, measurement: Measurement) -> Array:
        """Return the state (nx,) in a measurement."""
        return np.concatenate(measurement)[self._places]

    def true_state(self) -> Array:
        """Return the present state, free of noise and delay."""
        return self.state(self.plant.measure())


@contextmanager
def open_rig(world: Any, states: Sequence[str]) -> Iterator[Rig]:
    """Yield a rig, and stop its plant afterwards."""
    rig = Rig(world, states)
    try:
        yield rig
    finally:
        rig.plant.close()
