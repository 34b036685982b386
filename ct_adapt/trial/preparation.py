"""What a trial does in the nominal world: make the model, and certify the feedback."""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ct_adapt.arrays import Array
from ct_adapt.control.learning import inverse_model
from ct_adapt.control.loop import ControlLoop
from ct_adapt.control.settings import ControlSettings
from ct_adapt.errors import InputError
from ct_adapt.network.model import Network
from ct_adapt.robot.settings import NO_LIMIT
from ct_adapt.sls.certifier import certify
from ct_adapt.sls.posterior import Posterior
from ct_adapt.sls.problem import Problem
from ct_adapt.sls.wording import amount
from ct_adapt.trial.controllers import Controller
from ct_adapt.trial.declared import declared_robot, units_of
from ct_adapt.trial.rig import Rig
from ct_adapt.trial.runs import Run, Tell, simulate
from ct_adapt.trial.settings import Setup

RECORDED_RUNS, EPISODES = 4, 400  # for the certificate
USELESS_SHARE = 0.1  # of sine_amplitude: the RMS error that the model may leave in its own world
IDENTIFYING, TRAINING, _RECORDING = range(3)  # streams of random numbers


class Preparation(ABC):
    """Makes the model and the posterior of a scenario.

    held_out: the model's RMS error in each command on unseen data, by a description.
    bandwidth: of the feedback that `design` gave, in rad/s.
    """

    bandwidth: float

    def __init__(self, setup: Setup, rig: Rig, tell: Tell = lambda line: None) -> None:
        self._setup, self._rig, self._tell, self._dt = setup, rig, tell, setup.nominal.dt
        self._robot = declared_robot(setup, rig)
        self.held_out: dict[str, Array] = {}

    @abstractmethod
    def design(self) -> Problem:
        """Return the linear model of the tracking error, with the feedback's weights."""

    @abstractmethod
    def train(self, problem: Problem) -> Network:
        """Return the inverse model."""

    def certify(self, network: Network, problem: Problem) -> Posterior:
        """Certify on what the frozen model leaves in the nominal world."""
        self._tell("certifying the feedback")
        random = self._random(_RECORDING)
        runs = [self._frozen_run(network, problem, random) for _ in range(RECORDED_RUNS)]
        for run in runs:
            self._check_followed(run.error, USELESS_SHARE, "under the trained model")
        method = "structured" if self._setup.settings.fit_feedback else None
        posterior = certify(*with_episodes(problem, runs, random), method)
        # No promises: on the robot each window resembles the last, which these rows hide.
        return Posterior(posterior.certificate, posterior.candidates)

    def _entries(self) -> dict[str, Any]:
        """Return what a problem takes from the scenario."""
        settings = self._setup.settings
        return {
            "horizon": settings.horizon,
            "dt": self._dt,
            "rho": settings.rho,
            "states": self._setup.controller.states,
            "commands": self._rig.commands,
            "robot": self._robot,
        }

    def _random(self, stream: int) -> np.random.Generator:
        return np.random.default_rng([self._setup.settings.seed, 3, stream])

    def _unlimited(self, sine_seed: int) -> ControlSettings:
        """Return the controller's settings for another motion, in which no error stops the loop."""
        settings = replace(self._setup.controller, sine_seed=sine_seed, auto_resume=True)
        return replace(settings, error_limit=(NO_LIMIT,))

    def _frozen_run(self, network: Network, problem: Problem, random: np.random.Generator) -> Run:
        """Run the unadapted model under LQR, on a new motion and new noise."""
        world_seed, sine_seed = random.integers(2**32, size=2).tolist()
        settings = self._unlimited(sine_seed)
        loop = ControlLoop(uncertified_lqr(problem), settings, inverse_model(network, problem))
        world = replace(self._setup.nominal, seed=world_seed, packet_loss=0.0)
        run = simulate(self._rig, Controller(loop), world, self._setup.settings.training_duration)
        if run.stopped:
            raise InputError(
                f"the loop gave up in the nominal world after {run.t[-1]:.2f} s: {run.stopped}. "
                "Check command_min, command_max, sine_amplitude and bandwidth"
            )
        return run

    def _check_followed(self, errors: Array, tolerance: float, how: str) -> None:
        """Refuse errors (n, nu) whose second half strays by more than this share of the motion."""
        rms = np.sqrt(np.mean(errors[len(errors) // 2 :] ** 2, axis=0))
        shares = np.nan_to_num(rms / self._setup.controller.sine_amplitude, nan=np.inf)
        if shares[j := int(shares.argmax())] >= tolerance:
            raise InputError(
                f"the nominal robot cannot follow the motion {how}: {self._rig.commands[j]} is off "
                f"by {amount(rms[j], units_of(self._robot)[j])} RMS. Check command_min, "
                "command_max, its joints' limits, sine_amplitude and bandwidth"
            )


def uncertified_lqr(problem: Problem) -> Posterior:
    """Return LQR for the runs that come before there are data. Its certificate means nothing."""
    rows = np.random.default_rng(0).uniform(-1e-3, 1e-3, (16, problem.width))
    noise = {"kind": "bounded", "radius": float(np.linalg.norm(rows, axis=1).max())}
    return certify(problem.replace(noise=noise), rows, "steady")


def with_episodes(
    problem: Problem, runs: list[Run], random: np.random.Generator
) -> tuple[Problem, Array]:
    """Return the problem with the size of the runs' disturbances, and episodes of those.

    The episodes are independent draws from all windows of the record. So a certificate is about
    that record's distribution, whose radius is known exactly.
    """
    windows = np.vstack([_windows(problem, run) for run in runs])
    radius = max(float(np.linalg.norm(windows, axis=1).max()), 1e-9)
    rows = windows[random.integers(len(windows), size=EPISODES)]
    return problem.replace(noise={"kind": "bounded", "radius": radius}), rows


def _windows(problem: Problem, run: Run) -> Array:
    """Return every window (e[k], w[k], …, w[k + T − 1]) of one run, as measured."""
    errors = problem.robot.difference(run.measured, run.target)
    acting = np.pad(run.feedback, ((problem.delay, 0), (0, 0)))[: len(errors) - 1]
    w = problem.disturbances(errors, acting)
    steps = sliding_window_view(w, (problem.horizon, problem.state_size))
    return np.hstack([errors[: len(steps)], steps.reshape(len(steps), -1)])
