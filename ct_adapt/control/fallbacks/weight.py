"""The fallback of joints that take efforts: carry the weight, with damping."""

import math
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ct_adapt.arrays import Array
from ct_adapt.control.envelope import Envelope
from ct_adapt.control.fallbacks.constant import Fallback
from ct_adapt.control.feedforward import FeedForward
from ct_adapt.jit import bind, jit
from ct_adapt.sls.problem import Problem

# `python -m benchmarks.mishaps` measures what these give.
BANDWIDTH = 0.3  # of the certified loop's, so that a delay which upset that one is tolerated
MEMORY = 4.0  # response times over which the feedback is averaged, and between records
RECORDS = 4
SPEED_MARGIN = 1.3  # on the top speed before the fallback began
TRUSTED_MARGIN = 3.0  # the same for a joint that has shown its sensor to have the right sign:
FOLLOWED = 0.4  # it has followed a motion this far, in rad or m,
SWING = 0.2  # or its feedback has swung back by this share of its peak
SLOWING = 8.0  # response times in which damping must slow the robot by a factor e
SLOW_SPEED = 1.5  # rad/s or m/s, below which damping is never doubted
REST_SPEED = 0.02  # rad/s or m/s
REACH = 0.5  # rad or m from where the fallback began, within which the weight follows the pose
FURTHEST = 1.5  # rad or m

_LOAD, _HIGHEST, _LOWEST, _FURTHEST_UP, _FURTHEST_DOWN, _TOP_SPEED = range(6)


class _Weight(NamedTuple):
    """The effort that holds a state at rest: the feed-forward's, plus the mean feedback."""

    holding: Callable[[Array], Array]
    load: Array
    travel: Array  # the range of positions through which the controller had taken each joint


