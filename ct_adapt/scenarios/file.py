"""Reads a scenario: one ROS 2 parameters file with a section for each node."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ct_adapt.errors import InputError, unknown_name
from ct_adapt.scenarios import paths
from ct_adapt.scenarios.settings import ROS_PARAMETERS, node_settings, settings_class
from ct_adapt.settings import declarations
from ct_adapt.storage import existing_file, read_yaml

KINDS = ("plant", "estimator", "predictor", "controller")
_INPUT_FILES = ("model", "posterior")
_OUTPUT_FILES = ("save_path",)


@dataclass(frozen=True)
class ScenarioNode:
    """One node. `ros_values` are the parameters that ROS itself reads."""

    name: str
    kind: str
    settings: Any
    ros_values: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Scenario:
    """The validated nodes of a file, and its `trial` section as written."""

    path: Path
    nodes: tuple[ScenarioNode, ...]
    trial: dict[str, Any]

    def of_kind(self, kind: str) -> list[ScenarioNode]:
        """Return the nodes of one kind."""
        return [node for node in self.nodes if node.kind == kind]


def load_scenario(scenario: str) -> Scenario:
    """Read a scenario, given by its path or its shipped name. Paths in it are relative to it."""
    path = paths.scenario_path(scenario)
    content = read_yaml(path, "scenario")
    try:
        sections = _sections(content)
        shared, trial = sections.pop("**", {}), sections.pop("trial", {})
        nodes = tuple(_node(name, values, shared, path.parent) for name, values in sections.items())
        known = {name for node in nodes for name in declarations(type(node.settings))}
        if not nodes:
            raise InputError("it names no node; add a section for one of " + ", ".join(KINDS))
        for name in shared:
            if name not in known and not name.startswith(ROS_PARAMETERS):
                raise unknown_name("setting", name, known)
        for kind in ("plant", "controller"):
            if sum(node.kind == kind for node in nodes) > 1:
                raise InputError(f"it has more than one {kind}; give each its own namespace")
    except InputError as error:
        raise InputError(f"scenario {path}: {error}") from None
    return Scenario(path, nodes, trial)


def _sections(content: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """Return each node's values, whether it is headed `name`, `/name` or `/**/name`."""
    sections: dict[str, dict[str, Any]] = {}
    for heading, body in content.items():
        name = str(heading).removeprefix("/**/").removeprefix("/")
        if not isinstance(body, dict) or not body:
            raise InputError(f"{heading} must hold `ros__parameters:`, with the settings below it")
        for key, values in body.items():
            if key == "ros__parameters":
                found = {name: {} if values is None else values}
            elif name == "**":
                found = dict(_sections({key: values}))
            else:
                raise InputError(f"{heading} must hold only `ros__parameters:`, not {key!r}")
            for node, node_values in found.items():
                if node in sections:
                    raise InputError(f"{node} has two sections")
                if not isinstance(node_values, dict):
                    raise InputError(f"the ros__parameters of {node} must be `name: value` lines")
                sections[node] = {str(setting): v for setting, v in node_values.items()}
    return sections


def _node(name: str, values: dict[str, Any], shared: dict[str, Any], folder: Path) -> ScenarioNode:
    kind = name.split("_")[0]
    if kind not in KINDS or not re.fullmatch(r"\w+", name, re.ASCII):
        raise unknown_name("node", name, KINDS)
    try:
        merged = {**shared, **values}
        known = declarations(settings_class(kind, merged))
        ros_values = {key: v for key, v in merged.items() if key.startswith(ROS_PARAMETERS)}
        own = {
            key: value
            for key, value in merged.items()
            if key not in ros_values and (key in values or key in known)
        }
        if not isinstance(ros_values.get("use_sim_time", False), bool):
            raise InputError("use_sim_time must be true or false")
        for key in (*_INPUT_FILES, *_OUTPUT_FILES):
            if key in known and own.get(key):
                own[key] = str(paths.resolve(known[key].read(own[key]), folder))
        if "world" in known and Path(str(own.get("world"))).suffix:  # else a shipped one
            own["world"] = str(paths.resolve(known["world"].read(own["world"]), folder))
        settings = node_settings(kind, own)
        for key in _INPUT_FILES:
            if own.get(key):
                existing_file(own[key], key)
    except InputError as error:
        is_unclear = kind == "plant" and "system" not in merged and "unknown setting" in str(error)
        raise InputError(f"{name}{', with no `system`' * is_unclear}: {error}") from None
    return ScenarioNode(name, kind, settings, ros_values)
