"""Any linear time-invariant system: x⁺ = Ax + Bu + w."""

import math
from dataclasses import dataclass

import numpy as np

from ct_adapt.arrays import Array
from ct_adapt.errors import InputError
from ct_adapt.plants.base import Measurement, Plant, PlantSettings
from ct_adapt.settings import one_or_each, setting


@dataclass(frozen=True)
class LtiSettings(PlantSettings):
    """The system's matrices, flat because ROS parameters cannot nest, and its disturbance."""

    A: tuple[float, ...] = setting((), "The state matrix, row after row.", live=True)
    B: tuple[float, ...] = setting((), "The input matrix, row after row.", live=True)
    initial_state: tuple[float, ...] = setting((0.0,), "x at the start: one value, or one each.")
    disturbance_std: tuple[float, ...] = setting(
        (0.0,), "Standard deviation of the Gaussian w: one, or one each.", minimum=0.0, live=True
    )
    disturbance_mean: tuple[float, ...] = setting(
        (0.0,), "Mean of w: one value, or one each.", live=True
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        states = math.isqrt(len(self.A))
        if not self.A or states**2 != len(self.A):
            raise InputError(f"A must be square, row after row; it has {len(self.A)} values")
        if not self.B or len(self.B) % states:
            raise InputError(f"B must have {states} equal rows; it has {len(self.B)} values")
        for name in ("initial_state", "disturbance_std", "disturbance_mean"):
            one_or_each(name, getattr(self, name), states)


class Lti(Plant):
    """Measures the states x0, x1, ... as positions. The commands are u0, u1, ..."""

    def __init__(self, settings: LtiSettings) -> None:
        self.reset(settings)

    def reset(self, settings: LtiSettings) -> None:
        """Start again from the initial state."""
        states = math.isqrt(len(settings.A))
        self.names = tuple(f"x{i}" for i in range(states))
        self.command_names = tuple(f"u{i}" for i in range(len(settings.B) // states))
        self._random = np.random.default_rng(settings.seed)
        self._state = np.zeros(states) + settings.initial_state
        self.retune(settings)

    def measure(self) -> Measurement:
        """Return the state."""
        return Measurement(self._state.copy(), np.empty(0))

    def advance(self, command: Array) -> None:
        """Take one step."""
        mean, std = self._settings.disturbance_mean, self._settings.disturbance_std
        disturbance = self._random.normal(mean, std, len(self.names))
        self._state = self._a @ self._state + self._b @ command + disturbance

    def retune(self, settings: LtiSettings) -> None:
        """Take on new matrices of the same shapes, or a new disturbance."""
        states, commands = len(self.names), len(self.command_names)
        if (len(settings.A), len(settings.B)) != (states**2, states * commands):
            raise InputError("A and B must keep their shapes while the plant runs")
        self._settings = settings
        self._a = np.reshape(settings.A, (states, states))
        self._b = np.reshape(settings.B, (states, commands))
