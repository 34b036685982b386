"""The samples that a network is trained on: checks, wild values, and the split."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ct_adapt.arrays import Array, finite_array
from ct_adapt.errors import InputError

Indices = NDArray[np.intp]

MIN_SAMPLES = 10
WILD = 10.0  # in ranges of the signal

_LARGEST_VALUE = 1e100  # squares must not overflow
_MOST_VALIDATION_SAMPLES = 4096


class Samples(NamedTuple):
    """Rows in order of time. `source` numbers each row's recording; `outliers` were left out."""

    x: Array
    y: Array
    stamps: Array
    source: Indices
    labelled: Indices
    outliers: int


def checked_samples(
    x: ArrayLike, y: ArrayLike, t: ArrayLike | None, recordings: Sequence[int]
) -> Samples:
    """Return the samples without the rows of wild inputs. A wild label counts as none."""
    x, y = finite_array("x", columns("x", x), (None, None)), columns("y", y)
    if len(y) != len(x):
        raise InputError(f"x has {len(x)} rows, but y has {len(y)}")
    stamps = np.arange(len(x), dtype=float) if t is None else finite_array("t", t, (len(x),))
    lengths = list(recordings) or [len(x)]
    if sum(lengths) != len(x) or min(lengths) < 0:
        raise InputError(f"the recordings' lengths {lengths} do not add up to {len(x)} samples")
    source = np.repeat(np.arange(len(lengths)), lengths)

    wild = _wild_rows(x)
    if wild.any():
        x, y, stamps, source = x[~wild], y[~wild], stamps[~wild], source[~wild]
    labelled = np.flatnonzero(np.isfinite(y).all(axis=1))
    wild_labels = _wild_rows(y[labelled])
    labelled = labelled[~wild_labels]
    if len(labelled) < MIN_SAMPLES:
        raise InputError(
            f"training needs at least {MIN_SAMPLES} labelled samples, and there are {len(labelled)}"
        )
    if max(x.max(), -x.min(), np.abs(y[labelled]).max()) > _LARGEST_VALUE:
        raise InputError(f"the data hold values over the limit of {_LARGEST_VALUE:g}")
    return Samples(x, y, stamps, source, labelled, int(wild.sum() + wild_labels.sum()))


def split(source: Indices) -> tuple[Indices, Indices, Indices]:
    """Return the rows to fit, to validate on and to hold out, given each row's recording.

    Neighbours in time are near copies, so each part is made of unbroken stretches: the last fifth
    of each recording is held out, and four stretches of the rest, 4% each, validate.
    """
    lengths = np.bincount(source)
    if lengths.max() < MIN_SAMPLES:
        return split(np.zeros_like(source))
    place = (np.arange(len(source)) - (lengths.cumsum() - lengths)[source]) / lengths[source]
    is_held_out = place >= 0.8
    validates = ~is_held_out & (np.abs(place % 0.2 - 0.12) <= 0.02)
    if not validates.any():
        validates[np.flatnonzero(~is_held_out)[2::5]] = True
    return (
        np.flatnonzero(~is_held_out & ~validates),
        thinned(np.flatnonzero(validates), _MOST_VALIDATION_SAMPLES),
        np.flatnonzero(is_held_out),
    )


def thinned(indices: Indices, most: int) -> Indices:
    """Return at most `most` of the indices, in order, and the same ones every time."""
    if len(indices) <= most:
        return indices
    return np.sort(np.random.default_rng(0).choice(indices, most, replace=False))


def columns(name: str, value: ArrayLike) -> Array:
    """Return rows of numbers; a flat array is one column."""
    try:
        array = np.asarray(value, dtype=np.float64)
    except (TypeError, ValueError, OverflowError):
        raise InputError(f"{name} must hold only numbers, in rows of equal length") from None
    if array.ndim not in (1, 2) or array.shape[1:] == (0,):
        raise InputError(f"{name} has shape {array.shape}; expected (samples, signals)")
    return array[:, None] if array.ndim == 1 else array


def _wild_rows(table: Array) -> NDArray[np.bool_]:
    """Mark rare values that lie far outside their signal: spikes, and bursts of an error code.

    A short, real move out of a long standstill is neither: it lasts, and takes many values.
    """
    wild = np.zeros(len(table), dtype=bool)
    for column in table.T if len(table) >= 50 else ():
        triples = (column[:-2], column[1:-1], column[2:])
        held = sorted((np.maximum.reduce(triples).min(), np.minimum.reduce(triples).max()))
        spikes = _far_outside(column, *held)
        middle = np.quantile(column[:: 1 + len(column) // 100_000], [0.02, 0.98])
        bursts = _far_outside(column, *middle) & ~spikes
        wild |= spikes | bursts if len(np.unique(column[bursts])) == 1 else spikes
    return wild


def _far_outside(column: Array, low: float, high: float) -> NDArray[np.bool_]:
    margin = WILD * (high - low)
    outside = (column < low - margin) | (column > high + margin)
    return outside & (margin > 0 and outside.sum() <= max(1, 0.02 * len(column)))
