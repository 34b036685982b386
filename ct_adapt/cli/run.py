"""`ct-adapt run`: a scenario's nodes over DDS, with a status line, a bag and a report."""

import argparse
import itertools
import os
import shutil
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

from ct_adapt.errors import InputError
from ct_adapt.nodes.main import catch_stop_signals, ros_executor, spin
from ct_adapt.scenarios import children, processes
from ct_adapt.scenarios.file import Scenario, ScenarioNode, load_scenario
from ct_adapt.scenarios.isolation import isolated_environment
from ct_adapt.scenarios.settings import PlayerNodeSettings
from ct_adapt.storage import refuse_overwrite

SIMULATED_DURATION = 30.0  # s
START_TIMEOUT = 180.0  # s; the first start compiles the kernels
DRAIN_TIME = 0.3  # s for the last messages to arrive

Children = dict[str, subprocess.Popen[bytes]]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the verb's arguments."""
    parser.add_argument("scenario", help="van_der_pol, lti, pendulum, arm, or a scenario file")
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
    parser.add_argument("--rate", type=float, default=1.0, help="speed of the bag (default: 1)")
    parser.add_argument("--namespace", default="", help="namespace of all nodes")
    parser.add_argument("--domain-id", type=int, help="default: a free one from 77 up")


def run(arguments: argparse.Namespace) -> None:
    """Run until the plant or the bag ends, or until Ctrl-C."""
    scenario = load_scenario(arguments.scenario)
    plan = _replay(scenario, arguments) if arguments.bag else _simulation(scenario, arguments)
    out = arguments.out or Path("out") / scenario.path.stem
    bag, report = out / "bag", out / "report.html"
    refuse_overwrite([bag, report], [scenario.path, *filter(None, [arguments.bag])])
    os.environ.update(isolated_environment(arguments.domain_id))
    print(f"On this host only, with ROS_DOMAIN_ID={os.environ['ROS_DOMAIN_ID']}", flush=True)

    stop_signals = catch_stop_signals()
    with (
        children.running(plan) as nodes,
        ros_executor(["--ros-args", "-r", f"__ns:={plan.namespace or '/'}"]) as executor,
    ):
        failure = _record(plan, nodes, executor, bag, stop_signals)
    if bag.exists():
        from ct_adapt.reports.run import write_run_report

        write_run_report(bag, plan, scenario.path.stem, report)
        print(f"bag:    {bag}\nreport: {report}")
    if failure:
        raise InputError(failure)


def _simulation(scenario: Scenario, arguments: argparse.Namespace) -> processes.Plan:
    if not scenario.of_kind("plant"):
        raise InputError(
            f"scenario {scenario.path} has no plant: give --bag, or use robot.launch.py on a robot"
        )
    duration = scenario.of_kind("plant")[0].settings.duration or SIMULATED_DURATION
    changes: dict[str, Any] = {
        "duration": duration if arguments.duration is None else arguments.duration
    }
    if arguments.lock_step:
        changes.update(lock_step=True, real_time_factor=0.0)
    return processes.simulation(scenario, arguments.namespace, [processes.RECORDER], **changes)


def _replay(scenario: Scenario, arguments: argparse.Namespace) -> processes.Plan:
    from ct_adapt.scenarios.wiring import topics_to_play
    from ct_adapt.signals.bags import open_bag

    topics = topics_to_play(scenario, open_bag(arguments.bag).topics)
    plan = processes.replay(scenario, arguments.namespace, topics)
    settings = PlayerNodeSettings(
        bag=str(arguments.bag.absolute()),
        topics=tuple(topics),
        rate=arguments.rate,
        duration=arguments.duration or 0.0,
        wait_for=(*(node.name for node in plan.nodes), processes.RECORDER),
    )
    return replace(plan, nodes=(ScenarioNode("player", "player", settings), *plan.nodes))


def _record(
    plan: processes.Plan, nodes: Children, executor: Any, bag: Path, stop_signals: list[int]
) -> str:
    """Record until the source, the first node, ends. Return what went wrong, if anything."""
    from rosbags.rosbag2 import StoragePlugin, Writer

    from ct_adapt.nodes.recorder import Recorder

    def spin_until(is_over: Any, longest: float = float("inf")) -> None:
        end = time.monotonic() + longest
        spin(recorder, executor, lambda: is_over() or time.monotonic() > end)

    def ended() -> list[str]:
        return [name for name, process in nodes.items() if process.poll() is not None]

    source = plan.nodes[0]
    _set_aside(bag)
    with Writer(bag, version=8, storage_plugin=StoragePlugin.MCAP) as writer:
        recorder = Recorder(writer, list(nodes), getattr(source.settings, "lock_step", False))
        executor.add_node(recorder)
        spin_until(lambda: stop_signals or ended() or recorder.has_samples, START_TIMEOUT)
        has_started = recorder.has_samples or nodes[source.name].poll() == 0
        while has_started and not stop_signals and source.name not in ended():
            _show_status(recorder.statuses, list(nodes))
            spin_until(lambda: stop_signals, 0.25 if sys.stdout.isatty() else 1.0)
        spin_until(lambda: False, DRAIN_TIME * has_started)
        failed = [name for name in ended() if nodes[name].returncode]
        children.ask_to_stop(nodes)
        spin_until(lambda: len(ended()) == len(nodes), 5.0)
        spin_until(lambda: False, 0.1)
        executor.remove_node(recorder)
        recorder.destroy_node()
    print("\n" * (has_started and sys.stdout.isatty()), end="")
    if not has_started:
        shutil.rmtree(bag)
    if failed:
        return f"{' and '.join(failed)} failed" + " to start" * (not has_started)
    if not (has_started or stop_signals):
        return "no sample came: " + _status_line(recorder.statuses, list(nodes))
    return ""


def _set_aside(bag: Path) -> None:
    """Keep an earlier run's bag and report, as bag_1 and report_1.html and so on."""
    if bag.exists():
        number = next(n for n in itertools.count(1) if not bag.with_name(f"bag_{n}").exists())
        bag.rename(bag.with_name(f"bag_{number}"))
        if (report := bag.with_name("report.html")).exists():
            report.rename(bag.with_name(f"report_{number}.html"))
        print(f"The earlier bag is now {bag}_{number}", flush=True)


def _status_line(statuses: dict[str, Any], names: list[str]) -> str:
    return " | ".join(
        f"{name}: {statuses[name].message if name in statuses else 'silent'}" for name in names
    )


def _show_status(statuses: dict[str, Any], names: list[str]) -> None:
    line = _status_line(statuses, names)
    if sys.stdout.isatty():
        print(f"\r\033[K{line[: shutil.get_terminal_size().columns - 1]}", end="", flush=True)
    else:
        print(line, flush=True)
