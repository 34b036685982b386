"""Training a forward model: the next states, from the states and the commands."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ct_adapt.arrays import Array, finite_array
from ct_adapt.errors import InputError
from ct_adapt.network.delays import SPARE_LAGS, find_delays
from ct_adapt.network.features import Features
from ct_adapt.network.fitting import spread, threads_for
from ct_adapt.network.model import median_period, signal_names, spread_sample
from ct_adapt.network.optimisers import BATCH, Adam, progress_bar
from ct_adapt.network.samples import Indices, checked_samples, columns, split, thinned
from ct_adapt.network.settings import ForwardSettings, check_size
from ct_adapt.network.training import MOST_FITTED_VALUES, TrainingResult, candidate_features
from ct_adapt.network.unrolled import UnrolledFit
from ct_adapt.samples import steps as stepping

_FEWEST_WINDOWS = 20
_FEWEST_STEPS, _MOST_STEPS, _PASSES = 600, 3000, 30
_MOST_HELD_OUT = 5000
_LONGEST_DELAY_FOUND = 50  # samples
# Features slow a forecast, and its adaptation too. They pay where the states leave something out.
_FEATURES_MUST_GAIN = 0.5  # in mean square error


def train_forward(
    x: ArrayLike,
    u: ArrayLike,
    t: ArrayLike,
    *,
    states: Sequence[str] = (),
    commands: Sequence[str] = (),
    recordings: Sequence[int] = (),
    progress: bool = False,
    **settings: Any,
) -> TrainingResult:
    """Fit x[k + 1] = f(x[k], u[k − delay]) to states `x` (n, nx) and commands `u` (n, nu).

    t: stamps (n,) in seconds. No step is learned across a gap, a new run or an angle's wrap.
    states, commands: their names.
    recordings: the length of each recording, if the rows are several of them end to end.
    settings: those of `ForwardSettings`.

    The result's `held_out` is the RMSE over all the steps of the horizon, of "network" and of
    "no change".
    """
    chosen = ForwardSettings.from_mapping(settings)
    x = finite_array("x", columns("x", x), (None, None))
    u = finite_array("u", columns("u", u), (len(x), None))
    nx, horizon = x.shape[1], chosen.horizon
    states = signal_names("state", states or [f"x{i}" for i in range(nx)], nx)
    commands = signal_names("command", commands or [f"u{i}" for i in range(u.shape[1])], u.shape[1])
    inputs = signal_names("signal", states + commands, nx + u.shape[1])
    signals, x, stamps, source, _, outliers = checked_samples(np.c_[x, u], x, t, recordings)

    period = median_period(stamps)
    is_step = stepping.are_steps(x, np.diff(stamps), period) & (np.diff(source) == 0)
    starts = stepping.whole_windows(is_step, horizon)
    if period is None or len(starts) < _FEWEST_WINDOWS:
        raise InputError(
            f"a horizon of {horizon} steps needs at least {_FEWEST_WINDOWS + horizon} evenly "
            f"stamped samples in a row, and only {len(starts)} samples are followed by such steps"
        )
    delays = (0,) * nx + _delays(x, signals[:, nx:], is_step, chosen.delays)
    candidates = candidate_features(signals, period, chosen, delays)
    check_size((candidates[-1].width, *chosen.hidden, nx))
    kept = thinned(starts, max(MOST_FITTED_VALUES // (horizon * candidates[-1].width), 100))
    windows = kept[:, None] + np.arange(horizon)
    labels = x[windows + 1]
    fitted, validation, held_out = split(source[kept])
    held_out = thinned(held_out, _MOST_HELD_OUT)

    steps = chosen.steps or int(np.clip(_PASSES * len(kept) // BATCH, _FEWEST_STEPS, _MOST_STEPS))
    with threads_for(chosen), progress_bar((len(candidates) + 1) * steps, progress) as bar:
        trials = []
        for features in candidates:
            rows = _rows_of_windows(features, stamps, signals, windows)
            fit = UnrolledFit(rows[fitted], labels[fitted], chosen, features, period)
            adam = Adam(fit)
            _, loss = adam.run_validated(steps, rows[validation], labels[validation], bar.update)
            errors = fit.errors(adam.average, rows[held_out], labels[held_out])
            trials.append(_Trial(features, rows, loss, errors))
        best = trials[-1] if trials[-1].loss < _FEATURES_MUST_GAIN * trials[0].loss else trials[0]
        adam = Adam(UnrolledFit(best.rows, labels, chosen, best.features, period))
        adam.run(steps, range(steps), bar.update)

    network = adam.network().replace(
        inputs=inputs,
        targets=states,
        features=best.features,
        training_inputs=spread_sample(best.rows[:, 0]),
        target_std=spread(x),
        sample_period=period,
        is_forward=True,
    )
    by_method = {"network": best.errors, "no change": x[kept[held_out], None] - labels[held_out]}
    return TrainingResult(
        network,
        {name: np.sqrt(np.mean(e**2, axis=(0, 1))) for name, e in by_method.items()},
        held_out_samples=len(held_out),
        samples=len(starts),
        outliers=outliers,
        constant=tuple(np.array(inputs)[spread(signals) == 0].tolist()),
    )


class _Trial(NamedTuple):
    """A fit on `rows`, which `features` gave: its validation loss, and its held-out errors."""

    features: Features
    rows: Array
    loss: float
    errors: Array


def _delays(x: Array, u: Array, is_step: stepping.Flags, given: Sequence[int]) -> tuple[int, ...]:
    """Return each command's delay: as given, or else searched as far back as the runs allow."""
    if len(given) not in (0, 1, u.shape[1]):
        raise InputError(f"{len(given)} delays were given for {u.shape[1]} commands")
    if given:
        return tuple(np.broadcast_to(given, u.shape[1]).tolist())
    longest = _LONGEST_DELAY_FOUND
    while longest:
        back = longest + SPARE_LAGS
        rows = stepping.whole_windows(is_step, back + 1) + back
        if len(rows) > max(is_step.sum() / 2, 5 * back * (x.shape[1] + u.shape[1]) / 2):
            return find_delays(x, u, rows, longest)
        longest //= 2
    return (0,) * u.shape[1]


def _rows_of_windows(features: Features, stamps: Array, signals: Array, windows: Indices) -> Array:
    """Return the first layer's inputs (n, H, width) at the samples `windows` (n, H)."""
    used, places = np.unique(windows, return_inverse=True)
    return features.compute(stamps, signals, used)[places.reshape(windows.shape)]
