"""The terms φ by which a servo's command differs from the motion that it gives.

A servo pulls in proportion to its error, so that error is its load, friction and inertia over its
stiffness. Those have known shapes. Without the robot's geometry, the load is made of the sines and
cosines of the sums and differences of up to three joints in a row.
"""

import math

import numpy as np

from ct_adapt.arrays import Array
from ct_adapt.jit import inner

POSITION, VELOCITY, BASE = range(3)  # what a command asks for

LEAST_RESPONSE, MOST_RESPONSE = 0.15, 2.0  # times a commanded speed, on any ground
SLOW, BRISK = 0.15, 1.0  # rad/s or m/s, over which friction falls from its value at rest

# Each row gives the signs with which the joints j − 2 to j + 2 add up to an angle for joint j.
RUNS = np.array(
    [
        [0] * first + [1, *signs] + [0] * (4 - first - len(signs))
        for signs in ((), (1,), (-1,), (1, 1), (1, -1), (-1, 1), (-1, -1))
        for first in range(2 - len(signs), 3)
    ],
    float,
)

# The columns of the weights. First θ:
SPEED, ACCELERATION, BEFORE, AFTER = range(4)  # the last two couple the neighbouring axes
FRICTION, SLOW_FRICTION, BRISK_FRICTION = range(4, 7)
LOADED = 7  # those three again, times the size of the load
SLOW_LOAD, BRISK_LOAD = 10, 11  # a gear loses more in driving a load than in being driven
TURNING = 12  # the rate of the direction: a drive's integral has to cross its friction
OFFSET = 13  # this and the rest are the load
FEATURES = OFFSET + 1 + 2 * len(RUNS)
# Then the feedback's gains, the sensor's noise, and how far all of it is trusted, from 0 to 1.
PROPORTIONAL, INTEGRAL, DERIVATIVE, NOISE, TRUST = range(FEATURES, FEATURES + 5)
COLUMNS = TRUST + 1


@inner(lean=True)
def set_motion(kind: int, j: int, motion: Array, weights: Array, features: Array) -> float:
    """Fill in axis j's features but for friction, and return the load by its `weights`.

    motion (3, axes): positions, speeds and accelerations. A base has no positions.
    """
    position, speed, acceleration = motion[0], motion[1], motion[2]
    axes, coupled = speed.size, speed if kind == BASE else acceleration
    features[SPEED], features[ACCELERATION], features[OFFSET] = speed[j], acceleration[j], 1.0
    features[BEFORE] = coupled[j - 1] if j > 0 else 0.0
    features[AFTER] = coupled[j + 1] if j + 1 < axes else 0.0
    load = weights[OFFSET] + (weights[ACCELERATION] * acceleration[j] if kind == POSITION else 0.0)
    for run in range(len(RUNS)):
        angle, exists, column = 0.0, kind != BASE, OFFSET + 1 + 2 * run
        for i in range(5):
            if 0 <= j + i - 2 < axes:
                angle += RUNS[run, i] * position[j + i - 2]
            elif RUNS[run, i]:
                exists = False
        features[column] = math.sin(angle) if exists else 0.0
        features[column + 1] = math.cos(angle) if exists else 0.0
        load += weights[column] * features[column] + weights[column + 1] * features[column + 1]
    for i in range(FRICTION, OFFSET):
        features[i] = 0.0
    return load


@inner(lean=True)
def add_friction(direction: float, speed: float, load: float, features: Array) -> None:
    """Add the shapes of friction, for a `direction` between −1 and 1."""
    shapes = (1.0, math.exp(-abs(speed) / SLOW), math.exp(-abs(speed) / BRISK))
    for i in range(3):
        features[FRICTION + i] += direction * shapes[i]
        features[LOADED + i] += direction * shapes[i] * abs(load)
    features[SLOW_LOAD], features[BRISK_LOAD] = shapes[1] * load, shapes[2] * load


@inner(lean=True)
def static_friction(weights: Array, load: float) -> float:
    """Return the command that friction takes up as the axis begins to move."""
    total = 0.0
    for i in range(3):
        total += weights[FRICTION + i] + weights[LOADED + i] * abs(load)
    return max(total, 0.0)


@inner(lean=True)
def response_of(kind: int, speed: float, acceleration: float) -> tuple[float, float, float]:
    """Return g, a and b of u = g·(y + a·ẏ + b·ÿ), for those two weights, within reason."""
    if kind == POSITION:
        return 1.0, max(speed, 0.0), max(acceleration, 0.0)
    gain = min(max(1 + speed, 1 / MOST_RESPONSE), 1 / LEAST_RESPONSE)
    return gain, max(acceleration, 0.0) / gain, 0.0
