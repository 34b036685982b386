"""Reads a scenario: a ROS 2 parameters file with a section for each of our nodes."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ct_adapt.errors import InputError, unknown_name
from ct_adapt.scenarios import paths
from ct_adapt.scenarios.parameters_file import Section, read_sections
from ct_adapt.scenarios.settings import NODES, PLANTS, ROS_PARAMETERS, node_settings, settings_class
from ct_adapt.settings import declarations, read_bool, resembles
from ct_adapt.storage import existing_file

# Each kind of node, with the setting that says what it works on.
_MAIN_SETTINGS = {
    "plant": "system",
    "estimator": "signals",
    "predictor": "model",
    "controller": "posterior",
}
KINDS = tuple(_MAIN_SETTINGS)
_WILDCARDS = ("*", "**")
_INPUT_FILES = ("model", "posterior", "urdf")
_LATER_FILES = ("save_path", "promise")  # which need not exist yet


@dataclass(frozen=True)
class ScenarioNode:
    """One node. `ros_values` are the parameters that ROS itself reads."""

    name: str
    kind: str
    settings: Any
    ros_values: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Scenario:
    """The validated nodes of a file in one namespace, and its `trial` section as written.

    `left_alone` names the sections and shared parameters that are for none of these nodes.
    """

    path: Path
    nodes: tuple[ScenarioNode, ...]
    trial: dict[str, Any]
    namespace: str = ""
    left_alone: tuple[str, ...] = ()

    def of_kind(self, kind: str) -> list[ScenarioNode]:
        """Return the nodes of one kind."""
        return [node for node in self.nodes if node.kind == kind]

    @property
    def notices(self) -> list[str]:
        """What to tell the user before the nodes start."""
        if not self.left_alone:
            return []
        return [f"Not for the nodes that start here: {', '.join(self.left_alone)}"]


def load_scenario(
    scenario: str, namespace: str | None = None, inherited: Sequence[Section] = ()
) -> Scenario:
    """Read a scenario, given by its path or its shipped name. Paths in it are relative to it.

    With no `namespace`, the nodes are at the root, or else in the only one that the file names.
    `inherited` sections, from a parent launch file, fill in what the scenario leaves unset.
    """
    path = existing_file(paths.scenario_path(scenario), "scenario")
    try:
        sections = read_sections(path)
        ours = [section for section in sections if _is_ours(section, sections)]
        namespace = absolute_namespace(_own_namespace(ours) if namespace is None else namespace)
        return _Reader(path, sections, ours, namespace, inherited).scenario()
    except InputError as error:
        raise InputError(f"scenario {path}: {error}") from None


def absolute_namespace(namespace: str) -> str:
    """Return "/a/b" for "a/b/", and "" for the root."""
    parts = [part for part in namespace.split("/") if part]
    if not all(re.fullmatch(r"[A-Za-z_]\w*", part, re.ASCII) for part in parts):
        raise InputError(
            f"namespace {namespace!r} may hold only letters, digits and _, and no leading digit"
        )
    return "".join(f"/{part}" for part in parts)


def _kind(name: str) -> str:
    return name.split("_")[0]


def _settings_of(kind: str) -> set[str]:
    """Return the names of a kind's settings; for a plant, those of any system."""
    systems = [group for group, _ in PLANTS.values()] if kind == "plant" else []
    return {name for group in (NODES[kind], *systems) for name in declarations(group)}


def _is_ours(section: Section, sections: Sequence[Section]) -> bool:
    """Tell `controller_left` from another package's `controller_manager`, by its settings."""
    name = section.node
    if name in KINDS:
        return True
    kind = next((kind for kind in KINDS if resembles(_kind(name), [kind])), None)
    if kind is None:
        return False
    given = {key for other in sections if other.node == name for key in other.names()}
    given = {key for key in given if not key.startswith(ROS_PARAMETERS)}
    if given:
        known = _settings_of(kind)
        is_ours = _MAIN_SETTINGS[kind] in given or all(resembles(key, known) for key in given)
    else:  # `controller_manager` often has no more than use_sim_time
        shared = {key for other in sections if other.node in _WILDCARDS for key in other.names()}
        is_ours = kind != "controller" and _MAIN_SETTINGS[kind] in shared
    if is_ours and not re.fullmatch(kind + r"(_\w*)?", name, re.ASCII):
        raise unknown_name("node", name, KINDS)
    return is_ours


