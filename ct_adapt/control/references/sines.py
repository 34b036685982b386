"""A test motion: a seeded sum of sines for each joint."""

import math

import numpy as np
from numpy.typing import ArrayLike

from ct_adapt.arrays import Array, finite_array
from ct_adapt.control.envelope import Envelope
from ct_adapt.control.references.motion import Motion
from ct_adapt.control.references.set_point import Limits, SetPoint
from ct_adapt.control.settings import MotionSettings
from ct_adapt.errors import InputError
from ct_adapt.jit import jit
from ct_adapt.settings import one_or_each
from ct_adapt.sls.linear import velocity_lag
from ct_adapt.sls.problem import Problem


class Sines:
    """[positions; velocities] of a seeded sum of sines per joint, faded in from rest at t = 0.

    centre, amplitude: (joints,); no position goes further than its amplitude from its centre.
    frequency: of the fastest sine, in Hz. The others are spread down to a sixth of it.
    lag: of the velocities, in seconds; see `velocity_lag`.
    """

    COUNT = 5

    def __init__(
        self, centre: ArrayLike, amplitude: ArrayLike, frequency: float, seed: int, lag: float = 0.0
    ) -> None:
        self._centre = finite_array("centre", centre, (None,))
        random, shape = np.random.default_rng([seed, 2]), (len(self._centre), self.COUNT)
        places = (np.arange(self.COUNT) + random.uniform(size=shape)) / self.COUNT
        rates = 2 * math.pi * frequency * 6.0**-places
        phases = random.uniform(0, 2 * math.pi, shape)
        shares = rates**-0.5 / (rates**-0.5).sum(axis=1, keepdims=True)
        sizes = shares * finite_array("amplitude", amplitude, shape[:1])[:, None]
        self._shape = (sizes, rates, phases, 1.5 / frequency, float(lag))
        self.at(0.0)  # compiles, or loads

    def at(self, t: float) -> Array:
        """Return the positions and velocities at t seconds."""
        return _sines(self._centre, *self._shape, t)

    def peaks(self) -> Array:
        """Return (3, joints): the furthest from the centre, the top speed and top acceleration."""
        sizes, rates, _, fade_time, _ = self._shape
        times = np.linspace(0.0, fade_time, 500)
        speeds = np.array([self.at(t)[len(sizes) :] for t in times])
        fading = [0 * speeds, speeds, np.gradient(speeds, times, axis=0)]
        lasting = [(sizes * rates**order).sum(axis=1) for order in range(3)]
        return np.maximum(np.abs(fading).max(axis=1), lasting)


def sines_of(settings: MotionSettings, centre: ArrayLike, problem: Problem) -> Sines:
    """Return the settings' sines about the positions `centre` (joints,)."""
    amplitude = one_or_each("sine_amplitude", settings.sine_amplitude, problem.command_size)
    lag = velocity_lag(problem) if problem.state_size > problem.command_size else 0.0
    return Sines(centre, amplitude, settings.sine_frequency, settings.sine_seed, lag)


class SineMotion(Motion):
    """Sines about a set point, which gets what they leave of the limits. They start once it is near
    its goal.
    """

    def __init__(
        self, problem: Problem, envelope: Envelope, goal: Array, settings: MotionSettings
    ) -> None:
        robot, joints = problem.robot, problem.command_size
        self._sines = sines_of(settings, np.zeros(joints), problem)
        self._size, self._limits = robot.state_size, Limits.of(robot)
        reach, speed, acceleration = self._sines.peaks()
        self._limits.lowest[:joints] += reach
        self._limits.highest[:joints] -= reach
        for name, limit, peak in (
            ("speed_limit", self._limits.rate[:joints], speed),
            ("acceleration_limit", self._limits.acceleration[:joints], acceleration),
        ):
            for j in np.flatnonzero(peak >= limit):
                raise InputError(
                    f"the sines of joint {j + 1} reach {peak[j]:.3g}, and its {name} is "
                    f"{limit[j]:g}: lower sine_amplitude or sine_frequency"
                )
            limit -= peak
        self._check(goal)
        self._centre = SetPoint(robot, envelope, self._limits, goal, problem.dt)
        self._began_at = math.inf

    def set_goal(self, goal: Array) -> None:
        """Ease the centre to this state (nx,), and start sines that had been halted."""
        self._check(goal)
        self._centre.set_goal(goal)
        self.problem = ""

    def start(self, t: float, state: Array) -> None:
        """Ease from the measured state to the centre."""
        self._centre.start(t, state)
        self._began_at, self.problem = math.inf, ""

    def resume(self, t: float, state: Array, may_restart: bool) -> None:
        """Start again from the centre, or stay put."""
        self.start(t, state)
        if not may_restart:
            self.problem = "an outage interrupted the sines; set reference to start them again"
            self._centre.halt(t, state, self.problem)

    def advance(self, t: float) -> Array:
        """Move the centre on by one sample, and add the sines."""
        self._centre.advance(t)
        if self._began_at == math.inf and not self.problem and self._centre.is_near_goal:
            self._began_at = t
        return self.at(t)

    def at(self, t: float) -> Array:
        """Return the centre plus the sines."""
        waves = self._sines.at(max(t - self._began_at, 0.0))
        return self._centre.at(t) + waves[: self._size]

    def destination(self, state: Array) -> Array:
        """Return the centre."""
        return self._centre.destination(state)

    def _check(self, goal: Array) -> None:
        for j in np.flatnonzero((goal < self._limits.lowest) | (goal > self._limits.highest)):
            raise InputError(
                f"sines about {goal[j]:g} would take state {j} past its limits: lower "
                "sine_amplitude, or move reference"
            )


@jit()
def _sines(
    centre: Array, sizes: Array, rates: Array, phases: Array, fade_time: float, lag: float, t: float
) -> Array:
    state = np.empty(2 * centre.size)
    for j in range(centre.size):
        state[j] = centre[j] + _faded(sizes[j], rates[j], phases[j], fade_time, t)[0]
        state[centre.size + j] = _faded(sizes[j], rates[j], phases[j], fade_time, t - lag)[1]
    return state


@jit()
def _faded(
    sizes: Array, rates: Array, phases: Array, fade_time: float, t: float
) -> tuple[float, float]:
    s = min(max(t / fade_time, 0.0), 1.0)
    fade, fade_rate = s**3 * (10 - 15 * s + 6 * s * s), 30 * (s * (1 - s)) ** 2 / fade_time
    wave = slope = 0.0
    for i in range(sizes.size):
        wave += sizes[i] * math.sin(rates[i] * t + phases[i])
        slope += sizes[i] * rates[i] * math.cos(rates[i] * t + phases[i])
    return fade * wave, fade * slope + fade_rate * wave
