"""Telling an obstacle from a load.

To the learner both are a force that the model lacks. But a load moves with the robot, while an
obstacle does no work, even if the robot slides along it. So until the robot has moved in line with
its feedback, the correction may change only by a share of that feedback, as a trial. If the trial
moves nothing, the robot is blocked.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ct_adapt.arrays import Array
from ct_adapt.jit import bind, jit
from ct_adapt.sls.linear import actuated_states, regulator
from ct_adapt.sls.problem import Problem

# `python -m benchmarks.mishaps` measures what these give.
TRIAL_SHARE = 0.2  # of the feedback
MOVE = 0.12  # of the error: a robot that goes this far has moved
FREE_MOVES = 3  # sliding along an obstacle makes fewer moves than this
RETRY = 4.0  # response times, after which a load that did not yield is tried again
PATIENCE = 2.0  # response times for which a trial may move nothing
# In standard deviations of the command, or in the distance at which the feedback gives one:
NOISE = 0.03
LEAST_TRIAL = 0.07
STICTION = 0.35  # added to the trial of a robot that starts, turns back or carries a load
GENTLE = 0.06  # less feedback than this is no sign of an obstacle

# The rows: each command's smoothed feedback, place and reference; its place at the last move, and
# the way that this went.
_PUSH, _PLACE, _WANTED, _LAST_PLACE, _HEADING = range(5)
_RECORD = np.dtype(
    [
        # Since the robot last moved:
        ("move", float),  # how far it went in line with the feedback
        ("lead", float),  # how far the reference did
        ("travel", float),  # how far the reference went at all
        ("tried", float),  # samples of trial
        ("is_loaded", bool),  # whether that move came with the reference at rest
        ("suspect", float),  # samples since the robot was last known to be free
        ("moves", float),  # in that time
        ("push", float),  # the largest feedback
        ("lag", float),  # the error in line with the feedback
        ("is_resting", bool),  # whether the reference is
        ("has_begun", bool),
    ],
    align=True,
)


class ContactWatch:
    """Moves the weights θ (nu, features) towards their goal, as far as the robot has earned.

    A command's place is its joint's position, or else the state that it drives. Its reach is the
    error there at which the feedback is one standard deviation.

    scale (nu,): the commands' standard deviations. response: τ in samples.
    """

    def __init__(self, problem: Problem, scale: Array, response: float, weights: Array) -> None:
        positions, commands = problem.robot.positions, np.arange(len(scale))
        states = positions if len(positions) else np.array(actuated_states(problem.B))
        stiffness = regulator(problem)[commands, states]
        reach = scale / np.where(stiffness == 0, 1e-300, stiffness)
        self._anchors = np.array([weights, weights])  # θ at the last move, and when last free
        self._rows, self._record = np.zeros((_HEADING + 1, len(scale))), np.zeros(1, _RECORD)
        self._arrays = (self._rows, self._record, self._anchors, weights)
        self._own = (states, reach, scale, response, *self._arrays)
        state, feedback = np.zeros(problem.state_size), np.zeros(len(scale))
        self._step = bind(_step, state, state, feedback, weights, weights, *self._own)

    @property
    def free_weights(self) -> Array:
        """θ when the robot was last known to be free."""
        return self._anchors[1]

    def reset(self, weights: Array) -> None:
        """Start from these weights, with no contact."""
        self._anchors[:], self._rows[:], self._record[:] = weights, 0.0, 0

    def step(
        self, reference: Array, error: Array, feedback: Array, features: Array, goal: Array
    ) -> float:
        """Update θ in place. If the robot is blocked, return the samples since it was free."""
        return self._step(reference, error, feedback, features, goal, *self._own)


@jit()
def _step(
    reference: Array,
    error: Array,
    feedback: Array,
    features: Array,
    goal: Array,
    states: NDArray[np.intp],
    reach: Array,
    scale: Array,
    response: float,
    rows: Array,
    records: Any,
    anchors: Array,
    weights: Array,
) -> float:
    record = records[0]
    _measure(record, rows, reference, error, feedback, states, reach, scale, response)
    has_moved = abs(record.move) > MOVE * record.lag + NOISE
    if has_moved or (record.push < NOISE and record.travel > NOISE):
        _note_move(record, rows, reach, scale, anchors, weights)
    elif record.lead > NOISE and record.is_resting:  # a load may have come on the way: try again
        record.move = record.lead = record.travel = record.tried = 0.0

    is_carrying = record.is_loaded and record.travel < NOISE
    if is_carrying and record.suspect > RETRY * response:
        record.tried = 0.0
    is_blocked, is_at_limit, is_pushing = record.tried > PATIENCE * response, False, False
    if is_blocked and not is_carrying:
        anchors[0] = anchors[1]
    for j, push in enumerate(rows[_PUSH]):
        is_onward = push * rows[_HEADING, j] * reach[j] > 0
        may_stick = is_carrying or not is_onward
        is_pushing |= abs(push) > (STICTION if may_stick else GENTLE) * scale[j]
        trial = max(TRIAL_SHARE * abs(push), LEAST_TRIAL * scale[j])
        trial += STICTION * scale[j] if may_stick else 0.0
        target = anchors[1, j] if is_blocked else goal[j]
        excess = _follow(weights[j], target, anchors[0, j], features[j], trial, response)
        is_at_limit |= excess * push > 0 if is_carrying else excess != 0
    if is_carrying and not is_blocked:  # taking the trial back would drop the load
        record.suspect, anchors[1] = 0.0, weights
    is_left_behind = is_pushing and record.lead - max(record.move, 0.0) > NOISE
    record.tried = record.tried + is_at_limit + 3 * is_left_behind if record.push > NOISE else 0.0
    return record.suspect if is_blocked else 0.0


@jit()
def _note_move(
    record: Any, rows: Array, reach: Array, scale: Array, anchors: Array, weights: Array
) -> None:
    """Keep the present θ of each joint, but for one that stalled while the others moved."""
    record.is_loaded = record.travel < abs(record.move) / 2
    record.move = record.lead = record.travel = record.tried = 0.0
    record.moves += 1
    is_free = record.moves >= FREE_MOVES
    for j in range(scale.size):
        step = rows[_PLACE, j] - rows[_LAST_PLACE, j]
        has_moved = abs(step / reach[j]) > NOISE / 4
        if has_moved:
            rows[_HEADING, j], rows[_LAST_PLACE, j] = step, rows[_PLACE, j]
        if has_moved or record.is_loaded or abs(rows[_PUSH, j]) < GENTLE * scale[j]:
            anchors[0, j] = weights[j]
        else:
            is_free = record.moves >= 2 * FREE_MOVES
    if is_free or record.is_loaded or record.push < GENTLE:
        record.suspect, record.moves, anchors[1] = 0.0, 0.0, weights


@jit()
def _measure(
    record: Any,
    rows: Array,
    reference: Array,
    error: Array,
    feedback: Array,
    states: NDArray[np.intp],
    reach: Array,
    scale: Array,
    response: float,
) -> None:
    """Smooth this sample into the rows, and add it to the record.

    A distance in line with the feedback f is the work Σ fⱼ·Δqⱼ, over Σ |fⱼ·reachⱼ|.
    """
    push, place, wanted, _, heading = rows
    if not record.has_begun:
        wanted[:], place[:] = reference[states], reference[states] + error[states]
        rows[_LAST_PLACE] = place
    record.has_begun, record.push, record.suspect = True, 0.0, record.suspect + 1
    travel = move = lead = lag = 0.0
    total = 1e-300
    for j, i in enumerate(states):
        push[j] += (feedback[j] - push[j]) * 2 / response
        place_step = (reference[i] + error[i] - place[j]) * 2 / response
        wanted_step = (reference[i] - wanted[j]) * 2 / response
        place[j], wanted[j] = place[j] + place_step, wanted[j] + wanted_step
        record.push = max(record.push, abs(push[j]) / scale[j])
        travel += abs(wanted_step / reach[j])
        force = push[j] * np.sign(reach[j])
        move, lead = move + force * place_step, lead + force * wanted_step
        lag, total = lag + force * (wanted[j] - place[j]), total + abs(push[j] * reach[j])
    record.move += move / total
    record.lead += lead / total
    record.travel += travel
    record.lag, record.is_resting = abs(lag) / total, travel * response < NOISE / 100
    if record.is_resting and record.push < GENTLE:
        heading[:] = 0.0


@jit()
def _follow(
    weights: Array, goal: Array, anchor: Array, features: Array, allowed: float, response: float
) -> float:
    """Low-pass one command's θ, keeping θ·φ within `allowed` of the anchor's, or nearer to zero.

    Return by how much that held θ·φ back.
    """
    correction = anchored = 0.0
    for i in range(weights.size):
        weights[i] += (goal[i] - weights[i]) / response
        correction += weights[i] * features[i]
        anchored += anchor[i] * features[i]
    limited = min(max(correction, min(anchored - allowed, 0.0)), max(anchored + allowed, 0.0))
    if limited != correction:
        share = (limited - anchored) / (correction - anchored)
        for i in range(weights.size):
            weights[i] = anchor[i] + share * (weights[i] - anchor[i])
    return correction - limited
