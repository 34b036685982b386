"""The monitor's false alarms, and how soon it catches a shift, on the paper's example."""

import numpy as np

from ct_adapt import certify
from ct_adapt.sls.linalg import row_norms
from rigs.certificates import chains as plants

ALPHA = 0.01


def costliest_mean(rng, posterior, w, size):
    own = plants.cost_matrix(posterior.problem, posterior.gains)[:, -w.shape[1] :]
    return w + size * plants.worst_direction(own)


def random_mean(rng, posterior, w, size):
    direction = rng.normal(size=w.shape[1])
    return w + size * direction / np.linalg.norm(direction)


def larger_noise(rng, posterior, w, size):
    """Every episode moves outwards by `size`, which is then exactly the W1 distance."""
    return w * (1 + size / row_norms(w)[:, None])


def first_alarm(rng, draw, rho, shift, size, onset, episodes):
    """Certify on 256 new episodes and run the loop. Return the episode of the alarm, or None."""
    problem = plants.declared(draw, plants.reference(rho=rho))
    posterior = certify(problem, draw(rng, problem, 256), "structured")
    w = draw(rng, problem, episodes + 1)[:, problem.state_size :]
    w[onset:] = shift(rng, posterior, w[onset:], size)
    monitor = posterior.monitor(ALPHA)
    for _ in plants.closed_loop(posterior, w, monitor):
        if monitor.status.has_alarm:
            return monitor.status.episodes
    return None


def false_alarms(rng, draw, rho, shift, runs=200, episodes=1000):
    """Count the runs with an alarm, under a shift of exactly ρ: the hardest that is allowed."""
    return sum(
        first_alarm(rng, draw, rho, shift, rho, 0, episodes) is not None for _ in range(runs)
    )


def median_delay(rng, draw, shift, multiple, onset, runs=25):
    """The median number of episodes from a shift of `multiple`·ρ to the alarm."""
    alarms = [
        first_alarm(rng, draw, 0.08, shift, multiple * 0.08, onset, onset + 400)
        for _ in range(runs)
    ]
    return np.median([(alarm or np.inf) - onset for alarm in alarms])
