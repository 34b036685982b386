"""Which signals each node reads: those in its settings, or else those in its model or posterior."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from ct_adapt.errors import InputError, unknown_name
from ct_adapt.scenarios import paths
from ct_adapt.scenarios.file import Scenario, ScenarioNode
from ct_adapt.scenarios.settings import PredictorNodeSettings
from ct_adapt.signals.names import canonical, group_by_topic
from ct_adapt.storage import PathLike

if TYPE_CHECKING:
    from ct_adapt.network.model import Network


def needed_file(setting: str, name: str) -> PathLike:
    """Return the file that a setting names, which must be given."""
    if not name:
        raise InputError(f"{setting} is not set: give the {setting}'s file")
    return paths.resolve(name)


def chosen_signals(
    setting: str, given: Sequence[str], stored: Sequence[str], count: int
) -> tuple[str, ...]:
    """Return the signals of a setting, which stand in for the stored ones, in order.

    `count` says how many are needed where none are stored.
    """
    signals, count = tuple(given or stored), len(stored) or count
    if len(signals) != count:
        own = f" ({', '.join(stored)})" if stored else ""
        raise InputError(f"{setting} must name {count} signals{own}, not {len(signals)}")
    places = {canonical(signal): place for place, signal in enumerate(stored)}
    for place, signal in enumerate(signals):
        if signal != "".join(stored[place : place + 1]) and (
            places.get(canonical(signal), place) != place
        ):
            raise InputError(f"{setting} must keep the file's order: {', '.join(stored)}")
    return signals


def inputs_and_targets(
    settings: PredictorNodeSettings, model: "Network"
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Return a predictor's signals. A forward model's targets are its first inputs."""
    inputs = chosen_signals("inputs", settings.inputs, model.inputs, len(model.inputs))
    stored = inputs[: len(model.targets)] if model.is_forward else model.targets
    return inputs, chosen_signals("targets", settings.targets, stored, len(stored))


def topics_to_play(scenario: Scenario, recorded: Iterable[str]) -> dict[str, list[str]]:
    """Return the recorded topics that the nodes read, each with its signals."""
    own_outputs = tuple(f"{node.name}/" for node in scenario.nodes if node.kind != "plant")
    signals = [
        signal
        for node in scenario.nodes
        for signals in _signals_read(node).values()
        for signal in signals
        if signal and not signal.startswith(own_outputs)
    ]
    recorded = list(recorded)
    by_topic, unmatched = group_by_topic(signals, recorded)
    if unmatched:
        error = unknown_name("topic in", unmatched[0], recorded)
        raise InputError(f"the bag cannot feed the nodes: {error}")
    if not by_topic:
        raise InputError(f"the nodes of {scenario.path} read no topic")
    return by_topic


def reading_as_joints(node: ScenarioNode, relayed: Collection[str]) -> ScenarioNode:
    """Have a node find these signals in a JointState, whose joints are named after their fields."""
    changes = {
        setting: tuple(f"{canonical(s)}/position" if s in relayed else s for s in signals)
        for setting, signals in _signals_read(node).items()
    }
    if node.kind == "estimator":
        changes["names"] = node.settings.names or node.settings.signals
    return replace(node, settings=replace(node.settings, **changes))


def _signals_read(node: ScenarioNode) -> dict[str, tuple[str, ...]]:
    """Return the signals behind each of the node's settings that names some."""
    # These are slow to import, and only replay needs them.
    from ct_adapt.network.model import Network
    from ct_adapt.sls.posterior import Posterior

    settings = node.settings
    if node.kind == "estimator":
        return {"signals": settings.signals}
    if node.kind == "predictor" and not settings.serves_a_controller:
        network = Network.load(needed_file("model", settings.model))
        inputs, targets = inputs_and_targets(settings, network)
        return {"inputs": inputs, "targets": targets, "derivatives": settings.derivatives}
    if node.kind == "controller":
        states = settings.states
        if not (states or settings.control_rate):
            states = Posterior.load(needed_file("posterior", settings.posterior)).problem.states
        return {"states": states, "references": settings.references}
    return {}
