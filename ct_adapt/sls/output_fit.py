"""Fit y[k+1] = θ·(x[k], u[k]) + c + e[k], where x stacks the last p outputs and commands (ARX).

One QR factorisation serves every order, since each order's columns begin with the last one's.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular
from scipy.linalg.lapack import dgeqrt

from ct_adapt.arrays import Array
from ct_adapt.errors import InputError
from ct_adapt.sls.outputs import stacked, stacked_size

_LEAST_ORDER, _MOST_ORDER = 20, 40  # of the state, if the samples and the sizes allow
_USUAL_STATES, _SHORT_ORDER = 120, 12  # more states are slow to certify: only for a short order
_FITTED_SHARE = 0.75  # of the highest order: the most that AIC may choose
_SAMPLES_PER_COLUMN = 10
_SINGULAR = 1e-6  # of a signal's standard deviation: what the columns before it leave of it
_REDUNDANT = 1e-4
_ROWS_AT_ONCE = 2048


class OutputFit(NamedTuple):
    """Rows on (x, u), in units of the signals' standard deviations.

    centre, rows, columns: a `ModelSpread`. model: of the lower order that AIC chose, padded with
    zeros to the same size.
    effects (nu,): by how many standard errors each command moves the outputs.
    """

    model: Array
    centre: Array
    rows: Array
    columns: Array
    effects: Array


class _Regression:
    """The triangular factor of the rows (1, u[k], x[k], y[k+1]), with x of order `most`."""

    def __init__(self, blocks: Iterable[Array], ny: int, nu: int, most: int, count: int) -> None:
        self._ny, self._nu, self.count = ny, nu, count
        width = self.columns(most) + ny
        self.factor = np.zeros((width, width))
        for rows in blocks:  # faster than NumPy's QR on so tall a matrix
            self.factor = np.triu(dgeqrt(min(width, 32), np.vstack([self.factor, rows]))[0][:width])
        self.factor *= np.where(np.diag(self.factor) < 0, -1.0, 1.0)[:, None]

    def columns(self, order: int) -> int:
        return 1 + order * (self._ny + self._nu)

    def gains(self, order: int) -> Array:
        """Return θ (ny, columns), on (1, u, x)."""
        n = self.columns(order)
        solved = np.linalg.lstsq(self.factor[:n, :n], self.factor[:n, -self._ny :], rcond=None)
        return np.asarray(solved[0].T, float)

    def noise_root(self, order: int) -> Array:
        """Return S (ny, ny), where S·Sᵀ is the residuals' covariance."""
        n = self.columns(order)
        left = self.factor[n:, -self._ny :]
        covariance = left.T @ left / (self.count - n) + 1e-14 * np.eye(self._ny)
        return np.asarray(np.linalg.cholesky(covariance), float)

    def aic(self, order: int) -> float:
        n, root = self.columns(order), self.noise_root(order)
        fit = 2 * np.log(np.diag(root)).sum() + self._ny * math.log(1 - n / self.count)
        return float(self.count * fit + 2 * self._ny * n)


def _regression(scaled: Sequence[Array], ny: int, most: int) -> _Regression:
    def blocks() -> Iterator[Array]:
        for samples in scaled:
            for start in range(0, len(samples) - most, _ROWS_AT_ONCE):
                y, u = np.hsplit(samples[start : start + _ROWS_AT_ONCE + most], [ny])
                x = stacked(y, u, most)
                yield np.hstack([np.ones((len(x) - 1, 1)), u[most - 1 : -1], x[:-1], y[most:]])

    count = sum(max(len(samples) - most, 0) for samples in scaled)
    return _Regression(blocks(), ny, scaled[0].shape[1] - ny, most, count)


