"""A robot in Gazebo, headless and in lock-step: the same commands give the same motion."""

from abc import abstractmethod
from typing import Any

import numpy as np

from ct_adapt.arrays import Array, finite_array
from ct_adapt.errors import InputError
from ct_adapt.plants.base import JointLimits, Measurement, Plant
from ct_adapt.plants.gazebo_install import GazeboMissingError
from ct_adapt.plants.gazebo_process import GazeboProcess
from ct_adapt.plants.gazebo_world import GazeboSettings, World

__all__ = ["Gazebo", "GazeboMissingError", "GazeboPlant"]


class GazeboPlant(Plant):
    """What the plants in Gazebo share. Their `reset` is much quicker than a new plant.

    Gazebo cannot change a mass in place, so a change loads the world afresh at the present state.
    """

    def __init__(self, settings: Any) -> None:
        self._gazebo = GazeboProcess()
        try:
            self.reset(settings)
        except BaseException:
            self.close()
            raise

    def measure(self) -> Measurement:
        """Return the joints' positions and velocities."""
        position, velocity = self._state.reshape(2, -1).copy()
        return Measurement(position, velocity)

    def advance(self, command: Array) -> None:
        """Hold the command for one sample."""
        command = finite_array("command", command, (len(self.command_names),))
        if self._due(self._settings) != self._loaded:
            self.retune(self._settings)
        self._state = self._gazebo.advance(self._efforts(command))
        self._samples += 1

    def retune(self, settings: Any) -> None:
        """Take on new masses or friction; the joints keep their positions and velocities."""
        self._load(settings, due := self._due(settings))
        self._settings, self._loaded = settings, due

    def close(self) -> None:
        """Stop Gazebo."""
        self._gazebo.close()

    def _start(self, settings: Any, position: Array) -> None:
        self._samples, self._state = 0, np.concatenate([position, np.zeros(len(position))])
        self.retune(settings)

    def _due(self, settings: Any) -> Any:
        """Return the part of the world that depends on the time: by default, the payload in kg."""
        return settings.payload if self._is_past(settings.payload_time, settings.dt) else 0.0

    def _is_past(self, time: float, dt: float) -> bool:
        return (self._samples + 0.5) * dt > time

    def _efforts(self, command: Array) -> Array:
        """Return what the worker's drives are given for this command."""
        return command

    @abstractmethod
    def _load(self, settings: Any, due: Any, /) -> None:
        """Load the world at the present state."""


class Gazebo(GazeboPlant):
    """The robot of an SDF file. It takes efforts; a mimic joint is measured, and takes none."""

    @property
    def limits(self) -> dict[str, JointLimits]:
        """The joints' limits in the SDF file."""
        return self._limits

    def reset(self, settings: GazeboSettings) -> None:
        """Start a new run, from rest, in any world."""
        world = World(settings)
        self.names, self.command_names = world.joint_names, world.actuated
        self._limits = world.limits
        self._start(settings, np.array(world.start))

    def _load(self, settings: GazeboSettings, payload: float) -> None:
        world, inertials = World(settings), []
        if world.joint_names != self.names:
            raise InputError("the world must keep its joints while the plant runs")
        if links := world.auto_links:  # `gz sdf` gives a mesh 1 kg and overwrites a given mass
            inertials = self._gazebo.inertials(world.sdf, world.model_name, links).tolist()
        world.apply_settings(inertials, payload)
        drives = [
            {"stribeck": friction, "stribeck_speed": settings.stribeck_speed}
            for friction in world.per_joint["stribeck_friction"]
        ]
        self._gazebo.load(
            world.sdf,
            self._state,
            model=world.model_name,
            joints=world.joint_names,
            actuated=world.actuated,
            steps=world.steps,
            drives=drives,
        )
