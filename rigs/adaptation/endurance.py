"""Hours of Van der Pol at 100 Hz, with standstills, outages, outliers and NaNs in every hour."""

import numpy as np

from rigs.adaptation import simulated
from rigs.adaptation.runs import DT, Run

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
