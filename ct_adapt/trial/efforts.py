"""The trial's controllers for joints that take efforts."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from ct_adapt.adaptation.settings import LawSettings, LearnerSettings
from ct_adapt.control.learning import inverse_model, learner_for
from ct_adapt.control.loop import ControlLoop
from ct_adapt.control.settings import ControlSettings
from ct_adapt.errors import InputError
from ct_adapt.network.model import Network
from ct_adapt.robot.settings import NO_LIMIT
from ct_adapt.sls.certifier import certify
from ct_adapt.sls.paper import MAX_WIDTH
from ct_adapt.sls.posterior import Posterior
from ct_adapt.trial.black_box import BlackBox
from ct_adapt.trial.controllers import Adaptive, Controller, Integral, Observer, Standalone
from ct_adapt.trial.preparation import Preparation, uncertified_lqr, with_episodes
from ct_adapt.trial.rig import Rig
from ct_adapt.trial.runs import OURS, Runner, Tell
from ct_adapt.trial.settings import MODEL, PAPER_POSTERIOR, POSTERIOR, Setup, delay_of
from ct_adapt.trial.tuning import NO_GAINS, Gains, Knob, Peer

_CORRECTORS = {"integral": Integral, "observer": Observer}
_TOLD = "told the delay"


@dataclass(frozen=True)
class _Twisting(LawSettings, LearnerSettings):
    """What the predictor of `paper` is given."""


class EffortRunner(Runner):
    """Runs the controllers of one model and posterior."""

    baseline = "frozen"
    posterior: Posterior

    def __init__(self, setup: Setup, rig: Rig, network: Network, posterior: Posterior) -> None:
        super().__init__(setup, rig)
        self.network, self.posterior = network, posterior
        self._model = inverse_model(network, posterior.problem)

    @classmethod
    def prepared(cls, setup: Setup, rig: Rig, tell: Tell) -> "EffortRunner":
        """Return the runner of a new model and posterior."""
        preparation: Preparation
        if setup.has_urdf:
            from ct_adapt.trial.from_urdf import FromUrdf

            preparation = FromUrdf(setup, rig, tell)
        else:
            preparation = BlackBox(setup, rig, tell)
        problem = preparation.design()
        network = preparation.train(problem)
        runner = cls(setup, rig, network, preparation.certify(network, problem))
        runner.held_out, runner.bandwidth = preparation.held_out, preparation.bandwidth
        return runner

    def peers(self) -> dict[str, Peer]:
        """Return the frozen model, and what a specialist would add to it."""
        rate = 1 / self._model.response
        gain = {"gain": Knob(rate / 2, lowest=rate / 256, highest=4.0)}
        peers = {
            "frozen": Peer(),
            "integral": Peer(gain, note=_TOLD),
            "observer": Peer(gain, note=_TOLD),
            "observer_unlimited": Peer(gain, is_limited=False, note=_TOLD, tuned_as="observer"),
            "paper": Peer(note=f"super-twisting law and PAC-Bayes feedback; {_TOLD}"),
        }
        if self.network.body:
            world = self.setup.real
            usual = 0.6 / ((delay_of(world) + 1) * world.dt)
            knobs = {"bandwidth": Knob(usual, 1.5, lowest=usual / 16, highest=2 / world.dt)}
            peers["composite"] = Peer(knobs, note=_TOLD)
            peers["composite_unlimited"] = Peer(knobs, False, _TOLD, tuned_as="composite")
        return peers

    def controller(
        self, name: str, world: Any, sine_seed: int, gains: Gains = NO_GAINS
    ) -> Controller:
        """Return `frozen`, `adaptive`, or one of the peers, which are told the world's delay."""
        settings = self._settings(name, sine_seed)
        if name == "paper":
            return self._twisting(self._paper_posterior, settings)
        loop = ControlLoop(self.posterior, settings, self._model)
        if name == OURS:
            return Adaptive(loop, learner_for(self._model, self.setup.learner))
        if name in _CORRECTORS:
            loop.feedforward = _CORRECTORS[name](loop, delay_of(world), gains["gain"])
        if name == "composite":
            from ct_adapt.trial.composite import Composite

            assert self.network.body
            law = Composite(self.network.body, loop.robot, world.dt, delay_of(world), **gains)
            return Standalone(loop, law)
        return Controller(loop)

    def found(self, controller: Controller) -> dict[str, Any]:
        """Return what the learner found."""
        assert isinstance(controller, Adaptive)
        return controller.student.learner.found()

    def save(self, folder: Path) -> None:
        """Write the model and the posterior."""
        self.network.save(folder / MODEL)
        self.posterior.save(folder / POSTERIOR)

    def save_peers(self, folder: Path) -> None:
        """Write the posterior of `paper`, if it has run."""
        if "_paper_posterior" in vars(self):
            self._paper_posterior.save(folder / PAPER_POSTERIOR)

    @cached_property
    def _paper_posterior(self) -> Posterior:
        """The PAC-Bayes posterior, on what that law leaves under LQR in the real world.

        Fitted to the nominal world's sensor noise alone, it would not resist a lasting load.
        """
        setup, problem = self.setup, self.posterior.problem
        horizon = min(problem.horizon, MAX_WIDTH // problem.state_size - 1)
        problem = problem.replace(delay=delay_of(setup.real), horizon=horizon)
        random = np.random.default_rng([setup.settings.seed, 4])
        world_seed, sine_seed = random.integers(2**32, size=2).tolist()
        controller = self._twisting(uncertified_lqr(problem), self._settings("paper", sine_seed))
        world = replace(setup.real, seed=world_seed, packet_loss=0.0)
        run = self.run(controller, world, setup.settings.tuning_duration)
        if run.stopped:
            raise InputError(f"it gave up while its disturbances were recorded: {run.stopped}")
        return certify(*with_episodes(problem, [run], random), "paper_lqr")

    def _twisting(self, posterior: Posterior, settings: ControlSettings) -> Controller:
        model = inverse_model(self.network, posterior.problem)
        loop = ControlLoop(posterior, replace(settings, law="sta"), model)
        return Adaptive(loop, learner_for(model, _Twisting(law="sta")))

    def _settings(self, name: str, sine_seed: int) -> ControlSettings:
        settings = replace(self.setup.controller, sine_seed=sine_seed, auto_resume=True)
        if name != OURS and not settings.error_limit:  # or its large errors would go unscored
            settings = replace(settings, error_limit=(NO_LIMIT,))
        return settings
