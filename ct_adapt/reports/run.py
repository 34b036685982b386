"""The report of `ct-adapt run`, made from the bag alone."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from ct_adapt.arrays import Array
from ct_adapt.reports.page import Page, stacked_axes
from ct_adapt.reports.replay import PredictionReport
from ct_adapt.scenarios.processes import Plan
from ct_adapt.signals.bags import open_bag
from ct_adapt.signals.prediction import Score
from ct_adapt.signals.stamps import SECOND
from ct_adapt.storage import PathLike

MAX_LINES = 12  # in one plot
MAX_CHANGES = 40  # of the controller's verdict, in the table


class Status(NamedTuple):
    """One entry of /diagnostics, `time` seconds after the first sample."""

    time: float
    message: str
    values: dict[str, str]


class _Run:
    """A run's bag, with topics named relative to its namespace."""

    def __init__(self, bag: PathLike, plan: Plan) -> None:
        self._bag, self._prefix = open_bag(bag), plan.namespace + "/"
        sources = getattr(plan.nodes[0].settings, "topics", ("state",))
        topics = {self._prefix + topic.lstrip("/") for topic in sources} & set(self._bag.topics)
        times = [ns for _, ns, _ in self._bag.raw_messages(topics or set(self._bag.topics))] or [0]
        start_ns, self.duration = times[0], (times[-1] - times[0]) / SECOND
        self.statuses: dict[str, list[Status]] = defaultdict(list)
        for _, received_ns, array in self._bag.messages({"/diagnostics"} & set(self._bag.topics)):
            for entry in array.status:
                values = {pair.key: pair.value for pair in entry.values}
                status = Status((received_ns - start_ns) / SECOND, entry.message, values)
                self.statuses[entry.name.removeprefix(self._prefix)].append(status)

    def last_status(self, node: str) -> Status:
        """Return the node's last values, with its last message before the samples ended."""
        statuses = [Status(-math.inf, "never heard", {}), *self.statuses[node]]
        running = [status for status in statuses if status.time <= self.duration]
        return running[-1]._replace(values=statuses[-1].values)

    def messages(self, topic: str) -> Iterator[Any]:
        """Yield a topic's messages; none if it was never published."""
        topics = {self._prefix + topic} & set(self._bag.topics)
        return (message for _, _, message in self._bag.messages(topics))

    def series(self, topic: str, field: str) -> tuple[Array, Array, Sequence[str]]:
        """Return a JointState field's times (n,) from zero, values (n, names) and names."""
        stamps, rows, names = [], [], ()
        for message in self.messages(topic):
            if (stamp_ns := _stamp_ns(message)) and len(getattr(message, field)):
                stamps.append(stamp_ns)
                rows.append(getattr(message, field))
                names = message.name
        return (np.array(stamps) - stamps[:1]) / SECOND, np.array(rows), names


def write_run_report(bag: PathLike, plan: Plan, title: str, path: PathLike) -> list[str]:
    """Write the report on a plan's run, and return its findings, one line each."""
    run, page, findings = _Run(bag, plan), Page(f"ct_adapt run: {title}"), []
    for node in plan.nodes:
        if node.kind == "predictor" and not node.settings.posterior:
            findings += _add_predictor(page, run, node.name, node.settings.law)
        elif node.kind == "controller":
            findings += _add_controller(page, run, node.name)
    for node in plan.nodes:
        if node.kind == "plant":
            plots = [("state", "position", "measured position"), ("state", "velocity", "velocity")]
            _add_plots(page, run, f"Plant ({node.settings.system})", plots)
        elif node.kind == "estimator":
            topic = f"{node.name}/estimate"
            plots = [(topic, "position", "smoothed"), (topic, "velocity", "derivative (per s)")]
            _add_plots(page, run, f"Estimates of {node.name}", plots)
    page.heading("Last diagnostics")
    last = [(node.name, run.last_status(node.name)) for node in plan.nodes]
    page.table(
        ["Node", "Message", "Values"],
        [
            (name, s.message, ", ".join(f"{key} = {value}" for key, value in s.values.items()))
            for name, s in last
        ],
    )
    page.summary(findings)
    page.write(path)
    return findings


def _add_predictor(page: Page, run: _Run, name: str, law: str) -> list[str]:
    report = None
    for message in run.messages(f"{name}/score"):
        parts = message.position.reshape(len(Score._fields) - 1, -1)
        targets = (label.removesuffix("/label") for label in message.name[: parts.shape[1]])
        report = report or PredictionReport(list(targets))
        report.add(Score(_stamp_ns(message), *parts))
    if report is None:
        return [f"{name}: no prediction was scored"]
    report.add_to(page, f"Predictions of {name} (law {law})")
    return [
        f"{name}: RMSE of {target} {adapted:.3g} (frozen {frozen:.3g}, last label {last:.3g})"
        for target, adapted, frozen, last in report.error_rows()
    ]


def _add_controller(page: Page, run: _Run, name: str) -> list[str]:
    plots = [
        (f"{name}/reference", "position", "reference"),
        (f"{name}/error", "position", "state − reference"),
        (f"{name}/intended_command", "effort", "command"),
        (f"{name}/correction", "effort", "learned correction"),
    ]
    _add_plots(page, run, "Controller", plots)
    statuses = [status for status in run.statuses[name] if 0 < status.time <= run.duration]
    last = run.last_status(name)
    finding = last.message
    if int(last.values.get("episodes", 0)):
        cost, bound = float(last.values["mean cost"]), float(last.values["running bound"])
        finding += (
            f"; the mean cost of {last.values['episodes']} episodes was {cost:.3g}, "
            f"against a running bound of {bound:.3g}"
        )
    alarms = [status.time for status in statuses if status.values.get("alarm") == "True"]
    if alarms:
        finding += f"; the monitor's first alarm was at {alarms[0]:.1f} s"
    page.paragraph(f"At the end: {finding}.")
    changes = [next(same) for _, same in groupby(statuses, key=lambda status: status.message)]
    rows = [(status.time, status.message) for status in changes]
    page.table(["From (s)", "Verdict"], rows[:MAX_CHANGES])
    if len(rows) > MAX_CHANGES:
        page.paragraph(f"The bag holds {len(rows) - MAX_CHANGES} more changes.")
    return [f"{name}: {finding}"]


def _add_plots(page: Page, run: _Run, heading: str, plots: list[tuple[str, str, str]]) -> None:
    """Add a section with a plot for each (topic, field, label) that has samples."""
    found = [(*run.series(topic, field), label) for topic, field, label in plots]
    found = [series for series in found if len(series[0])]
    page.heading(heading)
    if not found:
        page.paragraph("No sample came.")
        return
    figure, axes = stacked_axes(len(found), 2.0)
    for plot, (times, values, names, label) in zip(axes, found, strict=True):
        lines = plot.plot(times, values[:, :MAX_LINES], linewidth=0.9)
        plot.legend(lines, names[:MAX_LINES], loc="upper right", ncol=4, fontsize=8)
        plot.set_ylabel(label)
    axes[-1].set_xlabel("time (s)")
    page.figure(figure, f"{heading}: {'; '.join(label for *_, label in found)}.")


def _stamp_ns(message: Any) -> int:
    return message.header.stamp.sec * SECOND + message.header.stamp.nanosec
