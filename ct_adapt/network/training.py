"""Training on time series: the split, the choice of features, and the held-out error."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from tqdm import tqdm

from ct_adapt.arrays import Array, finite_array
from ct_adapt.errors import InputError
from ct_adapt.network.features import Features
from ct_adapt.network.fitting import BATCH, Fit, spread, torch
from ct_adapt.network.model import Network
from ct_adapt.network.settings import TrainingSettings

MIN_SAMPLES = 10
MAX_FITTED_SAMPLES = 250_000  # a longer recording is thinned, after its features are computed

_LARGEST_VALUE = 1e100  # squares must not overflow
_MOST_VALIDATION_SAMPLES = 4096
_WILD = 10.0  # in ranges of the signal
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
    x, y, stamps, source = _checked(x, y, t, recordings)
    if t is None and chosen.features not in ("none", "auto"):
        raise InputError(f"features {chosen.features!r} need the stamps t")
    named = Network([np.zeros((y.shape[1], x.shape[1]))], [y[0]], "relu", inputs, targets)

    tame = ~_wild_rows(x)
    if not tame.all():
        x, y, stamps, source = x[tame], y[tame], stamps[tame], source[tame]
    labelled = np.flatnonzero(np.isfinite(y).all(axis=1))
    wild_labels = _wild_rows(y[labelled])
    labelled = labelled[~wild_labels]
    if len(labelled) < MIN_SAMPLES:
        raise InputError(
            f"training needs at least {MIN_SAMPLES} samples with labels, and there are {len(labelled)}"
        )
    if max(np.abs(x).max(), np.abs(y[labelled]).max()) > _LARGEST_VALUE:
        raise InputError(f"the data hold values over the limit of {_LARGEST_VALUE:g}")
    periods = np.diff(stamps)
    period = float(np.median(periods[periods > 0])) if (periods > 0).any() else None
    period = None if t is None else period
    kept = _thinned(labelled, MAX_FITTED_SAMPLES)
    fitted, validation, held_out = _split(source[kept])
    candidates = _candidate_features(x, period, chosen)
    labels = y[kept]

    steps = chosen.steps or int(np.clip(20 * len(kept) // BATCH, 3000, 12000))
    threads = torch.get_num_threads()
    if max(chosen.hidden, default=0) <= 128:  # small products only lose by threads
        torch.set_num_threads(1)
    try:
        total = (len(candidates) + 1) * steps
        with tqdm(total=total, desc="training", unit="step", disable=not progress) as bar:
            least = np.inf
            for candidate in candidates:
                if least < _GOOD_WITHOUT_FEATURES:
                    break
                candidate_rows = candidate.compute(stamps, x, kept)
                attempt = Fit(candidate_rows, labels, chosen)
                useful = attempt.run(fitted, steps, bar.update, validation)
                loss = attempt.loss(validation)
                if loss < _FEATURES_MUST_GAIN * least:
                    least, features, rows, fit = loss, candidate, candidate_rows, attempt
                    last_steps = useful
            predicted = Network(*fit.layers(), chosen.activation)(rows[held_out])
            bar.total = bar.n + last_steps
            fit.run(np.arange(len(kept)), last_steps, bar.update)
    finally:
        torch.set_num_threads(threads)

    seen = np.setdiff1d(np.arange(len(kept)), held_out)
    predictions = {
        "network": predicted,
        "linear": _least_squares(rows[seen], labels[seen], rows[held_out]),
        "mean": labels[seen].mean(axis=0),
        "last label": y[labelled[np.searchsorted(labelled, kept[held_out]) - 1]],
    }
    network = Network(
        *fit.layers(),
        chosen.activation,
        named.inputs,
        named.targets,
        gamma=chosen.gamma,
        features=features,
        training_inputs=rows,
        target_std=spread(labels),
        sample_period=period,
    )
    spreads = np.concatenate([spread(rows[:, : x.shape[1]]), spread(labels)])
    return TrainingResult(
        network,
        {
            name: np.sqrt(np.mean((prediction - labels[held_out]) ** 2, axis=0))
            for name, prediction in predictions.items()
        },
        held_out_samples=len(held_out),
        samples=len(labelled),
        outliers=int((~tame).sum() + wild_labels.sum()),
        constant=tuple(np.array(named.inputs + named.targets)[spreads == 0].tolist()),
    )


def _checked(
    x: ArrayLike, y: ArrayLike, t: ArrayLike | None, recordings: Sequence[int]
) -> tuple[Array, Array, Array, Array]:
    """Return x, y, the stamps, and the number of each row's recording."""
    x, y = _columns("x", x), _columns("y", y)
    x = finite_array("x", x, (None, None))
    if len(y) != len(x):
        raise InputError(f"x has {len(x)} rows, but y has {len(y)}")
    if len(x) < MIN_SAMPLES:
        raise InputError(f"training needs at least {MIN_SAMPLES} samples, and there are {len(x)}")
    stamps = np.arange(len(x), dtype=float) if t is None else finite_array("t", t, (len(x),))
    lengths = list(recordings) or [len(x)]
    if sum(lengths) != len(x) or min(lengths) < 0:
        raise InputError(f"the recordings' lengths {lengths} do not add up to {len(x)} samples")
    return x, y, stamps, np.repeat(np.arange(len(lengths)), lengths)


