"""`ct-adapt inspect`: one line for each signal of a recording."""

import argparse

from ct_adapt.cli.options import add_recording, given_recording, print_notes
from ct_adapt.errors import InputError
from ct_adapt.signals.names import printable
from ct_adapt.signals.overview import overview


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments."""
    add_recording(parser)


def run(arguments: argparse.Namespace) -> None:
    """Print each signal's name, number of samples, rate and range."""
    recording = given_recording(arguments)
    signals = overview(recording, progress=True)
    print_notes(recording.notices)
    if not signals:
        raise InputError(f"{recording.path} holds no numeric signal")
    names = [printable(signal.name) for signal in signals]
    width = min(max(map(len, names)), 70)
    for name, signal in zip(names, signals, strict=True):
        rate = f"{signal.rate:.4g} Hz" if signal.rate else ""
        extent = f"{signal.low:.5g} to {signal.high:.5g}" if signal.low <= signal.high else ""
        faults = f"  ({signal.not_finite:,} not finite)" if signal.not_finite else ""
        print(f"{name:<{width}}  {signal.count:>9,} samples  {rate:>10}  {extent}{faults}".rstrip())
