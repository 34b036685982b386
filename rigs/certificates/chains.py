"""The plants and disturbances of the certificate's benchmarks and tests."""

import numpy as np

from ct_adapt import Problem
from ct_adapt.sls.linalg import operator_norm, row_norms
from ct_adapt.sls.responses import respond

STD = 0.02
COMMON = {"dt": 0.1, "rho": 0.08, "noise": {"kind": "gaussian", "std": STD}}
REFERENCE_SIZES = [(2, 1, 10), (4, 2, 20), (6, 3, 30), (12, 4, 50)]


def reference(nx=2, nu=1, horizon=10, **changes):
    """A chain of masses and springs. With one mass it is the paper's example."""
    masses = nx // 2
    eye = np.eye(masses)
    difference = np.diff(eye, axis=0)
    A = np.block([[eye, 0.1 * eye], [-0.05 * difference.T @ difference, eye]])
    pushed = masses + np.round(np.linspace(0, masses - 1, nu)).astype(int)
    Q = [1.0] * masses + [0.1] * masses
    return Problem(A, np.eye(nx)[:, pushed], Q, 0.01, horizon=horizon, **(COMMON | changes))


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


def correlated(rng, problem, episodes):
    """Each state's disturbance is an AR(1) process with a pole at 0.9."""
    w = gaussian(rng, problem, episodes).reshape(episodes, -1, problem.state_size)
    for k in range(1, w.shape[1]):
        w[:, k] = 0.9 * w[:, k - 1] + np.sqrt(1 - 0.9**2) * w[:, k]
    return w.reshape(episodes, -1)


def wind(rng, problem, episodes):
    """Correlated, and ten times weaker on the positions than on the velocities."""
    weights = np.repeat([0.1, 1.0], problem.state_size // 2)
    return correlated(rng, problem, episodes) * np.tile(weights, problem.horizon + 1)


def biased(rng, problem, episodes):
    return gaussian(rng, problem, episodes) + STD


def declared(draw, problem):
    """The problem with the true and tightest declaration of this noise."""
    rms = STD * np.sqrt(problem.width)
    noise = {gaussian: {"std": STD}, bounded: {"radius": rms * np.sqrt(3)}, gusty: {"rms": rms}}
    lags = np.arange(problem.horizon + 1)
    widest = STD * np.sqrt(operator_norm(0.9 ** np.abs(lags[:, None] - lags)))
    noise |= {correlated: {"std": widest}, wind: {"std": widest}, biased: {"std": STD}}
    return problem.replace(noise=noise[draw])


def cost_matrix(problem, gains):
    return problem.row_columns(respond(problem, gains).cost)


def worst_case(problem, gains, rows):
    """The mean cost on fresh rows, plus what the worst shift within ρ adds: exactly ρ‖M‖."""
    cost = cost_matrix(problem, gains)
    return row_norms(rows @ cost.T).mean() + problem.rho * operator_norm(cost)


def running_worst_case(problem, gains, rows):
    """The mean cost when the rows' disturbances come back to back, plus what a shift within ρ can
    add: rare large disturbances in the direction that costs most, in their episode and after.
    """
    responses, size = respond(problem, gains), problem.augmented_size
    (start, own), (repeat, echo) = (
        np.hsplit(responses.cost, [size]),
        np.hsplit(responses.end, [size]),
    )
    disturbances = rows[:, problem.state_size :]
    ends, power, lag = disturbances @ echo.T, repeat, 1
    while lag < len(rows):  # end[t] = F·end[t − 1] + H·w[t], by doubling
        ends[lag:] += ends[:-lag] @ power.T
        power, lag = power @ power, 2 * lag
    cost = row_norms(np.hstack([ends[:-1], disturbances[1:]]) @ responses.cost.T).mean()
    if not problem.rho:
        return cost
    terms = np.array([own, *(start @ np.linalg.matrix_power(repeat, i) @ echo for i in range(8))])
    direction = np.ones(own.shape[1])
    for _ in range(30):
        outputs = terms @ direction
        direction = np.tensordot(outputs / (row_norms(outputs)[:, None] + 1e-100), terms, 2)
        direction /= np.linalg.norm(direction)
    return cost + problem.rho * row_norms(terms @ direction).sum()


def worst_direction(cost):
    """The unit disturbance that costs most."""
    return np.linalg.eigh(cost.T @ cost)[1][:, -1]


def closed_loop(posterior, disturbances, monitor=None):
    """Step the plant under the controller. Yield each state and the command that answers it."""
    problem, controller = posterior.problem, posterior.controller()
    x, pending = np.zeros(problem.state_size), [np.zeros(problem.command_size)] * problem.delay
    for w in np.reshape(disturbances, (-1, problem.state_size)):
        pending.append(controller.step(x))
        if monitor:
            monitor.step(x, pending[-1])
        yield x, pending[-1]
        x = problem.A @ x + problem.B @ pending.pop(0) + w
