"""The state of a plant of which only outputs y are measured: its recent outputs and commands,

    x[k] = (y[k], y[k−1], u[k−1], ..., y[k−p+1], u[k−p+1]).

It is known exactly, so no estimator stands between the sensors and the certified gain.
"""

import numpy as np

from ct_adapt.arrays import Array


def stacked_size(order: int, outputs: int, commands: int) -> int:
    """Return the length of the state."""
    return outputs + (order - 1) * (outputs + commands)


def stacked(outputs: Array, commands: Array, order: int) -> Array:
    """Return the states of consecutive samples (n, ny) and (n, nu), from sample p − 1 on."""
    count, past = max(len(outputs) - order + 1, 0), np.hstack([outputs, commands])
    lags = [past[order - 1 - lag :][:count] for lag in range(1, order)]
    return np.hstack([outputs[order - 1 :], *lags])


def companion(a: Array, b: Array) -> tuple[Array, Array]:
    """Return A (nx, nx) and B (nx, nu) from their rows for y[k+1], (ny, nx) and (ny, nu)."""
    (ny, nx), nu = a.shape, b.shape[1]
    units = np.eye(nx + nu)
    step = np.vstack([np.hstack([a, b]), units[:ny], units[nx:], units[ny:nx]])[:nx]
    return step[:, :nx].copy(), step[:, nx:].copy()


def at_rest(order: int, outputs: int, commands: int) -> Array:
    """Return Y (nx, ny): constant outputs y, with no command, give the state x = Y·y."""
    return np.vstack([np.eye(outputs), *[np.eye(outputs + commands, outputs)] * (order - 1)])


def command_taps(a: Array, b: Array) -> Array:
    """Return the effect (p, ny, nu) of u[k], ..., u[k−p+1] on y[k+1], from the rows for y[k+1]."""
    ny, nu = b.shape
    past = a[:, ny:].reshape(ny, a.shape[1] // (ny + nu), ny + nu)[..., ny:]
    return np.concatenate([b[None], past.transpose(1, 0, 2)])


def predictions(a: Array, b: Array, samples: Array) -> Array:
    """Return a·x[k] + b·u[k] from consecutive rows (y, u), from k = p − 1 on.

    The states are never stacked, which would take p times the memory.
    """
    (ny, nu), width = b.shape, samples.shape[1]
    order = (a.shape[1] + nu) // width
    newest_first = np.hstack([a[:, :ny], b, a[:, ny:]]).reshape(ny, order, width)
    taps = newest_first[:, ::-1].reshape(ny, -1).T
    predicted = np.empty((max(len(samples) - order + 1, 0), ny))
    for first in range(order):  # these windows do not overlap, so they are a view
        every = predicted[first::order]
        every[:] = samples[first:][: order * len(every)].reshape(-1, len(taps)) @ taps
    return predicted
