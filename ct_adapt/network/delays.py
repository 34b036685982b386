"""Finding how many samples pass before each command acts on the states."""

import numpy as np

from ct_adapt.arrays import Array
from ct_adapt.network.fitting import spread
from ct_adapt.network.samples import Indices, thinned

_MOST_SAMPLES = 20_000
_LEAST_GAIN = 0.03  # in the sum of the states' log error variances
_CHANCE_GAIN = 15.0  # over the number of samples, per state: what noise alone seldom reaches
_SHARE_OF_BEST = 0.05  # of the best lag's gain, which an earlier lag must add


def find_delays(states: Array, commands: Array, rows: Indices, longest: int) -> tuple[int, ...]:
    """Return, per command, the least d for which u[k − d] acts on x[k + 1].

    states (n, nx), commands (n, nu): consecutive samples.
    rows: the k whose run reaches `longest` + 2 samples back, and one ahead.

    The states' change is regressed on three lags of the states, two of each other command, and one
    of this one. From the lag that fits best, the search steps back while the lag before adds to the
    fit, as it does behind a motor's own lag. A command with no clear effect gets 0.
    """
    k = thinned(rows, _MOST_SAMPLES)
    varies = spread(states) > 0
    states = states[:, varies] / spread(states)[varies]
    commands = (commands - commands.mean(axis=0)) / np.where(
        spread(commands) > 0, spread(commands), 1
    )
    change, lags = states[k + 1] - states[k], np.arange(longest + 1)
    least = max(_LEAST_GAIN, _CHANCE_GAIN * states.shape[1] / len(k))
    best_lags, delays = np.zeros((2, commands.shape[1]), dtype=int)
    for i in [*range(commands.shape[1])] * 2:  # the second pass knows the others' lags
        others = [
            commands[k - max(lag + shift, 0), j]
            for j, lag in enumerate(best_lags)
            for shift in (-1, 0, 1)
            if j != i
        ]
        known = np.column_stack([np.ones(len(k)), *(states[k - j] for j in range(3)), *others])
        table = np.column_stack([commands[k[:, None] - lags, i], change])
        left = table - known @ np.linalg.lstsq(known, table, rcond=1e-9)[0]
        covariance = left.T @ left / len(k) + 1e-12 * np.eye(table.shape[1])

        gains = [_gain(covariance, [lag], len(lags)) for lag in lags]
        best = int(np.argmax(gains))
        best_lags[i] = delays[i] = best if gains[best] > gains[0] + least else 0
        while delays[i] > 0:
            used = [*range(delays[i], best + 1)]
            added = _gain(covariance, [delays[i] - 1, *used], len(lags))
            if added - _gain(covariance, used, len(lags)) < max(
                least, _SHARE_OF_BEST * gains[best]
            ):
                break
            delays[i] -= 1
    return tuple(delays.tolist())


def _gain(covariance: Array, lags: list[int], first_state: int) -> float:
    """Return by how much these lags lower the sum of the states' log error variances."""
    cross, before = covariance[lags, first_state:], covariance.diagonal()[first_state:]
    explained = (cross * np.linalg.solve(covariance[np.ix_(lags, lags)], cross)).sum(axis=0)
    return float(np.log(before / np.maximum(before - explained, 1e-12)).sum())
