"""A small car whose tyres can lose their grip: a single-track model, with noise and a delay."""

import cmath
import math
from collections import deque

import numpy as np

PERIOD = 0.05  # s
_SUBSTEPS = 10
_MASS, _INERTIA, _ARM = 3.0, 0.06, 0.16  # kg, kg·m², and m from the centre to each axle
_NOISE = 0.01, 0.02  # m/s and rad/s


class Car:
    """`step` takes [throttle, steering] in [−1, 1], and returns the measured [speed, yaw rate].

    A command acts `delay` samples late. The sideways speed is not measured.
    """

    def __init__(self, grip=1.0, delay=2, seed=0):
        self.grip, self.pose = grip, np.zeros(3)  # x, y and heading
        self._state = 0.0, 0.0, 0.0
        self._sent = deque([(0.0, 0.0)] * delay)
        self._random = np.random.default_rng(seed)

    def step(self, command):
        """Advance by `PERIOD`."""
        self._sent.append(np.clip(command, -1, 1).tolist())
        throttle, steering = self._sent.popleft()
        (speed, sideways, turn), angle, dt = self._state, 0.4 * steering, PERIOD / _SUBSTEPS
        most = self.grip * _MASS * 9.81 / 2  # N on one axle
        for _ in range(_SUBSTEPS):
            rolling = max(abs(speed), 0.5)
            front = most * math.tanh(2.5 * (speed * angle - sideways - _ARM * turn) / rolling)
            rear = most * math.tanh(4.0 * (_ARM * turn - sideways) / rolling)
            drive = most * math.tanh(1.2 * throttle) - 3.0 * speed
            speed += dt * ((drive - front * math.sin(angle)) / _MASS + sideways * turn)
            sideways += dt * ((front * math.cos(angle) + rear) / _MASS - speed * turn)
            turn += dt * _ARM * (front * math.cos(angle) - rear) / _INERTIA
            travel = dt * complex(speed, sideways) * cmath.exp(1j * self.pose[2])
            self.pose = self.pose + np.array([travel.real, travel.imag, dt * turn])
        self._state = speed, sideways, turn
        return self._random.normal((speed, turn), _NOISE)


def drive(car, seconds, seed=0):
    """Drive about at random. Return rows of [t, speed, yaw rate, throttle, steering]."""
    random, state, command, rows = np.random.default_rng(seed), np.zeros(2), np.zeros(2), []
    for k in range(round(seconds / PERIOD)):
        command = np.where(random.random(2) < 0.15, random.uniform([0, -1], [0.9, 1]), command)
        rows.append([k * PERIOD, *state, *command])
        state = car.step(command)
    return np.array(rows)
