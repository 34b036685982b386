"""`ct-adapt trial`: from a nominal world to the controllers' scores in a shifted one."""

import argparse
import json
import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING

from ct_adapt.errors import InputError
from ct_adapt.storage import atomic_path, refuse_overwrite

if TYPE_CHECKING:
    from ct_adapt.trial.experiment import Trial

REPORT, SUMMARY, PROMISE = "report.html", "summary.json", "trial_promise.npz"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the verb's arguments."""
    parser.add_argument(
        "scenario", help="a trial.yaml from `ct-adapt init`, or a scenario with a trial section"
    )
    parser.add_argument(
        "--out", type=Path, metavar="DIR", help="default: the trial's `out`, or out/SCENARIO_trial"
    )
    parser.add_argument(
        "--seed", type=int, help="added to each of the scenario's seeds (default: 0)", default=0
    )
    parser.add_argument(
        "--reuse",
        action="store_true",
        help="take the controller's model and posterior, and neither train nor certify",
    )


def run(arguments: argparse.Namespace) -> None:
    """Run the trial, and print its scores and findings."""
    from ct_adapt.trial.summary import answer, findings, score_table

    trial = conduct(arguments.scenario, arguments.out, arguments.seed, arguments.reuse)
    header, rows = score_table(trial)
    first, second = (len(heading) for heading in header[1:])
    print(f"{header[0]:<20}{header[1]}   {header[2]}")
    for each, (name, error, roughness) in zip(trial.runs.values(), rows, strict=True):
        scores = (
            f"gave up: {each.stopped}"
            if each.stopped
            else f"{error:>{first}}   {roughness:>{second}}"
        )
        print(f"{name:<20}{scores}")
    print("", answer(trial), *findings(trial), sep="\n")
    print(f"report: {trial.setup.output_folder(arguments.out) / REPORT}")


def conduct(scenario: str, out: Path | None = None, seed: int = 0, reuse: bool = False) -> "Trial":
    """Run a trial and write its files. One that fails raises InputError, after its report."""
    from ct_adapt.reports.trial import write_trial_report
    from ct_adapt.scenarios.file import load_scenario
    from ct_adapt.trial.experiment import run_trial
    from ct_adapt.trial.settings import MODEL, PAPER_POSTERIOR, POSTERIOR, Setup
    from ct_adapt.trial.summary import summary

    setup, began = Setup(load_scenario(scenario), seed), time.monotonic()
    out = setup.output_folder(out)
    names = [REPORT, SUMMARY, PROMISE, PAPER_POSTERIOR]
    names += [] if reuse else [MODEL, POSTERIOR]
    sources = [setup.path, setup.controller.model, setup.controller.posterior]
    refuse_overwrite([out / name for name in names], filter(None, sources))
    if out.exists() and not out.is_dir():
        raise InputError(f"--out {out} is not a folder")
    out.mkdir(parents=True, exist_ok=True)

    def tell(line: str) -> None:
        print(f"[{time.monotonic() - began:4.0f} s] {line}", file=sys.stderr, flush=True)

    trial = run_trial(setup, out, reuse, tell)
    tell("writing the report")
    if trial.promise and not trial.failure:
        trial.promise.save(out / PROMISE)
    with atomic_path(out / SUMMARY) as scratch:
        scratch.write_text(json.dumps(summary(trial), indent=2) + "\n", encoding="utf-8")
    write_trial_report(trial, out / REPORT)
    if trial.failure:
        raise InputError(f"{trial.failure}. See {out / REPORT}")
    return trial
