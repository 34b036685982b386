"""Upper confidence bounds on expected losses, for each kind of noise.

Rows are independent draws of one distribution. Each bound fails with probability at most `delta`.
"""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from ct_adapt.arrays import Array
from ct_adapt.sls.linalg import operator_norm, row_norms
from ct_adapt.sls.noise import Noise

RADIUS_TOLERANCE = 1 + 1e-5  # a row on the declared sphere may have been rounded outwards
_ROWS_AT_ONCE = 2048


class Loss:
    """f(w) = Σ‖D·w‖ over the matrices D in `terms`, which act on the last entries of a row."""

    def __init__(self, *terms: Array) -> None:
        self.terms = terms
        self._stacked = terms[0] if len(terms) == 1 else np.vstack(terms)
        self._starts = np.cumsum([0, *map(len, terms[:-1])])

    def each(self, w: Array) -> Array:
        """Return every term's norm, for one row or many."""
        outputs = w[..., -self._stacked.shape[1] :] @ self._stacked.T
        return np.sqrt(np.add.reduceat(outputs * outputs, self._starts, axis=-1))

    def values(self, rows: Array) -> Array:
        """Return f of each row."""
        starts = range(0, len(rows), _ROWS_AT_ONCE)
        return np.concatenate([self.each(rows[i : i + _ROWS_AT_ONCE]).sum(axis=1) for i in starts])

    def mean(self, rows: Array) -> float:
        """Return the mean of f over the rows."""
        return float(self.values(rows).mean())

    @cached_property
    def norms(self) -> list[float]:
        """The operator norm of each term."""
        return [operator_norm(term) for term in self.terms]

    @cached_property
    def lipschitz(self) -> float:
        """A Lipschitz constant of f."""
        return _joint_norm(self.terms, self.norms)

    def spread(self, noise: Noise) -> float:
        """Return a Lipschitz constant in units of the noise."""
        if noise.size is not None:
            return noise.size * self.lipschitz
        scaled = [noise.scaled(term) for term in self.terms]
        return _joint_norm(scaled, [operator_norm(term) for term in scaled])


def _joint_norm(terms: Sequence[Array], norms: Sequence[float]) -> float:
    """Bound Σ‖D·w‖ over unit w. By Cauchy-Schwarz its square is at most Σ‖D‖ · Σ‖D·w‖²/‖D‖.

    That is never above Σ‖D‖, and well below it where the terms peak in different directions.
    """
    weighed = [term / math.sqrt(norm) for term, norm in zip(terms, norms, strict=True) if norm]
    if len(weighed) < 2:
        return sum(norms)
    return math.sqrt(sum(norms)) * operator_norm(np.vstack(weighed))


def margin(noise: Noise, mean: float, spread: float, count: int, delta: float) -> float:
    """Return how far E f may exceed the `mean` of `count` rows, for an f chosen without them.

    f ≥ 0 has f(0) = 0 and the Lipschitz constant `spread` in units of the noise. Then
    E exp(λ(Ef − f)) ≤ exp(λ²·spread²/2) for λ ≥ 0: by Gaussian concentration or, for any tails,
    since f ≥ 0 and E f² ≤ spread². Bounded noise has f in [0, spread], and Chernoff's bound.
    """
    if noise.kind != "bounded" or spread == 0:
        return spread * math.sqrt(2 * math.log(1 / delta) / count)
    return max(bounded_mean_limit(mean, spread * RADIUS_TOLERANCE, count, delta) - mean, 0.0)


def covered_cap(confidence: float, count: int, delta: float) -> float:
    """Return the C for which E min(f, C) is within `confidence` above f's mean on `count` rows.

    That holds for any tails and for all C at once, by the one-sided DKW inequality.
    """
    return confidence / math.sqrt(math.log(1 / delta) / (2 * count))


def bounded_mean_limit(mean: float, ceiling: float, count: int, delta: float) -> float:
    """Return Chernoff's upper bound on E f, from the mean of `count` values in [0, ceiling]."""
    observed, budget = min(mean / ceiling, 1.0), math.log(1 / delta) / count
    low, high = observed, 1.0
    while high - low > 1e-9 * high:
        middle = (low + high) / 2
        low, high = (low, middle) if _divergence(observed, middle) > budget else (middle, high)
    return high * ceiling


def _divergence(p: float, q: float) -> float:
    """Return the Kullback-Leibler divergence between two coins."""
    return (p * math.log(p / q) if p else 0.0) + (1 - p) * math.log((1 - p) / (1 - q))


def uniform_margin(noise: Noise, loss: Loss, rows: Array, mean: float, delta: float) -> float:
    """Return what `margin` does, but for every loss at once: this one may have seen the rows."""
    if noise.kind != "gaussian":
        # ‖Dw‖ is √(π/2) times the mean of |gᵀDw| over standard normal g, and E‖Dᵀg‖ ≤ ‖D‖_F.
        size = sum(float(np.linalg.norm(term)) for term in loss.terms)
        return math.sqrt(math.pi / 2) * size * _projection_error(noise, len(rows), delta)
    # (E‖Dw‖)² ≤ ‖DΣ^½‖_F² + ‖Dμ‖², and only the true mean μ is unknown.
    error, bound = _mean_error(rows, delta), 0.0
    for term, norm, bias in zip(loss.terms, loss.norms, loss.each(rows.mean(axis=0)), strict=True):
        scatter = np.linalg.norm(noise.scaled(term))
        bound += math.hypot(scatter, bias + noise.spread(term, norm) * error)
    return max(bound - mean, 0.0)


def norm_bound(noise: Noise, rows: Array, delta: float) -> float:
    """Return an upper bound on E‖w‖."""
    mean = float(row_norms(rows).mean())
    return mean + margin(noise, mean, noise.largest, len(rows), delta)


def gaussian_projection_limit(noise: Noise, rows: Array, delta: float) -> float:
    """Return an upper bound on E(vᵀ(w − c))₊ for every unit v at once, c being the rows' mean.

    vᵀ(w − c) is normal, and E(·)₊ grows with its mean and with its standard deviation.
    """
    z = _mean_error(rows, delta)
    density = math.exp(-z * z / 2) / math.sqrt(2 * math.pi)
    return noise.largest * (density + z * math.erfc(-z / math.sqrt(2)) / 2)


def _mean_error(rows: Array, delta: float) -> float:
    """Bound the error of Gaussian rows' mean, whitened: a standard normal vector over √n."""
    return (math.sqrt(rows.shape[1]) + math.sqrt(2 * math.log(1 / delta))) / math.sqrt(len(rows))


def _projection_error(noise: Noise, count: int, delta: float) -> float:
    """Bound Z, the largest excess over unit v of E|vᵀw| over its mean on the rows.

    With E‖w‖² ≤ r², symmetrisation and contraction give E Z ≤ 2r/√n. Redrawing a row as w′ lowers
    Z by at most ‖w′‖/n, so P(Z > EZ + t) ≤ exp(−nt²/4r²) (exponential Efron-Stein inequality).
    """
    reach = noise.largest * RADIUS_TOLERANCE
    return 2 * reach * (1 + math.sqrt(math.log(1 / delta))) / math.sqrt(count)
