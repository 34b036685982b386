"""`ct-adapt train`: fit a network to recordings."""

import argparse
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from ct_adapt.errors import InputError
from ct_adapt.network.settings import TrainingSettings
from ct_adapt.settings import declarations
from ct_adapt.storage import refuse_overwrite

if TYPE_CHECKING:
    from ct_adapt.network.training import TrainingResult


def comma_list(text: str) -> list[str]:
    """Split an option's value at its commas."""
    return [item.strip() for item in text.split(",") if item.strip()]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments."""
    parser.add_argument(
        "recordings", nargs="+", type=Path, metavar="RECORDING", help="bags or CSV files"
    )
    names = {"type": comma_list, "action": "extend", "required": True, "metavar": "A,B"}
    parser.add_argument("--inputs", help="the signals to predict from", **names)  # type: ignore[arg-type]
    parser.add_argument("--targets", help="the signals to predict", **names)  # type: ignore[arg-type]
    parser.add_argument("--out", type=Path, required=True, metavar="MODEL.npz")
    for name, setting in declarations(TrainingSettings).items():
        default = ",".join(map(str, setting.default)) if setting.is_list else setting.default
        notes = [
            setting.unit,
            setting.allowed,
            "" if default in ("", None) else f"default {default}",
        ]
        parser.add_argument(
            f"--{name}",
            type=comma_list if setting.is_list else str,
            default=setting.default,
            help=f"{setting.description} ({'; '.join(filter(None, notes))})",
        )


def run(arguments: argparse.Namespace) -> None:
    """Train, save the model, and print its held-out error beside the baselines'."""
    import numpy as np

    from ct_adapt.signals.recording import read_runs

    settings = {name: getattr(arguments, name) for name in declarations(TrainingSettings)}
    TrainingSettings(**settings)  # a mistake is reported before the recordings are read
    inputs, targets = arguments.inputs, arguments.targets
    if not (inputs and targets):
        raise InputError("--inputs and --targets must each name at least one signal")
    refuse_overwrite([arguments.out], arguments.recordings)

    notices: list[str] = []
    files = [read_runs(path, inputs, True, targets, notices) for path in arguments.recordings]
    for notice in dict.fromkeys(notices):
        print(f"note: {notice}", file=sys.stderr)
    values = np.concatenate([run.values for runs in files for run in runs])

    from ct_adapt.network.training import train

    result = train(
        values[:, : len(inputs)],
        values[:, len(inputs) :],
        inputs=inputs,
        targets=targets,
        t=np.concatenate([run.t for runs in files for run in runs]),
        recordings=[sum(len(run.t) for run in runs) for runs in files],
        progress=True,
        **settings,
    )
    result.network.save(arguments.out)
    _print_result(result, arguments.out)


def _print_result(result: "TrainingResult", path: Path) -> None:
    network = result.network
    if result.outliers:
        print(f"note: left out {result.outliers:,} samples with a wild value", file=sys.stderr)
    for name in result.constant:
        print(f"note: {name!r} never changes, so nothing is learned about it", file=sys.stderr)
    print(f"Wrote {path}: {network.describe()}")
    print(f"RMSE on the {result.held_out_samples:,} held-out of {result.samples:,} samples:")
    width = max(map(len, network.targets))
    print(" " * width + "".join(f"{name:>12}" for name in result.held_out))
    for i, target in enumerate(network.targets):
        errors = "".join(f"{rmse[i]:>12.4g}" for rmse in result.held_out.values())
        print(f"{target:<{width}}{errors}")
