"""`ct-adapt train`: fit a network to recordings."""

import argparse
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ct_adapt.arrays import Array
from ct_adapt.cli.options import (
    add_recording,
    add_settings,
    add_signals,
    given_settings,
    print_notes,
)
from ct_adapt.errors import InputError
from ct_adapt.network.settings import TrainingSettings
from ct_adapt.storage import refuse_overwrite

if TYPE_CHECKING:
    from ct_adapt.network.training import TrainingResult


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments."""
    add_recording(
        parser,
        "recordings",
        "bags, CSV files or folders; a file that holds only some of the signals is joined with "
        "the next ones",
    )
    add_signals(parser, "--inputs", "the signals to predict from", required=True)
    add_signals(parser, "--targets", "the signals to predict", required=True)
    parser.add_argument("--out", type=Path, required=True, metavar="MODEL.npz")
    add_settings(parser, TrainingSettings)


def run(arguments: argparse.Namespace) -> None:
    """Train, save the model, and print its held-out error beside the baselines'."""
    settings = given_settings(arguments, TrainingSettings)
    inputs, targets = arguments.inputs, arguments.targets
    if not (inputs and targets):
        raise InputError("--inputs and --targets must each name at least one signal")
    refuse_overwrite([arguments.out], arguments.recordings)
    _refuse_unwritable(arguments.out)

    t, values, lengths = read_samples(arguments.recordings, inputs, targets, arguments.time)

    from ct_adapt.network.training import train

    result = train(
        values[:, : len(inputs)],
        values[:, len(inputs) :],
        inputs=inputs,
        targets=targets,
        t=t,
        recordings=lengths,
        progress=True,
        **settings,
    )
    result.network.save(arguments.out)
    _print_result(result, arguments.out)


def read_samples(
    paths: Sequence[Path], inputs: Sequence[str], targets: Sequence[str], time: Sequence[str] = ()
) -> tuple[Array, Array, list[int]]:
    """Return the stamps and the rows [inputs, targets] of the recordings, and each one's length."""
    from ct_adapt.signals.recording import open_recordings, read_runs

    notices: list[str] = []
    recordings = open_recordings(paths, [*inputs, *targets], time)
    files = [read_runs(recording, inputs, True, targets, notices) for recording in recordings]
    print_notes(dict.fromkeys(notices))
    runs = [run for file in files for run in file]
    lengths = [sum(len(run.t) for run in file) for file in files]
    return np.concatenate([r.t for r in runs]), np.concatenate([r.values for r in runs]), lengths


def _refuse_unwritable(path: Path) -> None:
    """Say so before the work, rather than lose it after."""
    if path.exists() and not path.is_file():
        raise InputError(f"cannot write {path}: it exists and is not a file")
    folder = next(parent for parent in path.resolve().parents if parent.exists())
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise InputError(f"cannot write {path}: {folder} is not a folder that can be written to")


def _print_result(result: "TrainingResult", path: Path) -> None:
    network = result.network
    notes = [f"left out {result.outliers:,} samples with a wild value"] * bool(result.outliers)
    notes += [f"{name!r} never changes, so nothing is learned about it" for name in result.constant]
    errors = zip(network.targets, result.held_out["network"], result.held_out["mean"], strict=True)
    for target, error, error_of_mean in errors:
        if target in network.inputs:
            notes.append(f"{target!r} is also an input, so the network only learns to copy it")
        elif error > 0.95 * error_of_mean and target not in result.constant:
            notes.append(f"on the held-out part, the mean predicts {target!r} as well, or better")
    print_notes(notes)
    print(f"Wrote {path}: {network.describe()}")
    print(f"RMSE on the {result.held_out_samples:,} held-out of {result.samples:,} samples:")
    width = max(map(len, network.targets))
    print(" " * width + "".join(f"{name:>12}" for name in result.held_out))
    for i, target in enumerate(network.targets):
        cells = "".join(f"{rmse[i]:>12.4g}" for rmse in result.held_out.values())
        print(f"{target:<{width}}{cells}")
