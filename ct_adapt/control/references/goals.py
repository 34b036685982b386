"""How a FollowJointTrajectory goal ends, by the rules of joint_trajectory_controller."""

import math
from collections.abc import Iterable, Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from ct_adapt.arrays import Array
from ct_adapt.control.references.targets import TrajectoryOrTargets
from ct_adapt.control.references.trajectory import Plan
from ct_adapt.errors import InputError, unknown_name
from ct_adapt.robot import Robot

ERASED = -1.0  # as a tolerance in a goal: none, whatever the default


class Code(IntEnum):
    """The action's `error_code`."""

    SUCCESSFUL = 0
    INVALID_GOAL = -1  # also for a goal that was pre-empted or interrupted
    PATH_TOLERANCE_VIOLATED = -4
    GOAL_TOLERANCE_VIOLATED = -5


class Outcome(NamedTuple):
    """The result of a goal."""

    code: Code
    text: str


class JointTolerance(NamedTuple):
    """One joint's tolerances in a goal. 0 leaves the default, and −1 erases it."""

    name: str
    position: float = 0.0
    velocity: float = 0.0


class Tolerances(NamedTuple):
    """Largest errors (2, joints) of position and velocity, on the way and at the goal.

    The goal must be reached within `time` seconds of the last waypoint. Any may be infinite.
    """

    path: Array
    goal: Array
    time: float

    def updated(
        self,
        joints: Sequence[str],
        path: Iterable[JointTolerance] = (),
        goal: Iterable[JointTolerance] = (),
        time: float = 0.0,
    ) -> "Tolerances":
        """Return these defaults with a goal's own tolerances laid over them."""
        tables = self.path.copy(), self.goal.copy()
        for table, entries in zip(tables, (path, goal), strict=True):
            for name, *values in entries:
                if name not in joints:
                    raise unknown_name("joint in a tolerance,", name, joints)
                column = table[:, joints.index(name)]
                column[:] = list(map(_resolved, values, column))
        return Tolerances(*tables, _resolved(time, self.time))


class Goal:
    """A plan that the motion follows, judged at each sample until it has an outcome."""

    def __init__(
        self,
        motion: TrajectoryOrTargets,
        plan: Plan,
        tolerances: Tolerances,
        robot: Robot,
        joints: Sequence[str],
    ) -> None:
        self.plan, self._motion, self._tolerances = plan, motion, tolerances
        self._robot, self._joints = robot, joints

    def begin(self) -> None:
        """Have the motion follow the plan."""
        self._motion.take(self.plan)

    def end(self) -> None:
        """Brake, unless the motion has gone on to something else."""
        if self._motion.plan is self.plan:
            self._motion.stop()

    def judge(self, t: float, state: Array, reference: Array) -> Outcome | None:
        """Return the outcome at this sample (nx,), if there is one.

        After a violation the reference returns to where the robot is, so that it stops pushing.
        """
        motion, tolerances, late = self._motion, self._tolerances, t - self.plan.end
        if motion.plan is not self.plan:
            return Outcome(Code.INVALID_GOAL, motion.problem or "pre-empted by another motion")
        error = self._robot.difference(state, reference)
        code = Code.PATH_TOLERANCE_VIOLATED if late < 0 else Code.GOAL_TOLERANCE_VIOLATED
        excess = self._excess(error, tolerances.path if late < 0 else tolerances.goal)
        if not excess:
            return None if late < 0 else Outcome(Code.SUCCESSFUL, self._success())
        if t < self.plan.stamp or 0 <= late <= tolerances.time:
            return None
        motion.target((reference + error)[: len(self._joints)])
        return Outcome(code, excess if late < 0 else f"{late:.3g} s after the end, {excess}")

    def _excess(self, error: Array, tolerances: Array) -> str:
        """Describe an error beyond its tolerance. Velocities count only if they are states."""
        errors = np.abs(error).reshape(-1, len(self._joints))
        for kind, j in zip(*np.nonzero(errors > tolerances[: len(errors)]), strict=True):
            return (
                f"the {('position', 'velocity')[kind]} of {self._joints[j]} is "
                f"{errors[kind, j]:.3g} off, and its tolerance is {tolerances[kind, j]:.3g}"
            )
        return ""

    def _success(self) -> str:
        if self.plan.slowdown == 1:
            return "reached"
        return f"reached, {self.plan.slowdown - 1:.0%} slower to keep to the limits"


def _resolved(given: float, default: float) -> float:
    if given == ERASED:
        return math.inf
    if not given >= 0:
        raise InputError(f"a tolerance must be positive, 0 or -1, not {given:g}")
    return given or default