def _own_namespace(ours: Sequence[Section]) -> str:
    if not ours or any(section.applies_to(f"/{section.node}") for section in ours):
        return ""
    namespaces = sorted({section.namespace for section in ours})
    if len(namespaces) > 1 or "*" in namespaces[0]:
        raise InputError(f"its nodes are in {' and '.join(namespaces)}; give the namespace to use")
    return namespaces[0]


class _Reader:
    """Gathers each node's values from the sections that apply to it in one namespace."""

    def __init__(
        self,
        path: Path,
        sections: Sequence[Section],
        ours: Sequence[Section],
        namespace: str,
        inherited: Sequence[Section],
    ) -> None:
        self._path, self._sections, self._ours = path, sections, ours
        self._namespace, self._inherited = namespace, inherited
        # A file that puts none of our nodes in a namespace is meant for any.
        self._is_portable = all(section.namespace in ("", "/**") for section in ours)

    def scenario(self) -> Scenario:
        names = dict.fromkeys(s.node for s in self._ours if self._applies(s, s.node))
        if not names:
            raise self._no_node()
        nodes = tuple(self._node(name) for name in names)
        for kind in ("plant", "controller"):
            if sum(node.kind == kind for node in nodes) > 1:
                raise InputError(f"it has more than one {kind}; give each its own namespace")
        trial: dict[str, Any] = {}
        for section in self._sections:
            if section.node == "trial" and self._applies(section, "trial"):
                trial |= section.nested_values()
        return Scenario(self._path, nodes, trial, self._namespace, self._left_alone(nodes))

    def _applies(self, section: Section, name: str) -> bool:
        return section.applies_to(f"{self._namespace}/{name}") or (
            self._is_portable and section.applies_to(f"/{name}")
        )

    def _no_node(self) -> InputError:
        if self._ours:
            return InputError(f"it names no node in the namespace {self._namespace or '/'}")
        for section in self._sections:
            if resembles(section.node, KINDS):
                return unknown_name("node", section.node, KINDS)
        return InputError("it names no node; add a section for one of " + ", ".join(KINDS))

    def _node(self, name: str) -> ScenarioNode:
        kind, full_name = _kind(name), f"{self._namespace}/{name}"
        values: dict[str, Any] = {}
        addressed: set[str] = set()  # given to this node by name, so it must know them
        try:
            for section in self._inherited:
                if section.applies_to(full_name):
                    values |= section.parameters()
            for section in self._sections:
                if self._applies(section, name):
                    values |= section.parameters()
                    if section.node == name:
                        addressed.update(section.parameters())
            return _validated(name, values, addressed, self._path.parent)
        except InputError as error:
            if kind == "plant" and "system" not in values and "unknown setting" in str(error):
                name += ", with no `system`"
            raise InputError(f"{name}: {error}") from None

    def _left_alone(self, nodes: Sequence[ScenarioNode]) -> tuple[str, ...]:
        """Return what none of the nodes takes, and refuse what can only be a misspelt setting."""
        known = {name for node in nodes for name in declarations(type(node.settings))}
        headings, shared = [], []
        for section in self._sections:
            if any(self._applies(section, node.name) for node in nodes):
                shared += [key for key in section.parameters() if key not in known]
            elif section.node != "trial":
                headings.append(section.heading)
        shared = [key for key in shared if not key.startswith(ROS_PARAMETERS)]
        for key in () if headings else shared:
            if resembles(key, known):
                raise unknown_name("setting", key, known)
        return tuple(dict.fromkeys([*headings, *shared]))


def _validated(
    name: str, values: dict[str, Any], addressed: set[str], folder: Path
) -> ScenarioNode:
    kind = _kind(name)
    known = declarations(settings_class(kind, values))
    ros_values = {key: value for key, value in values.items() if key.startswith(ROS_PARAMETERS)}
    own = {
        key: value
        for key, value in values.items()
        if key not in ros_values and (key in addressed or key in known)
    }
    if "use_sim_time" in ros_values:
        ros_values["use_sim_time"] = read_bool("use_sim_time", ros_values["use_sim_time"])
    for key in (*_INPUT_FILES, *_LATER_FILES):
        if key in known and own.get(key):
            own[key] = str(paths.resolve(known[key].read(own[key]), folder))
    if "world" in known and Path(str(own.get("world"))).suffix:  # else a shipped one
        own["world"] = str(paths.resolve(known["world"].read(own["world"]), folder))
    settings = node_settings(kind, own)
    for key in _INPUT_FILES:
        if own.get(key):
            existing_file(own[key], key)
    return ScenarioNode(name, kind, settings, ros_values)
