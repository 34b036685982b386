"""The files that `ct-adapt init` and `ct-adapt trial` write, and the controller that runs them."""

from dataclasses import replace
from functools import cache
from pathlib import Path

import yaml

from benchmarks.arms.cases import urdf_file
from ct_adapt import Network, Posterior
from ct_adapt.cli import main as ct_adapt
from ct_adapt.control.learning import inverse_model, learner_for
from ct_adapt.control.loop import ControlLoop
from ct_adapt.control.settings import ControlSettings
from ct_adapt.settings import declarations
from ct_adapt.trial.controllers import Adaptive


def add_folder_option(parser):
    parser.add_argument(
        "--folder",
        type=Path,
        default=Path("build/arms"),
        help="holds a folder for each arm's files; those that are missing are made, in Gazebo",
    )


def made(arm, folder, rate=100):
    """Return the folder with this arm's robot.yaml, model and posterior."""
    from ct_adapt.scenarios.file import load_scenario
    from ct_adapt.trial.efforts import EffortRunner
    from ct_adapt.trial.rig import open_rig
    from ct_adapt.trial.settings import Setup

    out = folder / (arm.lower() if rate == 100 else f"{arm.lower()}_{rate}")
    if not (out / "trial.yaml").exists():
        ct_adapt(
            ["init", str(urdf_file(arm)), "--command=effort", f"--rate={rate}", f"--out={out}"]
        )
    if not (out / "posterior.npz").exists():  # the trial, up to its comparison
        setup = Setup(load_scenario(str(out / "trial.yaml")))
        with open_rig(setup.real, setup.controller.states) as rig:
            EffortRunner.prepared(setup, rig, lambda line: None).save(out)
    return out


@cache
def loaded(files):
    """Return the posterior, the controller's settings in robot.yaml, and the model."""
    given = yaml.safe_load((files / "robot.yaml").read_text("utf-8"))
    given = given["/**/controller"]["ros__parameters"]
    settings = {name: given[name] for name in declarations(ControlSettings) if name in given}
    posterior = Posterior.load(files / "posterior.npz")
    model = inverse_model(Network.load(files / "model.npz"), posterior.problem)
    return posterior, ControlSettings.from_mapping(settings), model


def our_controller(files, **changes):
    """Return the loop and the learner, as the two nodes would build them."""
    posterior, settings, model = loaded(files)
    return Adaptive(ControlLoop(posterior, replace(settings, **changes), model), learner_for(model))


def following(controller, moves, control=None):
    """Return a function of t and the state, which sends the moves as a trajectory at the start."""

    def step(t, state):
        command = (control or controller.step)(t, state)
        if t == 0:
            controller.loop.motion.follow(0.0, *moves.waypoints())
        return command

    return step
