"""`ct-adapt promise`: bound a running loop's errors and commands, from its own recording."""

import argparse
from pathlib import Path

from ct_adapt.cli.options import (
    add_recording,
    add_settings,
    add_signals,
    given_recording,
    given_settings,
    print_notes,
)
from ct_adapt.cli.verify import add_report_argument, refuse_overwriting, show
from ct_adapt.sls.recorded_promise import RecordedPromiseSettings, promise_from_recording


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments."""
    add_recording(parser, description="a recording of the controller's topic ~/promised")
    parser.add_argument("--out", type=Path, required=True, metavar="PROMISE.npz")
    add_signals(parser, "--signals", "those to bound about zero (default: all of ~/promised)")
    add_report_argument(parser)
    add_settings(parser, RecordedPromiseSettings)


def run(arguments: argparse.Namespace) -> None:
    """Make the promises, write them, and print them."""
    from ct_adapt.sls.promised_runs import read_promised

    refuse_overwriting(arguments, arguments.recording)
    settings = given_settings(arguments, RecordedPromiseSettings)
    recorded = read_promised(given_recording(arguments), arguments.signals)
    print_notes(recorded.notices)
    runs = [run.values for run in recorded.runs]
    promise = promise_from_recording(runs, recorded.dt, recorded.labels, **settings)
    promise.save(arguments.out)
    show(promise, arguments.report)
    print(f"promise: {arguments.out}")
