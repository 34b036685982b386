"""The report of `ct-adapt run`, made from the bag alone."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from ct_adapt.adaptation.prediction import Score
from ct_adapt.reports.page import Page
from ct_adapt.reports.replay import PredictionReport
from ct_adapt.reports.run_bag import RunBag, Series, stamp_ns, values_of
from ct_adapt.reports.traces import Traces
from ct_adapt.reports.verdicts import Verdicts
from ct_adapt.scenarios.processes import Plan
from ct_adapt.sls.recorded_promise import split_label
from ct_adapt.sls.verdict import Verdict
from ct_adapt.sls.wording import amount
from ct_adapt.storage import PathLike

_MOST_ERRORS = 6  # in the answer


def write_run_report(bag: PathLike, plan: Plan, title: str, path: PathLike) -> list[str]:
    """Write the report on a plan's run, and return its findings, one line each."""
    run, page, findings = RunBag(bag, plan), Page(f"ct_adapt run: {title}"), []
    units: dict[str, str] = {}  # by signal, as far as a controller declares them
    for node in plan.nodes:
        if node.kind == "controller":
            findings += _add_controller(page, run, node.name, node.settings.units, units)
        elif node.kind == "predictor" and not node.settings.serves_a_controller:
            findings += _add_predictor(page, run, node.name, node.settings.law)
    for node in plan.nodes:
        if node.kind == "plant":
            page.heading(f"Plant ({node.settings.system})")
            _add_motion(page, run, "state", units, "The measured state.")
        elif node.kind == "estimator":
            page.heading(f"Estimates of {node.name}")
            _add_motion(page, run, f"{node.name}/estimate", units, "Smoothed, and differentiated.")
    page.heading("Last diagnostics")
    last = [(node.name, run.last_diagnostic(node.name)) for node in plan.nodes]
    page.table(
        ["Node", "Message", "Values"],
        [
            (name, s.message, ", ".join(f"{key} = {value}" for key, value in s.values.items()))
            for name, s in last
        ],
    )
    page.write(path)
    return findings


def _add_predictor(page: Page, run: RunBag, name: str, law: str) -> list[str]:
    report = None
    for message in run.messages(f"{name}/score"):
        parts = message.position.reshape(len(Score._fields) - 1, -1)
        targets = (label.removesuffix("/label") for label in message.name[: parts.shape[1]])
        report = report or PredictionReport(list(targets))
        report.add(Score(stamp_ns(message), *parts))
    if report is None:
        page.answer(finding := f"{name}: no prediction was scored")
        return [finding]
    for answer in report.answers():
        page.answer(f"{name}, {answer}")
    report.add_to(page, f"Predictions of {name} (law {law})")
    return [
        f"{name}: RMSE of {target} {adapted:.3g} (frozen {frozen:.3g}, last label {last:.3g})"
        for target, adapted, frozen, last in report.error_rows()
    ]


