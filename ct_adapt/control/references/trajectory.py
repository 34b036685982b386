"""A reference through timed waypoints, which a new set of them may replace at any time."""

import numpy as np
from numpy.typing import ArrayLike

from ct_adapt.arrays import Array, finite_array
from ct_adapt.control.envelope import Envelope
from ct_adapt.control.references.cubics import Knots, monotone_velocities
from ct_adapt.control.references.motion import Motion
from ct_adapt.control.references.set_point import Limits
from ct_adapt.errors import InputError
from ct_adapt.samples.wrap import whole_turns
from ct_adapt.sls.linear import velocity_lag
from ct_adapt.sls.problem import Problem

MAX_WAYPOINTS = 20_000
MAX_LEAD = 60.0  # s; a start that is further ahead was stamped on another clock
MAX_DURATION = 86_400.0  # s
_SHORTEST_PIECE = 1e-4  # s; stamps since 1970 resolve 0.2 µs
_SLACK = 1e-3  # share by which rounding may take a speed or an acceleration past its limit


class Trajectory(Motion):
    """The joints' positions along cubic pieces. Until there are waypoints, the robot stays put."""

    def __init__(self, problem: Problem, envelope: Envelope, limits: Limits) -> None:
        robot, joints = problem.robot, problem.command_size
        self._size, self._is_angle = robot.state_size, robot.is_angle[:joints]
        self._envelope, self._limits = envelope, Limits(*(limit[:joints] for limit in limits))
        self._lag = velocity_lag(problem) if len(robot.velocities) else 0.0
        self._blend = envelope.ease_time  # s that a first waypoint is given, at the least
        gentle = envelope.ease_rate[:joints] / envelope.ease_time
        declared = self._limits.acceleration
        self._braking = np.where(np.isfinite(declared), declared, gentle)
        self.start(0.0, np.zeros(self._size))
        self.at(0.0)  # compiles, or loads

    def start(self, t: float, state: Array) -> None:
        """Drop the waypoints, and hold the measured position."""
        position = state[: len(self._is_angle)]
        self._knots, self._now, self.problem = Knots.single(t, position, 0 * position), t, ""

    def resume(self, t: float, state: Array, may_restart: bool) -> None:
        """Hold the measured position. A trajectory is never taken up again."""
        was_under_way = self._now < self._knots.times[-1]
        self.start(t, state)
        if was_under_way:
            self.problem = "an outage interrupted the trajectory, which was given up"

    def advance(self, t: float) -> Array:
        """Note the time, and return the reference."""
        self._now = t
        return self.at(t)

    def at(self, t: float) -> Array:
        """Return the positions, and the velocities if they are states."""
        return self._knots.at(t, self._lag)[: self._size]

    def destination(self, state: Array) -> Array:
        """Return where the robot is."""
        return self._envelope.at_rest(state, state)

    def stop(self) -> None:
        """Drop the waypoints, and brake."""
        self._knots, self.problem = self._braked(self._knot_at(self._now)), ""

    def follow(
        self,
        stamp: float | None,
        times: ArrayLike,
        positions: ArrayLike,
        velocities: ArrayLike | None = None,
    ) -> None:
        """Go through the positions (n, joints), at the times (n,) in seconds after `stamp`.

        Until the stamp, the present motion goes on; None stands for now. If the waypoints are
        refused, with an InputError, it goes on for good.
        """
        stamp = self._now if stamp is None else stamp
        due = stamp + finite_array("the waypoints' times", times, (None,))
        self._check_times(stamp, due)
        shape = (len(due), len(self._is_angle))
        places = finite_array("the waypoints' positions", positions, shape)
        if velocities is not None:
            velocities = finite_array("the waypoints' velocities", velocities, shape)
        first = self._knot_at(max(stamp, self._now))
        joined = min(np.searchsorted(due, first.times[0]), len(due) - 1)
        places -= whole_turns(places[joined] - first.positions[0]) * self._is_angle
        self._check_positions(places.min(axis=0), places.max(axis=0), first.positions[0])

        braked = self._braked(first)
        knots = self._joined(first, due, places, velocities)
        if self._overshoots(knots, braked, velocities is not None) or self._too_fast(knots):
            knots = self._joined(braked, due, places, velocities)
        lowest, highest, *_ = knots.extremes()
        self._check_positions(lowest, highest, first.positions[0])
        if cause := self._too_fast(knots):
            raise InputError(cause)
        earlier = self._knots.part(self._knots.times < first.times[0] - _SHORTEST_PIECE)
        past = max(int(np.searchsorted(earlier.times, self._now)) - 1, 0)
        self._knots, self.problem = earlier.part(slice(past, None)).then(knots), ""

    def _knot_at(self, t: float) -> Knots:
        return Knots.single(t, *self._knots.at(t).reshape(2, -1))

    def _braked(self, first: Knots) -> Knots:
        """Return the knots along which each joint brakes at a constant rate, inside its limits."""
        (t,), (position,), (velocity,) = first
        room = np.where(
            velocity > 0, self._limits.highest - position, position - self._limits.lowest
        )
        speed = np.abs(velocity)
        stops = np.minimum(speed / self._braking, 2 * np.maximum(room, 0.0) / (speed + 1e-300))
        stops = np.maximum(np.floor(stops / _SHORTEST_PIECE), 1) * _SHORTEST_PIECE
        times = np.unique([0.0, *stops[speed > 0]])
        braking = np.minimum(times[:, None], stops)
        share_left = 1 - braking / stops
        positions = position + velocity * braking * (1 + share_left) / 2
        return Knots(t + times, positions, velocity * share_left)

    def _joined(self, start: Knots, due: Array, places: Array, speeds: Array | None) -> Knots:
        """Return the start and then the waypoints, without those that are due too soon after it."""
        earliest = start.times[-1] + self._blend
        due = np.append(due[:-1], max(due[-1], earliest))
        kept = due >= earliest
        if speeds is None:
            times = np.append(start.times[-1], due[kept])
            speeds = monotone_velocities(times, np.vstack([start.positions[-1], places[kept]]))[1:]
        else:
            speeds = speeds[kept]
        speeds[-1] = 0.0
        return start.then(Knots(due[kept], places[kept], speeds))

    def _overshoots(self, knots: Knots, braked: Knots, has_velocities: bool) -> bool:
        """Return True if the first piece goes further than its waypoint and braking would.

        A waypoint's own velocity may ask for a swing, so what it causes from rest is allowed too.
        """
        ends = np.vstack([knots.positions[:2], braked.positions[-1]])
        if has_velocities:
            from_rest = Knots.single(knots.times[0], ends[0], 0 * ends[0])
            ends = np.vstack([ends, *from_rest.then(knots.part(slice(1, 2))).extremes()[:2]])
        lowest, highest, *_ = knots.part(slice(2)).extremes()
        return bool(
            ((lowest < ends.min(axis=0) - 1e-6) | (highest > ends.max(axis=0) + 1e-6)).any()
        )

    def _too_fast(self, knots: Knots) -> str:
        """Name a limit on speed or acceleration that the knots pass, if there is one."""
        _, _, speed, acceleration = knots.extremes()
        for name, top, limit in (
            ("a speed", speed, self._limits.rate),
            ("an acceleration", acceleration, self._limits.acceleration),
        ):
            for j in np.flatnonzero(top > limit * (1 + _SLACK)):
                return f"joint {j + 1} would reach {name} of {top[j]:.3g}, over {limit[j]:.3g}"
        return ""

    def _check_times(self, stamp: float, due: Array) -> None:
        if not 0 < len(due) <= MAX_WAYPOINTS:
            raise InputError(f"it must have 1 to {MAX_WAYPOINTS:,} waypoints, not {len(due):,}")
        if stamp > self._now + MAX_LEAD:
            raise InputError(
                f"it starts in {stamp - self._now:.3g} s: stamp it on the states' clock, or with 0"
            )
        if due[-1] < self._now - self._blend:
            raise InputError(f"it ended {self._now - due[-1]:.3g} s ago, by the states' clock")
        if due[-1] > stamp + MAX_DURATION:
            raise InputError(f"it must last at most {MAX_DURATION:g} s")
        if (np.diff(due) < 1e-6).any():
            raise InputError("the waypoints' times must increase")

    def _check_positions(self, lowest: Array, highest: Array, start: Array) -> None:
        """Refuse to pass a limit. A joint that starts beyond one may come back."""
        low, high = self._limits.lowest, self._limits.highest
        is_low = lowest < np.minimum(low, start) - 1e-6
        for j in np.flatnonzero(is_low | (highest > np.maximum(high, start) + 1e-6)):
            raise InputError(
                f"joint {j + 1} would reach {lowest[j] if is_low[j] else highest[j]:.4g}, outside "
                f"its limits of {low[j]:.4g} to {high[j]:.4g}"
            )
