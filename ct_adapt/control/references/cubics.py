"""Joint positions as cubic pieces between knots."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ct_adapt.arrays import Array
from ct_adapt.jit import jit


class Knots(NamedTuple):
    """Times (n,) that increase, with positions and velocities (n, joints). The last is at rest."""

    times: Array
    positions: Array
    velocities: Array

    @classmethod
    def single(cls, t: float, position: Array, velocity: Array) -> "Knots":
        """Return one knot."""
        return cls(np.array([t], float), np.array([position]), np.array([velocity]))

    def part(self, kept: NDArray[np.bool_] | slice) -> "Knots":
        """Return the knots that a mask or a slice keeps."""
        return Knots(*(values[kept] for values in self))

    def then(self, later: "Knots") -> "Knots":
        """Return these knots, followed by the later ones."""
        return Knots(*map(np.concatenate, zip(self, later, strict=True)))

    def at(self, t: float, lag: float = 0.0) -> Array:
        """Return [positions at t; velocities at t − lag]."""
        return _on_pieces(*self, lag, t)

    def extremes(self) -> tuple[Array, Array, Array, Array]:
        """Return each joint's lowest and highest position, top speed and top acceleration."""
        spans, starts, first = (
            np.diff(self.times)[:, None],
            self.positions[:-1],
            self.velocities[:-1],
        )
        slopes = np.diff(self.positions, axis=0) / spans
        square = (3 * slopes - 2 * first - self.velocities[1:]) / spans
        cube = (first + self.velocities[1:] - 2 * slopes) / spans**2
        with np.errstate(divide="ignore", invalid="ignore"):
            # The roots of the velocity, in the form that holds as `cube` goes to 0.
            root = -square - np.copysign(np.sqrt(square**2 - 3 * cube * first), square)
            inner = np.nan_to_num([root / (3 * cube), first / root, -square / (3 * cube)])
        s = np.clip([*inner, 0 * cube, 0 * cube + spans], 0.0, spans)
        positions = starts + s * (first + s * (square + s * cube))
        speeds = np.abs(first + s * (2 * square + 3 * s * cube))
        accelerations = np.abs(2 * square + 6 * s * cube)
        tops = (values.max(axis=(0, 1)) for values in (positions, speeds, accelerations))
        return positions.min(axis=(0, 1)), next(tops), next(tops), next(tops)


def monotone_velocities(times: Array, positions: Array) -> Array:
    """Return velocities (n, joints), zero at both ends, under which no piece overshoots.

    Each is the harmonic mean of the two slopes beside it, or zero at a turn (Fritsch and Butland).
    """
    slopes = np.diff(positions, axis=0) / np.diff(times)[:, None]
    before, after = slopes[:-1], slopes[1:]
    agree = before * after > 0
    means = np.where(agree, 2 * before * after / np.where(agree, before + after, 1.0), 0.0)
    return np.pad(means, ((1, 1), (0, 0)))


@jit()
def _on_pieces(times: Array, positions: Array, velocities: Array, lag: float, t: float) -> Array:
    joints = positions.shape[1]
    state = np.empty(2 * joints)
    for j in range(joints):
        state[j] = _on_piece(times, positions[:, j], velocities[:, j], t)[0]
        state[joints + j] = _on_piece(times, positions[:, j], velocities[:, j], t - lag)[1]
    return state


@jit()
def _on_piece(times: Array, positions: Array, velocities: Array, t: float) -> tuple[float, float]:
    i = int(np.searchsorted(times, t, side="right")) - 1
    if not 0 <= i < times.size - 1:
        return positions[max(i, 0)], velocities[max(i, 0)]
    span, s, first = times[i + 1] - times[i], t - times[i], velocities[i]
    slope = (positions[i + 1] - positions[i]) / span
    square = (3 * slope - 2 * first - velocities[i + 1]) / span
    cube = (first + velocities[i + 1] - 2 * slope) / span**2
    position = positions[i] + s * (first + s * (square + s * cube))
    return position, first + s * (2 * square + 3 * s * cube)
