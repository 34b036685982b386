"""The part of `ct-adapt replay` that runs a posterior's monitor over the recording."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from ct_adapt.cli.options import add_settings, given_recording, given_settings, print_notes
from ct_adapt.cli.recorded_loop import add_loop_arguments, with_options
from ct_adapt.cli.verify import load_certified
from ct_adapt.control.settings import AlarmSettings

if TYPE_CHECKING:
    from ct_adapt.reports.monitor import PromisesReport
    from ct_adapt.sls.posterior import Posterior
    from ct_adapt.sls.recorded_promise import RecordedPromise


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare --posterior, and the options that go with it."""
    parser.add_argument(
        "--posterior",
        "--promise",
        type=Path,
        metavar="POSTERIOR.npz",
        help="the certificate to monitor, from `certify` or from `promise`",
    )
    group = parser.add_argument_group("with --posterior")
    add_loop_arguments(group)
    add_settings(group, AlarmSettings)


def run(arguments: argparse.Namespace) -> "PromisesReport":
    """Stream the recording through the monitor."""
    from ct_adapt.sls.recorded_promise import RecordedPromise

    certified = load_certified(arguments.posterior)
    if isinstance(certified, RecordedPromise):
        return _watch_promise(certified, arguments)
    return _watch_posterior(certified, arguments)


def _watch_promise(promise: "RecordedPromise", arguments: argparse.Namespace) -> "PromisesReport":
    from ct_adapt.reports.monitor import RecordedPromiseReport
    from ct_adapt.sls.promised_runs import read_promised

    recorded = read_promised(given_recording(arguments), promise.labels)
    print_notes(recorded.notices)
    columns = promise.columns(recorded.labels, recorded.dt, arguments.posterior)
    report = RecordedPromiseReport(promise, **given_settings(arguments, AlarmSettings))
    for t, values in recorded.runs:
        report.add(t, values[:, columns])
    report.finish()
    return report


def _watch_posterior(posterior: "Posterior", arguments: argparse.Namespace) -> "PromisesReport":
    from ct_adapt.reports.monitor import MonitorReport
    from ct_adapt.sls.control_samples import problem_samples

    problem = with_options(posterior.problem, arguments)
    robot, baseline = problem.robot, problem.holding_command(problem.robot.reference)
    samples = problem_samples(given_recording(arguments), problem)
    report = MonitorReport(posterior, **given_settings(arguments, AlarmSettings))
    for block in samples:
        at_limit = (block.commands <= robot.lowest) | (block.commands >= robot.highest)
        report.add(block._replace(commands=block.commands - baseline), at_limit)
    print_notes(samples.notices)
    report.finish()
    return report
