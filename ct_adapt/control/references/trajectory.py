"""A reference through timed waypoints, which a new set of them may replace at any time."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ct_adapt.arrays import Array, finite_array
from ct_adapt.control.envelope import Envelope
from ct_adapt.control.references.motion import Motion
from ct_adapt.control.references.set_point import Limits
from ct_adapt.control.references.splines import Extremes, Knots, Spline, monotone_velocities
from ct_adapt.errors import InputError
from ct_adapt.samples.wrap import whole_turns
from ct_adapt.sls.linear import velocity_lag
from ct_adapt.sls.problem import Problem

MAX_WAYPOINTS = 20_000
MAX_LEAD = 60.0  # s; a start that is further ahead was stamped on another clock
MAX_DURATION = 86_400.0  # s
LONGEST_STALL = 1.0  # s for which reading a long trajectory may hold up the states
PLANNERS_SPACING = 0.25  # s; MoveIt's waypoints are 0.1 s apart
SLOWDOWNS = (1.02, 1.1, 1.3)
_SHORTEST_PIECE = 1e-4  # s; stamps since 1970 resolve 0.2 µs
_SLACK = 1e-3  # share by which rounding may take a speed or an acceleration past its limit


@dataclass
class Plan:
    """A checked trajectory. It starts at `stamp`, and lasts `slowdown` times as long as asked."""

    spline: Spline
    stamp: float
    slowdown: float = 1.0

    @property
    def end(self) -> float:
        """The time of the last waypoint."""
        return float(self.spline.times[-1])


class Trajectory(Motion):
    """The joints' positions along a spline. Until there are waypoints, the robot stays put.

    `plan` is the trajectory that was last taken, or None once that has been dropped.
    """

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
        self._spline.extremes()

    def start(self, t: float, state: Array) -> None:
        """Drop the waypoints, and hold the measured position."""
        position = state[: len(self._is_angle)]
        self._spline = Knots.single(t, position, 0 * position, 0 * position).spline()
        self._now, self.problem = t, ""
        self.plan: Plan | None = None

    def resume(self, t: float, state: Array, may_restart: bool) -> None:
        """Hold the measured position. A trajectory that had begun is never taken up again."""
        was_under_way, plan, gap = self._now < self._spline.times[-1], self.plan, t - self._now
        position, velocity, _ = self._spline.at(self._now)
        joints, was_to_begin = len(position), plan is not None and plan.stamp == self._now
        is_near = np.abs(state[:joints] - position) <= self._envelope.harmless_step[:joints]
        self.start(t, state)
        if (
            plan
            and was_to_begin
            and 0 < gap <= LONGEST_STALL
            and is_near.all()
            and not velocity.any()
        ):
            plan.spline, plan.stamp = plan.spline._replace(times=plan.spline.times + gap), t
            self.take(plan)
        elif was_under_way:
            self.problem = "an outage interrupted the trajectory, which was given up"

    def advance(self, t: float) -> Array:
        """Note the time, and return the reference."""
        self._now = t
        return self.at(t)

    def at(self, t: float) -> Array:
        """Return the positions, and the velocities if they are states."""
        return self._spline.at(t, self._lag).ravel()[: self._size]

    def destination(self, state: Array) -> Array:
        """Return where the robot is."""
        return self._envelope.at_rest(state, state)

    def stop(self) -> None:
        """Drop the waypoints, and brake."""
        self._switch(self._braked(self._knot_at(self._now)).spline())

    def follow(
        self,
        stamp: float | None,
        times: ArrayLike,
        positions: ArrayLike,
        velocities: ArrayLike | None = None,
        accelerations: ArrayLike | None = None,
    ) -> None:
        """Go through the positions (n, joints), at the times (n,) in seconds after `stamp`.

        Until the stamp, the present motion goes on; None stands for now. If the waypoints are
        refused, with an InputError, it goes on for good.
        """
        self.take(self.planned(stamp, times, positions, velocities, accelerations))

    def planned(
        self,
        stamp: float | None,
        times: ArrayLike,
        positions: ArrayLike,
        velocities: ArrayLike | None = None,
        accelerations: ArrayLike | None = None,
    ) -> Plan:
        """Check what `follow` would do, and change nothing. `take` it before the next sample."""
        stamp = self._now if stamp is None else stamp
        first = self._knot_at(max(stamp, self._now))
        waypoints = self._waypoints(first, stamp, times, positions, velocities, accelerations)
        braked, refusals = self._braked(first), []
        for slowdown, variant in self._variants(stamp, waypoints):
            try:
                return Plan(self._fitted(first, braked, variant), stamp, slowdown)
            except InputError as error:
                refusals.append(error)
        raise refusals[0]

    def take(self, plan: Plan) -> None:
        """Follow a plan."""
        self._switch(plan.spline)
        self.plan = plan

    def _switch(self, spline: Spline) -> None:
        self._spline, self.plan, self.problem = self._present().then(spline, self._now), None, ""

    def _present(self) -> Spline:
        """Return what the reference does if nothing more comes."""
        return self._spline

    def _knot_at(self, t: float) -> Knots:
        return Knots.single(t, *self._present().at(t))

    def _waypoints(
        self, first: Knots, stamp: float, times: ArrayLike, *values: ArrayLike | None
    ) -> Knots:
        """Return the checked waypoints, with NaN for velocities and accelerations not given."""
        due = stamp + finite_array("the waypoints' times", times, (None,))
        self._check_times(stamp, due)
        shape = (len(due), len(self._is_angle))
        places, speeds, accelerations = (
            np.full(shape, math.nan)
            if given is None
            else finite_array(f"the waypoints' {name}", given, shape)
            for name, given in zip(Knots._fields[1:], values, strict=True)
        )
        joined = min(np.searchsorted(due, first.times[0]), len(due) - 1)
        places -= whole_turns(places[joined] - first.positions[0]) * self._is_angle
        self._check_positions(places.min(axis=0), places.max(axis=0), first.positions[0])
        waypoints = Knots(due, places, speeds, accelerations)
        if values[1] is None:
            return waypoints.cubic()
        speeds[-1] = 0.0
        return waypoints

    def _variants(self, stamp: float, waypoints: Knots) -> Iterator[tuple[float, Knots]]:
        """Yield the waypoints as given, and then what may stand in for them, with its slowdown.

        A planner's waypoints may ride on a limit, which any spline through them then passes.
        """
        yield 1.0, waypoints
        times, positions, velocities, accelerations = waypoints
        if not np.isnan(accelerations[0, 0]):
            yield 1.0, waypoints.cubic()
        spans = np.diff(times)[:, None]
        if not 0 < spans.max(initial=0.0) <= PLANNERS_SPACING:
            return
        speeds = np.abs(np.vstack([velocities, np.diff(positions, axis=0) / spans]))
        changes = np.abs(np.diff(velocities, axis=0) / spans)
        if (speeds <= self._limits.rate * (1 + _SLACK)).all() and (
            changes <= self._limits.acceleration * (1 + _SLACK)
        ).all():
            start = max(stamp, self._now)
            for factor in SLOWDOWNS:
                slower = start + (times - start) * factor
                yield (
                    factor,
                    waypoints._replace(times=slower, velocities=velocities / factor).cubic(),
                )

    def _fitted(self, first: Knots, braked: Knots, waypoints: Knots) -> Spline:
        """Return the most faithful spline from `first` that keeps to the limits, or refuse."""
        for knots in self._joins(first, braked, waypoints):
            spline = knots.spline()
            extremes = spline.extremes()
            if not (cause := self._too_fast(extremes)):
                break
        self._check_positions(extremes.lowest, extremes.highest, first.positions[0])
        if cause:
            raise InputError(cause)
        return spline

    def _joins(self, first: Knots, braked: Knots, waypoints: Knots) -> Iterator[Knots]:
        if faded := self._faded_in(first, waypoints):
            yield faded
        knots = self._joined(first, waypoints)
        if not self._overshoots(knots, braked, not np.isnan(waypoints.velocities[0, 0])):
            yield knots
        yield self._joined(braked, waypoints)

    def _faded_in(self, first: Knots, waypoints: Knots) -> Knots | None:
        """Return all waypoints still to come, plus the present offset from them, which fades.

        That keeps a planner's path. It needs waypoints that pass close to the reference now.
        """
        now, times = first.times[0], waypoints.times
        before, end = np.searchsorted(times, [now + _SHORTEST_PIECE, now + self._blend])
        if not before or end == len(times) or np.isnan(waypoints.velocities[0, 0]):
            return None
        on_path = Knots.single(now, *waypoints.part(slice(before - 1, before + 1)).spline().at(now))
        offset, drift = first.positions - on_path.positions, first.velocities - on_path.velocities
        harmless = self._envelope.harmless_step[: len(self._is_angle)]
        if (np.abs(offset) + np.abs(drift) * (times[end] - now) / 2 > harmless).any():
            return None
        ends = (np.vstack([value, 0 * value]) for value in (offset, drift, drift))
        fade = Knots(np.array([now, times[end]]), *ends).cubic().spline()
        early = on_path.then(waypoints.part(slice(before, end)))
        offsets = np.stack([fade.at(t) for t in early.times], axis=1)
        early = Knots(early.times, *(np.array(early[1:]) + offsets))
        return early.then(waypoints.part(slice(end, None)))

    def _braked(self, first: Knots) -> Knots:
        """Return the knots along which each joint brakes at a constant rate, inside its limits."""
        (t,), (position,), (velocity,), _ = first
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
        accelerations = np.full_like(positions, math.nan)
        accelerations[-1] = 0.0
        return Knots(t + times, positions, velocity * share_left, accelerations)

    def _joined(self, start: Knots, waypoints: Knots) -> Knots:
        """Return the start and then the waypoints, without those that are due too soon after it."""
        earliest = start.times[-1] + self._blend
        due = np.append(waypoints.times[:-1], max(waypoints.times[-1], earliest))
        kept = waypoints._replace(times=due).part(due >= earliest)
        if np.isnan(kept.velocities[0, 0]):
            times, positions, *_ = start.part(slice(-1, None)).then(kept)
            kept = kept._replace(velocities=monotone_velocities(times, positions)[1:])
        return start.then(kept)

    def _overshoots(self, knots: Knots, braked: Knots, has_velocities: bool) -> bool:
        """Return True if the first piece goes further than its waypoint and braking would.

        A waypoint's own velocity may ask for a swing, so what it causes from rest is allowed too.
        """
        ends = np.vstack([knots.positions[:2], braked.positions[-1]])
        if has_velocities:
            from_rest = Knots.single(knots.times[0], ends[0], 0 * ends[0], 0 * ends[0])
            swing = from_rest.then(knots.part(slice(1, 2))).spline().extremes()
            ends = np.vstack([ends, swing.lowest, swing.highest])
        lowest, highest, *_ = knots.part(slice(2)).spline().extremes()
        return bool(
            ((lowest < ends.min(axis=0) - 1e-6) | (highest > ends.max(axis=0) + 1e-6)).any()
        )

    def _too_fast(self, extremes: Extremes) -> str:
        """Name a limit on speed or acceleration that is passed, if there is one."""
        for name, top, limit in (
            ("a speed", extremes.speed, self._limits.rate),
            ("an acceleration", extremes.acceleration, self._limits.acceleration),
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
