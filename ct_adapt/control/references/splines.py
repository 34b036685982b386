"""Joint positions as cubic and quintic pieces between knots."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ct_adapt.arrays import Array
from ct_adapt.jit import inner, jit

_TERMS = 6  # of a quintic
_BISECTIONS = 24  # an extreme is flat, so its value is then exact to rounding


class Extremes(NamedTuple):
    """Each joint's lowest and highest position, top speed and top acceleration (joints,)."""

    lowest: Array
    highest: Array
    speed: Array
    acceleration: Array


class Spline(NamedTuple):
    """From times[i] until the next time, the position is Σₖ terms[i, :, k]·(t − times[i])ᵏ.

    times: (n,), increasing. terms: (n, joints, 6). The last piece is constant.
    """

    times: Array
    terms: Array

    def at(self, t: float, lag: float = 0.0) -> Array:
        """Return (3, joints): the positions at t, and velocities and accelerations at t − lag."""
        return _on_pieces(self.times, self.terms, lag, t)

    def extremes(self) -> Extremes:
        """Return the extremes between the first time and the last."""
        return Extremes(*_extremes(self.times, self.terms))

    def then(self, later: "Spline", now: float) -> "Spline":
        """Return this spline from the piece before `now`, and the later one from its start."""
        end = int(np.searchsorted(self.times, later.times[0]))
        kept = slice(max(int(np.searchsorted(self.times[:end], now)) - 1, 0), end)
        return Spline(*(np.concatenate([a[kept], b]) for a, b in zip(self, later, strict=True)))


class Knots(NamedTuple):
    """Times (n,) that increase, with positions, velocities and accelerations (n, joints).

    A piece is quintic if both its knots have accelerations, and cubic if either has NaN there.
    """

    times: Array
    positions: Array
    velocities: Array
    accelerations: Array

    @classmethod
    def single(cls, t: float, position: Array, velocity: Array, acceleration: Array) -> "Knots":
        """Return one knot."""
        return cls(np.array([t], float), *np.array([[position], [velocity], [acceleration]]))

    def part(self, kept: NDArray[np.bool_] | slice) -> "Knots":
        """Return the knots that a mask or a slice keeps."""
        return Knots(*(values[kept] for values in self))

    def then(self, later: "Knots") -> "Knots":
        """Return these knots, followed by the later ones."""
        return Knots(*map(np.concatenate, zip(self, later, strict=True)))

    def cubic(self) -> "Knots":
        """Return the knots without their accelerations."""
        return self._replace(accelerations=np.full_like(self.positions, np.nan))

    def spline(self) -> Spline:
        """Return the Hermite spline through the knots."""
        times, *values = (np.ascontiguousarray(each, float) for each in self)
        return Spline(times, _hermite(times, *values))


def monotone_velocities(times: Array, positions: Array) -> Array:
    """Return velocities (n, joints), zero at both ends, under which no cubic piece overshoots.

    Each is the harmonic mean of the two slopes beside it, or zero at a turn (Fritsch and Butland).
    """
    slopes = np.diff(positions, axis=0) / np.diff(times)[:, None]
    before, after = slopes[:-1], slopes[1:]
    agree = before * after > 0
    means = np.where(agree, 2 * before * after / np.where(agree, before + after, 1.0), 0.0)
    return np.pad(means, ((1, 1), (0, 0)))


@jit()
def _hermite(times: Array, positions: Array, velocities: Array, accelerations: Array) -> Array:
    terms = np.zeros((*positions.shape, _TERMS))
    for j in range(positions.shape[1]):
        terms[-1, j, 0] = positions[-1, j]
        for i in range(times.size - 1):
            span, piece = times[i + 1] - times[i], terms[i, j]
            slope = (positions[i + 1, j] - positions[i, j]) / span
            v0, v1 = velocities[i, j], velocities[i + 1, j]
            a0, a1 = accelerations[i, j] * span, accelerations[i + 1, j] * span
            piece[0], piece[1] = positions[i, j], v0
            if np.isnan(a0 + a1):
                piece[2] = (3 * slope - 2 * v0 - v1) / span
                piece[3] = (v0 + v1 - 2 * slope) / span**2
            else:
                piece[2] = a0 / (2 * span)
                piece[3] = (10 * slope - 6 * v0 - 4 * v1 - 1.5 * a0 + 0.5 * a1) / span**2
                piece[4] = (-15 * slope + 8 * v0 + 7 * v1 + 1.5 * a0 - a1) / span**3
                piece[5] = (6 * slope - 3 * v0 - 3 * v1 - 0.5 * a0 + 0.5 * a1) / span**4
    return terms


@jit()
def _on_pieces(times: Array, terms: Array, lag: float, t: float) -> Array:
    values = np.empty((3, terms.shape[1]))
    for order in range(3):
        when = t - lag if order else t
        i = max(int(np.searchsorted(times, when, side="right")) - 1, 0)
        for j in range(terms.shape[1]):
            values[order, j] = _derivative(terms[i, j], order, max(when - times[i], 0.0))
    return values


@jit()
def _extremes(times: Array, terms: Array) -> Array:
    """Each derivative is monotone between the roots of the next, which brackets its own roots."""
    found = np.zeros((4, terms.shape[1]))
    turns, roots = np.empty(_TERMS + 1), np.empty(_TERMS + 1)
    for j in range(terms.shape[1]):
        found[0, j] = found[1, j] = terms[-1, j, 0]
        for i in range(times.size - 1):
            piece, span = terms[i, j], times[i + 1] - times[i]
            turns[0], turns[1], count = 0.0, span, 2
            for order in range(_TERMS - 2, -1, -1):
                roots[0], root_count, before = 0.0, 1, 0.0
                for k in range(count):
                    value = _derivative(piece, order, turns[k])
                    size = np.inf if np.isnan(value) else abs(value)
                    if order == 0:
                        found[0, j], found[1, j] = min(found[0, j], value), max(found[1, j], value)
                    elif order <= 2:
                        found[1 + order, j] = max(found[1 + order, j], size)
                    if order and k and (before < 0) != (value < 0):
                        roots[root_count] = _root(piece, order, turns[k - 1], turns[k], before < 0)
                        root_count += 1
                    before = value
                roots[root_count] = span
                turns, roots, count = roots, turns, root_count + 1
    return found


@inner(lean=True)
def _root(piece: Array, order: int, low: float, high: float, rises: bool) -> float:
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        if (_derivative(piece, order, middle) < 0) == rises:
            low = middle
        else:
            high = middle
    return (low + high) / 2


@inner(lean=True)
def _derivative(piece: Array, order: int, s: float) -> float:
    value = 0.0
    for power in range(_TERMS - 1, order - 1, -1):
        factor = 1
        for k in range(order):
            factor *= power - k
        value = value * s + factor * piece[power]
    return value
