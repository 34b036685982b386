"""The Van der Pol oscillator: ż = ε(z − z³/3 − θ) + u + d, and θ̇ = z."""

import math
from dataclasses import dataclass

import numpy as np

from ct_adapt.arrays import Array, finite_array
from ct_adapt.plants.base import Measurement, Plant, PlantSettings
from ct_adapt.settings import setting

_LARGEST_STEP = 0.01  # s


@dataclass(frozen=True)
class VanDerPolSettings(PlantSettings):
    """The oscillator's parameters."""

    epsilon: float = setting(1.0, "The parameter ε.", minimum=0.0, maximum=100.0, live=True)
    initial_state: tuple[float, ...] = setting(
        (1.0, 0.0), "z and θ at the start.", minimum=-100.0, maximum=100.0
    )
    disturbance_std: float = setting(
        0.0, "Standard deviation of the force d, drawn anew each sample.", minimum=0.0, live=True
    )
    disturbance_mean: float = setting(0.0, "Mean of the force d.", live=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        finite_array("initial_state", self.initial_state, (2,))


class VanDerPol(Plant):
    """Measures (z, θ) as positions and (ż, θ̇) as velocities. The command is the force u."""

    names = ("z", "theta")
    command_names = ("force",)

    def __init__(self, settings: VanDerPolSettings) -> None:
        self.reset(settings)

    def reset(self, settings: VanDerPolSettings) -> None:
        """Start again from the initial state."""
        self._settings = settings
        self._random = np.random.default_rng(settings.seed)
        self._state = np.array(settings.initial_state)
        self._force = settings.disturbance_mean

    def measure(self) -> Measurement:
        """Return the state, and its rate under the force that acted last."""
        return Measurement(self._state.copy(), self._rate(self._state))

    def advance(self, command: Array) -> None:
        """Integrate by Runge-Kutta 4, in steps short enough for the stiffness ε(1 + z²)."""
        settings = self._settings
        disturbance = self._random.normal(settings.disturbance_mean, settings.disturbance_std)
        self._force = command[0] + disturbance
        state, left = self._state, settings.dt
        while left > 1e-12:
            stiffness = settings.epsilon * (1 + state[0] ** 2) + math.sqrt(abs(self._force)) + 1
            step = min(left, _LARGEST_STEP, 0.5 / stiffness)
            k1 = self._rate(state)
            k2 = self._rate(state + step / 2 * k1)
            k3 = self._rate(state + step / 2 * k2)
            k4 = self._rate(state + step * k3)
            state = state + step / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
            left -= step
        self._state = state

    def retune(self, settings: VanDerPolSettings) -> None:
        """Take on a new ε or disturbance."""
        self._settings = settings

    def _rate(self, state: Array) -> Array:
        z, theta = state.tolist()
        return np.array([self._settings.epsilon * (z - z**3 / 3 - theta) + self._force, z])


def simulate(settings: VanDerPolSettings, duration: float) -> tuple[Array, Array, Array]:
    """Return t (n,), the states (n, 2) and their rates (n, 2) of `duration` seconds unforced."""
    plant, no_force = VanDerPol(settings), np.zeros(1)
    samples = np.empty((round(duration / settings.dt), 2, 2))
    for sample in samples:
        sample[:] = plant.measure()
        plant.advance(no_force)
    return (
        np.arange(len(samples), dtype=np.float64) * settings.dt,
        samples[:, 0].copy(),
        samples[:, 1].copy(),
    )
