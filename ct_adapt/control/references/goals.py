"""How a FollowJointTrajectory goal ends, by the rules of joint_trajectory_controller."""

import math
from collections import deque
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
# Success waits for joints that are still catching up, since the next plan starts where they are.
STILL_TIME, STILL_TRAVEL = 0.1, 0.002  # s, and rad or m: the errors' change in that time
LONGEST_SETTLING = 0.4  # s; MoveIt gives up on a goal that is 0.5 s late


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
        self._recent: deque[tuple[float, Array]] = deque()  # times, and errors of position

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
        is_still = late > -2 * STILL_TIME and self._is_still(t, error[: len(self._joints)])
        if not excess:
            is_over = late >= (0 if is_still else min(LONGEST_SETTLING, tolerances.time))
            return Outcome(Code.SUCCESSFUL, self._success()) if is_over else None
        if t < self.plan.stamp or 0 <= late <= tolerances.time:
            return None
        motion.target((reference + error)[: len(self._joints)])
        return Outcome(code, excess if late < 0 else f"{late:.3g} s after the end, {excess}")

    def _is_still(self, t: float, error: Array) -> bool:
        """Take in a sample's errors, and say whether they have stopped changing."""
        recent = self._recent
        recent.append((t, error))
        while len(recent) > 1 and t - recent[1][0] >= STILL_TIME - 1e-6:
            recent.popleft()
        since, before = recent[0]
        return t - since >= STILL_TIME - 1e-6 and bool(np.abs(error - before).max() <= STILL_TRAVEL)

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
