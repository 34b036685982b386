"""The plants and disturbances of the certificate's benchmarks and tests."""

import numpy as np

from ct_adapt import Problem
from ct_adapt.sls.linalg import operator_norm, row_norms
from ct_adapt.sls.responses import respond

STD = 0.02
COMMON = {"dt": 0.1, "rho": 0.08, "noise": {"kind": "gaussian", "std": STD}}
REFERENCE_SIZES = [(2, 1, 10), (4, 2, 20), (6, 3, 30), (12, 4, 50)]


def reference(states=2, commands=1, horizon=10, **changes):
    """A chain of masses and springs. With one mass it is the paper's example."""
    masses = states // 2
    eye = np.eye(masses)
    difference = np.diff(eye, axis=0)
    A = np.block([[eye, 0.1 * eye], [-0.05 * difference.T @ difference, eye]])
    pushed = masses + np.round(np.linspace(0, masses - 1, commands)).astype(int)
    Q = [1.0] * masses + [0.1] * masses
    return Problem(A, np.eye(states)[:, pushed], Q, 0.01, horizon=horizon, **(COMMON | changes))


def random_plant(rng, radius, **changes):
    """A dense plant of random size whose A has this spectral radius."""
    states, horizon = rng.integers(2, 7), rng.integers(8, 31)
    A = rng.normal(size=(states, states))
    A *= radius / np.abs(np.linalg.eigvals(A)).max()
    B = rng.normal(size=(states, rng.integers(1, states + 1)))
    Q, R = 10 ** rng.uniform(-1, 1, states), 10 ** rng.uniform(-2, 0)
    return Problem(A, B, Q, R, horizon=horizon, **(COMMON | changes))


def gaussian(rng, problem, episodes):
    return STD * rng.normal(size=(episodes, problem.width))


def bounded(rng, problem, episodes):
    """Uniform in a cube, so no row is longer than STD·√(3·width)."""
    return STD * np.sqrt(3) * rng.uniform(-1, 1, (episodes, problem.width))


def gusty(rng, problem, episodes):
    """Calm, but for one episode in fifty with a steady gust. E‖row‖² is STD²·width."""
    gust = (rng.random((episodes, 1)) < 0.02) * rng.normal(size=(episodes, 1)) / np.sqrt(0.02)
    return (gaussian(rng, problem, episodes) + STD * gust) / np.sqrt(2)


def declared(draw, problem):
    """The problem with the true and tightest declaration of this noise."""
    rms = STD * np.sqrt(problem.width)
    noise = {gaussian: {"std": STD}, bounded: {"radius": rms * np.sqrt(3)}, gusty: {"rms": rms}}
    return problem.replace(noise=noise[draw])


def cost_matrix(problem, gains):
    return problem.row_columns(respond(problem, gains).cost)


def worst_case(problem, gains, rows):
    """The mean cost on fresh rows, plus what the worst shift within ρ adds: exactly ρ‖M‖."""
    cost = cost_matrix(problem, gains)
    return row_norms(rows @ cost.T).mean() + problem.rho * operator_norm(cost)


def running_cost(problem, gains, rows):
    """The mean cost when the rows' disturbances come back to back."""
    responses, size = respond(problem, gains), problem.augmented_size
    disturbances = rows[:, problem.state_size :]
    pushes, starts = disturbances @ responses.end[:, size:].T, np.zeros((len(rows), size))
    for episode in range(1, len(rows)):
        starts[episode] = responses.end[:, :size] @ starts[episode - 1] + pushes[episode - 1]
    return row_norms(np.hstack([starts, disturbances]) @ responses.cost.T).mean()
