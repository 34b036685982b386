"""Promises, design to limits and the monitor on a known model, against the truth."""

import time

import numpy as np

from ct_adapt.sls.closed_loop import ClosedLoop
from ct_adapt.sls.design import steady_gains, with_weights_for_limits
from ct_adapt.sls.exceedances import Exceedances
from ct_adapt.sls.promises import Evidence, make_promises
from rigs.certificates import states as robots

LOAD = 0.2  # of the force's standard deviation

GAUSSIAN_99 = 2.5758


def coverage(rng, plant, noise, sets, blocks=1000, truth_samples=1_000_000):
    """Return the median number of blocks, and promise over true quantile (sets, signals): with no
    load, then with a steady or resonant one, and then with the worst one found.
    """
    problem = plant.problem()
    gains, load = steady_gains(problem), LOAD * plant.force
    force = plant.force * noise(rng, truth_samples)
    calm, loaded = (
        robots.true_quantiles(problem, robots.lqr(problem), force, b) for b in (0, load)
    )

    def promised(samples):
        recording = robots.record(problem, plant.force * noise(rng, samples))
        return make_promises(problem, gains, Evidence(problem, [recording]), problem.delta)

    samples = 50_000
    for _ in range(2):  # a block's length is found from the data, so it varies with them
        samples = (blocks + 2) * int(np.median([promised(samples).block for _ in range(7)])) + 1
    made = [each for each in (promised(samples) for _ in range(sets)) if each.share == 0.99]
    bounds = np.array([list(each.bounds.values()) for each in made])
    added = ClosedLoop(problem, gains).load_peaks(np.array([load]))
    timed = robots.timed_load_quantiles(problem, robots.lqr(problem), force, load)
    ratios = bounds / calm, (bounds + added) / loaded, (bounds + added) / np.maximum(loaded, timed)
    return np.median([each.blocks for each in made]), *ratios


def limit_used(plant, impulse):
    """Return the largest true promise over its limit, from the response (taps, signals) to d."""
    each = GAUSSIAN_99 * np.linalg.norm(impulse, axis=0) + LOAD * np.abs(impulse).sum(axis=0)
    return max(plant.force * each[_column(name)] / limit for name, limit in plant.limits.items())


def _column(name):
    return -1 if name == "u0" else int(name[1:])


def designed(rng, plant):
    """Return `limit_used` of our design, and its CPU seconds."""
    problem = plant.problem(promise={"limits": plant.limits, "load": LOAD * plant.force})
    w = plant.force * rng.normal(size=(10_000, 1)) * problem.B.T
    start = time.process_time()
    weighted = with_weights_for_limits(problem, w)
    gain = steady_gains(weighted).feedback[0]
    seconds = time.process_time() - start
    return limit_used(plant, robots.respond(problem, gain, np.eye(1, 2000)[0])), seconds


def oracle(plant, taps=80, length=400):
    """Return the least `limit_used` over a Youla filter on d around LQR, and its CPU seconds."""
    import cvxpy as cp
    from scipy.linalg import toeplitz

    problem, start = plant.problem(), time.process_time()
    base = robots.respond(problem, robots.lqr(problem), np.eye(1, length)[0])
    youla, used = cp.Variable(taps), []
    for name, limit in plant.limits.items():
        own = base[:, _column(name)]
        added = own + (name == "u0") * np.eye(1, length)[0]  # by a unit added to the command
        response = own + toeplitz(np.r_[0, added[:-1]], np.zeros(taps)) @ youla
        response = response * (plant.force / limit)
        used.append(GAUSSIAN_99 * cp.norm2(response) + LOAD * cp.norm1(response))
    least = cp.Problem(cp.Minimize(cp.maximum(*used))).solve(cp.CLARABEL)
    return least, time.process_time() - start


def watched(rng, plant, noise, blocks, excess=1.0, alpha=0.01):
    """Certify anew, and return (in doubt, broken) after each block of a run.

    With an `excess`, the force grows until a signal is outside that many times as often as allowed.
    """
    problem = plant.problem()
    recording = robots.record(problem, plant.force * noise(rng, 80_000))
    promised = make_promises(
        problem, steady_gains(problem), Evidence(problem, [recording]), problem.delta
    )
    force = plant.force * noise(rng, max(blocks + 2, 400) * promised.block)
    signals = robots.respond(problem, robots.lqr(problem), force)
    if excess > 1:
        quantiles = np.quantile(np.abs(signals), 1 - excess * (1 - promised.share), axis=0)
        signals *= (list(promised.bounds.values()) / quantiles).min()
    counter, answers = (
        Exceedances(promised, alpha / 4, 2 * promised.block),
        [],
    )  # the monitor's part of α
    for block in signals.reshape(-1, promised.block, signals.shape[1])[: blocks + 2]:
        counter.add(block)
        answers.append((counter.doubtful >= 0, counter.broken >= 0))
    return np.array(answers[2:])
