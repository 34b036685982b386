"""The time-invariant controller: stationary LQR, for given weights or for limits."""

from statistics import NormalDist

import numpy as np

from ct_adapt.arrays import Array
from ct_adapt.errors import InputError
from ct_adapt.sls.closed_loop import ClosedLoop
from ct_adapt.sls.linalg import stationary_cost, stationary_gain
from ct_adapt.sls.outputs import stacked_size
from ct_adapt.sls.parametrisation import stabilising_gain
from ct_adapt.sls.problem import Problem
from ct_adapt.sls.promised_signals import limits
from ct_adapt.sls.responses import Gains

_ROUNDS, _ROUNDS_PER_REPLAY = 25, 6
_BALANCED = 0.01  # no weighted signal has more room than this share, so the search is over
_MOST_ROOM = 0.3  # a signal that uses less of its limit counts as using this much
_LEAST_WEIGHT = 1e-4  # of 1/limit², so that a signal with room to spare is still regulated
_MOST_SAMPLES, _PARTS = 2**15, 16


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
    limit, nu = limits(problem), problem.command_size
    is_limited, w = np.isfinite(limit), w[-_MOST_SAMPLES:]
    if len(w) < 2:
        raise InputError("the data that are left out are too short to design for limits")
    model = _shortened(problem).replace(R=limit[-nu:] ** -2)
    moment, asked = w.T @ w / len(w), problem.promise
    reach = asked.disturbance_scale * NormalDist().inv_cdf((1 + asked.share) / 2)
    emphasis, colour, haste = is_limited.astype(float), np.ones(len(limit)), 1.0
    tried: list[tuple[float, Array, float]] = []
    path: list[Array] = []
    for turn in range(_ROUNDS):
        weights = emphasis / limit**2
        if (loop := _regulated(model, weights, haste)) is None:
            if haste == 1:
                break
            haste = 1.0  # a slow mode is out of the commands' reach
            continue
        deviations, allowance = loop.deviations(moment), loop.shift_allowance()
        if turn % _ROUNDS_PER_REPLAY == 0:
            colour = _colour(loop, w, deviations)
        promises = reach * colour * deviations + allowance + 1e-300
        used = promises / limit + 1e-300
        tried.append((float(used.max()), weights, haste))
        room = np.clip(used / used.max(), _MOST_ROOM, 1.0)
        if turn == 0:  # a load acts through Σ|g|, in which late samples count for more than in Σg²
            haste = max(loop.decay, 0.5) ** -float((allowance / promises)[is_limited].mean())
        elif (room[emphasis > _LEAST_WEIGHT] > 1 - _BALANCED).all():
            break
        path.append(np.log([emphasis[is_limited], used[is_limited]]))
        emphasis = emphasis * room ** _step_size(path)
        emphasis = is_limited * np.maximum(emphasis / emphasis.max(), _LEAST_WEIGHT)
    if not tried:
        raise InputError(
            "no stable controller follows from these limits: give a limit for each state that can "
            "drift or fall, and check that the commands reach it"
        )
    Q, R = _hasty_weights(model, *min(tried, key=lambda each: each[0])[1:])
    return problem.replace(Q=np.pad(Q, (0, problem.state_size - len(Q))), R=R, terminal="lqr")


def _step_size(path: list[Array]) -> float:
    """Return the secant's step, from each round's logarithms of the weights and of limits used."""
    if len(path) < 2:
        return 2.0
    change = path[-1] - path[-2]
    weights, used = change - change.mean(axis=1, keepdims=True)
    return float(np.clip(-(weights @ used) / (used @ used + 1e-300), 1.0, 8.0))


def _shortened(problem: Problem) -> Problem:
    """Return the problem without the past samples that only its sampled models use."""
    if not problem.outputs:
        return problem
    m, nu = problem.measured_size, problem.command_size
    last = np.flatnonzero(problem.A[:m].any(axis=0)).max(initial=0)
    size = stacked_size((last + nu) // (m + nu) + 1, m, nu)
    return problem.replace(
        A=problem.A[:m, :size], Q=1.0, terminal=None, model_spread=None, noise=None
    )


def _colour(loop: ClosedLoop, w: Array, deviations: Array) -> Array:
    """Return each signal's RMS under w over that under white noise, less what chance explains."""
    squares = (loop.replay(w) / (deviations + 1e-300)) ** 2
    parts = np.array([part.mean(axis=0) for part in np.array_split(squares, min(len(w), _PARTS))])
    excess, doubt = parts.mean(axis=0) - 1, 4 * parts.var(axis=0, ddof=1) / len(parts)
    return np.asarray(np.sqrt(1 + excess * np.maximum(1 - doubt / (excess**2 + 1e-300), 0.0)))


def _hasty_weights(problem: Problem, weights: Array, haste: float) -> tuple[Array, Array]:
    """Return Q and R of the LQR in which these weights on the promised signals grow as haste²ᵏ."""
    states, commands = np.split(weights, [-problem.command_size])
    Q, R = np.diag(np.pad(states, (0, problem.state_size - len(states)))), np.diag(commands)
    if haste > 1:
        Q += (haste**2 - 1) * stationary_cost(haste * problem.A, haste * problem.B, Q, R)
    return Q, R


def _regulated(problem: Problem, weights: Array, haste: float) -> ClosedLoop | None:
    """Return the loop under that LQR, if it is stable."""
    A, B, _ = problem.augmented
    Q, R = _hasty_weights(problem, weights, 1.0)
    R = R * haste ** (2 * problem.delay)  # a command's weight is that of the time when it acts
    try:
        gain = stationary_gain(haste * A, haste * B, np.pad(Q, (0, len(A) - len(Q))), R)
    except np.linalg.LinAlgError:
        return None
    loop = ClosedLoop(problem, steady_gains(problem, gain))
    return loop if loop.is_stable else None
