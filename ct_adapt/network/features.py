"""Differences and smoothed copies of the raw signals, computed causally from their stamps.

The first layer's input is [x, each smoothed copy of x, the difference of x], each of x's length.
A signal that has a delay is delayed before all of that.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ct_adapt.arrays import Array, finite_array
from ct_adapt.errors import InputError
from ct_adapt.jit import inner, jit
from ct_adapt.network.settings import MAX_DELAY
from ct_adapt.samples.wrap import detect_wrap

MAX_SMOOTHED_COPIES = 8

# Rows of a stream's state. Row _LAG + c holds smoothed copy c minus the signal. After those
# comes the delay line, with the newest sample first.
_STAMP, _VALUE, _DIFFERENCE, _RATE, _ROUGHNESS, _JUMP_LIMIT, _DELAY, _LAG = range(8)

# A signal's roughness is the running mean of the change in its steps. All are in rad.
FIRST_ROUGHNESS = 0.1  # lets an angle wrap before its steps are known
ROUGHNESS_BLEND, LARGEST_CHANGE = 0.05, 2.0
ROUGHEST_ANGLE = 0.5  # a rougher signal never wraps
WRAP_WIDTH, WIDEST_WRAP = 8.0, 1.5  # a wrap's tolerance, in roughnesses, and its limit


@dataclass(frozen=True)
class Features:
    """What is added to `size` raw signals.

    smoothing: a time constant for each smoothed copy, in seconds.
    difference: the time over which the difference is taken, in seconds; 0 for none.
    jump_limits: per signal, a step so large that the signal's filters start afresh, so that a
        wild value leaves no trace in them.
    delays: per signal, in samples. Until so many have come, the first one stands in.
    """

    size: int
    smoothing: tuple[float, ...] = ()
    difference: float = 0.0
    jump_limits: tuple[float, ...] = ()
    delays: tuple[int, ...] = ()

    def __post_init__(self) -> None:
        smoothing = finite_array("smoothing", self.smoothing, (None,))
        difference = float(finite_array("difference", self.difference, ()))
        limits = finite_array("jump_limits", self.jump_limits, (None,))
        if (smoothing <= 0).any() or difference < 0:
            raise InputError("the features' smoothing and difference times must be positive")
        if len(smoothing) > MAX_SMOOTHED_COPIES:
            raise InputError(f"smoothing is over the limit of {MAX_SMOOTHED_COPIES} copies")
        if len(limits) not in (0, self.size) or (limits <= 0).any():
            raise InputError("jump_limits must hold one positive number for each signal")
        delays = finite_array("delays", self.delays, (None,))
        if len(delays) not in (0, self.size) or not np.isin(delays, range(MAX_DELAY + 1)).all():
            raise InputError(f"delays must hold 0 to {MAX_DELAY} whole samples for each signal")
        object.__setattr__(self, "delays", tuple(map(int, delays)) if delays.any() else ())
        object.__setattr__(self, "smoothing", tuple(smoothing.tolist()))
        object.__setattr__(self, "difference", difference)
        object.__setattr__(self, "jump_limits", tuple(limits.tolist()))

    @property
    def width(self) -> int:
        """The length of the first layer's input."""
        return self.size * (1 + len(self.smoothing) + (self.difference > 0))

    @property
    def has_memory(self) -> bool:
        """Whether the first layer's input depends on earlier samples."""
        return self.width > self.size or bool(self.delays)

    def transition(self, dt: float) -> tuple[Array, Array]:
        """Return A (width, width) and B (width, size) of z′ = A·z + B·x′, for a step of `dt` s.

        z is the first layer's input, and x′ the next delayed signals, with no wrap or jump.
        """
        a, b = np.zeros((2, self.width // self.size, self.width // self.size))
        b[0, 0] = 1.0
        for copy, time in enumerate(self.smoothing, 1):
            a[copy, copy] = math.exp(-dt / time)
            b[copy, 0] = 1.0 - a[copy, copy]
        if self.difference:
            b[-1, 0] = self.difference / max(dt, self.difference)
            a[-1, 0], a[-1, -1] = -b[-1, 0], max(0.0, 1.0 - dt / self.difference)
        each = np.eye(self.size)
        return np.kron(a, each).astype(float), np.kron(b[:, :1], each).astype(float)

    def stream(self) -> "FeatureStream":
        """Return a filter that takes one sample at a time."""
        return FeatureStream(self)

    def compute(self, t: ArrayLike, x: ArrayLike, kept: ArrayLike | None = None) -> Array:
        """Return the first layer's inputs (n, width) for stamps (n,) and raw signals (n, size).

        With `kept`, return only the rows of those indices, in order of time.
        """
        x = finite_array("x", x, (None, self.size))
        t = finite_array("t", t, (len(x),))
        is_kept = np.zeros(len(x), dtype=bool)
        is_kept[slice(None) if kept is None else np.asarray(kept)] = True
        stream, rows = self.stream(), np.empty((is_kept.sum() + 1, self.width))
        _step_rows(stream.times, stream.state, t, x, is_kept, rows)
        return rows[:-1]


class FeatureStream:
    """The causal filter. Other kernels call `feature_step` on its `times` and `state`."""

    def __init__(self, features: Features) -> None:
        self.features = features
        self.times = np.array([features.difference, *features.smoothing])
        line = max(features.delays) + 1 if features.delays else 0
        self.state = np.zeros((_LAG + len(features.smoothing) + line, features.size))
        self.state[_DELAY] = features.delays or 0
        self.state[_JUMP_LIMIT] = features.jump_limits or np.inf
        self.reset()
        self(0.0, np.zeros(features.size))  # compiles the kernel, or loads it
        self.reset()

    def reset(self) -> None:
        """Forget the past."""
        self.state[_STAMP] = np.inf

    @property
    def delay_line(self) -> Array:
        """The latest raw samples, newest first: the longest delay and one, or none without any."""
        return self.state[_LAG + len(self.features.smoothing) :]

    def __call__(self, t: float, x: ArrayLike) -> Array:
        """Return the first layer's input for the raw signals `x` at `t` seconds."""
        x = finite_array("x", x, (self.features.size,))
        row = np.empty(self.features.width)
        feature_step(self.times, self.state, float(finite_array("t", t, ())), x, row)
        return row


@jit()
def feature_step(times: Array, state: Array, t: float, x: Array, row: Array) -> None:
    """Take in the finite sample `x`, and write the first layer's input at the start of `row`.

    With Δ the signal's step, less any wrap, and T and τ the difference and smoothing times:
        s ← x + exp(−dt/τ)·(s − x)
        d ← max(0, 1 − dt/T)·d + Δ·T/max(dt, T)
    So d is Δ when dt = T, and T times the slope of a ramp at any dt, however small.
    A stamp earlier than the last starts the filters afresh.
    """
    size, copies, span = x.size, times.size - 1, times[0]
    for i in range(size):
        row[i] = x[i]
    line = _LAG + copies
    if copies == 0 and span == 0.0 and len(state) == line:
        return
    dt = t - state[_STAMP, 0]
    state[_STAMP, 0] = t
    for i in range(size if len(state) > line else 0):
        for k in range(len(state) - 1, line, -1):
            state[k, i] = state[k - 1, i] if dt >= 0.0 else x[i]
        state[line, i] = x[i]
        row[i] = state[line + int(state[_DELAY, i]), i]
    for i in range(size):
        step = _unwrapped_step(state, i, dt, row[i]) if dt >= 0.0 else np.inf
        if not abs(step) < state[_JUMP_LIMIT, i]:
            step = state[_DIFFERENCE, i] = state[_RATE, i] = 0.0
            state[_ROUGHNESS, i] = FIRST_ROUGHNESS
            state[_LAG:line, i] = 0.0
        elif span > 0.0:
            kept = max(0.0, 1.0 - dt / span)
            state[_DIFFERENCE, i] = kept * state[_DIFFERENCE, i] + step * span / max(dt, span)
        state[_VALUE, i] = row[i]
        for copy in range(copies):
            state[_LAG + copy, i] -= step
        if span > 0.0:
            row[(1 + copies) * size + i] = state[_DIFFERENCE, i]
    for copy in range(copies):
        decay = math.exp(-max(dt, 0.0) / times[1 + copy])
        for i in range(size):
            state[_LAG + copy, i] *= decay
            row[(1 + copy) * size + i] = row[i] + state[_LAG + copy, i]


@inner()
def _unwrapped_step(state: Array, i: int, dt: float, value: float) -> float:
    """Return signal i's step less any wrap, and keep track of how its steps vary."""
    previous, expected = state[_VALUE, i], state[_RATE, i]
    tolerance = min(WRAP_WIDTH * state[_ROUGHNESS, i] + abs(expected), WIDEST_WRAP)
    step = value - previous
    if state[_ROUGHNESS, i] < ROUGHEST_ANGLE:
        step -= detect_wrap(previous, value, expected, tolerance)
    change = min(abs(step - expected), LARGEST_CHANGE)
    state[_ROUGHNESS, i] += ROUGHNESS_BLEND * (change - state[_ROUGHNESS, i])
    state[_RATE, i] = step
    return step


@jit()
def _step_rows(times: Array, state: Array, t: Array, x: Array, is_kept: Array, rows: Array) -> None:
    filled = 0
    for k in range(t.size):
        feature_step(times, state, t[k], x[k], rows[filled])
        filled += is_kept[k]