def _columns(name: str, value: ArrayLike) -> Array:
    """Return rows of numbers; a flat array is one column."""
    try:
        array = np.asarray(value, dtype=np.float64)
    except (TypeError, ValueError, OverflowError):
        raise InputError(f"{name} must hold only numbers, in rows of equal length") from None
    if array.ndim not in (1, 2) or array.shape[1:] == (0,):
        raise InputError(f"{name} has shape {array.shape}; expected (samples, signals)")
    return array[:, None] if array.ndim == 1 else array


def _wild_rows(columns: Array) -> Array:
    """Mark rare values that are far outside all that their signal holds for three samples."""
    wild = np.zeros(len(columns), dtype=bool)
    for column in columns.T if len(columns) >= 50 else ():
        triples = (column[:-2], column[1:-1], column[2:])
        low, high = np.maximum.reduce(triples).min(), np.minimum.reduce(triples).max()
        low, high = min(low, high), max(low, high)
        margin = _WILD * (high - low)
        outside = (column < low - margin) | (column > high + margin)
        if margin > 0 and outside.sum() <= max(1, 0.02 * len(column)):
            wild |= outside
    return wild


def _thinned(indices: Array, most: int) -> Array:
    if len(indices) <= most:
        return indices
    return np.sort(np.random.default_rng(0).choice(indices, most, replace=False))


def _split(source: Array) -> tuple[Array, Array, Array]:
    """Return the rows to fit, to validate on and to hold out.

    Neighbours in time are near copies, so each part is made of unbroken stretches: the last fifth
    of each recording is held out, and eight stretches of the rest, 2% each, validate.
    """
    lengths = np.bincount(source)
    if lengths.max() < MIN_SAMPLES:
        return _split(np.zeros_like(source))
    place = (np.arange(len(source)) - (lengths.cumsum() - lengths)[source]) / lengths[source]
    is_held_out = place >= 0.8
    validates = ~is_held_out & (np.abs(place % 0.1 - 0.07) <= 0.01)
    if not validates.any():
        validates[np.flatnonzero(~is_held_out)[2::5]] = True
    return (
        np.flatnonzero(~is_held_out & ~validates),
        _thinned(np.flatnonzero(validates), _MOST_VALIDATION_SAMPLES),
        np.flatnonzero(is_held_out),
    )


def _candidate_features(
    x: Array, period: float | None, settings: TrainingSettings
) -> list[Features]:
    """Return the features to try, the simplest first."""
    plain, kind = Features(x.shape[1]), settings.features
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
        jump_limits=tuple(_WILD * np.where(ranges > 0, ranges, 1.0)),
    )
    return [plain, extended] if kind == "auto" else [extended]


def _least_squares(x: Array, y: Array, new_x: Array) -> Array:
    mean, scale = x.mean(axis=0), spread(x)
    scale[scale == 0] = np.inf
    standard = (x - mean) / scale
    gram, moment = standard.T @ standard, standard.T @ (y - y.mean(axis=0))
    return (new_x - mean) / scale @ np.linalg.lstsq(gram, moment, rcond=1e-10)[0] + y.mean(axis=0)
