"""Motions to follow. Feed-forward looks one delay ahead, so each can be read at any time."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from ct_adapt.arrays import Array, finite_array
from ct_adapt.control.tracking.settings import SineSettings
from ct_adapt.jit import jit
from ct_adapt.settings import one_or_each
from ct_adapt.sls.linear import velocity_lag
from ct_adapt.sls.problem import Problem

LONGEST_GAP = 0.2  # s between changes of a set point that still count as one motion


class Reference(ABC):
    """A desired state as a function of time."""

    @abstractmethod
    def at(self, t: float) -> Array:
        """Return the state (nx,) wanted at t seconds."""


class SetPoint(Reference):
    """A state to hold. While it keeps changing, its future is extrapolated along a line.

    shorten: takes the angles in a change (nx,) the short way round.
    """

    def __init__(self, state: Array, shorten: Callable[[Array], Array] = np.asarray) -> None:
        self._shorten = shorten
        self._state, self._rate = state, np.zeros(len(state))
        self._now = self._changed_at = -math.inf
        self._gap = 0.0

    def move(self, t: float, state: Array) -> None:
        """Give the state that is wanted now, at t seconds. Call it at every sample."""
        since, self._now = t - self._changed_at, t
        if state.tolist() != self._state.tolist():
            self._gap = since if 0 < since <= LONGEST_GAP else math.inf
            self._state, self._rate = state, self._shorten(state - self._state) / self._gap
            self._changed_at = t
        elif since > 1.5 * self._gap:
            self._rate = np.zeros(len(state))

    def at(self, t: float) -> Array:
        """Return the latest state, moved on if t is later than the latest sample."""
        return self._state + self._rate * min(max(t - self._now, 0.0), LONGEST_GAP)


class Sines(Reference):
    """[positions; velocities] of a seeded sum of sines per joint, eased in from rest at t = 0.

    centre, amplitude: (joints,); no position goes further than its amplitude from its centre.
    frequency: of the fastest sine, in Hz. The others are spread down to a sixth of it.
    lag: of the velocities, in seconds; see `velocity_lag`.
    """

    COUNT = 5

    def __init__(
        self, centre: ArrayLike, amplitude: ArrayLike, frequency: float, seed: int, lag: float = 0.0
    ) -> None:
        middle = finite_array("centre", centre, (None,))
        self.restart(0.0, middle)
        random, shape = np.random.default_rng([seed, 2]), (len(middle), self.COUNT)
        places = (np.arange(self.COUNT) + random.uniform(size=shape)) / self.COUNT
        rates = 2 * math.pi * frequency * 6.0**-places
        phases = random.uniform(0, 2 * math.pi, shape)
        shares = rates**-0.5 / (rates**-0.5).sum(axis=1, keepdims=True)
        sizes = shares * finite_array("amplitude", amplitude, shape[:1])[:, None]
        self._shape = (sizes, rates, phases, 1.5 / frequency, float(lag))
        self.at(0.0)  # compiles, or loads

    def restart(self, t: float, centre: Array) -> None:
        """Begin again at t seconds, about this centre."""
        self._start, self._centre = t, centre

    def postpone(self, seconds: float) -> None:
        """Let the whole motion happen this much later."""
        self._start += seconds

    def at(self, t: float) -> Array:
        """Return the positions and velocities."""
        return _sines(self._centre, *self._shape, t - self._start)


def sines_of(settings: SineSettings, rest: tuple[float, ...], problem: Problem) -> Sines:
    """Return the settings' test motion about the state `rest`."""
    lag, joints = velocity_lag(problem), problem.command_size
    centre = one_or_each("reference", rest, problem.state_size)[:joints]
    amplitude = one_or_each("sine_amplitude", settings.sine_amplitude, joints)
    return Sines(centre, amplitude, settings.sine_frequency, settings.sine_seed, lag)


@jit()
def _sines(
    centre: Array, sizes: Array, rates: Array, phases: Array, ease_time: float, lag: float, t: float
) -> Array:
    state = np.empty(2 * centre.size)
    for j in range(centre.size):
        state[j] = centre[j] + _eased(sizes[j], rates[j], phases[j], ease_time, t)[0]
        state[centre.size + j] = _eased(sizes[j], rates[j], phases[j], ease_time, t - lag)[1]
    return state


@jit()
def _eased(
    sizes: Array, rates: Array, phases: Array, ease_time: float, t: float
) -> tuple[float, float]:
    s = min(max(t / ease_time, 0.0), 1.0)
    ease, ease_rate = s**3 * (10 - 15 * s + 6 * s * s), 30 * (s * (1 - s)) ** 2 / ease_time
    wave = slope = 0.0
    for i in range(sizes.size):
        wave += sizes[i] * math.sin(rates[i] * t + phases[i])
        slope += sizes[i] * rates[i] * math.cos(rates[i] * t + phases[i])
    return ease * wave, ease * slope + ease_rate * wave
