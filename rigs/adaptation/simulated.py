"""Van der Pol with ε moved from 1 to 1.5, under nine kinds of trouble."""

from functools import cache

import numpy as np
from scipy.integrate import solve_ivp

from rigs.adaptation.runs import DT, Run, scenario_cases

NETWORKS = 5
SCENARIOS = {
    "d = 0": {},
    "5% noise": {"noise": 0.05},
    "d = 10": {"delay": 10},
    "d = 50": {"delay": 50},
    "No labels for 2 s in every 5": {"outages": True},
    "ε jumps to 0.7 mid-run": {"late_epsilon": 0.7},
    "1% outliers of 5 std": {"outliers": 0.01},
    "A new cubic term, d = 50": {"cubic": 0.3, "delay": 50},
    "Unmodelled forcing": {"forcing": 0.7},
}
UNSHIFTED = {
    "Van der Pol, no shift, d = 0": {"epsilon": 1.0},
    "Van der Pol, no shift, d = 50": {"epsilon": 1.0, "delay": 50},
    "Van der Pol, no shift, d = 50, 5% noise": {"epsilon": 1.0, "delay": 50, "noise": 0.05},
}


@cache
def paper_network(seed, gamma=32.0):
    """Return the paper's 2-8-16-8-1 network, trained on 30 s at ε = 1."""
    from ct_adapt.network import paper  # which needs torch

    return paper.paper_network(gamma, seed)


def integrate(rate, start, duration=30.0):
    """Return t, the states and their rates, for a `rate(t, state)` that also takes many states."""
    t = np.arange(round(duration / DT)) * DT
    states = solve_ivp(rate, (0.0, t[-1]), start, t_eval=t, rtol=1e-7, atol=1e-9).y
    return t, np.ascontiguousarray(states.T), np.ascontiguousarray(np.transpose(rate(t, states)))


def measured(network, t, x, truth, random, noise=0.01, outages=False, outliers=0.0):
    """Return a run whose labels have noise, as a share of their standard deviation, and faults."""
    spread = truth.std(axis=0)
    labels = truth + noise * spread * random.standard_normal(truth.shape)
    labels += (
        5 * spread * random.choice([-1, 1], truth.shape) * (random.random(truth.shape) < outliers)
    )
    if outages:
        labels[t % 5.0 >= 3.0] = np.nan
    return Run(network, t, x, labels, truth)


def van_der_pol_run(
    network, seed, epsilon=1.5, late_epsilon=None, cubic=0.0, forcing=0.0, **faults
):
    def rate(t, state):
        z, theta = state
        now = np.where(t < 15.0, epsilon, late_epsilon or epsilon)
        extra = forcing * np.sin(2.3 * t) - cubic * theta**3
        return now * (z - z**3 / 3 - theta) + extra, z

    random = np.random.default_rng(seed)
    t, states, rates = integrate(rate, random.uniform(-2.0, 2.0, 2))
    return measured(network, t, states, rates[:, :1].copy(), random, **faults)


def cases(scenarios=SCENARIOS, runs=20, tuning_runs=2):
    def make_run(seed, **settings):
        return van_der_pol_run(paper_network(seed % NETWORKS), seed, **settings)

    return scenario_cases(scenarios, make_run, runs, tuning_runs)
