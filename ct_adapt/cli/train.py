"""`ct-adapt train`: fit a network to recordings."""

import argparse
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ct_adapt.arrays import Array
from ct_adapt.cli import train_arm
from ct_adapt.cli.options import (
    add_recording,
    add_settings,
    add_signals,
    given_settings,
    print_notes,
    print_table,
)
from ct_adapt.errors import InputError
from ct_adapt.network.settings import ForwardSettings, HorizonSettings, TrainingSettings
from ct_adapt.signals.names import printable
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
    add_signals(parser, "--inputs", "the signals to predict from")
    add_signals(parser, "--targets", "the signals to predict")
    parser.add_argument("--out", type=Path, required=True, metavar="MODEL.npz")
    add_settings(parser, TrainingSettings)
    forward = parser.add_argument_group("a forward model, in place of --inputs and --targets")
    add_signals(forward, "--states", "the signals to forecast; the first sets the rate")
    add_signals(forward, "--commands", "the signals that drive them")
    add_settings(forward, HorizonSettings)
    arm = parser.add_argument_group(
        "an arm's efforts or currents (--targets), from its positions and velocities (--inputs)"
    )
    arm.add_argument("--urdf", type=Path, metavar="ROBOT.urdf", help="its physics is the prior")
    add_signals(arm, "--joints", "the URDF's joints, in the signals' order (default: base to hand)")


def run(arguments: argparse.Namespace) -> None:
    """Train, save the model, and print its held-out error beside the baselines'."""
    refuse_overwrite([arguments.out], arguments.recordings)
    _refuse_unwritable(arguments.out)
    if arguments.joints and not arguments.urdf:
        raise InputError("--joints needs --urdf")
    if arguments.states or arguments.commands:
        _train_forward(arguments)
    else:
        _train(arguments)


def _train(arguments: argparse.Namespace) -> None:
    settings = given_settings(arguments, TrainingSettings)
    inputs, targets = arguments.inputs, arguments.targets
    if not (inputs and targets):
        raise InputError(
            "--inputs and --targets must each name at least one signal, or else --states and "
            "--commands"
        )
    if HorizonSettings(**given_settings(arguments, HorizonSettings)) != HorizonSettings():
        raise InputError("--horizon and --delays need --states and --commands")
    arm = train_arm.read_arm(arguments) if arguments.urdf else None
    t, values, lengths = read_samples(arguments.recordings, inputs, targets, arguments.time)

    x, y = np.split(values, [len(inputs)], axis=1)
    settings |= {"inputs": inputs, "targets": targets, "recordings": lengths, "progress": True}
    if arm:
        from ct_adapt.network.physics import training

        result, findings = training.train_arm(arm, t, x, y, **settings)
    else:
        from ct_adapt.network.training import train

        result = train(x, y, t=t, **settings)
    result.network.save(arguments.out)
    notes = []
    errors = zip(targets, result.held_out["network"], result.held_out["mean"], strict=True)
    for target, error, error_of_mean in errors:
        if target in inputs:
            notes.append(f"{target!r} is also an input, so the network only learns to copy it")
        elif error > 0.95 * error_of_mean and target not in result.constant:
            notes.append(f"on the held-out part, the mean predicts {target!r} as well, or better")
    _print_result(result, arguments.out, notes, "samples")
    if arm:
        train_arm.print_findings(arm, result, findings)


def _train_forward(arguments: argparse.Namespace) -> None:
    settings = given_settings(arguments, ForwardSettings)
    states, commands = arguments.states, arguments.commands
    if arguments.inputs or arguments.targets or arguments.urdf or not (states and commands):
        raise InputError(
            "a forward model takes --states and --commands, and no --inputs, --targets or --urdf"
        )
    t, values, lengths = read_samples(
        arguments.recordings, [*states, *commands], (), arguments.time, len(commands)
    )

    from ct_adapt.network.forward_training import train_forward
    from ct_adapt.samples.steps import wraps

    x, u = np.split(values, [len(states)], axis=1)
    result = train_forward(
        x, u, t, states=states, commands=commands, recordings=lengths, progress=True, **settings
    )
    network = result.network
    network.save(arguments.out)
    notes = []
    errors = zip(states, *result.held_out.values(), wraps(x).any(axis=0), strict=True)
    for state, error, error_of_no_change, has_wrapped in errors:
        if has_wrapped:
            notes.append(f"{state!r} wraps, and its forecasts will not: wrap them yourself")
        if error > error_of_no_change and state not in result.constant:
            notes.append(f'on the held-out part, "no change" forecasts {state!r} better')
    _print_result(result, arguments.out, notes, f"forecasts of {settings['horizon']} steps")
    delays = network.features.delays[len(states) :] or [0] * len(commands)
    listed = ", ".join(f"{printable(name)} {d}" for name, d in zip(commands, delays, strict=True))
    print(f"One step is {network.sample_period:.3g} s. Delays in steps: {listed}.")


def read_samples(
    paths: Sequence[Path],
    inputs: Sequence[str],
    targets: Sequence[str],
    time: Sequence[str] = (),
    responses: int = 0,
) -> tuple[Array, Array, list[int]]:
    """Return the stamps and the rows [inputs, targets] of the recordings, and each one's length."""
    from ct_adapt.signals.recording import open_recordings, read_runs

    notices: list[str] = []
    recordings = open_recordings(paths, [*inputs, *targets], time)
    files = [
        read_runs(recording, inputs, True, targets, notices, responses=responses)
        for recording in recordings
    ]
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


def _print_result(result: "TrainingResult", path: Path, notes: list[str], counted: str) -> None:
    if result.outliers:
        print_notes([f"left out {result.outliers:,} samples with a wild value"])
    print_notes(
        f"{name!r} never changes, so nothing is learned about it" for name in result.constant
    )
    print_notes(notes)
    print(f"Wrote {path}: {result.network.describe()}")
    title = f"RMSE on the {result.held_out_samples:,} held-out of {result.samples:,} {counted}"
    rows = zip(result.network.targets, *result.held_out.values(), strict=True)
    print_table(title, list(result.held_out), list(rows))
