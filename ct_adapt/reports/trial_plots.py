"""The plots of a trial."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullFormatter

from ct_adapt.reports.page import legend_above, stacked_axes
from ct_adapt.sls.wording import scaled_unit
from ct_adapt.trial.experiment import Trial
from ct_adapt.trial.runs import OURS, Run
from ct_adapt.trial.summary import with_unit

COLOURS = {
    "frozen": "#8a8f98",
    "direct": "#8a8f98",
    "integral": "#e69f00",
    "observer": "#009e73",
    "observer_unlimited": "#cc79a7",
    "paper": "#56b4e9",
    "composite_unlimited": "#7a3b00",
    OURS: "#0060b0",
}
OTHER_PEER = "#d55e00"
MOST_JOINTS_DRAWN = 8
WINDOW = 1.0  # s, of the running RMS


def distinct(runs: dict[str, Run]) -> dict[str, Run]:
    """Leave out a peer that chose the very gains of an earlier one, whose line it would hide."""
    first = {id(run): name for name, run in reversed(runs.items())}
    return {name: run for name, run in runs.items() if first[id(run)] == name}


def overview(trial: Trial, names: tuple[str, ...] = ()) -> Figure:
    """Return the tracking error of these controllers, or of all."""
    figure, axes = _errors(trial, distinct({n: trial.runs[n] for n in names or trial.runs}))
    for plot in axes:
        plot.axvspan(0, trial.setup.settings.settling, color="black", alpha=0.06, linewidth=0)
    return _finished(figure)


def change(trial: Trial) -> Figure:
    """Return the tracking error about the change in mid-run."""
    figure, axes = _errors(trial, trial.after_change)
    for plot in axes:
        plot.axvline(trial.setup.change_time, color="black", linewidth=1)
    return _finished(figure)


def joints(trial: Trial) -> Figure:
    """Return a row for each joint under our controller: its motion, error and command."""
    run, names = trial.runs[OURS], trial.joints[:MOST_JOINTS_DRAWN]
    shown = run.is_scored | bool(trial.failure)  # the start's error would dwarf the rest
    figure = Figure(figsize=(9, 0.6 + 1.35 * len(names)), constrained_layout=True)
    rows = figure.subplots(len(names), 3, sharex=True, squeeze=False)
    for j, (name, row) in enumerate(zip(names, rows, strict=True)):
        scale, unit = scaled_unit(np.abs(run.error[shown, j]).max(), trial.error_units[j])
        columns = (
            (with_unit("wanted", trial.error_units[j]), run.reference[:, j]),
            (with_unit("error", unit), scale * run.error[:, j]),
            (with_unit("command", trial.command_units[j]), run.command[:, j]),
        )
        for plot, (label, values) in zip(row, columns, strict=True):
            plot.plot(run.t[shown], values[shown], color=COLOURS[OURS], linewidth=0.8)
            plot.set_ylabel(label, fontsize=8)
            plot.tick_params(labelsize=8)
            plot.margins(x=0)
            plot.grid(alpha=0.3)
        row[0].set_title(name, fontsize=9, loc="left")
    for plot in rows[-1]:
        plot.set_xlabel("time (s)", fontsize=8)
    figure.align_ylabels()
    return figure


def monitored(runs: dict[str, Run]) -> dict[str, Run]:
    """Return the runs under the certificate's monitor."""
    return {name: run for name, run in runs.items() if run.monitor}


def monitor(trial: Trial, rho: float) -> Figure:
    """Return the estimate of the shift above the objections, over the scored time alone."""
    figure, (estimates, verdicts) = stacked_axes(2, 2.0)
    runs = monitored(trial.runs)
    for row, (name, run) in enumerate(runs.items()):
        t, objects = run.t[run.is_scored], ~run.is_certified[run.is_scored]
        estimates.plot(t, run.shift_estimate[run.is_scored], **_style(name))
        verdicts.fill_between(t, row - 0.35, row + 0.35, color="#cfe8d5", linewidth=0)
        high = row - 0.35 + 0.7 * objects  # one sample wide for each objection, and no wider
        verdicts.fill_between(t, row - 0.35, high, step="mid", color="#c8372d", linewidth=0)
    estimates.axhline(rho, color="black", linestyle="--", linewidth=1, label="ρ")
    estimates.set_ylabel("shift estimate\n(no unit)")
    estimates.set_ylim(bottom=0)
    verdicts.set_yticks(range(len(runs)), list(runs))
    verdicts.invert_yaxis()
    return _finished(figure)


def _errors(trial: Trial, runs: dict[str, Run]) -> tuple[Figure, list[Axes]]:
    """Draw the running RMS over the joints, with a plot for each unit."""
    units = list(dict.fromkeys(trial.error_units))
    figure, axes = stacked_axes(len(units), 3.2 / len(units) ** 0.5)
    window = np.ones(max(round(WINDOW / trial.setup.real.dt), 1))
    for plot, unit in zip(axes, units, strict=True):
        chosen = np.array(trial.error_units) == unit
        scale, shown = scaled_unit(np.abs(runs[OURS].error[:, chosen]).mean(), unit)
        for name, run in runs.items():
            squares = np.mean(run.error[:, chosen] ** 2, axis=1)
            sums, counts = (np.convolve(v, window)[: len(run.t)] for v in (squares, 1 + 0 * run.t))
            rms = scale * np.sqrt(sums / counts)
            rms[: min(len(window), len(rms) - 1) // 2] = np.nan  # a run starts on its reference
            plot.plot(run.t, rms, **_style(name))
        plot.set_yscale("log")
        plot.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
        if np.ptp(np.log10(plot.get_ylim())) > 1.2:
            plot.yaxis.set_minor_formatter(NullFormatter())
        plot.set_ylabel(with_unit(f"error, RMS over {WINDOW:g} s", shown))
    return figure, axes


def _style(name: str) -> dict[str, Any]:
    width = 1.8 if name == OURS else 1.0
    return {"color": COLOURS.get(name, OTHER_PEER), "label": name, "linewidth": width}


def _finished(figure: Figure) -> Figure:
    """Put the legend above the first plot, and the time below the last."""
    legend_above(figure.axes[0])
    figure.align_ylabels()
    figure.axes[-1].set_xlabel("time (s)")
    for plot in figure.axes:
        plot.margins(x=0)
    return figure
