"""The launch descriptions behind the files in `launch/`."""

import shutil
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from launch import LaunchContext, LaunchDescription
from launch.actions import (
    DeclareLaunchArgument,
    ExecuteProcess,
    GroupAction,
    LogInfo,
    OpaqueFunction,
    RegisterEventHandler,
    Shutdown,
    UnsetLaunchConfiguration,
)
from launch.event_handlers import OnShutdown
from launch_ros.actions import Node
from launch_ros.utilities import prefix_namespace

from ct_adapt.errors import InputError
from ct_adapt.scenarios import processes
from ct_adapt.scenarios.file import Scenario, load_scenario
from ct_adapt.scenarios.isolation import isolate
from ct_adapt.scenarios.parameters_file import Entries, Section, read_sections, scalar
from ct_adapt.storage import existing_file

_NAMESPACE = ("namespace", "", "Namespace of all nodes, below any that a parent file has pushed.")
_DOMAIN = ("domain_id", "", "ROS_DOMAIN_ID to use; by default a free one from 77 up.")
_CONFIG = "Scenario file, or the name of a shipped one."
# Where launch_ros keeps what a parent file sets with PushRosNamespace, and with SetParameter.
_PUSHED_NAMESPACE, _PARENTS_PARAMETERS = "ros_namespace", "global_params"

Actions = list[Any]


def simulation_launch(default_config: str) -> LaunchDescription:
    """Describe a scenario with a simulated plant, cut off from any robot."""

    def actions(scenario: Scenario, context: LaunchContext) -> Actions:
        plan = processes.simulation(scenario, scenario.namespace)
        environment, announcement = _isolation(context)
        return [announcement, *_nodes(plan, environment)]

    return _description(actions, ("config", default_config, _CONFIG), _NAMESPACE, _DOMAIN)


def robot_launch() -> LaunchDescription:
    """Describe a scenario on the user's own topics."""

    def actions(scenario: Scenario, _: LaunchContext) -> Actions:
        return _nodes(processes.robot(scenario, scenario.namespace), None)

    return _description(actions, ("config", "robot", _CONFIG), _NAMESPACE)


def replay_launch() -> LaunchDescription:
    """Describe a scenario fed by `ros2 bag play`, which starts once all nodes are ready."""

    def actions(scenario: Scenario, context: LaunchContext) -> Actions:
        from ct_adapt.scenarios.wiring import topics_to_play
        from ct_adapt.signals.bags import open_bag

        arguments = context.launch_configurations
        bag = Path(arguments["bag"]).expanduser().absolute()
        if bag.suffix == ".bag":
            raise InputError("`ros2 bag play` cannot play a ROS 1 bag; `ct-adapt run --bag` can")
        topics = topics_to_play(scenario, open_bag(bag).topics)
        plan = processes.replay(scenario, scenario.namespace, topics)
        environment, announcement = _isolation(context)
        player = ExecuteProcess(
            cmd=[
                *("ros2", "bag", "play", str(bag), "--rate", arguments["rate"]),
                *("--clock", "1000", "--delay", "2", "--disable-keyboard-controls"),
                *("--topics", *topics, "--remap"),
                *(f"{old}:={new}" for old, new in plan.remappings.items()),
            ],
            name="player",
            env=environment,
            output="screen",
            on_exit=_shutdown_if(lambda _: True, "the bag has ended"),
        )
        return [announcement, *_nodes(plan, environment), _once_ready(plan, environment, player)]

    return _description(
        actions,
        ("bag", None, "The ROS 2 bag to play."),
        ("config", "robot", _CONFIG),
        ("rate", "1.0", "Speed, as a multiple of the recorded one."),
        _NAMESPACE,
        _DOMAIN,
    )


def _description(
    actions: Callable[[Scenario, LaunchContext], Actions], *arguments: tuple[str, str | None, str]
) -> LaunchDescription:
    def start(context: LaunchContext) -> Actions:
        values = context.launch_configurations
        namespace = prefix_namespace(values.get(_PUSHED_NAMESPACE), values["namespace"] or None)
        scenario = load_scenario(values["config"], namespace, _inherited(context))
        # The parent's parameters are in the scenario now, where they cannot undo its safeguards.
        started = [UnsetLaunchConfiguration(_PARENTS_PARAMETERS), *actions(scenario, context)]
        return [*(LogInfo(msg=notice) for notice in scenario.notices), GroupAction(started)]

    declared = [
        DeclareLaunchArgument(name, default_value=default, description=description)
        for name, default, description in arguments
    ]
    return LaunchDescription([*declared, OpaqueFunction(function=start)])


def _inherited(context: LaunchContext) -> list[Section]:
    """Return what parent files have set with SetParameter and SetParametersFromFile."""
    sections = []
    for entry in context.launch_configurations.get(_PARENTS_PARAMETERS, ()):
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


def _isolation(context: LaunchContext) -> tuple[dict[str, str], LogInfo]:
    """Return the whole environment for isolated processes, and the line that announces it."""
    domain, environment = context.launch_configurations["domain_id"], dict(context.environment)
    if domain and not domain.isdecimal():
        raise InputError(f"domain_id must be a whole number, not {domain!r}")
    return environment, LogInfo(msg=isolate(environment, int(domain) if domain else None))


def _nodes(plan: processes.Plan, environment: dict[str, str] | None) -> Actions:
    """A node that refuses to start ends the launch, as does the plant; the rest carry on alone."""
    folder = Path(tempfile.mkdtemp(prefix="ct_adapt_"))

    def ending(kind: str) -> Callable[[Any, LaunchContext], Actions]:
        return _shutdown_if(
            lambda status: kind == "plant" or status == processes.REFUSED, f"the {kind} ended"
        )

    def clean_up(*_: Any) -> None:
        shutil.rmtree(folder, ignore_errors=True)

    nodes = [
        Node(
            package="ct_adapt",
            executable=node.kind,
            name=node.name,
            namespace=plan.namespace or "/",
            arguments=plan.ros_arguments(node, folder),
            env=environment,
            output="screen",
            on_exit=ending(node.kind),
        )
        for node in plan.nodes
    ]
    return [RegisterEventHandler(OnShutdown(on_shutdown=clean_up)), *nodes]


def _once_ready(plan: processes.Plan, environment: dict[str, str], action: Any) -> ExecuteProcess:
    """Take `action` once all nodes answer. A process asks them, since launch is not isolated."""

    def on_exit(event: Any, context: LaunchContext) -> Actions:
        if context.is_shutdown:
            return []
        return [Shutdown(reason="the nodes could not be reached") if event.returncode else action]

    names = [f"{plan.namespace}/{node.name}" for node in plan.nodes]
    return ExecuteProcess(
        cmd=[sys.executable, "-m", "ct_adapt.nodes.readiness", *names],
        name="readiness",
        env=environment,
        output="screen",
        on_exit=on_exit,
    )


def _shutdown_if(
    is_fatal: Callable[[int], bool], reason: str
) -> Callable[[Any, LaunchContext], Actions]:
    """Return a process's `on_exit`, which ends the launch on a fatal exit status."""

    def on_exit(event: Any, context: LaunchContext) -> Actions:
        if is_fatal(event.returncode) and not context.is_shutdown:
            return [Shutdown(reason=reason)]
        return []

    return on_exit
