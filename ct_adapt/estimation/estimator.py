"""Causal derivatives of noisy signals, from their stamps."""

import math
from collections import Counter
from collections.abc import Sequence
from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike

from ct_adapt.arrays import Array
from ct_adapt.errors import InputError
from ct_adapt.estimation import kalman, kernels, screen
from ct_adapt.estimation.settings import MAX_SIGNALS, MAX_WINDOW_SAMPLES, EstimatorSettings

# Until the rate is known, two stamps closer than this would turn noise into a huge derivative.
_SHORTEST_FIRST_PERIOD = 5e-4  # s
_SAME_STAMP = 5e-10  # s
_REASONS = {screen.NOT_FINITE: "not finite", screen.OUTLIER: "outlier"}


class Estimator:
    """Smooths and differentiates `size` signals that share their stamps.

    angles: a flag per signal, true for one that is known to wrap by 2π. Wraps at ±π and at 0
        are recognised without it, unless the angle is very noisy or moves erratically.
    dropped: counts, by reason, of the values and the samples that were not used.
    """

    def __init__(
        self,
        size: int,
        settings: EstimatorSettings | None = None,
        angles: Sequence[bool] | None = None,
    ) -> None:
        if not isinstance(size, Integral) or not 1 <= size <= MAX_SIGNALS:
            raise InputError(f"an estimator takes 1 to {MAX_SIGNALS} signals, not {size!r}")
        flags = np.zeros(size, dtype=bool) if angles is None else np.asarray(angles)
        if flags.shape != (size,) or flags.dtype != bool:
            raise InputError(f"angles must hold true or false for each of the {size} signals")
        self.size, self._angles = size, flags.copy()
        self.settings = settings or EstimatorSettings()
        self.dropped: Counter[str] = Counter()

        self._bank = np.full((3, 1), 3.0) if self.settings.bandwidth else kalman.default_bank()
        filters, states = self._bank.shape[1], kalman.STATES
        self._tracks = np.zeros(size, dtype=screen.TRACK)
        self._weights = np.zeros((size, filters))
        self._arrays = (
            self._tracks,
            self._bank,
            np.zeros((states, states, filters)),
            np.zeros((size, states, filters)),
            np.zeros((size, states, states, filters)),
            self._weights,
        )
        self._fits = np.zeros((size, 3))
        keeps_history = self.settings.method == "savitzky_golay"
        self._histories = np.zeros((size, MAX_WINDOW_SAMPLES * keeps_history, 2))
        self.reset()
        self.step(0.0, np.zeros(size))  # compiles the kernels, or loads them
        self.reset()

    @property
    def noise(self) -> Array:
        """The standard deviation of each signal's noise, as found so far."""
        return np.sqrt(self._tracks["variance"])

    @property
    def bandwidth(self) -> Array:
        """Each signal's bandwidth as found so far, in Hz."""
        return self._tracks["bandwidth"] / (2 * math.pi)

    def reset(self) -> None:
        """Forget the signals and their clock. The counts in `dropped` stay."""
        self._tracks[:] = 0
        self._tracks["is_angle"] = self._angles
        self._tracks["stamp"] = self._stamp = -math.inf
        self._tracks["value"] = math.nan
        self._weights[:] = kalman.first_weights(self._bank)
        self._period, self._periods = _SHORTEST_FIRST_PERIOD, 0
        self._stray_stamp, self._long_gaps = math.inf, 0
        self._latest = np.stack([np.full(self.size, math.nan), np.zeros(self.size)])

    def step(self, t: float, x: ArrayLike) -> tuple[Array, Array]:
        """Return the smoothed signals and their derivatives, given the sample `x` at `t` seconds.

        A value that is not finite or is an outlier is replaced by its prediction. A sample whose
        stamp is not after the last one changes nothing. Until a signal has had a finite value, it
        is smoothed to NaN and its derivative is 0.
        """
        try:
            t, x = float(t), np.array(x, dtype=np.float64, ndmin=1)
        except (TypeError, ValueError, OverflowError):
            raise InputError("t must be a number, and x must hold only numbers") from None
        if x.shape != (self.size,):
            raise InputError(f"x has shape {x.shape}; expected ({self.size},)")
        dt = self._advance_clock(t)
        if dt:
            self._filter(t, dt, x)
        estimates = self._latest.copy()
        return estimates[0], estimates[1]

    def _filter(self, t: float, dt: float, x: Array) -> None:
        settings, tracks, estimates = self.settings, self._tracks, self._latest
        if settings.bandwidth:
            self._bank[1:] = min(2 * math.pi * settings.bandwidth * self._period, kalman.FASTEST)
        if kernels.step_bank(t, dt, self._period, x, *self._arrays, estimates):
            verdicts = tracks["verdict"].tolist()
            self.dropped.update(_REASONS[verdict] for verdict in verdicts if verdict in _REASONS)
        if settings.method == "savitzky_golay":
            kernels.step_savitzky_golay(
                t, settings.window, tracks, self._fits, self._histories, estimates
            )
        elif settings.method == "levant":
            kernels.step_levant(t, settings.lipschitz, tracks, self._fits, estimates)

    def _advance_clock(self, t: float) -> float:
        """Return the time since the last sample, or 0 if this one is dropped for its stamp."""
        dt = t - self._stamp
        if not math.isfinite(t):
            return self._drop("not finite")
        if dt < -_SAME_STAMP:
            # One stamp from the past is a late message. Two in order are a new clock.
            is_far = -dt > kernels.LONGEST_GAP * self._period
            is_confirmed = is_far and self._stray_stamp < t
            self._stray_stamp = t if is_far else math.inf
            if not is_confirmed:
                return self._drop("late")
            self._tracks["stamp"], dt = -math.inf, math.inf
        elif dt < (_SAME_STAMP if self._periods else _SHORTEST_FIRST_PERIOD):
            return self._drop("equal stamp")
        self._stamp, self._stray_stamp = t, math.inf
        if dt < math.inf:
            self._learn_period(dt)
        return dt

    def _learn_period(self, dt: float) -> None:
        """Average dt over time, not over samples, so that bursts of close stamps count little."""
        ratio = dt / self._period
        self._long_gaps = self._long_gaps + 1 if ratio > kernels.LONGEST_GAP else 0
        if self._periods == 0 or self._long_gaps > 1 or (self._periods < 3 and ratio < 0.05 < dt):
            self._period, self._periods, self._long_gaps = max(dt, _SHORTEST_FIRST_PERIOD), 1, 0
        else:
            self._periods += 1
            ratio = min(ratio, 4.0)
            weight = min(1.0, ratio * max(0.01, 1 / self._periods))
            self._period *= 1 + weight * (ratio - 1)

    def _drop(self, reason: str) -> float:
        self.dropped[reason] += 1
        return 0.0
