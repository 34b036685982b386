"""A reference through timed waypoints, which a new set of them may replace at any time."""

import numpy as np
from numpy.typing import ArrayLike

from ct_adapt.arrays import Array, finite_array
from ct_adapt.control.tracking.references import Reference
from ct_adapt.errors import InputError
from ct_adapt.jit import jit

MAX_WAYPOINTS = 20_000


class Trajectory(Reference):
    """[positions; velocities] along cubic pieces, at rest before the first knot and after the last.

    position: (joints,), held until there are waypoints.
    top_speed: (joints,); waypoints that ask for more are refused.
    blend: seconds given to join new waypoints, and to stop.
    lag: of the velocities, in seconds; see `velocity_lag`.
    """

    def __init__(self, position: Array, top_speed: Array, blend: float, lag: float = 0.0) -> None:
        self._top_speed, self._blend, self._lag = top_speed, blend, lag
        self.hold(position)
        self.at(0.0)  # compiles, or loads

    def hold(self, position: Array) -> None:
        """Drop the waypoints, and want this position at once."""
        self._knots = (np.zeros(1), np.array([position], float), np.zeros((1, len(position))))

    def stop(self, t: float) -> None:
        """Drop the waypoints, and come to rest from the motion at t seconds."""
        position, velocity = _on_pieces(*self._knots, 0.0, t).reshape(2, -1)
        self.follow(t, [t + self._blend], [position + velocity * self._blend / 2])

    def follow(
        self, t: float, times: ArrayLike, positions: ArrayLike, velocities: ArrayLike | None = None
    ) -> None:
        """Go on from the motion at t seconds through the positions (n, joints) at the times (n,).

        Waypoints due within the blend are passed over. Without velocities, no piece overshoots.
        """
        due = finite_array("the waypoints' times", times, (None,))
        shape = (len(due), len(self._top_speed))
        places = finite_array("the waypoints' positions", positions, shape)
        if not 0 < len(due) <= MAX_WAYPOINTS:
            raise InputError(f"it must have 1 to {MAX_WAYPOINTS:,} waypoints, not {len(due):,}")
        if (np.diff(due) < 1e-6).any():
            raise InputError("the waypoints' times must increase")
        if due[-1] < t - self._blend:
            raise InputError(f"it ended {t - due[-1]:.3g} s ago")
        due[-1] = max(due[-1], t + self._blend)
        kept = due >= t + self._blend
        position, velocity = _on_pieces(*self._knots, 0.0, t).reshape(2, -1)
        due, places = np.append(t, due[kept]), np.vstack([position, places[kept]])
        slopes = np.diff(places, axis=0) / np.diff(due)[:, None]
        if velocities is None:
            between = _gentle_slopes(slopes[:-1], slopes[1:])
        else:
            between = finite_array("the waypoints' velocities", velocities, shape)[kept][:-1]
        speeds = np.vstack([velocity, between, np.zeros_like(velocity)])
        midway = 1.5 * slopes - (speeds[:-1] + speeds[1:]) / 4
        fastest = np.abs(np.vstack([midway, between])).max(axis=0)
        if (fastest > self._top_speed).any():
            joint = int((fastest / self._top_speed).argmax())
            raise InputError(
                f"joint {joint + 1} would reach a speed of {fastest[joint]:.3g}, and the model "
                f"covers {self._top_speed[joint]:.3g}"
            )
        self._knots = (due, places, speeds)

    def at(self, t: float) -> Array:
        """Return the positions and velocities."""
        return _on_pieces(*self._knots, self._lag, t)


def _gentle_slopes(before: Array, after: Array) -> Array:
    """Return the harmonic mean of two slopes of one sign, and else zero (Fritsch and Butland)."""
    agree = before * after > 0
    return np.where(agree, 2 * before * after / np.where(agree, before + after, 1.0), 0.0)


@jit()
def _on_pieces(times: Array, positions: Array, velocities: Array, lag: float, t: float) -> Array:
    joints = positions.shape[1]
    state = np.zeros(2 * joints)
    i = int(np.searchsorted(times, t, side="right")) - 1
    for j in range(joints):
        if not 0 <= i < times.size - 1:
            state[j] = positions[max(i, 0), j]
            continue
        span, s = times[i + 1] - times[i], t - times[i]
        first, slope = velocities[i, j], (positions[i + 1, j] - positions[i, j]) / span
        square = (3 * slope - 2 * first - velocities[i + 1, j]) / span
        cube = (first + velocities[i + 1, j] - 2 * slope) / span**2
        state[j] = positions[i, j] + s * (first + s * (square + s * cube))
        state[joints + j] = first + (s - lag) * (2 * square + 3 * (s - lag) * cube)
    return state