def _add_controller(
    page: Page, run: RunBag, name: str, declared: Sequence[str], known: dict[str, str]
) -> list[str]:
    """Add a controller's section, and put its states' units into `known`."""
    page.heading("Controller")
    errors, last = run.series(f"{name}/error"), run.last_diagnostic(name)
    if not len(errors.t):
        page.answer(finding := f"{name}: no state came; {last.message}")
        return [finding]
    promised = next(run.messages(f"{name}/promised"), None)
    labels = [split_label(label) for label in promised.name] if promised else []
    units, states = list(declared) or [unit for _, unit in labels], len(errors.names)
    known |= (state_units := _by_name(errors.names, units))
    verdicts = _verdicts(run, name, errors)

    finding = last.message
    if int(last.values.get("episodes", 0)):
        cost, bound = float(last.values["mean cost"]), float(last.values["running bound"])
        finding += (
            f"; the mean cost of {last.values['episodes']} episodes was {cost:.3g}, "
            f"against a running bound of {bound:.3g}"
        )
    if alarms := [each for each in run.diagnostics(name) if each.values.get("alarm") == "True"]:
        finding += (
            f"; the monitor's first alarm was at {_time(errors, alarms[0].received_ns):.1f} s"
        )
    tracking = f"{name}: RMS error {_rms_by_unit(errors, state_units)}"
    page.answer(f"{tracking}.")
    if verdicts.seconds:
        page.answer(f"The loop is {verdicts}.")
    page.paragraph(f"At the end: {finding}.")

    certificate = [None, *run.messages(f"{name}/certificate")][-1]
    values = values_of(certificate) if certificate else {}
    bounds = [value for key, value in values.items() if key.startswith("promises.")]
    if "settling" in values:  # a recorded promise, which may leave out some states
        bounds = [values.get(f"promises.{label}", "") for label, _ in labels]
    if certificate:
        page.paragraph(certificate.message)
    traces = Traces(
        state_units, {n: float(b) for n, b in zip(errors.names, bounds, strict=False) if b}
    )
    traces.add(errors.t, errors.values)
    traces.add_to(page, "Each state less its reference. Dashed lines are promises.", verdicts)
    verdicts.add_changes(page)
    for topic, field, of_signals, caption in (
        ("reference", "position", units, "The reference."),
        ("intended_command", "effort", units[states:], "The commands."),
        ("correction", "effort", units[states:], "The learned correction."),
    ):
        series = run.series(f"{name}/{topic}", field)
        if (series.values != series.values[:1]).any():
            traces = Traces(_by_name(series.names, of_signals))
            traces.add(series.t, series.values)
            traces.add_to(page, caption)
    return [tracking, f"{name}: {finding}"]


def _by_name(names: Sequence[str], units: Sequence[str]) -> dict[str, str]:
    return dict.fromkeys(names, "") | dict(zip(names, units, strict=False))


def _time(samples: Series, received_ns: float) -> float:
    """Return the samples' own time at a moment of the wall's. In lock-step the two differ."""
    return float(np.interp(received_ns, samples.received_ns, samples.t))


def _verdicts(run: RunBag, name: str, samples: Series) -> Verdicts:
    verdicts = Verdicts()
    start = samples.received_ns[0]
    entries = [e for e in run.diagnostics(name) if "verdict" in e.values and e.received_ns > start]
    times = [_time(samples, each.received_ns) for each in entries]
    for each, t, until in zip(entries, times, [*times[1:], np.inf], strict=False):
        if until > t:
            verdict = Verdict(each.values["verdict"])
            cause = each.message.removeprefix("not certified: ")
            verdicts.add(t, verdict, [] if verdict is Verdict.HOLDS else [cause])
    verdicts.pause(float(samples.t[-1]))
    return verdicts


def _rms_by_unit(errors: Series, units: Mapping[str, str]) -> str:
    """Return the RMS over the signals of each unit, and of each signal that has none."""
    squares = defaultdict(list)
    for name, square in zip(errors.names, np.mean(errors.values**2, axis=0), strict=True):
        squares[units[name] or f"in {name}"].append(square)
    found = [amount(float(np.sqrt(np.mean(each))), unit) for unit, each in squares.items()]
    return ", ".join(found[:_MOST_ERRORS])


def _add_motion(
    page: Page, run: RunBag, topic: str, known: Mapping[str, str], caption: str
) -> None:
    """Plot the positions and velocities of a topic, with the units that are known."""
    positions, velocities = (run.series(topic, field) for field in ("position", "velocity"))
    if not len(positions.t):
        page.paragraph("No sample came.")
        return
    units = {n: known.get(f"{topic}/{n}/position", known.get(n, "")) for n in positions.names}
    values = positions.values
    if velocities.values.shape == values.shape:
        units |= {f"rate of {name}": f"{unit}/s" if unit else "" for name, unit in units.items()}
        values = np.hstack([values, velocities.values])
    traces = Traces(units)
    traces.add(positions.t, values)
    traces.add_to(page, caption)
