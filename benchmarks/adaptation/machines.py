"""Two more plants: an arm that the law was developed on, and a car that it was not.

Both have noise on their inputs as well as on their labels.
"""

from functools import cache, partial

import numpy as np

from rigs.adaptation.runs import scenario_cases, trained
from rigs.adaptation.simulated import measured

INPUT_NOISE = 0.002  # share of each input's standard deviation


def multisine(random, t, amplitude, lowest, highest):
    """Return a sum of six sines between these frequencies in Hz, and its first two derivatives."""
    rate = 2 * np.pi * random.uniform(lowest, highest, (6, 1))
    waves = amplitude / 3**0.5 * np.exp(1j * (rate * t + random.uniform(0, 2 * np.pi, (6, 1))))
    return [((1j * rate) ** order * waves).real.sum(axis=0) for order in range(3)]


def arm(random, t, payload=0.0, friction=0.0):
    """Return [q, q̇, q̈] and the torques of a two-link arm with links of 1 kg and 0.5 m."""
    q, v, a = np.stack([multisine(random, t, 0.7, 0.05, 0.6) for _ in range(2)], axis=1)
    tip = 1.0 + payload
    coupling, turning = 0.25 * tip * np.cos(q[1]), 0.25 * tip * np.sin(q[1])
    outer = 0.25 * tip * (a[0] + a[1]) + coupling * a[0] + turning * v[0] ** 2
    outer += 4.9 * tip * np.sin(q[0] + q[1])
    inner = outer + (1 + tip) * (0.25 * a[0] + 4.9 * np.sin(q[0]))
    inner += coupling * (a[0] + a[1]) - turning * (v[0] + v[1]) ** 2
    torques = np.array([inner, outer]) + 0.1 * v + friction * np.tanh(v / 0.05)
    return np.vstack([q, v, a]).T.copy(), torques.T.copy()


def car(random, t, grip=1.0, load=0.0, wind=0.0):
    """Return [speed, side speed, yaw rate, steering] and the side and yaw accelerations.

    It is a single-track car of 1,200 kg whose tyres saturate.
    """
    speed = 15.0 + multisine(random, t, 2.5, 0.01, 0.08)[0]
    steering = multisine(random, t, 0.04, 0.1, 0.9)[0]
    gusts = wind * multisine(random, t, 1.0, 0.05, 1.5)[0]
    mass, grip = 1200.0 + load, np.broadcast_to(grip, t.shape)
    x, y, state = np.empty((len(t), 4)), np.empty((len(t), 2)), np.zeros(2)
    for k in range(len(t)):
        side, yaw = state
        slips = np.arctan([(side + 1.2 * yaw) / speed[k], (side - 1.4 * yaw) / speed[k]])
        slips[0] -= steering[k]
        front, rear = -grip[k] * 6000.0 * np.sin(1.3 * np.arctan(slips * [7.0, 11.0]))
        x[k] = speed[k], side, yaw, steering[k]
        y[k] = (front + rear + gusts[k]) / mass, (1.2 * front - 1.4 * rear) / (1.5 * mass)
        state += (t[1] - t[0]) * (y[k] - [speed[k] * yaw, 0.0])
    return x, y


@cache
def network_for(plant):
    t = np.arange(6000) * 0.02
    parts = [plant(np.random.default_rng(2000 + seed), t) for seed in range(3)]
    x, y = map(np.concatenate, zip(*parts, strict=True))
    return trained(x, y, np.tile(t, 3), hidden=(32, 32))


def machine_run(plant, seed, rate=100.0, changes=None, late_changes=None, **faults):
    """Return 30 s, or 3,000 samples if that is more; `late_changes` hold in the second half."""
    random = np.random.default_rng(seed)
    t = np.arange(max(3000, round(30 * rate))) / rate
    changes = dict(changes or {})
    for name, value in (late_changes or {}).items():
        changes[name] = np.where(t < t[-1] / 2, changes[name], value)
    x, truth = plant(random, t, **changes)
    x += INPUT_NOISE * x.std(axis=0) * random.standard_normal(x.shape)
    return measured(network_for(plant), t, x, truth, random, **faults)


_LOADED = {"changes": {"payload": 0.5, "friction": 0.4}}
ARM = {
    "Arm, payload and friction": _LOADED,
    "Arm, d = 10": {**_LOADED, "delay": 10},
    "Arm, d = 50, 5% noise": {**_LOADED, "delay": 50, "noise": 0.05},
    "Arm, no labels for 2 s in every 5": {**_LOADED, "outages": True},
    "Arm, payload dropped mid-run": {**_LOADED, "late_changes": {"payload": 0.0}, "delay": 3},
    "Arm, 10 Hz": {**_LOADED, "rate": 10.0},
    "Arm, no shift, d = 10, 5% noise": {"delay": 10, "noise": 0.05},
}
_WET = {"changes": {"grip": 0.7, "load": 300.0}}
CAR = {
    "Car, wet and loaded": _WET,
    "Car, 5% noise": {**_WET, "noise": 0.05},
    "Car, d = 10": {**_WET, "delay": 10},
    "Car, d = 50": {**_WET, "delay": 50},
    "Car, no labels for 2 s in every 5": {**_WET, "outages": True},
    "Car, road dries mid-run": {**_WET, "late_changes": {"grip": 1.1}, "delay": 3},
    "Car, side wind": {"changes": {**_WET["changes"], "wind": 500.0}, "delay": 3},
    "Car, 25 Hz": {**_WET, "rate": 25.0},
}


def cases(plant, scenarios):
    return scenario_cases(scenarios, partial(machine_run, plant), 5, 2, standardised=True)
