"""`ct-adapt trial`: from a nominal world to five controllers' scores in a shifted one."""

import argparse
import json
import sys
from pathlib import Path

from ct_adapt.errors import InputError
from ct_adapt.storage import atomic_path, refuse_overwrite

OUTPUTS = ("report.html", "summary.json", "model.npz", "posterior.npz")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the verb's arguments."""
    parser.add_argument("scenario", help="pendulum, arm, or a scenario file with a trial section")
    parser.add_argument("--out", type=Path, metavar="DIR", help="default: out/SCENARIO_trial")
    parser.add_argument(
        "--seed", type=int, help="added to each of the scenario's seeds (default: 0)", default=0
    )
    parser.add_argument(
        "--reuse",
        action="store_true",
        help="take the controller's model and posterior, and neither train nor certify",
    )


def run(arguments: argparse.Namespace) -> None:
    """Run the trial, and write its report, its figures, and what it trained and certified."""
    from ct_adapt.reports.trial import write_trial_report
    from ct_adapt.scenarios.file import load_scenario
    from ct_adapt.trial.experiment import run_trial
    from ct_adapt.trial.settings import Setup

    scenario = load_scenario(arguments.scenario)
    setup = Setup(scenario, arguments.seed)
    out = arguments.out or Path("out") / f"{setup.name}_trial"
    report, summary, model, posterior = (out / name for name in OUTPUTS)
    written = [report, summary] if arguments.reuse else [report, summary, model, posterior]
    sources = [scenario.path, setup.controller.model, setup.controller.posterior]
    refuse_overwrite(written, filter(None, sources))
    ready = setup.stored() if arguments.reuse else None
    if out.exists() and not out.is_dir():
        raise InputError(f"--out {out} is not a folder")
    out.mkdir(parents=True, exist_ok=True)

    trial = run_trial(setup, ready, lambda stage: print(stage, file=sys.stderr, flush=True))
    if not arguments.reuse:
        trial.network.save(model)
        trial.posterior.save(posterior)
    with atomic_path(summary) as scratch:
        scratch.write_text(json.dumps(trial.summary(), indent=2) + "\n", encoding="utf-8")
    write_trial_report(trial, report)
    print(f"{'controller':<20}{'tracking RMSE':>14}{'roughness':>11}")
    for name, each in trial.runs.items():
        scores = f"{each.tracking_rmse:>14.3g}{each.command_roughness:>11.3g}"
        print(f"{name:<20}" + (f"gave up: {each.stopped}" if each.stopped else scores))
    print(f"report: {report}")
