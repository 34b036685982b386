"""The launch descriptions behind the files in `launch/`."""

import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from launch import LaunchContext, LaunchDescription
from launch.actions import (
    DeclareLaunchArgument,
    ExecuteProcess,
    LogInfo,
    OpaqueFunction,
    RegisterEventHandler,
    Shutdown,
)
from launch.event_handlers import OnProcessIO, OnShutdown
from launch_ros.actions import Node

from ct_adapt.errors import InputError
from ct_adapt.scenarios import processes
from ct_adapt.scenarios.file import Scenario, load_scenario
from ct_adapt.scenarios.isolation import isolated_environment

_NAMESPACE = ("namespace", "", "Namespace of all nodes.")
_DOMAIN = ("domain_id", "", "ROS_DOMAIN_ID to use; by default a free one from 77 up.")
_CONFIG = "Scenario file, or the name of a shipped one."

Arguments = dict[str, str]


def simulation_launch(default_config: str) -> LaunchDescription:
    """Describe a scenario with a simulated plant, cut off from any robot."""

    def actions(scenario: Scenario, arguments: Arguments) -> list[Any]:
        plan = processes.simulation(scenario, arguments["namespace"])
        environment = _isolation(arguments)
        return [_announcement(environment), *_nodes(plan, environment)]

    return _description(actions, ("config", default_config, _CONFIG), _NAMESPACE, _DOMAIN)


def robot_launch() -> LaunchDescription:
    """Describe a scenario on the user's own topics."""

    def actions(scenario: Scenario, arguments: Arguments) -> list[Any]:
        return _nodes(processes.robot(scenario, arguments["namespace"]), {})

    return _description(actions, ("config", "robot", _CONFIG), _NAMESPACE)


def replay_launch() -> LaunchDescription:
    """Describe a scenario fed by `ros2 bag play`, which starts once all nodes are ready."""

    def actions(scenario: Scenario, arguments: Arguments) -> list[Any]:
        from ct_adapt.scenarios.wiring import topics_to_play
        from ct_adapt.signals.bags import open_bag

        bag = Path(arguments["bag"]).expanduser().absolute()
        if bag.suffix == ".bag":
            raise InputError("`ros2 bag play` cannot play a ROS 1 bag; `ct-adapt run --bag` can")
        topics = topics_to_play(scenario, open_bag(bag).topics)
        plan = processes.replay(scenario, arguments["namespace"], topics)
        environment = _isolation(arguments)
        player = ExecuteProcess(
            cmd=[
                *("ros2", "bag", "play", str(bag), "--rate", arguments["rate"]),
                *("--clock", "1000", "--delay", "2", "--disable-keyboard-controls"),
                *("--topics", *topics, "--remap"),
                *(f"{old}:={new}" for old, new in plan.remappings.items()),
            ],
            additional_env=environment,
            output="screen",
            on_exit=Shutdown(reason="the bag has ended"),
        )
        starting = {node.name for node in plan.nodes}

        def play_when_ready(event: Any) -> list[Any]:
            ready = {name for name in starting if f"{name}]: ready".encode() in event.text}
            starting.difference_update(ready)
            return [player] if ready and not starting else []

        watch = RegisterEventHandler(
            OnProcessIO(on_stdout=play_when_ready, on_stderr=play_when_ready)
        )
        return [_announcement(environment), watch, *_nodes(plan, environment)]

    return _description(
        actions,
        ("bag", None, "The ROS 2 bag to play."),
        ("config", "robot", _CONFIG),
        ("rate", "1.0", "Speed, as a multiple of the recorded one."),
        _NAMESPACE,
        _DOMAIN,
    )


def _description(
    actions: Callable[[Scenario, Arguments], list[Any]], *arguments: tuple[str, str | None, str]
) -> LaunchDescription:
    def start(context: LaunchContext) -> list[Any]:
        values = {name: context.launch_configurations[name] for name, _, _ in arguments}
        return actions(load_scenario(values["config"]), values)

    declared = [
        DeclareLaunchArgument(name, default_value=default, description=description)
        for name, default, description in arguments
    ]
    return LaunchDescription([*declared, OpaqueFunction(function=start)])


def _isolation(arguments: Arguments) -> dict[str, str]:
    domain = arguments["domain_id"]
    if domain and not domain.isdecimal():
        raise InputError(f"domain_id must be a whole number, not {domain!r}")
    return isolated_environment(int(domain) if domain else None)


def _announcement(environment: dict[str, str]) -> LogInfo:
    return LogInfo(msg=f"On this host only, with ROS_DOMAIN_ID={environment['ROS_DOMAIN_ID']}")


def _nodes(plan: processes.Plan, environment: dict[str, str]) -> list[Any]:
    """A node that refuses to start ends the launch, as does the plant; the rest carry on alone."""
    folder = Path(tempfile.mkdtemp(prefix="ct_adapt_"))

    def ending(kind: str) -> Callable[[Any, LaunchContext], list[Any]]:
        def on_exit(event: Any, context: LaunchContext) -> list[Any]:
            is_fatal = kind == "plant" or event.returncode == processes.REFUSED
            return [Shutdown(reason=f"the {kind} ended")] * (is_fatal and not context.is_shutdown)

        return on_exit

    def clean_up(*_: Any) -> None:
        shutil.rmtree(folder, ignore_errors=True)

    nodes = [
        Node(
            package="ct_adapt",
            executable=node.kind,
            name=node.name,
            namespace=plan.namespace or "/",
            arguments=plan.ros_arguments(node, folder),
            additional_env=environment,
            output="screen",
            on_exit=ending(node.kind),
        )
        for node in plan.nodes
    ]
    return [RegisterEventHandler(OnShutdown(on_shutdown=clean_up)), *nodes]
