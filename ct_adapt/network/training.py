"""Training on time series: the choice of features, and the held-out error."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ct_adapt.arrays import Array
from ct_adapt.errors import InputError
from ct_adapt.network.features import Features
from ct_adapt.network.fitting import RIDGE, Fit, linear_slopes, spread, threads_for
from ct_adapt.network.model import Network, median_period, signal_names, spread_sample
from ct_adapt.network.optimisers import BATCH, Adam, progress_bar
from ct_adapt.network.samples import WILD, Indices, checked_samples, split, thinned
from ct_adapt.network.settings import MAX_WIDTH, TrainingSettings, check_size

MAX_FITTED_SAMPLES = 250_000  # a longer recording is thinned, after its features are computed
MOST_FITTED_VALUES = 2**24

_FEWEST_STEPS, _MOST_STEPS = 4000, 12000
_FEATURES_MUST_GAIN = 0.95  # in mean square error
_GOOD_WITHOUT_FEATURES = 0.01  # share of the targets' variance left


@dataclass(frozen=True)
class TrainingResult:
    """A trained network and its errors.

    held_out: RMSE per target, on the last fifth of each recording, of "network" as it was before
        it saw that part, and of the baselines "linear" (least squares on the same inputs), "mean"
        and "last label".
    """

    network: Network
    held_out: dict[str, Array]
    held_out_samples: int
    samples: int
    outliers: int  # samples left out for a wild value
    constant: tuple[str, ...]  # signals that never change


def train(
    x: ArrayLike,
    y: ArrayLike,
    *,
    inputs: Sequence[str] = (),
    targets: Sequence[str] = (),
    t: ArrayLike | None = None,
    recordings: Sequence[int] = (),
    progress: bool = False,
    **settings: Any,
) -> TrainingResult:
    """Fit a network that maps `x` (n, inputs) to `y` (n, targets), with rows in order of time.

    y: a row with a NaN has no label. Its input still goes into the features.
    t: stamps (n,) in seconds; a new run starts wherever they fall. Features need them.
    recordings: the length of each recording, if the rows are several of them end to end.
    settings: those of `TrainingSettings`, except that `features` defaults to "none".
    """
    chosen = TrainingSettings.from_mapping({"features": "none", **settings})
    x, y, stamps, source, labelled, outliers = checked_samples(x, y, t, recordings)
    if t is None and chosen.features not in ("none", "auto"):
        raise InputError(f"features {chosen.features!r} need the stamps t")
    inputs = signal_names("input", inputs, x.shape[1])
    targets = signal_names("target", targets, y.shape[1])

    period = None if t is None else median_period(stamps)
    candidates = candidate_features(x, period, chosen)
    check_size((candidates[-1].width, *chosen.hidden, y.shape[1]))
    most = min(MAX_FITTED_SAMPLES, MOST_FITTED_VALUES // candidates[-1].width)
    kept = thinned(labelled, most)
    labels = y[kept]
    fitted, validation, held_out = split(source[kept])

    steps = chosen.steps or int(np.clip(20 * len(kept) // BATCH, _FEWEST_STEPS, _MOST_STEPS))
    with threads_for(chosen), progress_bar((len(candidates) + 1) * steps, progress) as bar:
        trials: list[_Trial] = []
        for features in candidates:
            if trials and trials[0].loss < _GOOD_WITHOUT_FEATURES:
                break
            rows = features.compute(stamps, x, kept)
            adam = _new_adam(rows[fitted], labels[fitted], chosen)
            step, loss = adam.run_validated(steps, rows[validation], labels[validation], bar.update)
            trials.append(_Trial(features, rows, adam, step, loss))
        best = trials[-1] if trials[-1].loss < _FEATURES_MUST_GAIN * trials[0].loss else trials[0]
        rows, last_labels = best.rows, y[labelled[np.searchsorted(labelled, kept[held_out]) - 1]]
        errors = _held_out_errors(best, labels, held_out, last_labels)
        adam, part = _last_fit(best, labels, fitted, held_out, chosen, steps)
        bar.total = bar.n + len(part)
        adam.run(steps, part, bar.update)

    network = adam.network().replace(
        inputs=inputs,
        targets=targets,
        features=best.features,
        training_inputs=spread_sample(rows),
        target_std=spread(labels),
        sample_period=period,
    )
    spreads = np.concatenate([spread(rows[:, : x.shape[1]]), spread(labels)])
    return TrainingResult(
        network,
        errors,
        held_out_samples=len(held_out),
        samples=len(labelled),
        outliers=outliers,
        constant=tuple(np.array(inputs + targets)[spreads == 0].tolist()),
    )


class _Trial(NamedTuple):
    """A fit on `rows`, which `features` gave, and validated at its best `step`."""

    features: Features
    rows: Array
    adam: Adam
    step: int
    loss: float


def _new_adam(x: Array, y: Array, settings: TrainingSettings) -> Adam:
    """Start a fit. A read-out would escape γ, and adds nothing to a network that is linear."""
    has_readout = settings.gamma is None and settings.hidden
    return Adam(Fit(x, y, settings, slopes=linear_slopes(x, y, RIDGE) if has_readout else None))


def _last_fit(
    trial: _Trial,
    labels: Array,
    fitted: Indices,
    held_out: Indices,
    settings: TrainingSettings,
    steps: int,
) -> tuple[Adam, range]:
    """Return the fit that learns from all the samples, and the part of the schedule that it takes.

    A long fit that did not overfit, and finds nothing new in the held-out part, only repeats its
    end. Any other starts again, for as many passes over the samples as were of use before.
    """
    end = range(steps * 3 // 4, steps)
    is_reusable = steps > _FEWEST_STEPS and trial.step > end.start
    if is_reusable and trial.adam.loss(trial.rows[held_out], labels[held_out]) < 1.5 * trial.loss:
        trial.adam.fit.use(trial.rows, labels)
        return trial.adam, end
    stop = min(steps, trial.step * len(labels) // len(fitted))
    return _new_adam(trial.rows, labels, settings), range(stop)


def _held_out_errors(
    trial: _Trial, labels: Array, held_out: Indices, last_labels: Array
) -> dict[str, Array]:
    x, y = np.delete(trial.rows, held_out, axis=0), np.delete(labels, held_out, axis=0)
    new_x, new_y = trial.rows[held_out], labels[held_out]
    predictions = {
        "network": trial.adam.network()(new_x),
        "linear": y.mean(axis=0) + (new_x - x.mean(axis=0)) @ linear_slopes(x, y, ridge=1e-10),
        "mean": y.mean(axis=0),
        "last label": last_labels,
    }
    return {name: np.sqrt(np.mean((p - new_y) ** 2, axis=0)) for name, p in predictions.items()}


def candidate_features(
    x: Array, period: float | None, settings: TrainingSettings, delays: tuple[int, ...] = ()
) -> list[Features]:
    """Return the features to try, the simplest first."""
    plain, kind = Features(x.shape[1], delays=delays), settings.features
    if kind == "auto" and settings.smoothing:
        kind = "both"
    # γ bounds the map from the first layer's input, which is the raw signals only with no features.
    if kind == "none" or (kind == "auto" and (period is None or settings.gamma is not None)):
        return [plain]
    if period is None:
        raise InputError(f"features {kind!r} need stamps that advance")
    ranges = np.ptp(x, axis=0)
    extended = Features(
        x.shape[1],
        smoothing=() if kind == "difference" else settings.smoothing or (3 * period, 15 * period),
        difference=0.0 if kind == "smoothed" else period,
        jump_limits=tuple(WILD * np.where(ranges > 0, ranges, 1.0)),
        delays=delays,
    )
    if kind == "auto" and extended.width > MAX_WIDTH:
        return [plain]
    return [plain, extended] if kind == "auto" else [extended]
