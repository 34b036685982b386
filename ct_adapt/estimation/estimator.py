"""Causal derivatives of noisy signals, from their stamps."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import astuple

import numpy as np
from numpy.typing import ArrayLike

from ct_adapt.arrays import Array
from ct_adapt.errors import InputError
from ct_adapt.estimation import kalman, kernels
from ct_adapt.estimation.settings import MAX_SIGNALS, MAX_WINDOW_SAMPLES, METHODS, EstimatorSettings
from ct_adapt.jit import bind
from ct_adapt.samples.clock import Clock, Drop

# Until the rate is known, two stamps closer than this would turn noise into a huge derivative.
_SHORTEST_PERIOD = 5e-4  # s


class Estimator:
    """Smooths and differentiates `size` signals that share their stamps.

    angles: a flag per signal, true for one that is known to wrap by 2π. Wraps at ±π and at 0
        are recognised without it, unless the angle is very noisy or moves erratically.
    """

    def __init__(
        self,
        size: int,
        settings: EstimatorSettings | None = None,
        angles: Sequence[bool] | None = None,
    ) -> None:
        if not isinstance(size, int | np.integer) or not 1 <= size <= MAX_SIGNALS:
            raise InputError(f"an estimator takes 1 to {MAX_SIGNALS} signals, not {size!r}")
        flags = np.zeros(size, dtype=bool) if angles is None else np.asarray(angles)
        if flags.shape != (size,) or flags.dtype != bool:
            raise InputError(f"angles must hold true or false for each of the {size} signals")
        self.size, self._angles = int(size), flags.copy()
        self.settings = settings = settings or EstimatorSettings()

        shared = np.zeros(1, dtype=kernels.SHARED)
        shared["method"] = METHODS.index(settings.method)
        shared["bandwidth"] = 2 * math.pi * settings.bandwidth
        shared["window"], shared["lipschitz"] = settings.window, settings.lipschitz
        self._shared, self._signals = shared, np.zeros(size, dtype=kernels.SIGNAL)
        window = MAX_WINDOW_SAMPLES if settings.method == "savitzky_golay" else 0
        self._state = (shared, self._signals, np.zeros((size, window, 2)))
        self._step = bind(kernels.step, *self._state, 0.0, np.zeros(size), np.zeros((2, size)))
        self.reset()

    @property
    def noise(self) -> Array:
        """The standard deviation of each signal's noise, as found so far."""
        return np.sqrt(self._signals["track"]["lasting_variance"])

    @property
    def bandwidth(self) -> Array:
        """Each signal's bandwidth as found so far, in Hz."""
        return self._signals["bandwidth"] / (2 * math.pi)

    @property
    def dropped(self) -> Counter[str]:
        """Counts, by reason, of the values and the samples that were not used."""
        counts = self._shared["dropped"][0].tolist()
        return Counter({drop.text: counts[drop] for drop in Drop if counts[drop]})

    def reset(self) -> None:
        """Forget the signals and their clock. The counts in `dropped` stay."""
        signals, tracks = self._signals, self._signals["track"]
        signals[:] = 0
        tracks["is_angle"] = self._angles
        tracks["value"] = signals["smoothed"] = math.nan
        is_third_order = kalman.ORDERS == 3
        fixed = is_third_order / is_third_order.sum()
        signals["weights"] = fixed if self.settings.bandwidth else kalman.FIRST_WEIGHTS
        self._shared["clock"] = astuple(Clock(_SHORTEST_PERIOD))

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
        result = np.empty((2, self.size))
        self._step(*self._state, t, x, result)
        return result[0], result[1]

    def run(self, t: ArrayLike, x: ArrayLike) -> tuple[Array, Array]:
        """Do `step` on stamps (n,) and samples (n, size); for one signal, (n,) will do."""
        try:
            t, x = (np.array(values, dtype=np.float64, order="C") for values in (t, x))
        except (TypeError, ValueError, OverflowError):
            raise InputError("t and x must hold only numbers, in rows of equal length") from None
        rows = x[:, None] if x.ndim == 1 else x
        if t.ndim != 1 or rows.shape != (len(t), self.size):
            raise InputError(
                f"t and x have shapes {t.shape} and {x.shape}; expected (n,) and (n, {self.size})"
            )
        results = np.empty((len(t), 2, self.size))
        kernels.step_rows(*self._state, t, rows, results)
        return results[:, 0].reshape(x.shape), results[:, 1].reshape(x.shape)
