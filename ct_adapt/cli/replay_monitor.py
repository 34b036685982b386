"""The part of `ct-adapt replay` that runs a posterior's monitor over the recording."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from ct_adapt.cli.options import add_settings, given_recording, given_settings, print_notes
from ct_adapt.cli.recorded_loop import add_loop_arguments, with_options
from ct_adapt.control.settings import AlarmSettings

if TYPE_CHECKING:
    from ct_adapt.reports.monitor import MonitorReport


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare --posterior, and the options that go with it."""
    parser.add_argument(
        "--posterior", type=Path, metavar="POSTERIOR.npz", help="the certificate to monitor"
    )
    group = parser.add_argument_group("with --posterior")
    add_loop_arguments(group)
    add_settings(group, AlarmSettings)


def run(arguments: argparse.Namespace) -> "MonitorReport":
    """Stream the recording through the monitor."""
    from ct_adapt.reports.monitor import MonitorReport
    from ct_adapt.signals.control_samples import problem_samples
    from ct_adapt.sls.posterior import Posterior

    posterior = Posterior.load(arguments.posterior)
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
