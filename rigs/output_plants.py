"""Linear plants of which only outputs are measured, and LQG on their true models."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import expm, solve_discrete_are, solve_discrete_lyapunov
from scipy.signal import lfilter


class Plant(NamedTuple):
    """x[k+1] = A x + B(u + d) and y = C x + v, with white d and v. The cost is ‖y‖² + R·u²."""

    A: np.ndarray
    B: np.ndarray
    C: np.ndarray
    dt: float
    force_noise: float
    sensor_noise: np.ndarray
    R: float


class Regulator(NamedTuple):
    """s[k+1] = A s + B y, and u = C s + D y."""

    A: np.ndarray
    B: np.ndarray
    C: np.ndarray
    D: np.ndarray


def _held(stiffness, damping, force, measured, dt, *noises_and_cost):
    """Discretise q̈ = stiffness·q + damping·q̇ + force·f with a zero-order hold."""
    n = len(force)
    rates = np.eye(2 * n + 1, k=n) * (np.arange(2 * n + 1) < n)[:, None]
    rates[n:-1] = np.column_stack([stiffness, damping, force])
    step = expm(rates * dt)[:-1]
    return Plant(step[:, :-1], step[:, -1:], np.eye(2 * n)[measured], dt, *noises_and_cost)


PLANTS = {
    "joint": _held([[-20]], [[-0.5]], [5], [0], 0.01, 0.3, np.array([1e-3]), 1e-3),
    "two-mass": _held(
        [[-100, 100], [100, -100]],
        [[-0.7, 0.2], [0.2, -0.2]],
        [1, 0],
        [1],
        0.02,
        0.5,
        np.array([1e-4]),
        1e-4,
    ),
    "cart-pole": _held(
        [[0, -1.962], [0, 23.544]],
        np.zeros((2, 2)),
        [1, -2],
        [0, 1],
        0.02,
        0.5,
        np.array([2e-4, 1e-3]),
        1e-3,
    ),
}


def lqg(plant, effort=1.0):
    """Return LQG that uses the current measurement, with R scaled by `effort`."""
    a, b, c = plant[:3]
    r, sensor = np.array([[effort * plant.R]]), np.diag(plant.sensor_noise**2)
    cost = solve_discrete_are(a, b, c.T @ c, r)
    gain = np.linalg.solve(r + b.T @ cost @ b, b.T @ cost @ a)
    spread = solve_discrete_are(a.T, c.T, plant.force_noise**2 * b @ b.T, sensor)
    update = spread @ c.T @ np.linalg.inv(c @ spread @ c.T + sensor)
    kept, onward = np.eye(len(a)) - update @ c, a - b @ gain
    return Regulator(onward @ kept, onward @ update, -gain @ kept, -gain @ update)


def on_stacked_state(gain, outputs):
    """Return u = −gain·(y[k], y[k−1], u[k−1], ...), for one command."""
    past, c, d = gain.shape[1] - outputs, -gain[:, outputs:], -gain[:, :outputs]
    newest_command = np.eye(past, 1, -outputs)
    shift = np.eye(past, k=-outputs - 1)
    return Regulator(shift + newest_command @ c, np.eye(past, outputs) + newest_command @ d, c, d)


def delayed(plant, samples):
    """Return the plant with its force this many samples late."""
    n = len(plant.A)
    step = np.eye(n + samples, n + samples + 1, 1)
    step[:n] = np.pad(np.hstack(plant[:2]), ((0, 0), (0, samples)))
    return plant._replace(A=step[:, :-1], B=step[:, -1:], C=np.pad(plant.C, ((0, 0), (0, samples))))


def closed_loop(plant, regulator):
    """Return F, G, H and J of z[k+1] = F z + G(d, v) and (y, u) = H z + J(d, v)."""
    (a, b, c), (sa, sb, sc, sd), ny = plant[:3], regulator, len(plant.C)
    return (
        np.block([[a + b @ sd @ c, b @ sc], [sb @ c, sa]]),
        np.block([[b, b @ sd], [np.zeros((len(sa), 1)), sb]]),
        np.block([[c, np.zeros((ny, len(sa)))], [sd @ c, sc]]),
        np.column_stack([np.zeros(ny + 1), np.vstack([np.eye(ny), sd])]),
    )


def is_stable(plant, regulator):
    return np.abs(np.linalg.eigvals(closed_loop(plant, regulator)[0])).max() < 1


def deviations(plant, regulator):
    """Return the standard deviations of y and u."""
    f, g, h, j = closed_loop(plant, regulator)
    noise = np.diag(np.r_[plant.force_noise, plant.sensor_noise] ** 2)
    state = solve_discrete_lyapunov(f, g @ noise @ g.T, "bilinear")
    return np.sqrt(np.diag(h @ state @ h.T + j @ noise @ j.T))


def rms_cost(plant, regulator):
    *outputs, command = deviations(plant, regulator)
    return np.linalg.norm([*outputs, np.sqrt(plant.R) * command])


def record(plant, rng, samples, dither=1.0):
    """Return rows (y, u) under a soft LQG, with white dither of this multiple of d."""
    f, g, h, j = closed_loop(plant, lqg(plant, effort=10))
    noise = rng.normal(size=(samples, g.shape[1])) * np.r_[plant.force_noise, plant.sensor_noise]
    added = rng.normal(0, dither * plant.force_noise, samples)
    noise[:, 0] += added
    poles, modes = np.linalg.eig(f)
    pushes = np.linalg.solve(modes, g) @ noise.T
    each = [lfilter([0, 1], [1, -pole], push) for pole, push in zip(poles, pushes, strict=True)]
    rows = (h @ modes @ each).real.T + noise @ j.T
    rows[:, -1] += added
    return rows
