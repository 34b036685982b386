"""The trial's controllers for joints that take efforts."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from ct_adapt.control.learning import inverse_model, learner_for
from ct_adapt.control.loop import ControlLoop
from ct_adapt.control.settings import ControlSettings
from ct_adapt.network.model import Network
from ct_adapt.robot.settings import NO_LIMIT
from ct_adapt.sls.posterior import Posterior
from ct_adapt.trial.black_box import BlackBox
from ct_adapt.trial.controllers import Adaptive, Controller, Integral, Observer
from ct_adapt.trial.rig import Rig
from ct_adapt.trial.runs import MODEL, OURS, POSTERIOR, Runner, Tell
from ct_adapt.trial.settings import Setup
from ct_adapt.trial.tuning import NO_GAINS, Gains, Knob, Peer

_CORRECTORS = {"integral": Integral, "observer": Observer}
_TOLD = "told the delay"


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
        preparation = BlackBox(setup, rig, tell)
        problem = preparation.design()
        network = preparation.train(problem)
        runner = cls(setup, rig, network, preparation.certify(network, problem))
        runner.held_out = preparation.held_out
        return runner

    def peers(self) -> dict[str, Peer]:
        """Return the frozen model, and what a specialist would add to it."""
        rate = 1 / self._model.response
        gain = {"gain": Knob(rate / 2, lowest=rate / 256, highest=2.0)}
        return {
            "frozen": Peer(),
            "integral": Peer(gain, note=_TOLD),
            "observer": Peer(gain, note=_TOLD),
            "observer_unlimited": Peer(gain, is_limited=False, note=_TOLD, tuned_as="observer"),
        }

    def controller(
        self, name: str, world: Any, sine_seed: int, gains: Gains = NO_GAINS
    ) -> Controller:
        """Return `frozen`, `adaptive`, or one of the peers, which are told the world's delay."""
        settings = self._settings(name, sine_seed)
        delay = world.actuator_delay + world.sensor_delay
        loop = ControlLoop(self.posterior, settings, self._model)
        if name == OURS:
            return Adaptive(loop, learner_for(self._model, self.setup.learner))
        if name in _CORRECTORS:
            loop.feedforward = _CORRECTORS[name](loop, self._model, delay, gains["gain"])
        return Controller(loop)

    def found(self, controller: Controller) -> dict[str, Any]:
        """Return what the learner found."""
        assert isinstance(controller, Adaptive)
        return controller.student.learner.found()

    def save(self, folder: Path) -> None:
        """Write the model and the posterior."""
        self.network.save(folder / MODEL)
        self.posterior.save(folder / POSTERIOR)

    def _settings(self, name: str, sine_seed: int) -> ControlSettings:
        settings = replace(self.setup.controller, sine_seed=sine_seed, auto_resume=True)
        if name != OURS and not settings.error_limit:  # or its large errors would go unscored
            settings = replace(settings, error_limit=(NO_LIMIT,))
        return settings
