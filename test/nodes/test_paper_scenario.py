"""The two papers together, as nodes in Gazebo."""

import sys

import numpy as np
import pytest

from ct_adapt import Network, Posterior
from ct_adapt.control.learning import inverse_model, learner_for
from ct_adapt.control.loop import ControlLoop
from ct_adapt.plants.gazebo import GazeboMissingError
from ct_adapt.scenarios.file import load_scenario
from ct_adapt.scenarios.paths import resolve
from ct_adapt.signals.bags import open_bag
from ct_adapt.trial.controllers import Adaptive, Controller
from ct_adapt.trial.rig import open_rig
from ct_adapt.trial.runs import simulate

DURATION = 6.0


def runs_in_this_process():
    """Return those of the scenario with and without its predictor."""
    scenario = load_scenario("paper")
    world, settings, law = (
        scenario.of_kind(kind)[0].settings for kind in ("plant", "controller", "predictor")
    )
    posterior = Posterior.load(resolve(settings.posterior))
    assert (posterior.candidate, law.law) == ("pac-bayes", "sta")
    model = inverse_model(Network.load(resolve(settings.model)), posterior.problem)
    loops = [ControlLoop(posterior, settings, model) for _ in range(2)]
    controllers = Adaptive(loops[0], learner_for(model, law)), Controller(loops[1])
    try:
        with open_rig(world, settings.states) as rig:
            return [simulate(rig, each, world, DURATION) for each in controllers]
    except GazeboMissingError as error:
        pytest.skip(str(error))


@pytest.mark.slow
def test_the_nodes_send_the_commands_of_the_law_which_halves_the_error(ros, tmp_path):
    adapted, frozen = runs_in_this_process()
    assert adapted.tracking_rmse < 0.5 * frozen.tracking_rmse
    arguments = "run", "paper", "--lock-step", "--duration", DURATION, "--out", tmp_path
    process = ros.spawn(sys.executable, "-m", "ct_adapt", *arguments)
    assert process.wait(300) == 0, process.output
    sent = [message.effort for _, _, message in open_bag(tmp_path / "bag").messages(["/command"])]
    assert np.array(sent[: len(adapted.t)]) == pytest.approx(adapted.command, abs=1e-6)
