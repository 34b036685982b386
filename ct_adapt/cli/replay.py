"""`ct-adapt replay`: adapt a model or monitor a certificate on a recording, and report."""

import argparse
import json
from collections.abc import Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ct_adapt.adaptation.settings import LawSettings
from ct_adapt.cli import replay_monitor
from ct_adapt.cli.options import (
    add_recording,
    add_settings,
    add_signals,
    comma_list,
    given_recording,
    given_settings,
    print_notes,
    print_table,
)
from ct_adapt.errors import InputError
from ct_adapt.storage import atomic_path, refuse_overwrite

if TYPE_CHECKING:
    from ct_adapt.network.model import Network
    from ct_adapt.reports.page import Page

_PREDICTIONS, _SUMMARY, _REPORT, _ADAPTED = _OUTPUTS = (
    "predictions.csv",
    "summary.json",
    "report.html",
    "adapted.npz",
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments."""
    add_recording(parser)
    parser.add_argument("--model", type=Path, metavar="MODEL.npz", help="the model to adapt")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR")
    model = parser.add_argument_group("with --model")
    model.add_argument(
        "--label-delay",
        type=int,
        default=0,
        metavar="SAMPLES",
        help="hold each label back until this many later inputs are predicted (default 0)",
    )
    add_signals(model, "--inputs", "signals for the model's inputs, if not its own")
    add_signals(model, "--targets", "signals for the model's targets, if not its own")
    add_signals(model, "--derivatives", "sta: signals that hold the inputs' time derivatives")
    model.add_argument(
        "--target-units",
        type=comma_list,
        default=[],
        metavar="A,B",
        help="the unit of all targets, or of each, to print (default: what their names give)",
    )
    model.add_argument(
        "--horizon",
        type=int,
        metavar="STEPS",
        help="for a forward model: how far ahead forecasts are scored (default: 1 s, but 10 to 50 "
        "steps)",
    )
    add_settings(model, LawSettings)
    replay_monitor.add_arguments(parser)


def run(arguments: argparse.Namespace) -> None:
    """Replay, and write the predictions, the adapted model, the summary and the report."""
    from ct_adapt.reports.page import Page

    if not (arguments.model or arguments.posterior):
        raise InputError("give --model, --posterior, or both")
    out = arguments.out
    if out.exists() and not out.is_dir():
        raise InputError(f"--out must name a folder, and {out} is a file")
    sources = [*arguments.recording, *filter(None, (arguments.model, arguments.posterior))]
    refuse_overwrite([out / name for name in _OUTPUTS], sources)
    page = Page("Replay of " + ", ".join(path.absolute().name for path in arguments.recording))
    summary: dict[str, Any] = {"recording": ", ".join(map(str, arguments.recording))}
    monitor = replay_monitor.run(arguments) if arguments.posterior else None
    if arguments.model:
        summary |= _adapt(arguments, page)
    if monitor:
        summary["monitor"] = monitor.summary()
        monitor.add_to(page)
        print(monitor)
    with atomic_path(out / _SUMMARY) as scratch:
        scratch.write_text(json.dumps(summary, indent=2) + "\n", encoding="utf-8")
    page.write(out / _REPORT)
    print(f"report: {out / _REPORT}")


def _adapt(arguments: argparse.Namespace, page: "Page") -> dict[str, Any]:
    from ct_adapt.adaptation.predictor import Predictor
    from ct_adapt.adaptation.replay import Replay
    from ct_adapt.network.model import Network
    from ct_adapt.reports.horizon import HEADINGS, HorizonReport
    from ct_adapt.reports.predictions_csv import PredictionsWriter
    from ct_adapt.reports.replay import ERROR_HEADINGS, ReplayReport
    from ct_adapt.scenarios.wiring import chosen_signals

    settings = given_settings(arguments, LawSettings)
    recording, network = given_recording(arguments), Network.load(arguments.model)
    inputs = chosen_signals("--inputs", arguments.inputs, network.inputs, len(network.inputs))
    own = inputs[: len(network.targets)] if network.is_forward else network.targets
    targets = chosen_signals("--targets", arguments.targets, own, len(network.targets))
    units, horizon = _units(arguments.target_units, targets), _horizon(arguments.horizon, network)
    recording.require([*inputs, *targets, *arguments.derivatives])  # before any kernel is compiled
    predictor = Predictor(network, **settings)
    scores = predictor.score_forecasts(horizon) if network.is_forward else None
    replay = Replay(
        recording,
        predictor,
        inputs=inputs,
        targets=targets,
        derivatives=arguments.derivatives,
        label_delay=arguments.label_delay,
        progress=True,
    )
    report, blocks = ReplayReport(network.targets, units), iter(replay)
    first = next(blocks)  # a recording that is refused leaves no empty folder
    with (
        atomic_path(arguments.out / _PREDICTIONS) as scratch,
        scratch.open("w", encoding="utf-8", newline="") as file,
    ):
        writer = PredictionsWriter(file, network.targets)
        for block in chain([first], blocks):
            writer.write(block)
            report.add_block(block)
    adapted = predictor.adapted_network()
    adapted.save(arguments.out / _ADAPTED)

    delay = f", with labels {arguments.label_delay} samples late" if arguments.label_delay else ""
    page.paragraph(f"The model {arguments.model.name} under the law {settings['law']}{delay}.")
    ahead = scores and HorizonReport(scores, network.targets, units, network.sample_period)
    if not (ahead and ahead.count):
        for answer in report.answers():
            page.answer(answer)
    if ahead:
        ahead.add_to(page)
    report.add_to(page)
    facts = {"model": str(arguments.model), "law": settings["law"]}
    facts |= {"label_delay": arguments.label_delay, **report.facts()}
    facts |= _tell_about_data(page, replay.dropped, replay.notices)
    if adapted.physics:
        facts["payload_kg"] = mass = adapted.physics.payload_mass
        sentence = f"At the end, the arm carries about {mass:+.1f} kg beyond its load in training."
        page.paragraph(sentence)
        print(sentence)
    for title, rows in report.error_tables() if report.count else ():
        print_table(title, ERROR_HEADINGS, rows)
    if ahead and ahead.count:
        print_table(ahead.title, HEADINGS, ahead.rows())
    elif ahead:
        print_notes([f"no forecast was scored: no sample is followed by {horizon} even steps"])
    return facts | ({"horizon": ahead.facts()} if ahead else {})


def _units(given: Sequence[str], targets: Sequence[str]) -> list[str]:
    from ct_adapt.signals.units import unit_of

    if len(given) not in (0, 1, len(targets)):
        raise InputError(f"--target-units has {len(given)} units for {len(targets)} targets")
    return [given[i % len(given)] if given else unit_of(name) for i, name in enumerate(targets)]


def _horizon(given: int | None, network: "Network") -> int:
    if given is None:
        return min(max(round(1 / (network.sample_period or 1.0)), 10), 50)
    if not network.is_forward:
        raise InputError("--horizon needs a forward model, from train --states ... --commands ...")
    return given


def _tell_about_data(
    page: "Page", dropped: Mapping[str, int], notices: list[str]
) -> dict[str, Any]:
    from ct_adapt.reports.replay import add_data_section

    add_data_section(page, dropped, notices)
    print_notes([*notices, *(f"dropped {count:,}: {why}" for why, count in dropped.items())])
    return {"dropped": dict(dropped), "notices": notices}
