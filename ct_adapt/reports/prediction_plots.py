"""The plots of one target's predictions: the whole recording, the error, and a close-up."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

from ct_adapt.arrays import Array
from ct_adapt.reports.scores import Scores

NO_UNIT = "own unit"

_NAMES = ("label", "adapted", "frozen network", "last label")
COLOURS = ("#1c2430", "#0072b2", "#e69f00", "#cc79a7")
_ERROR_WINDOWS = 60
_BINS_DRAWN_AS_A_LINE = 4  # samples in a bin, at most; larger bins are drawn as their range


class PredictionPlots:
    """One figure, drawn anew for each target: making its axes takes as long as drawing them."""

    def __init__(self, scores: Scores) -> None:
        scores.flush()
        self._scores = scores
        self.is_shaded = scores.bin_size > _BINS_DRAWN_AS_A_LINE
        self._figure = figure = Figure(figsize=(9, 5))
        grid = figure.add_gridspec(
            2, 2, left=0.1, right=0.985, bottom=0.09, top=0.88, hspace=0.45, wspace=0.26
        )
        self._plots = [figure.add_subplot(place) for place in (grid[0, :], grid[1, 0], grid[1, 1])]
        titles = "Whole recording", "RMSE over time", f"Last {len(scores.recent)} samples"
        for plot, title in zip(self._plots, titles, strict=True):
            plot.set_title(title, fontsize=10, y=1.0)
            plot.set_xlabel("time (s)", fontsize=9)
            plot.xaxis.set_label_coords(0.5, -0.14)
            plot.xaxis.set_major_locator(MaxNLocator(5))
            plot.yaxis.set_major_locator(MaxNLocator(5))
            plot.tick_params(labelsize=9)
            plot.grid(alpha=0.3)
        errors = self._plots[1]
        errors.set_yscale("log")
        errors.yaxis.set_minor_locator(NullLocator())
        errors.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
        lines = [Line2D([], [], color=colour) for colour in COLOURS]
        figure.legend(lines, _NAMES, loc="upper center", ncol=4, frameon=False)

    def draw(self, column: int, unit: str) -> Figure:
        """Return the figure, now showing this target. Its `unit` may be empty."""
        for plot in self._plots:
            for artist in [*plot.lines, *plot.collections]:
                artist.remove()
            plot.set_ylabel(unit or NO_UNIT, fontsize=9)
        whole, errors, close_up = self._plots
        self._plot_whole(whole, column)
        self._plot_errors(errors, column)
        self._plot_close_up(close_up, column)
        return self._figure

    def _plot_whole(self, plot: Axes, column: int) -> None:
        scores = self._scores
        ranges = np.stack([scores.lows[:, :3, column], scores.highs[:, :3, column]], axis=2)
        times, broken = _with_gaps(scores.bin_times, ranges)
        for series, alpha in ((2, 0.6), (0, 0.45), (1, 0.7)):
            (low, high), colour = broken[:, series].T, COLOURS[series]
            if self.is_shaded:
                plot.fill_between(times, low, high, color=colour, alpha=alpha, lw=0.5)
            else:
                plot.plot(times, (low + high) / 2, color=colour, lw=0.9)
        _limit_to_the_bulk(plot, ranges)

    def _plot_errors(self, plot: Axes, column: int) -> None:
        times, errors = self._scores.windows(min(_ERROR_WINDOWS, max(1, self._scores.count // 5)))
        errors = errors[:, :, column]
        errors = errors.clip(1e-3 * np.median(errors[:, 0]) or 1e-9 * errors.max() or 1e-12)
        highest = min(errors.max(), 1e3 * np.percentile(errors, 90))  # above it lie wild labels
        plot.set_ylim(errors.min() / 1.5, highest * 1.5)
        for method, (colour, order) in enumerate(zip(COLOURS[1:], (4, 3, 2), strict=True)):
            plot.plot(times, errors[:, method], color=colour, lw=1.4, zorder=order)
        is_narrow = highest < 30 * errors.min()
        plot.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if is_narrow else (1,), numticks=7))

    def _plot_close_up(self, plot: Axes, column: int) -> None:
        order = np.argsort(self._scores.recent_times, kind="stable")
        times, values = self._scores.recent_times[order], self._scores.recent[order, :3, column]
        line_times, lines = _with_gaps(times, values)
        for series in (2, 1):
            plot.plot(line_times, lines[:, series], color=COLOURS[series], lw=1.2)
        plot.plot(times, values[:, 0], ".", color=COLOURS[0], ms=2.5)
        _limit_to_the_bulk(plot, values)


def _with_gaps(times: Array, values: Array) -> tuple[Array, Array]:
    """Put a NaN into each pause, so that no line is drawn across it."""
    steps = np.diff(times)
    usual = np.percentile(steps, 90) if len(steps) else 0.0
    pauses = np.flatnonzero(steps > 8 * usual) + 1
    return np.insert(times, pauses, np.nan), np.insert(values, pauses, np.nan, axis=0)


def _limit_to_the_bulk(plot: Axes, values: Array) -> None:
    """Show all values, unless a few wild ones would flatten the plot."""
    low, high = np.percentile(values, [2, 98])
    span = high - low
    if span > 0 and np.ptp(values) > 10 * span:
        low, high = max(low - span, values.min()), min(high + span, values.max())
    else:
        low, high = values.min(), values.max()
    margin = max(0.05 * (high - low), 1e-9 * abs(high)) or 1.0
    plot.set_ylim(low - margin, high + margin)
