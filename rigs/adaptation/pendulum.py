"""A pendulum under LQR and the closed loop's learner, with none of the controller's guards.

It is half again as heavy as its model, and has two samples of delay.
"""

import math
from collections import deque
from functools import cache
from types import SimpleNamespace

import numpy as np

from ct_adapt import Network, Posterior
from ct_adapt.adaptation.inverse_model import InverseModel
from ct_adapt.adaptation.laws.closed_loop import Learner, Sample
from ct_adapt.scenarios.paths import config_folder
from rigs.adaptation.runs import DT

INERTIA, GRAVITY, DAMPING = 0.208633, 4.905, 0.05  # of pendulum.sdf
MASS = 1.5  # times the model's
GAIN = np.array([14.93, 3.116])  # LQR, for the shipped problem
DELAY, SUBSTEPS, SEEDS = 2, 5, range(4)
NOISE = np.array([0.001, 0.01])  # rad, rad/s


@cache
def pendulum_model():
    problem = Posterior.load(config_folder() / "pendulum_posterior.npz").problem
    return InverseModel(Network.load(config_folder() / "pendulum_model.npz"), problem)


class Pendulum:
    """The loop. Any attribute may be changed between runs.

    counts: of an encoder whose differences give the speed; 0 for a sensor with `noise`.
    lost_states: the share that the controller never gets, so that the robot holds its command.
    lost_samples: the share that the controller answers, and the learner never gets.
    load: a constant torque, in N·m.
    size: of the reference's waves, in radians.
    """

    def __init__(
        self, seed, counts=0, noise=1.0, friction=0.25, lost_states=0, lost_samples=0, size=0.3
    ):
        self.counts, self.noise, self.friction = counts, noise, friction
        self.lost_states, self.lost_samples, self._size = lost_states, lost_samples, size
        self.load, self.is_moving, self.is_sensor_stuck = 0.0, True, False
        self.model, self._random = pendulum_model(), np.random.default_rng(seed)
        self.learner, self.weights = Learner(self.model), np.zeros(self.model.prior.shape)
        self._rates, self._learned = self._random.uniform(1.0, 5.0, 3).tolist(), self.weights.copy()
        self._commands, self._measured = deque([0.0] * (DELAY + 1), DELAY + 1), np.zeros(2)
        self._step, self._angle, self._speed, self._phase, self._pace = 0, 0.0, 0.0, 0.0, 1.0
        self._plan = deque((self._next_reference() for _ in range(10)), 10)

    def run(self, seconds):
        """Return the RMSE, the last error, the delays seen, and how far any weight moved."""
        start, errors, delays = self.weights.copy(), [], set()
        for _ in range(round(seconds / DT)):
            errors.append(self._angle - self._plan[0][0])
            state, is_lost = self._measure(), self._random.random() < self.lost_states
            self._commands.append(self._commands[-1] if is_lost else self._command(state))
            self._advance(self._commands[0])
            self._plan.append(self._next_reference())
            self._step += 1
            delays.add(self.learner.delay)
        drift = float(np.abs((self.weights - start) / self.model.prior).max())
        rmse = float(np.sqrt(np.mean(np.square(errors))))
        return SimpleNamespace(rmse=rmse, offset=abs(errors[-1]), delays=delays, drift=drift)

    def _next_reference(self):
        """Three cosines, on a clock that takes a second to stop or to start."""
        pace = min(max(self._pace + (DT if self.is_moving else -DT), 0.0), 1.0)
        self._phase, self._pace = self._phase + DT * (pace + self._pace) / 2, pace
        waves = list(zip((self._size, -self._size, self._size / 2), self._rates, strict=True))
        angle = sum(size * (1 - math.cos(rate * self._phase)) for size, rate in waves)
        speed = sum(size * rate * math.sin(rate * self._phase) for size, rate in waves)
        return np.array([angle, pace * speed])

    def _measure(self):
        if self.is_sensor_stuck:
            return self._measured
        if self.counts:
            angle = round(self._angle / math.tau * self.counts) * math.tau / self.counts
            self._measured = np.array([angle, (angle - self._measured[0]) / DT])
        else:
            noise = self.noise * NOISE * self._random.standard_normal(2)
            self._measured = np.array([self._angle, self._speed]) + noise
        return self._measured

    def _command(self, state):
        plan, delay, error = self._plan, self.learner.delay, state - self._plan[0]
        frozen, features = self.model.evaluate(plan[delay], plan[delay + 1])
        command = frozen + self.weights[0] @ features[0] - GAIN @ error
        if self._random.random() >= self.lost_samples:
            sample = Sample(self._step * DT, plan[0], error, command)
            self._learned = self.learner.update(sample).weights
        self.weights += (self._learned - self.weights) / self.model.response
        return float(command[0])

    def _advance(self, torque):
        per_torque = DT / SUBSTEPS / (MASS * INERTIA)
        for _ in range(SUBSTEPS):
            resisting = MASS * GRAVITY * math.sin(self._angle) + DAMPING * self._speed
            free = self._speed + per_torque * (torque - self.load - resisting)
            self._speed = math.copysign(max(abs(free) - per_torque * self.friction, 0.0), free)
            self._angle += DT / SUBSTEPS * self._speed


def tracking_rmse(seed, **settings):
    """Return the RMSE from 5 s to 15 s."""
    loop = Pendulum(seed, **settings)
    loop.run(5)
    return loop.run(10).rmse


def standstill(seed, seconds, **settings):
    """Return the runs before, in and after a standstill, and one at rest under 2 N·m of load."""
    loop = Pendulum(seed, **settings)
    loop.run(10)
    before = loop.run(4)
    loop.is_moving = False
    loop.run(3)
    still = loop.run(seconds)
    loop.is_moving = True
    after = loop.run(4)
    loop.is_moving = False
    loop.run(3)
    loop.load = 2.0
    return before, still, after, loop.run(10)
