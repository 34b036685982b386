"""Turns a scenario into processes: simulated, on a replayed bag, or on a robot."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import yaml

from ct_adapt.errors import InputError
from ct_adapt.scenarios.file import Scenario, ScenarioNode, absolute_namespace
from ct_adapt.settings import declarations

RECORDER = "recorder"  # the node inside `ct-adapt run`
REFUSED = 2  # the exit status of a node that would not start
# These settings keep a controller's commands off any robot's topics.
_OWN_COMMANDS = {"command_type": "joint_state", "command_topics": ("command",)}


@dataclass(frozen=True)
class Plan:
    """Nodes to start, all in one namespace and under the same remappings."""

    nodes: tuple[ScenarioNode, ...]
    namespace: str
    remappings: dict[str, str] = field(default_factory=dict)

    def ros_arguments(self, node: ScenarioNode, folder: Path) -> list[str]:
        """Write the node's parameters into `folder`, and return its command line's arguments."""
        values = dict(node.ros_values)
        for name, declaration in declarations(type(node.settings)).items():
            value = getattr(node.settings, name)
            if value != declaration.default:
                # ROS cannot read [], but it reads an empty text, which stands for it.
                values[name] = (list(value) or "") if declaration.is_list else value
        file = folder / f"{node.name}.yaml"
        file.write_text(yaml.dump({"/**": {"ros__parameters": values}}, Dumper=_Dumper), "utf-8")
        rules = {"__node": node.name, "__ns": self.namespace or "/", **self.remappings}
        remaps = [word for old, new in rules.items() for word in ("-r", f"{old}:={new}")]
        return ["--ros-args", *remaps, *(["--params-file", str(file)] if values else [])]


class _Dumper(yaml.SafeDumper):
    """Quotes all text, or ROS would read a joint called `y` as true."""

    def represent_data(self, data: Any) -> yaml.Node:
        if isinstance(data, str):
            return self.represent_scalar("tag:yaml.org,2002:str", data, style='"')
        return super().represent_data(data)


def simulation(
    scenario: Scenario, namespace: str, also_wait_for: Sequence[str] = (), **plant_changes: Any
) -> Plan:
    """Plan a scenario with a plant, whose controller starts by itself and commands that plant."""
    if not scenario.of_kind("plant"):
        raise InputError(f"scenario {scenario.path} has no plant; robot.launch.py runs such a file")
    (plant,) = scenario.of_kind("plant")
    others = [node for node in scenario.nodes if node is not plant]
    followers = (*(node.name for node in others), *also_wait_for)
    plant = _changed(plant, wait_for=followers, **plant_changes)
    nodes = [_on_clock(plant, False)]
    for node in others:
        if node.kind == "controller":
            simulated = {"auto_resume": True, "lock_step": plant.settings.lock_step}
            node = _changed(node, autostart=True, **simulated, **_OWN_COMMANDS)
        nodes.append(_on_clock(node, plant.settings.lock_step))
    return Plan(tuple(nodes), absolute_namespace(namespace), {"/clock": "clock"})


def robot(scenario: Scenario, namespace: str) -> Plan:
    """Plan a scenario on the user's own topics, where a controller waits to be activated."""
    if scenario.of_kind("plant"):
        raise InputError(
            f"scenario {scenario.path} has a simulated plant, so it is not for a robot"
        )
    for node in scenario.of_kind("controller"):
        for name in ("autostart", "auto_resume", "lock_step"):
            if getattr(node.settings, name):
                raise InputError(
                    f"scenario {scenario.path}: {name} is for simulations, and a robot's "
                    f"controller must be activated explicitly; remove its {name}"
                )
    return Plan(scenario.nodes, absolute_namespace(namespace))


def replay(scenario: Scenario, namespace: str, topics: Iterable[str]) -> Plan:
    """Plan a scenario on a bag's `topics`, which are all moved under NAMESPACE/replay.

    The controller only shows what it would send, and no model is saved over a robot's.
    """
    nodes = []
    for node in scenario.nodes:
        if node.kind == "controller":
            node = _changed(node, autostart=False, **_OWN_COMMANDS)
        if node.kind == "predictor":
            node = _changed(node, save_path="")
        if node.kind != "plant":
            nodes.append(_on_clock(node, True))
    namespace = absolute_namespace(namespace) + "/replay"
    played = [f"/{topic.lstrip('/')}" for topic in (*topics, "clock")]
    return Plan(tuple(nodes), namespace, {topic: namespace + topic for topic in played})


def _changed(node: ScenarioNode, **changes: Any) -> ScenarioNode:
    return replace(node, settings=replace(node.settings, **changes))


def _on_clock(node: ScenarioNode, is_simulated: bool) -> ScenarioNode:
    return replace(node, ros_values={**node.ros_values, "use_sim_time": is_simulated})
