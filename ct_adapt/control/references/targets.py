"""Joints that follow trajectories or streamed targets, whichever came last."""

import math

import numpy as np
from numpy.typing import ArrayLike

from ct_adapt.arrays import Array, finite_array
from ct_adapt.control.envelope import Envelope
from ct_adapt.control.references.set_point import LONGEST_GAP, Limits, SetPoint
from ct_adapt.control.references.splines import Knots, Spline
from ct_adapt.control.references.trajectory import Trajectory
from ct_adapt.sls.problem import Problem

VELOCITY_SMOOTHING = 0.02  # s; of a stream's velocities, where no acceleration_limit smooths them


class TrajectoryOrTargets(Trajectory):
    """A trajectory that hands over to a set point when targets come, and back, with no jump.

    While it follows targets it is not planned, and the velocities are the positions' own rates.
    """

    def __init__(self, problem: Problem, envelope: Envelope, limits: Limits) -> None:
        self._joints = problem.command_size
        inside = np.clip(problem.robot.reference, limits.lowest, limits.highest)
        self._stream = SetPoint(problem.robot, envelope, limits, inside, problem.dt)
        self._news: Array | None = None
        self._heard_at = -math.inf  # when waypoints last came on the topic
        super().__init__(problem, envelope, limits)

    def start(self, t: float, state: Array) -> None:
        """Drop the waypoints and the target, and hold the measured position."""
        self.is_planned, self._news, self.wrapped = True, None, -1
        super().start(t, state)
        self._reference = self._before = self.at(t)
        self._elapsed = math.inf  # s between those two

    def resume(self, t: float, state: Array, may_restart: bool) -> None:
        """Hold the measured position, until the next waypoints or target."""
        if self.is_planned:
            super().resume(t, state, may_restart)
            return
        self.start(t, state)
        self.problem = "an outage interrupted the targets; the robot waits for the next"

    def target(self, positions: ArrayLike) -> None:
        """Go to these positions (joints,) from the next sample on, as far as the limits allow."""
        goal = np.zeros(self._size)
        goal[: self._joints] = finite_array("the target", positions, (self._joints,))
        if self.is_planned:
            rate = (self._reference - self._before)[: self._joints] / self._elapsed
            self._stream.take_over(self._now, self._reference, rate)
            self.plan, self.is_planned = None, False
        self._news = goal

    def hear(
        self,
        stamp: float | None,
        times: ArrayLike,
        positions: ArrayLike,
        velocities: ArrayLike | None = None,
        accelerations: ArrayLike | None = None,
    ) -> None:
        """Do as `follow` with a topic's waypoints, unless they are a stream.

        Teleoperation and MoveIt Servo send short trajectories in quick succession. Each would end
        at rest, so its last waypoint is taken as a target.
        """
        heard_before, self._heard_at = self._heard_at, self._now
        start = self._now if stamp is None else stamp
        left = start + np.max(np.asarray(times, float), initial=0.0) - self._now
        if 0 <= self._now - heard_before <= LONGEST_GAP and left <= LONGEST_GAP + 1e-6:
            first = self._knot_at(self._now)
            self.target(self._waypoints(first, start, times, positions, None, None).positions[-1])
        else:
            self.follow(stamp, times, positions, velocities, accelerations)

    def advance(self, t: float) -> Array:
        """Move on to the sample at t."""
        self._before, self._elapsed = self._reference, t - self._now if t > self._now else math.inf
        self._reference = super().advance(t) if self.is_planned else self._follow_targets(t)
        return self._reference

    def at(self, t: float) -> Array:
        """Return the reference. A stream's positions are extrapolated, up to their limits."""
        if self.is_planned:
            return super().at(t)
        now, limits = self._reference[: self._joints], self._limits
        lowest, highest = np.minimum(limits.lowest, now), np.maximum(limits.highest, now)
        positions = np.clip(self._stream.at(t)[: self._joints], lowest, highest)
        return np.concatenate([positions, self._reference[self._joints :]])

    def step_left(self) -> Array | None:
        """Return what is still to be eased of a step in the targets."""
        return None if self.is_planned else self._stream.step_left()

    def _follow_targets(self, t: float) -> Array:
        stream, joints, self._now = self._stream, self._joints, t
        if self._news is not None:
            stream.stream(t, self._news)
            self._news, self.problem, self.wrapped = None, stream.problem, stream.wrapped
        reference, before = stream.advance(t).copy(), self._before[joints:]
        if len(before):
            change, largest = (
                stream.rate[:joints] - before,
                self._limits.acceleration * self._elapsed,
            )
            smoothed = -math.expm1(-self._elapsed / VELOCITY_SMOOTHING) * change
            change = np.where(np.isinf(largest), smoothed, np.clip(change, -largest, largest))
            reference[joints:] = before + change
        return reference

    def _present(self) -> Spline:
        if self.is_planned:
            return self._spline
        position, rate = self._reference[: self._joints], self._stream.rate[: self._joints]
        return self._braked(Knots.single(self._now, position, rate, 0 * rate)).spline()

    def _switch(self, spline: Spline) -> None:
        super()._switch(spline)
        self.is_planned, self._news = True, None
