"""The loop that a controller's settings describe, and the learner beside it. Nothing needs ROS.

Only the kind that is asked for is imported, since each has kernels to load.
"""

from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

from ct_adapt.control.loop import ControlLoop
from ct_adapt.errors import InputError, unknown_name
from ct_adapt.scenarios import paths
from ct_adapt.scenarios.settings import ControllerNodeSettings, PredictorNodeSettings
from ct_adapt.scenarios.wiring import chosen_signals, needed_file
from ct_adapt.sls.posterior import Posterior
from ct_adapt.sls.problem import Problem

if TYPE_CHECKING:
    from ct_adapt.adaptation.laws.loop_learner import LoopLearner
    from ct_adapt.network.model import Network

_TWIST_FIELDS = [f"{part}/{axis}" for part in ("linear", "angular") for axis in "xyz"]


class WiredLoop(NamedTuple):
    """A loop, and the names of its states and commands.

    `signals` are the states that are measured: the others are velocities, to be derived.
    """

    loop: ControlLoop
    signals: tuple[str, ...]
    states: tuple[str, ...]
    commands: tuple[str, ...]


def wired_loop(settings: ControllerNodeSettings) -> WiredLoop:
    """Load and verify what the settings name, and build their loop."""
    if settings.promise:
        settings = replace(settings, promise=str(paths.resolve(settings.promise)))
    if settings.control_rate:
        from ct_adapt.control.servo import servo_loop

        commands = _command_names(settings, len(settings.command_names))
        states = chosen_signals("states", settings.states, (), len(commands))
        return WiredLoop(servo_loop(settings, commands), states, states, commands)

    posterior = Posterior.load(needed_file("posterior", settings.posterior))
    problem, model = posterior.problem, None
    commands = _command_names(settings, problem.command_size)
    signals, states = _signals_and_states(settings, problem)
    if settings.model:
        from ct_adapt.control.learning import inverse_model
        from ct_adapt.network.model import Network

        model = inverse_model(Network.load(needed_file("model", settings.model)), problem)
    loop = ControlLoop(posterior, replace(settings, states=states), model)
    return WiredLoop(loop, signals, states, commands)


def starting_network(settings: PredictorNodeSettings) -> "Network":
    """Return a predictor's model, before it has learned anything."""
    from ct_adapt.network.model import Network

    if not settings.control_rate:
        return Network.load(needed_file("model", settings.model))
    from ct_adapt.adaptation.servo import ServoModel

    return ServoModel.declared(settings, settings.command_names).network


def loop_learner(settings: PredictorNodeSettings, network: "Network") -> "LoopLearner[Any]":
    """Return the learner of a controller's feed-forward, starting from this network."""
    if settings.control_rate:
        from ct_adapt.adaptation.servo import ServoLearner, ServoModel

        problem = ServoModel.declared(settings, settings.command_names).problem
        return ServoLearner(ServoModel(network, problem), settings)
    from ct_adapt.control.learning import inverse_model, learner_for

    problem = Posterior.load(needed_file("posterior", settings.posterior)).problem
    return learner_for(inverse_model(network, problem), settings)


def _signals_and_states(
    settings: ControllerNodeSettings, problem: Problem
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Joints that are given their positions alone get velocities that are named after those."""
    given, joints = settings.states, problem.command_size
    are_joints = (settings.robot_type or problem.robot.robot_type).endswith("joints")
    if problem.outputs or not (are_joints and 2 * len(given) == 2 * joints == problem.state_size):
        states = chosen_signals("states", given, problem.states, problem.state_size)
        return states, states
    chosen_signals("states", given, problem.states[:joints], joints)
    return given, (*given, *(f"{name.removesuffix('/position')}/velocity" for name in given))


def _command_names(settings: ControllerNodeSettings, count: int) -> tuple[str, ...]:
    """Return the names of the `count` commands, once the settings are seen to fit that count."""
    is_twist = settings.command_type.startswith("twist")
    topics = count if settings.command_type == "float64" else 1
    if not len(set(settings.command_topics)) == len(settings.command_topics) == topics:
        raise InputError(f"command_topics must name {topics} for {settings.command_type}")
    names = settings.command_names or (() if is_twist else tuple(f"u{i}" for i in range(count)))
    if not len(set(names)) == len(names) == count:
        raise InputError(f"command_names must hold {count} different names, one per command")
    for name in names:
        if is_twist and name not in _TWIST_FIELDS:
            raise unknown_name("twist field", name, _TWIST_FIELDS)
    return names
