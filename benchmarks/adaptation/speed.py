"""Microseconds per prediction and update, forward pass included.

`python -m benchmarks.adaptation.speed`. The peers adapt the last layer, each through its library's
own calls. Every figure is the best of five rounds, in which the contenders take turns.
"""

import time

import numpy as np
import padasip
import torch
from filterpy.kalman import KalmanFilter

from benchmarks.adaptation.cases import print_table
from ct_adapt import Predictor
from rigs.adaptation.on_torch import K1, K2, torch_layers, torch_sta
from rigs.adaptation.runs import random_network, shifted_samples

SIZES = ((2, 8, 16, 8, 1), (12, 64, 64, 64, 6), (32, 256, 256, 256, 12))
ROUNDS, SECONDS_PER_TURN, SAMPLES = 5, 0.15, 20000


def ours(network, **settings):
    predictor = Predictor(network, **settings)

    def step(t, x, x_dot, y):
        predicted = predictor.predict(t, x, x_dot if settings else None)
        predictor.update(t, y)
        return predicted

    return step


def numpy_hidden(network):
    layers = list(zip(network.weights[:-1], network.biases, strict=False))
    features = np.ones(network.sizes[-2] + 1)

    def hidden(x):
        for weight, bias in layers:
            x = np.maximum(weight @ x + bias, 0.0)
        features[:-1] = x
        return features

    return hidden


def padasip_rls(network):
    hidden = numpy_hidden(network)
    last = np.column_stack([network.weights[-1], network.biases[-1]])
    filters = [padasip.filters.FilterRLS(len(row), mu=1.0, w=row) for row in last]

    def step(t, x, x_dot, y):
        features = hidden(x)
        for each, label in zip(filters, y, strict=True):
            each.predict(features)
            each.adapt(label, features)

    return step


def filterpy_kalman(network):
    """The outputs share one covariance, as columns of the state."""
    hidden = numpy_hidden(network)
    kalman = KalmanFilter(network.sizes[-2] + 1, 1)
    kalman.Q *= 1e-4
    theta = np.column_stack([network.weights[-1], network.biases[-1]])

    def step(t, x, x_dot, y):
        features = hidden(x)
        predicted = theta @ features
        kalman.predict()
        kalman.update(0.0, H=features[None])
        theta[:] += (y - predicted)[:, None] * kalman.K.T

    return step


def torch_sgd(network):
    body, last = torch_layers(network)
    optimiser = torch.optim.SGD(last.requires_grad_().parameters(), lr=1e-4)

    def step(t, x, x_dot, y):
        predicted = last(body(torch.from_numpy(x).float()))
        optimiser.zero_grad()
        torch.nn.functional.mse_loss(predicted, torch.from_numpy(y).float()).backward()
        optimiser.step()

    return step


CONTENDERS = {
    "`ensemble`": ours,
    "padasip RLS": padasip_rls,
    "filterpy Kalman": filterpy_kalman,
    "torch SGD": torch_sgd,
    "`sta`": lambda network: ours(network, law="sta", step="explicit", k1=K1, k2=K2),
    "`sta` on torch's jvp": torch_sta,
}


def microseconds(step, rows):
    count, start = 0, time.perf_counter()
    while count < len(rows) and time.perf_counter() - start < SECONDS_PER_TURN:
        for row in rows[count : count + 50]:
            step(*row)
        count += 50
    return 1e6 * (time.perf_counter() - start) / count


def in_batch(network, t, x, y):
    predictor, start = Predictor(network), time.perf_counter()
    predictor.run(t, x, t, y, np.arange(len(t)))
    return 1e6 * (time.perf_counter() - start) / len(t)


def column(sizes):
    network = random_network(sizes)
    t, x, x_dot, y = shifted_samples(network, SAMPLES)
    rows = list(zip(t.tolist(), x, x_dot, y, strict=True))
    rounds = [
        [
            *(microseconds(make(network), rows) for make in CONTENDERS.values()),
            in_batch(network, t, x, y),
        ]
        for _ in range(ROUNDS)
    ]
    ensemble, *peers, sta, jvp, batch = np.min(rounds, axis=0)
    times = [f"{time:.1f}" for time in (ensemble, *peers, sta, jvp, batch)]
    return [*times, f"{ensemble / min(peers):.2f}", f"{jvp / sta:.0f}"]


if __name__ == "__main__":
    torch.set_num_threads(1)
    names = [*CONTENDERS, "`ensemble`, through `run`"]
    names += ["`ensemble` over the fastest peer", "torch's jvp over `sta`"]
    heads = ["µs per sample", *("-".join(map(str, sizes)) for sizes in SIZES)]
    print_table(heads, zip(names, *map(column, SIZES), strict=True))
