"""The report on predictions: errors beside the frozen network and the last label, and plots."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

from ct_adapt.arrays import Array
from ct_adapt.reports.page import Page
from ct_adapt.reports.scores import Scores
from ct_adapt.signals.replay import Block

MAX_PLOTTED_TARGETS = 32
ERROR_HEADINGS = ("Adapted", "Frozen network", "Last label")
_NAMES = ("label", "adapted", "frozen network", "last label")
_COLOURS = ("#1c2430", "#0072b2", "#e69f00", "#999999")
_ERROR_WINDOWS = 60
_DOMINATED = 5  # RMSE over the median window's
_BINS_DRAWN_AS_A_LINE = 4  # samples in a bin, at most; larger bins are drawn as their range


class PredictionReport(Scores):
    """Give it each `Score` with `add`, and then call `add_to`."""

    def error_rows(self, measure: str = "rmse") -> list[tuple[str, float, float, float]]:
        """Return each target's name and its error: adapted, frozen, last label."""
        errors = {name: measures[measure] for name, measures in self.summary().items()}
        return [(name, e["adapted"], e["frozen"], e["last_label"]) for name, e in errors.items()]

    def error_tables(self) -> list[tuple[str, list[tuple[str, float, float, float]]]]:
        """Return the title and rows of the RMSE, and of a robust one if a few errors make it up."""
        whole, typical = self.error_rows(), self.error_rows("rmse_median_window")
        tables = [(f"RMSE over {self.count:,} labelled samples", whole)]
        if any(
            row[1] > _DOMINATED * usual[1] > 0 for row, usual in zip(whole, typical, strict=True)
        ):
            title = "A few samples make up most of that. The median RMSE of 100 equal parts"
            tables.append((title, typical))
        return tables

    def add_to(self, page: Page, heading: str = "Predictions") -> None:
        """Add the table of errors and a plot for each target."""
        page.heading(heading)
        if not self.summary():
            page.paragraph("No label came, so no prediction was scored.")
            return
        page.paragraph(
            "Each prediction was made before its label was seen. The frozen network is the model "
            "as loaded, and the last label is the newest one known at the time."
        )
        for title, rows in self.error_tables():
            page.paragraph(f"{title}, in each signal's own unit:")
            page.table(
                ["Target", *ERROR_HEADINGS, "Adapted / frozen", "Adapted / last label"],
                [(n, a, f, last, _ratio(a, f), _ratio(a, last)) for n, a, f, last in rows],
            )
        for column, target in enumerate(self.targets[:MAX_PLOTTED_TARGETS]):
            spread = f" Shading spans the range of each {self.bin_size} samples." * self._is_shaded
            page.figure(
                self.figure(column),
                f"{target}: the whole recording, the error over time, and a close-up.{spread}",
            )
        if len(self.targets) > MAX_PLOTTED_TARGETS:
            page.paragraph(f"Only the first {MAX_PLOTTED_TARGETS} targets are plotted.")

    def figure(self, column: int) -> Figure:
        """Plot one target."""
        self.flush()
        figure = Figure(figsize=(9, 5))
        grid = figure.add_gridspec(
            2, 2, left=0.08, right=0.985, bottom=0.09, top=0.88, hspace=0.42, wspace=0.18
        )
        whole, errors, close_up = map(figure.add_subplot, (grid[0, :], grid[1, 0], grid[1, 1]))
        self._plot_whole(whole, column)
        self._plot_errors(errors, column)
        self._plot_close_up(close_up, column)
        target = self.targets[column]
        titles = (
            target if len(target) < 90 else f"…{target[-88:]}",
            "RMSE over time",
            f"Last {len(self.recent)} samples",
        )
        for plot, title in zip((whole, errors, close_up), titles, strict=True):
            plot.set_title(title, loc="left", fontsize=10, y=1.0)
            plot.set_xlabel("time (s)", fontsize=9, labelpad=2)
            plot.xaxis.set_major_locator(MaxNLocator(5))
            plot.tick_params(labelsize=9)
            plot.grid(alpha=0.3)
        lines = [close_up.lines[-1], *errors.lines]
        figure.legend(lines, _NAMES, loc="upper center", ncol=4, frameon=False)
        return figure

    @property
    def _is_shaded(self) -> bool:
        return self.bin_size > _BINS_DRAWN_AS_A_LINE

    def _plot_whole(self, plot: Axes, column: int) -> None:
        lows, highs = self.lows[:, :3, column], self.highs[:, :3, column]
        times, ranges = _with_gaps(self.bin_times, np.stack([lows, highs], axis=2))
        for series, alpha in ((2, 0.6), (0, 0.45), (1, 0.7)):
            (low, high), colour = ranges[:, series].T, _COLOURS[series]
            if self._is_shaded:
                plot.fill_between(times, low, high, color=colour, alpha=alpha, lw=0.5)
            else:
                plot.plot(times, (low + high) / 2, color=colour, lw=0.9)
        _limit_to_the_bulk(plot, np.concatenate([lows, highs]))

    def _plot_errors(self, plot: Axes, column: int) -> None:
        times, errors = self.windows(min(_ERROR_WINDOWS, max(1, self.count // 5)))
        errors = errors[:, :, column]
        errors = errors.clip(1e-6 * np.median(errors) or 1e-9 * errors.max() or 1e-12)
        for method, (colour, order) in enumerate(zip(_COLOURS[1:], (4, 3, 2), strict=True)):
            plot.plot(times, errors[:, method], color=colour, lw=1.4, zorder=order)
        plot.set_ylim(errors.min() / 1.5, errors.max() * 1.5)
        plot.set_yscale("log")
        is_narrow = errors.max() < 30 * errors.min()
        plot.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if is_narrow else (1,), numticks=7))
        plot.yaxis.set_minor_locator(NullLocator())
        plot.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))

    def _plot_close_up(self, plot: Axes, column: int) -> None:
        order = np.argsort(self.recent_times, kind="stable")
        times, values = self.recent_times[order], self.recent[order, :3, column]
        line_times, lines = _with_gaps(times, values)
        for series in (2, 1):
            plot.plot(line_times, lines[:, series], color=_COLOURS[series], lw=1.2)
        plot.plot(times, values[:, 0], ".", color=_COLOURS[0], ms=2.5)
        _limit_to_the_bulk(plot, values)


