"""What is scored, and how: runs of inputs and labels, and the networks that go with them."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from ct_adapt import Network, Predictor

SKIPPED = 100  # samples at the start of a run that are not scored
DT = 0.01  # s


@dataclass(frozen=True)
class Run:
    """`labels` is NaN where none comes; errors are taken against `truth`."""

    network: Network
    t: np.ndarray
    x: np.ndarray
    labels: np.ndarray
    truth: np.ndarray

    @cached_property
    def units(self):
        return self.network.units(self.network.features.compute(self.t, self.x))

    @cached_property
    def frozen(self):
        return np.ascontiguousarray(self.units[:, -self.truth.shape[1] :])

    @cached_property
    def period(self):
        return float(np.median(np.diff(self.t)))

    def between(self, start, end=np.inf):
        """Return the part between these times."""
        rows = (start <= self.t) & (self.t < end)
        return Run(self.network, *(p[rows] for p in (self.t, self.x, self.labels, self.truth)))

    def replay(self, predictor, delay):
        """Give each label to `predictor` after the prediction `delay` samples later."""
        kept = np.flatnonzero(np.isfinite(self.labels).any(axis=1)[: len(self.t) - delay])
        return predictor.run(self.t, self.x, self.t[kept], self.labels[kept], kept + delay)

    def predict(self, delay, **law_settings):
        return self.replay(Predictor(self.network, **law_settings), delay).predicted


@dataclass(frozen=True)
class Case:
    """Peers are tuned on the runs in `tuning`, and everything is scored on those in `test`."""

    name: str
    delay: int
    tuning: list
    test: list
    standardised: bool = False  # errors in standard deviations of the training labels

    def rmse(self, predict, runs):
        """Return the median over `runs` of the RMSE of `predict(run)`."""
        errors = []
        for run in runs:
            error = (predict(run) - run.truth)[SKIPPED:]
            error = error / run.network.target_std if self.standardised else error
            with np.errstate(all="ignore"):
                errors.append(np.sqrt(np.mean(error**2)))
        return float(np.median(np.nan_to_num(errors, nan=np.inf, posinf=np.inf)))


def scenario_cases(scenarios, make_run, runs, tuning_runs, standardised=False):
    """Yield a case for each scenario, whose runs come from `make_run(seed, **settings)`."""
    for name, scenario in scenarios.items():
        settings = {key: value for key, value in scenario.items() if key != "delay"}
        tuning = [make_run(1000 + seed, **settings) for seed in range(tuning_runs)]
        test = [make_run(seed, **settings) for seed in range(runs)]
        yield Case(name, scenario.get("delay", 0), tuning, test, standardised)


def random_network(sizes, seed=0):
    random = np.random.default_rng(seed)
    weights = [random.normal(0, (2 / a) ** 0.5, (b, a)) for a, b in pairwise(sizes)]
    return Network(weights, [random.normal(0, 0.1, size) for size in sizes[1:]])


def shifted_samples(network, count):
    """Return t, x, ẋ and noisy labels that are 1.3 times the network's outputs."""
    random, t = np.random.default_rng(1), np.arange(count) * DT
    rates = random.uniform(0.5, 3.0, network.sizes[0])
    x = np.sin(t[:, None] * rates)
    y = 1.3 * network(x)
    return t, x, rates * np.cos(t[:, None] * rates), y + random.normal(0, 0.01, y.shape)


def trained(x, y, t, **settings):
    from ct_adapt.network.training import train  # which needs torch

    return train(x, y, t=t, **settings).network


def without_statistics(network):
    """Return the network as an import gives it."""
    return network.replace(training_inputs=None, target_std=None, sample_period=None)


def coverage(case):
    """Return the share of the test runs' labels that fall inside the band."""
    inside = []
    for run in case.test:
        issued = run.replay(Predictor(run.network), case.delay)
        misses = (np.abs(issued.predicted - run.labels) - issued.band)[SKIPPED:]
        inside.append(np.mean(misses[np.isfinite(misses)] <= 0.0))
    return float(np.mean(inside))


def our_rmse(case, network=lambda network: network, **settings):
    def predict(run):
        return run.replay(Predictor(network(run.network), **settings), case.delay).predicted

    return case.rmse(predict, case.test)


def kept_share(law, adapting, later):
    """Return the saved model's RMSE on a later run, over that of the original."""
    predictor = Predictor(adapting.network, law=law)
    adapting.replay(predictor, 0)
    kept = predictor.adapted_network().predict_series(later.t, later.x)
    return float(np.linalg.norm(kept - later.truth) / np.linalg.norm(later.frozen - later.truth))
