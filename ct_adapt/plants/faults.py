"""What stands between a plant and its controller: noise, rounding, delays, losses, a timeout."""

from collections import deque
from dataclasses import dataclass

import numpy as np

from ct_adapt.arrays import Array
from ct_adapt.plants.base import Measurement, Plant, PlantSettings
from ct_adapt.settings import setting

MAX_DELAY = 1000  # samples


@dataclass(frozen=True)
class FaultSettings(PlantSettings):
    """Faults of the sensors and actuators."""

    position_noise: float = setting(
        0.0, "Standard deviation of the noise on positions.", minimum=0.0, live=True
    )
    velocity_noise: float = setting(
        0.0, "Standard deviation of the noise on velocities.", minimum=0.0, live=True
    )
    position_resolution: float = setting(
        0.0, "Encoder step, in the position's unit; 0 means none.", minimum=0.0, live=True
    )
    derive_velocity: bool = setting(
        False, "Report the differences of the measured positions as velocities.", live=True
    )
    packet_loss: float = setting(
        0.0, "Share of the measurements that are lost.", minimum=0.0, maximum=1.0, live=True
    )
    sensor_delay: int = setting(
        0, "Age of each measurement.", unit="samples", minimum=0, maximum=MAX_DELAY, live=True
    )
    actuator_delay: int = setting(
        0, "Wait before a command acts.", unit="samples", minimum=0, maximum=MAX_DELAY, live=True
    )
    command_timeout: float = setting(
        0.5, "Plant time until an unrenewed effort or velocity becomes zero.", unit="s", above=0.0
    )


class FaultyPlant:
    """A plant as its controller meets it. Call `measure`, then `advance`, once per sample."""

    def __init__(self, plant: Plant, settings: FaultSettings) -> None:
        self.plant = plant
        self.settings = settings  # may be replaced while running
        self.timed_out = False
        self.is_lost = False  # whether the latest measurement never reaches the controller
        self.applied = plant.idle_command()  # what acted in the latest step
        self._random = np.random.default_rng([settings.seed, 1])
        self._losses = np.random.default_rng([settings.seed, 2])  # so losses leave the noise alone
        self._measurements = deque([plant.measure()] * (MAX_DELAY + 1), MAX_DELAY + 1)
        self._last_position = self._measurements[-1].position
        self._commands = deque([self.applied] * (MAX_DELAY + 1), MAX_DELAY + 1)
        self._command_age: int | None = None  # in samples; None until the first command

    def measure(self) -> Measurement:
        """Return this sample's late, noisy and rounded measurement, and set `is_lost`."""
        settings = self.settings
        position, velocity = self._measurements[-1 - settings.sensor_delay]
        position = self._random.normal(position, settings.position_noise)
        if settings.position_resolution:
            steps = np.round(position / settings.position_resolution)
            position = steps * settings.position_resolution
        self.is_lost = self._losses.random() < settings.packet_loss
        velocity = self._random.normal(velocity, settings.velocity_noise)
        if settings.derive_velocity and len(position) == len(velocity):
            velocity = (position - self._last_position) / settings.dt
        self._last_position = position
        return Measurement(position, velocity)

    def advance(self, command: Array | None) -> None:
        """Advance one sample. With no new command, the last one is held until it times out."""
        if command is not None:
            self._command_age = 0
        elif self._command_age is not None:
            self._command_age += 1
        held_for = (self._command_age or 0) * self.settings.dt
        self.timed_out = held_for > self.settings.command_timeout - 1e-9
        if command is None:
            command = self.plant.idle_command() if self.timed_out else self._commands[-1]
        self._commands.append(np.array(command, dtype=float))
        self.applied = self._commands[-1 - self.settings.actuator_delay]
        self.plant.advance(self.applied)
        self._measurements.append(self.plant.measure())
