"""The part of `ct-adapt replay` that runs a posterior's monitor over the recording."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from ct_adapt.cli.options import print_notes
from ct_adapt.cli.recorded_loop import (
    OPERATING_POINT,
    RecordedLoop,
    add_loop_arguments,
    with_signals,
)

if TYPE_CHECKING:
    from ct_adapt.reports.monitor import MonitorReport


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare --posterior, and the options that go with it."""
    parser.add_argument(
        "--posterior", type=Path, metavar="POSTERIOR.npz", help="the certificate to monitor"
    )
    group = parser.add_argument_group("with --posterior")
    add_loop_arguments(group, (*OPERATING_POINT, "command_min", "command_max", "alpha"))


def run(arguments: argparse.Namespace) -> "MonitorReport":
    """Stream the recording through the monitor."""
    from ct_adapt.reports.monitor import MonitorReport
    from ct_adapt.sls.posterior import Posterior

    posterior = Posterior.load(arguments.posterior)
    problem = with_signals(posterior.problem, arguments)
    loop = RecordedLoop(arguments, problem.state_size, problem.command_size)
    samples, baseline = loop.samples(arguments.recording, problem), loop.baseline(problem)
    report = MonitorReport(posterior, loop.settings.alpha)
    for block in samples:
        at_limit = (block.commands <= loop.lowest) | (block.commands >= loop.highest)
        report.add(block._replace(commands=block.commands - baseline), at_limit)
    print_notes(samples.notices)
    report.finish()
    return report
