"""The launch descriptions behind the files in `launch/`. `launches.py` decides what they start."""

import shutil
import tempfile
from collections.abc import Callable
from functools import partial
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

from ct_adapt.scenarios import launches
from ct_adapt.scenarios.launches import Arguments, Environment, Launch

_NAMESPACE = ("namespace", "", "Namespace of all nodes, below any that a parent file has pushed.")
_DOMAIN = ("domain_id", "", "ROS_DOMAIN_ID to use; by default a free one from 77 up.")
_CONFIG = "Scenario file, or the name of a shipped one."

Actions = list[Any]


def simulation_launch(default_config: str) -> LaunchDescription:
    """Describe a scenario with a simulated plant, cut off from any robot."""
    config = ("config", default_config, _CONFIG)
    return _description(launches.simulation, config, _NAMESPACE, _DOMAIN)


def robot_launch() -> LaunchDescription:
    """Describe a scenario on the user's own topics."""
    return _description(launches.robot, ("config", "robot", _CONFIG), _NAMESPACE)


def replay_launch() -> LaunchDescription:
    """Describe a scenario fed by `ros2 bag play`, which starts once all nodes are ready."""
    return _description(
        launches.replay,
        ("bag", None, "The ROS 2 bag to play."),
        ("config", "robot", _CONFIG),
        ("rate", "1.0", "Speed, as a multiple of the recorded one."),
        _NAMESPACE,
        _DOMAIN,
    )


def _description(
    decide: Callable[[Arguments, Environment], Launch], *arguments: tuple[str, str | None, str]
) -> LaunchDescription:
    def start(context: LaunchContext) -> Actions:
        launch = decide(context.launch_configurations, context.environment)
        # The parent's parameters are in the scenario now, where they cannot undo its safeguards.
        started = [UnsetLaunchConfiguration(launches.PARENTS_PARAMETERS), *_nodes(launch)]
        if launch.player:
            started.append(_player(launch))
        return [*(LogInfo(msg=notice) for notice in launch.notices), GroupAction(started)]

    declared = [
        DeclareLaunchArgument(name, default_value=default, description=description)
        for name, default, description in arguments
    ]
    return LaunchDescription([*declared, OpaqueFunction(function=start)])


def _nodes(launch: Launch) -> Actions:
    folder = Path(tempfile.mkdtemp(prefix="ct_adapt_"))

    def clean_up(*_: Any) -> None:
        shutil.rmtree(folder, ignore_errors=True)

    nodes = [
        Node(
            package="ct_adapt",
            executable=node.kind,
            name=node.name,
            namespace=launch.plan.namespace or "/",
            arguments=launch.plan.ros_arguments(node, folder),
            env=launch.environment,
            output="screen",
            on_exit=_shutdown_if(
                partial(launches.ends_the_launch, node.kind), f"the {node.kind} ended"
            ),
        )
        for node in launch.plan.nodes
    ]
    return [RegisterEventHandler(OnShutdown(on_shutdown=clean_up)), *nodes]


def _player(launch: Launch) -> ExecuteProcess:
    """Return the process that waits for the nodes, and is followed by the player."""
    process = partial(ExecuteProcess, env=launch.environment, output="screen")
    ending = _shutdown_if(lambda _: True, "the bag has ended")
    player = process(cmd=list(launch.player), name="player", on_exit=ending)

    def on_exit(event: Any, context: LaunchContext) -> Actions:
        if context.is_shutdown:
            return []
        return [Shutdown(reason="the nodes could not be reached") if event.returncode else player]

    return process(cmd=launch.readiness, name="readiness", on_exit=on_exit)


def _shutdown_if(
    is_fatal: Callable[[int], bool], reason: str
) -> Callable[[Any, LaunchContext], Actions]:
    """Return a process's `on_exit`, which ends the launch on a fatal exit status."""

    def on_exit(event: Any, context: LaunchContext) -> Actions:
        if is_fatal(event.returncode) and not context.is_shutdown:
            return [Shutdown(reason=reason)]
        return []

    return on_exit
