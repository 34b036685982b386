"""Two small robots logged at 500 Hz under their own feedback, whose commands are predicted.

Such labels hold the controller's answer to the sensors' noise, which no smooth map explains.
"""

from functools import cache

import numpy as np

from benchmarks.adaptation.machines import multisine
from rigs.adaptation.runs import Case, Run, trained

DT, SAMPLES = 0.002, 5000


def belt_axis(random, t, load=0.0, friction=1.0):
    """Return [position, speed] and the force of a motor that pulls a carriage through a belt."""
    goal, speed, acceleration = multisine(random, t, 0.2, 0.1, 1.5)
    x, y, state = np.empty((len(t), 2)), np.empty((len(t), 1)), np.array([goal[0], speed[0]] * 2)
    force = 0.0
    for k in range(len(t)):
        x[k] = np.round(state[0] / 5e-5) * 5e-5, state[1] + 0.01 * random.standard_normal()
        y[k] = 3 * acceleration[k] + 900 * (goal[k] - x[k, 0]) + 40 * (speed[k] - x[k, 1])
        for _ in range(2):
            pull = 8000 * (state[0] - state[2]) + 6 * (state[1] - state[3])
            drag = friction * (2 * np.tanh(state[1] / 0.02) + np.sin(300 * state[0]) / 2)
            state[1::2] += DT / 2 * np.array([force - pull - drag, pull / (2 + load)])
            state[::2] += DT / 2 * state[1::2]
        force = y[k, 0]
    return x, y


def cart_pole(random, t, load=0.0, friction=1.0):
    """Return two encoders and the force of a cart that balances a pole under a test signal."""
    goal = multisine(random, t, 0.1, 0.05, 0.4)[0]
    test = 1.5 * np.cumprod(np.where(random.random(len(t)) < 0.02, -1.0, 1.0))
    x, y = np.empty((len(t), 2)), np.empty((len(t), 1))
    q, v, rate, counts = np.array([goal[0], 0.0]), np.zeros(2), np.zeros(2), np.array([1e-4, 15e-4])
    for k in range(len(t)):
        x[k] = np.round(q / counts) * counts
        rate += 0.15 * ((x[k] - x[max(k - 1, 0)]) / DT - rate)
        y[k] = 12 * (x[k, 0] - goal[k]) + 13 * rate[0] + 70 * x[k, 1] + 11 * rate[1] + test[k]
        sine, cosine = np.sin(q[1]), np.cos(q[1])
        push = y[k, 0] - friction * (0.3 * np.tanh(v[0] / 0.01) + v[0])
        cart = (push + 0.2 * sine * (0.3 * v[1] ** 2 - 9.81 * cosine)) / (1 + load + 0.2 * sine**2)
        v += DT * np.array([cart, (9.81 * sine - cart * cosine) / 0.3])
        q += DT * v
    return x, y


_ROBOTS = {
    "Belt axis, loaded": (belt_axis, {"load": 1.0, "friction": 1.5}),
    "Cart-pole, no shift": (cart_pole, {}),
}


@cache
def _network(plant):
    t = np.arange(SAMPLES) * DT
    parts = [plant(np.random.default_rng(2000 + seed), t) for seed in range(3)]
    x, y = map(np.concatenate, zip(*parts, strict=True))
    return trained(x, y, np.tile(t, 3), features="auto")


def cases(delays=(0, 10, 50)):
    t = np.arange(SAMPLES) * DT
    for name, (plant, changes) in _ROBOTS.items():
        logs = (plant(np.random.default_rng(seed), t, **changes) for seed in range(4))
        tuning, *test = (Run(_network(plant), t, x, y, y) for x, y in logs)
        for delay in delays:
            yield Case(f"{name}, d = {delay}", delay, [tuning], test, standardised=True)
