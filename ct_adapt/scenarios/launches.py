"""What each launch file starts, from its arguments. Nothing here needs `launch`."""

import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ct_adapt.errors import InputError
from ct_adapt.scenarios import processes
from ct_adapt.scenarios.file import Scenario, load_scenario
from ct_adapt.scenarios.isolation import isolate
from ct_adapt.scenarios.parameters_file import Entries, Section, read_sections, scalar
from ct_adapt.storage import existing_file

# Where launch_ros keeps what a parent file sets with PushRosNamespace, and with SetParameter.
PUSHED_NAMESPACE, PARENTS_PARAMETERS = "ros_namespace", "global_params"

Arguments = Mapping[str, Any]  # launch's configurations
Environment = Mapping[str, str]


@dataclass(frozen=True)
class Launch:
    """The nodes, the lines to print first, and the whole environment of each process.

    `player` is the command that plays a bag, once `readiness` has succeeded.
    """

    plan: processes.Plan
    notices: list[str]
    environment: dict[str, str]
    player: tuple[str, ...] = ()

    @property
    def readiness(self) -> list[str]:
        """A command that ends once all nodes answer. Launch cannot ask: it is not isolated."""
        names = [f"{self.plan.namespace}/{node.name}" for node in self.plan.nodes]
        return [sys.executable, "-m", "ct_adapt.nodes.readiness", *names]


def simulation(arguments: Arguments, environment: Environment) -> Launch:
    """Return a scenario with a simulated plant, cut off from any robot."""
    scenario = _scenario(arguments)
    plan = processes.simulation(scenario, scenario.namespace)
    return _isolated(scenario, plan, arguments["domain_id"], environment)


def robot(arguments: Arguments, environment: Environment) -> Launch:
    """Return a scenario on the user's own topics."""
    scenario = _scenario(arguments)
    plan = processes.robot(scenario, scenario.namespace)
    return Launch(plan, scenario.notices, dict(environment))


def replay(arguments: Arguments, environment: Environment) -> Launch:
    """Return a scenario fed by `ros2 bag play`, cut off from any robot."""
    from ct_adapt.scenarios.wiring import topics_to_play
    from ct_adapt.signals.bags import open_bag

    scenario, bag = _scenario(arguments), Path(arguments["bag"]).expanduser().absolute()
    if bag.suffix == ".bag":
        raise InputError("`ros2 bag play` cannot play a ROS 1 bag; `ct-adapt run --bag` can")
    topics = topics_to_play(scenario, open_bag(bag).topics)
    plan = processes.replay(scenario, scenario.namespace, topics)
    player = (
        *("ros2", "bag", "play", str(bag), "--rate", arguments["rate"]),
        *("--clock", "1000", "--delay", "2", "--disable-keyboard-controls"),
        *("--topics", *topics, "--remap"),
        *(f"{old}:={new}" for old, new in plan.remappings.items()),
    )
    return _isolated(scenario, plan, arguments["domain_id"], environment, player)


def ends_the_launch(kind: str, status: int) -> bool:
    """A node that refuses to start ends the launch, as does the plant; the rest carry on alone."""
    return kind == "plant" or status == processes.REFUSED


def _scenario(arguments: Arguments) -> Scenario:
    pushed, own = arguments.get(PUSHED_NAMESPACE), arguments["namespace"]
    namespace = own or pushed
    if pushed and own and not own.startswith("/"):
        namespace = f"{pushed}/{own}"
    return load_scenario(arguments["config"], namespace, _inherited(arguments))


def _inherited(arguments: Arguments) -> list[Section]:
    """Return what parent files have set with SetParameter and SetParametersFromFile."""
    sections = []
    for entry in arguments.get(PARENTS_PARAMETERS, ()):
        if isinstance(entry, tuple):
            name, value = entry
            value = scalar(value) if value and isinstance(value, str) else value
            sections.append(Section("/**", Entries(((name, value),))))
            continue
        path = existing_file(entry, "parameters file")
        try:
            sections += read_sections(path)
        except InputError as error:
            raise InputError(f"parameters file {path}: {error}") from None
    return sections


def _isolated(
    scenario: Scenario,
    plan: processes.Plan,
    domain: str,
    environment: Environment,
    player: tuple[str, ...] = (),
) -> Launch:
    if domain and not domain.isdecimal():
        raise InputError(f"domain_id must be a whole number, not {domain!r}")
    isolated = dict(environment)
    announcement = isolate(isolated, int(domain) if domain else None)
    return Launch(plan, [*scenario.notices, announcement], isolated, player)
