"""A day of Van der Pol at 100 Hz, with standstills, outages, outliers and NaNs in every hour."""

import os
from pathlib import Path

import numpy as np

from benchmarks.adaptation import simulated
from benchmarks.adaptation.cases import DT, Run, print_table
from ct_adapt import Predictor

BLOCK = 30000  # samples: five minutes


def troubled_block(calm, number):
    """Return these five minutes. The fourth to sixth of each hour stand still."""
    random = np.random.default_rng(number)
    rows = np.zeros(BLOCK, int) if 3 <= number % 12 < 6 else np.arange(BLOCK) % len(calm.t)
    t, x, truth = (number * BLOCK + np.arange(BLOCK)) * DT, calm.x[rows], calm.truth[rows]
    labels = truth + 0.01 * calm.truth.std() * random.standard_normal(truth.shape)
    labels[random.random(BLOCK) < 0.001] = 1e6
    labels[10000:13000] = np.nan
    x[random.random(BLOCK) < 0.0002] = np.nan
    x[random.random(BLOCK) < 0.0002] = 1e9
    return Run(calm.network, t, x, labels, truth)


def one_cycle(network):
    """Return whole turns of the limit cycle at ε = 1.5, which can be played in a loop."""
    run = simulated.van_der_pol_run(network, 0)
    end = 2000 + np.linalg.norm(run.x[2000:] - run.x[1500], axis=1).argmin()
    return run.between(run.t[1500], run.t[end])


def hours(predictor, count):
    """Yield for each hour the RMSE, and whether every prediction and band was finite."""
    calm = one_cycle(predictor.network)
    for hour in range(count):
        squares, is_finite = [], True
        for number in range(12 * hour, 12 * hour + 12):
            run = troubled_block(calm, number)
            issued = run.replay(predictor, 0)
            squares.append(np.mean((issued.predicted - run.truth) ** 2))
            is_finite &= bool(np.isfinite(issued[:3]).all())
        yield float(np.sqrt(np.mean(squares))), is_finite


def resident_mib():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE") / 2**20


def report():
    rows = []
    for law in ("ensemble", "sta", "frozen"):
        predictor = Predictor(simulated.paper_network(0), law=law)
        errors, finite, memory = np.transpose([(*h, resident_mib()) for h in hours(predictor, 24)])
        growth = f"{memory[-1] - memory[0]:+.1f} MiB"
        rows.append([f"`{law}`", errors[0], errors[-1], errors.max(), bool(finite.all()), growth])
    print_table(["Law", "RMSE, hour 1", "Hour 24", "Worst hour", "Finite", "Memory growth"], rows)
