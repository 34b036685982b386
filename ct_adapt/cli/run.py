"""`ct-adapt run`: a scenario's nodes over DDS, with a status line, a bag and a report."""

import argparse
import itertools
import os
import shutil
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from ct_adapt.cli.options import add_time
from ct_adapt.errors import InputError
from ct_adapt.nodes.main import catch_stop_signals, ros_executor
from ct_adapt.scenarios import children, processes
from ct_adapt.scenarios.file import Scenario, ScenarioNode, load_scenario
from ct_adapt.scenarios.isolation import isolate
from ct_adapt.scenarios.settings import PlayerNodeSettings
from ct_adapt.storage import refuse_overwrite

SIMULATED_DURATION = 30.0  # s


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the verb's arguments."""
    parser.add_argument(
        "scenario", help="van_der_pol, lti, pendulum, arm, servo_arm, base, or a scenario file"
    )
    parser.add_argument(
        "--duration",
        type=float,
        metavar="SECONDS",
        help="plant time from the first sample; 0 runs until Ctrl-C "
        f"(default: the scenario's, else {SIMULATED_DURATION:g}; or the whole bag)",
    )
    parser.add_argument("--out", type=Path, metavar="DIR", help="default: out/SCENARIO")
    parser.add_argument(
        "--lock-step", action="store_true", help="simulate as fast as the nodes answer"
    )
    parser.add_argument("--bag", type=Path, help="feed the nodes from this bag")
    add_time(parser)
    parser.add_argument("--rate", type=float, default=1.0, help="speed of the bag (default: 1)")
    parser.add_argument("--namespace", help="of all nodes; default: the scenario's, else /")
    parser.add_argument("--domain-id", type=int, help="default: a free one from 77 up")


def run(arguments: argparse.Namespace) -> None:
    """Run until the plant or the bag ends, or until Ctrl-C."""
    scenario = load_scenario(arguments.scenario, arguments.namespace)
    plan = _replay(scenario, arguments) if arguments.bag else _simulation(scenario, arguments)
    out = arguments.out or Path("out") / scenario.path.stem
    bag, report = out / "bag", out / "report.html"
    refuse_overwrite([bag, report], [scenario.path, *filter(None, [arguments.bag])])
    print(isolate(os.environ, arguments.domain_id), *scenario.notices, sep="\n", flush=True)

    stop_signals = catch_stop_signals()
    # rclpy starts second: it has threads, which a fork must not meet.
    with (
        children.running(plan) as nodes,
        ros_executor(["--ros-args", "-r", f"__ns:={plan.namespace or '/'}"]) as executor,
    ):
        from ct_adapt.nodes.supervision import Supervisor

        supervisor = Supervisor(plan, nodes, executor, stop_signals)
        renames = _set_aside(bag, report)
        supervisor.record(bag)
    if not supervisor.has_started:
        shutil.rmtree(bag)
        for old, new in renames:
            new.rename(old)
    else:
        for old, new in renames:
            print(f"The earlier {old.name} is now {new}")
        from ct_adapt.reports.run import write_run_report

        findings = write_run_report(bag, plan, scenario.path.stem, report)
        print(*findings, f"bag:    {bag}", f"report: {report}", sep="\n")
    if supervisor.failure:
        raise InputError(supervisor.failure)


def _set_aside(*paths: Path) -> list[tuple[Path, Path]]:
    """Rename an earlier run's files to bag_1, report_1.html and so on; return (old, new) pairs."""
    for number in itertools.count(1):
        renames = [(path, path.with_stem(f"{path.stem}_{number}")) for path in paths]
        if not any(new.exists() for _, new in renames):
            break
    return [(old, old.rename(new)) for old, new in renames if old.exists()]


def _simulation(scenario: Scenario, arguments: argparse.Namespace) -> processes.Plan:
    if not scenario.of_kind("plant"):
        raise InputError(
            f"scenario {scenario.path} has no plant: give --bag, or use robot.launch.py on a robot"
        )
    if arguments.time:
        raise InputError("--time is for a recording: give --bag")
    duration = scenario.of_kind("plant")[0].settings.duration or SIMULATED_DURATION
    changes: dict[str, Any] = {
        "duration": duration if arguments.duration is None else arguments.duration
    }
    if arguments.lock_step:
        changes.update(lock_step=True, real_time_factor=0.0)
    return processes.simulation(scenario, scenario.namespace, [processes.RECORDER], **changes)


def _replay(scenario: Scenario, arguments: argparse.Namespace) -> processes.Plan:
    from ct_adapt.scenarios.wiring import reading_as_joints, topics_to_play
    from ct_adapt.signals.bag_recording import BagRecording
    from ct_adapt.signals.clocks import time_options

    recording = BagRecording(arguments.bag, time_options(arguments.time))
    types = recording.bag.topics
    topics = topics_to_play(scenario, types)
    restamped = [t for t in topics if arguments.time and recording.reader(t, topics[t]).time_option]
    if arguments.time and not restamped:
        raise InputError(f"--time names no field of {' or '.join(topics)}, which the nodes read")
    uninstalled = [topic for topic in topics if not find_spec(types[topic].split("/")[0])]
    relayed = tuple(s for t in topics if t in restamped + uninstalled for s in topics[t])
    plan = processes.replay(scenario, scenario.namespace, topics)
    settings = PlayerNodeSettings(
        bag=str(arguments.bag.absolute()),
        topics=tuple(topics),
        relayed=relayed,
        time=tuple(arguments.time),
        rate=arguments.rate,
        duration=arguments.duration or 0.0,
        wait_for=(*(node.name for node in plan.nodes), processes.RECORDER),
    )
    nodes = (reading_as_joints(node, relayed) if relayed else node for node in plan.nodes)
    return replace(plan, nodes=(ScenarioNode("player", "player", settings), *nodes))
