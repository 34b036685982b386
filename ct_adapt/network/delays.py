"""Finding how many samples pass before each command acts on the states."""

import numpy as np

from ct_adapt.arrays import Array
from ct_adapt.network.fitting import spread
from ct_adapt.network.samples import Indices, thinned

SPARE_LAGS = 4  # the first to join stand in for all of a smooth command, so their gains say nothing

_MOST_VALUES = 2**22  # in the regression
_STATE_LAGS = 8
# A gain is the fall in the states' mean log error variance, times the samples. Noise gains about 1.
_CHANCE_GAIN, _CLEAR_GAIN = 12.0, 60.0
_SHARE_OF_BEST = 0.02


def find_delays(states: Array, commands: Array, rows: Indices, longest: int) -> tuple[int, ...]:
    """Return, per command, the least d for which u[k − d] acts on x[k + 1].

    states (n, nx), commands (n, nu): consecutive samples.
    rows: the k whose run reaches `longest` + `SPARE_LAGS` samples back, and one ahead.

    The next states are regressed on the past states and the other commands. This command's lags
    then join from the oldest to the newest, and each gains by what it adds to the fit. Feedback and
    hidden states can make old lags gain, but a lag below the delay has nothing to add. So the delay
    is the newest lag that gains. A command with no clear effect gets 0.
    """
    lags, (nx, nu) = np.arange(longest + SPARE_LAGS + 1), (states.shape[1], commands.shape[1])
    k = thinned(rows, _MOST_VALUES // (nu * len(lags) + nx * _STATE_LAGS))[:, None]
    past, sent = states[k - lags[:_STATE_LAGS]], commands[k - lags[::-1]].transpose(0, 2, 1)
    table = np.column_stack([part.reshape(len(k), -1) for part in (past, sent, states[k + 1])])
    table = (table - table.mean(axis=0)) / np.where(spread(table) > 0, spread(table), np.inf)
    covariance = table.T @ table / len(k) + 1e-10 * np.eye(table.shape[1])

    delays = []
    for command in range(nu):
        own = past[0].size + command * len(lags) + lags
        order = [*np.setdiff1d(range(len(covariance) - nx), own), *own, *range(-nx, 0)]
        # A state's row of the Cholesky factor holds what each column in turn explains of it.
        explained = np.linalg.cholesky(covariance[np.ix_(order, order)])[-nx:, ::-1] ** 2
        left = np.cumsum(explained, axis=1)[:, nx - 1 : nx + len(lags)]
        gains = len(k) * np.diff(np.log(left), axis=1).mean(axis=0)[:-SPARE_LAGS]
        least = max(_CHANCE_GAIN, _SHARE_OF_BEST * gains.max())
        delays.append(int(np.argmax(gains > least)) if gains.max() > _CLEAR_GAIN else 0)
    return tuple(delays)