def fit_outputs(halves: Sequence[Sequence[Array]], names: Sequence[str], longest: int) -> OutputFit:
    """Fit segments of rows (y, u), given in two halves. `names` are those of y, and `longest` the
    most states that the problem can hold.
    """
    ny, nu = len(names), halves[0][0].shape[1] - len(names)
    most = _highest_order([*halves[0], *halves[1]], ny, longest)
    one, other = (_regression(half, ny, most) for half in halves)
    whole = _Regression([one.factor, other.factor], ny, nu, most, one.count + other.count)
    regular = _highest_regular_order(whole, names, nu)
    order = min(range(1, min(math.ceil(_FITTED_SHARE * most), regular) + 1), key=whole.aic)
    # Draws of the same order would all miss what that order leaves out.
    higher = min(max(2 * order, _LEAST_ORDER), regular)
    n, root = whole.columns(higher), whole.noise_root(higher)
    apart = np.linalg.solve(root, one.gains(higher) - other.gains(higher)) @ whole.factor[:n, :n].T
    widening = max(1.0, float(np.linalg.norm(apart)) / math.sqrt(4 * apart.size))
    columns = _on_state_and_command(solve_triangular(whole.factor[:n, :n], np.eye(n)).T[1:], nu)
    return OutputFit(
        _on_state_and_command(
            np.pad(whole.gains(order), ((0, 0), (0, n - whole.columns(order)))), nu
        ),
        _on_state_and_command(whole.gains(higher), nu),
        root,
        widening * columns[None],
        _effects(whole, order, ny, nu),
    )


def _highest_order(scaled: Sequence[Array], ny: int, longest: int) -> int:
    """Return the highest order that fits the problem, and keeps enough of the samples."""
    lengths, width = np.array([len(each) for each in scaled]), scaled[0].shape[1]
    for order in range(_MOST_ORDER, 1, -1):
        usable = np.maximum(lengths - order, 0).sum()
        is_covered = usable >= max(_SAMPLES_PER_COLUMN * order * width, lengths.sum() / 2)
        size = stacked_size(order, ny, width - ny)
        if is_covered and size <= longest and (size <= _USUAL_STATES or order <= _SHORT_ORDER):
            return order
    if stacked_size(2, ny, width - ny) > longest:
        raise InputError("the horizon is too long for this many outputs and commands: shorten it")
    raise InputError("the recording has too few samples in a row: record with fewer breaks")


def _highest_regular_order(whole: _Regression, names: Sequence[str], nu: int) -> int:
    """Return the highest order at which no column follows from others, as without noise."""
    ny = len(names)
    left = np.diag(whole.factor)[1:-ny] / math.sqrt(whole.count)
    for i in np.flatnonzero(left[nu : nu + 2 * ny] < _REDUNDANT).tolist():
        raise InputError(
            f"{names[i % ny]} follows from the other outputs, as where a velocity is computed from "
            "a position. Name only what sensors measure, and no signal twice"
        )
    singular = np.flatnonzero(left < _SINGULAR)
    return max(int(singular[0] if len(singular) else len(left)) // (ny + nu), 1)


def _effects(whole: _Regression, order: int, ny: int, nu: int) -> Array:
    """Return Wald's χ² of each command's coefficients, in standard deviations above its mean."""
    n = whole.columns(order)
    inverse = solve_triangular(whole.factor[:n, :n], np.eye(n))
    gains, scores = np.linalg.solve(whole.noise_root(order), whole.gains(order)), []
    for j in range(nu):
        taps = [1 + j, *range(1 + nu + 2 * ny + j, n, ny + nu)]
        own = gains[:, taps]
        wald = np.trace(own @ np.linalg.solve(inverse[taps] @ inverse[taps].T, own.T))
        scores.append((wald - own.size) / math.sqrt(2 * own.size))
    return np.array(scores)


def _on_state_and_command(rows: Array, nu: int) -> Array:
    """Turn rows on (1, u, x) into rows on (x, u)."""
    return np.hstack([rows[:, 1 + nu :], rows[:, 1 : 1 + nu]])