class ReplayReport(PredictionReport):
    """Give it each block of a replay with `add_block`."""

    def __init__(self, targets: Sequence[str]) -> None:
        super().__init__(targets)
        self.samples = self.runs = self.out_of_range = 0
        self._in_band = np.zeros(len(targets))

    def add_block(self, block: Block) -> None:
        """Take the next samples."""
        self.runs += block.restarted or not self.samples
        self.samples += len(block.stamp_ns)
        self.out_of_range += int(block.out_of_range.sum())
        self._in_band += (np.abs(block.label - block.predicted) <= block.band).sum(axis=0)
        series = block.label, block.predicted, block.frozen, block.last_label
        self.add_rows(block.stamp_ns, np.stack(series, axis=1), block.restarted)

    def facts(self) -> dict[str, Any]:
        """Return the counts and errors, for summary.json."""
        shares = dict(zip(self.targets, (self._in_band / max(self.count, 1)).tolist(), strict=True))
        return {
            "samples": self.samples,
            "labelled": self.count,
            "runs": self.runs,
            "duration": round(self.duration, 6),
            "out_of_range": self.out_of_range,
            "targets": {n: {**e, "band_coverage": shares[n]} for n, e in self.summary().items()},
        }

    def add_to(self, page: Page, heading: str = "Predictions") -> None:
        """Add also what the recording holds, and how far the model can be trusted on it."""
        runs = f" in {self.runs:,} runs, plotted end to end" * (self.runs > 1)
        page.paragraph(
            f"{self.samples:,} samples over {self.duration:,.1f} s{runs}. The inputs lay outside "
            f"the training range in {self.out_of_range / self.samples:.1%} of them, and the 90% "
            f"band held {self._in_band.mean() / max(self.count, 1):.1%} of the labels."
        )
        super().add_to(page, heading)


def add_data_section(page: Page, dropped: Mapping[str, int], notices: Iterable[str]) -> None:
    """Add what was left out and why, and what else the user should know about the data."""
    page.heading("Dropped samples")
    if dropped:
        page.table(["Reason", "Count"], sorted(dropped.items(), key=lambda item: -item[1]))
    else:
        page.paragraph("None.")
    for notice in notices:
        page.paragraph(f"Note: {notice}.")


def _with_gaps(times: Array, values: Array) -> tuple[Array, Array]:
    """Put a NaN into each pause, so that no line is drawn across it."""
    steps = np.diff(times)
    pauses = np.flatnonzero(steps > 8 * np.median(steps)) + 1 if len(steps) else np.zeros(0, int)
    return np.insert(times, pauses, np.nan), np.insert(values, pauses, np.nan, axis=0)


def _ratio(error: float, baseline: float) -> float | str:
    return float(f"{error / baseline:.3g}") if baseline else "–"


def _limit_to_the_bulk(plot: Axes, values: Array) -> None:
    """Keep a few wild values from flattening the plot."""
    plot.yaxis.set_major_locator(MaxNLocator(5))
    low, high = np.percentile(values, [2, 98])
    span = high - low
    if span > 0 and np.ptp(values) > 5 * span:
        plot.set_ylim(low - span, high + span)
