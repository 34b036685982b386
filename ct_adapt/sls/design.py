"""The time-invariant controller: stationary LQR, for given weights or for limits."""

from statistics import NormalDist

import numpy as np

from ct_adapt.arrays import Array
from ct_adapt.errors import InputError
from ct_adapt.sls.closed_loop import ClosedLoop
from ct_adapt.sls.linalg import stationary_gain
from ct_adapt.sls.parametrisation import stabilising_gain
from ct_adapt.sls.problem import Problem
from ct_adapt.sls.promised_signals import limits
from ct_adapt.sls.responses import Gains

_ROUNDS, _ROUNDS_PER_REPLAY = 25, 6
_BALANCED = 0.02  # no weight moves by more than this share, so the search is over
_SMALLEST_STEP = 0.3  # of a weight's square root, in one round
_LEAST_WEIGHT = 1e-4  # of 1/limit², so that a signal with room to spare is still regulated
_MOST_SAMPLES = 2**15


def steady_gains(problem: Problem, gain: Array | None = None) -> Gains:
    """Return u = −gain·z at every sample. The default gain is LQR's."""
    gain = stabilising_gain(problem) if gain is None else gain
    steps = problem.horizon, problem.command_size
    width = problem.augmented_size + problem.horizon * problem.state_size
    return Gains(np.tile(gain, (problem.horizon, 1, 1)), np.zeros((*steps, width)))


def with_weights_for_limits(problem: Problem, w: Array) -> Problem:
    """Return the problem with the Q and R whose LQR leaves the most room inside its limits.

    Each round predicts the promises under disturbances like w (n, m), and lowers the weights of
    the signals that have the most room. The prediction is Gaussian, and no certificate trusts it.
    """
    limit = limits(problem)
    is_limited, w = np.isfinite(limit), w[-_MOST_SAMPLES:]
    if len(w) < 2:
        raise InputError("the data that are left out are too short to design for limits")
    moment, asked = w.T @ w / len(w), problem.promise
    reach = asked.disturbance_scale * NormalDist().inv_cdf((1 + asked.share) / 2)
    emphasis, colour = is_limited.astype(float), np.ones(len(limit))
    tried: list[tuple[float, Array]] = []
    for turn in range(_ROUNDS):
        weights = emphasis / limit**2
        if (loop := _regulated(problem, weights)) is None:
            break
        deviations = loop.deviations(moment)
        if turn % _ROUNDS_PER_REPLAY == 0:  # correct for disturbances that are not white
            replayed = np.sqrt(np.mean(loop.replay(w) ** 2, axis=0))
            colour = replayed / (deviations + 1e-300)
        used = (reach * colour * deviations + loop.shift_allowance()) / limit + 1e-300
        tried.append((float(used.max()), weights))
        lowered = emphasis * np.clip(used / used.max(), _SMALLEST_STEP, 1.0) ** 2
        lowered = is_limited * np.maximum(lowered / lowered.max(), _LEAST_WEIGHT)
        if np.allclose(lowered, emphasis, rtol=_BALANCED):
            break
        emphasis = lowered
    if not tried:
        raise InputError(
            "no stable controller follows from these limits: give a limit for each state that can "
            "drift or fall, and check that the commands reach it"
        )
    Q, R = _weight_matrices(problem, min(tried, key=lambda each: each[0])[1])
    named = problem.measured_size
    return problem.replace(Q=Q[:named, :named], R=R, terminal="lqr")


def _weight_matrices(problem: Problem, weights: Array) -> tuple[Array, Array]:
    """Return the weights on z and on u, from those of the promised signals."""
    states, commands = np.split(weights, [-problem.command_size])
    on_z = np.zeros(problem.augmented_size)
    on_z[: len(states)] = states
    return np.diag(on_z), np.diag(commands)


def _regulated(problem: Problem, weights: Array) -> ClosedLoop | None:
    """Return the loop under LQR with these weights, if it is stable."""
    try:
        gain = stationary_gain(*problem.augmented[:2], *_weight_matrices(problem, weights))
    except np.linalg.LinAlgError:
        return None
    loop = ClosedLoop(problem, steady_gains(problem, gain))
    return loop if loop.is_stable else None
