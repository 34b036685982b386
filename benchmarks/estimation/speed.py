"""`python -m benchmarks.estimation.speed`: microseconds per sample, the best of five passes.

The peer is one constant-acceleration filter of filterpy, with all the signals as columns of one
state, so that they share its covariance and its fixed gain and period.
"""

from timeit import repeat

import numpy as np
from filterpy.common import kinematic_kf

from ct_adapt.estimation.estimator import Estimator
from ct_adapt.estimation.settings import METHODS, EstimatorSettings

SAMPLES = 2000


def row(size):
    t = np.arange(SAMPLES) / 200
    random = np.random.default_rng(size)
    x = np.sin(np.outer(t, random.uniform(1, 9, size))) + random.normal(0, 0.01, (SAMPLES, size))

    def stepped(method):
        estimator = Estimator(size, EstimatorSettings(method=method))
        return lambda: (estimator.reset(), list(map(estimator.step, t.tolist(), x)))

    def filterpy():
        peer = kinematic_kf(1, 2, dt=1 / 200)
        peer.x = np.zeros((3, size))
        for sample in x:
            peer.predict()
            peer.update(sample[None]) if size == 1 else _update_columns(peer, sample)

    calls = [*map(stepped, METHODS), lambda: Estimator(size).run(t, x), filterpy]
    times = [min(repeat(call, number=1, repeat=5)) / SAMPLES * 1e6 for call in calls]
    return f"| {size} | " + " | ".join(f"{time:.1f}" for time in times) + " |"


def _update_columns(peer, sample):
    """filterpy takes one measurement, so its gain is applied to the others here."""
    before = peer.x
    peer.update(sample[:1])
    peer.x = before + peer.K * (sample - before[0])


if __name__ == "__main__":
    print(
        "| Signals | " + " | ".join(f"`{m}`" for m in METHODS) + " | `kalman`, `run` | filterpy |"
    )
    print("|---" * 6 + "|")
    for size in (1, 12, 100):
        print(row(size))
