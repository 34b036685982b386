"""The shipped pendulum model and posterior, around a pendulum in closed form."""

import math
from collections import deque
from types import SimpleNamespace

import numpy as np
import pytest

from ct_adapt import Network, Posterior
from ct_adapt.adaptation.inverse_model import InverseModel
from ct_adapt.adaptation.laws.closed_loop import Learner
from ct_adapt.adaptation.settings import LearnerSettings
from ct_adapt.control.loop import ControlLoop
from ct_adapt.control.settings import ControlSettings
from ct_adapt.control.tracking.references import Sines
from ct_adapt.control.tracking.settings import TrackingSettings
from ct_adapt.control.tracking.tracker import Tracker
from ct_adapt.scenarios.paths import config_folder

DT, STEP = 0.01, 0.002  # s
INERTIA, GRAVITY, DAMPING = 0.208633, 4.905, 0.05  # of pendulum.sdf
LIMITS = ControlSettings(command_min=(-25.0,), command_max=(25.0,), safe_command=(0.125,))


class Bench:
    """A tracker, its learner and a pendulum. Any attribute may be changed between runs."""

    def __init__(self, model, posterior, delay=2, max_delay=8, **tracking):
        motion = Sines([0.0], [1.5], 0.8, seed=11, lag=STEP / 2)
        loop = ControlLoop(posterior, LIMITS)
        self.tracker = Tracker(loop, model, motion, TrackingSettings(**tracking))
        self.learner = Learner(model, LearnerSettings(max_delay))
        self.scale, self.friction, self.noise, self.push = 1.5, 0.25, 1.0, 0.0
        self.delay, self.t, self.q, self.v = delay, 0.0, 0.0, 0.0
        self._commands, self._random = deque([0.0] * 32, 32), np.random.default_rng(0)

    def run(self, seconds, sensor=lambda state: state, before=lambda t: None):
        rows, tracker = [], self.tracker
        for _ in range(round(seconds / DT)):
            before(self.t)
            state = [self.q, self.v] + self.noise * self._random.normal(0, [0.001, 0.01])
            command = tracker.step(self.t, sensor(state))
            if self.learner and tracker.sample and (found := self.learner.update(tracker.sample)):
                tracker.offer(found)
            self._commands.append(self._commands[-1] if command is None else command[0])
            rows.append((self.q - tracker.wanted[0], self._commands[-1], tracker.correction[0]))
            self._advance(self._commands[-1 - self.delay] + self.push)
        error, command, correction = np.array(rows).T
        rmse = math.sqrt(np.mean(error**2))
        return SimpleNamespace(error=error, command=command, correction=correction, rmse=rmse)

    def _advance(self, torque):
        for _ in range(round(DT / STEP)):
            per_torque = STEP / (self.scale * INERTIA)
            gravity = self.scale * GRAVITY * math.sin(self.q)
            free = self.v + per_torque * (torque - gravity - DAMPING * self.v)
            self.v = math.copysign(max(abs(free) - per_torque * self.friction, 0.0), free)
            self.q += STEP * self.v
        self.t += DT


@pytest.fixture(scope="session")
def posterior():
    return Posterior.load(config_folder() / "pendulum_posterior.npz")


@pytest.fixture(scope="session")
def model(posterior):
    return InverseModel(Network.load(config_folder() / "pendulum_model.npz"), posterior.problem)


@pytest.fixture
def bench(model, posterior):
    """Makes a Bench."""
    return lambda model=model, **settings: Bench(model, posterior, **settings)