class CarryWeight(Fallback):
    """u = weight(q) − D·q̇ − S·(q − q₀), with a soft spring S about where the fallback began.

    Damping through a flipped sensor is a push. So the speed must stay under a bound that shrinks,
    or D and S are dropped. If the robot then still goes far, the effort is dropped too.

    Without states the speed is reckoned from B, and braked in open loop.
    """

    def __init__(self, problem: Problem, envelope: Envelope, feedforward: FeedForward) -> None:
        robot, self._feedforward = problem.robot, feedforward
        self._robot, self._joints = robot, robot.command_size
        self._response = envelope.response * problem.dt
        self._push = problem.B[robot.velocities] / problem.dt  # acceleration per effort
        self._stiffness = BANDWIDTH**2 * envelope.gain[:, robot.positions]
        self._damping = BANDWIDTH * envelope.gain[:, robot.velocities]
        self._recent = np.zeros((_TOP_SPEED + 1, self._joints))
        example = (np.zeros(robot.state_size), np.zeros(self._joints), 0.0)
        self._remember = bind(_remember, self._recent, *example)
        self.reset(robot.reference)

    def reset(self, state: Array) -> None:
        """Know nothing but the feed-forward."""
        self._state, self._recent[:], self._since_record = state, 0.0, 0.0
        self._recent[[_FURTHEST_UP, _FURTHEST_DOWN]] = state[: self._joints]
        self._sent: Array | None = None
        self._records = deque([self._present_weight()], RECORDS)
        self.begin(is_fault=False)

    def note(self, elapsed: float, state: Array | None, command: Array, feedback: Array) -> None:
        """Average the feedback, and now and then record the weight for a later fault."""
        if state is None:
            self._reckon(elapsed)
        else:
            share = min(elapsed / (MEMORY * self._response), 1.0)
            self._remember(self._recent, state, feedback, share)
            self._state = self._anchor = state
            self._since_record += share
            if self._since_record >= 1:
                self._since_record, self._weight = 0.0, self._present_weight()
                self._records.append(self._weight)
        self._sent = command

    def begin(self, is_fault: bool) -> None:
        """Choose the weight, and start the bound on the speed."""
        self._weight = self._weight_before_fault() if is_fault else self._present_weight()
        up = self._recent[_HIGHEST] - self._weight.load
        down = self._weight.load - self._recent[_LOWEST]
        has_swung = np.minimum(up, down) > SWING * np.maximum(up, down)
        is_trusted = has_swung | (self._weight.travel > FOLLOWED)
        self._margin = np.where(is_trusted, TRUSTED_MARGIN, SPEED_MARGIN)
        self._allowed_speed = self._margin * self._recent[_TOP_SPEED].max()
        self._anchor, self._is_blind = self._state, True
        self._has_feedback = self._has_effort = True

    def command(self, elapsed: float, state: Array | None) -> Array:
        """Return the weight, with damping."""
        if state is None:
            self._reckon(elapsed)
            restoring = self._open_loop_braking()
        else:
            self._state = state
            restoring = self._feedback(elapsed)
        self._is_blind = state is None
        self.is_settled = self._is_blind and not self._state[self._joints :].any()
        effort = self._weight_here() - restoring if self._has_effort else np.zeros(self._joints)
        self._sent = np.clip(effort, self._robot.lowest, self._robot.highest)
        return self._sent

    def settle(self) -> None:
        """Take the robot to be at rest."""
        self._state = np.append(self._state[: self._joints], np.zeros(self._joints))

    def _feedback(self, elapsed: float) -> Array:
        velocity = self._state[self._joints :]
        speed = np.abs(velocity)
        if self._is_blind:
            self._anchor = self._state
            self._allowed_speed = np.maximum(self._allowed_speed, self._margin * speed.max())
        travel = self._travel()
        self._has_feedback &= bool((speed <= np.maximum(self._allowed_speed, SLOW_SPEED)).all())
        self._has_effort &= self._has_feedback or np.abs(travel).max() < FURTHEST
        self._allowed_speed *= math.exp(-elapsed / (SLOWING * self._response))
        restoring = self._stiffness @ travel + self._damping @ velocity
        return self._has_feedback * self._feedforward.scheduled(restoring)

    def _open_loop_braking(self) -> Array:
        if not self._has_feedback or np.abs(self._state[self._joints :]).max() < REST_SPEED:
            self.settle()
        braking = np.linalg.solve(self._push, self._state[self._joints :]) * 2 / self._response
        return self._feedforward.scheduled(braking)

    def _reckon(self, elapsed: float) -> None:
        """Move the state on under the command that was last sent."""
        position, velocity = np.split(self._state, 2)
        if self._sent is not None and velocity.any():
            excess = self._feedforward.unscheduled(self._sent - self._weight_here())
            change = elapsed * self._push @ excess
            self._state = np.append(position + elapsed * (velocity + change / 2), velocity + change)

    def _travel(self) -> Array:
        return self._robot.difference(self._state, self._anchor)[: self._joints]

    def _weight_here(self) -> Array:
        pose = self._anchor[: self._joints] + np.clip(self._travel(), -REACH, REACH)
        return self._weight.holding(np.append(pose, np.zeros(self._joints))) + self._weight.load

    def _weight_before_fault(self) -> _Weight:
        """Return the last record but one, with the least of the loads: more may be an obstacle."""
        earlier = list(self._records)[:-1] or [self._records[0]]
        loads = [record.load for record in earlier[1:] or earlier]  # the first may be the blank
        return earlier[-1]._replace(
            load=min(loads, key=lambda load: np.abs(self._push @ load).sum())
        )

    def _present_weight(self) -> _Weight:
        travel = self._recent[_FURTHEST_UP] - self._recent[_FURTHEST_DOWN]
        # What a learner leaves to the feedback is no load, but an obstacle or friction.
        load = self._recent[_LOAD] * (not self._feedforward.is_adapting)
        return _Weight(self._feedforward.holding(), load, travel)


@jit()
def _remember(recent: Array, state: Array, feedback: Array, share: float) -> None:
    """Update the feedback's mean and fading extremes, and each joint's range and top speed."""
    for j, value in enumerate(feedback):
        load = recent[_LOAD, j] = recent[_LOAD, j] + share * (value - recent[_LOAD, j])
        recent[_HIGHEST, j] = max(value, load + (1 - share) * (recent[_HIGHEST, j] - load))
        recent[_LOWEST, j] = min(value, load + (1 - share) * (recent[_LOWEST, j] - load))
        recent[_FURTHEST_UP, j] = max(recent[_FURTHEST_UP, j], state[j])
        recent[_FURTHEST_DOWN, j] = min(recent[_FURTHEST_DOWN, j], state[j])
        speed = abs(state[feedback.size + j])
        recent[_TOP_SPEED, j] = max(speed, (1 - share) * recent[_TOP_SPEED, j])
