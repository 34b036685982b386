"""Plots of signals over time. Only signals of one declared unit share an axis."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure

from ct_adapt.arrays import Array
from ct_adapt.reports.page import Page, legend_above, stacked_axes
from ct_adapt.reports.verdicts import SHADING, Verdicts
from ct_adapt.sls.wording import scaled_unit

MAX_PLOTS, _MAX_LINES = 24, 8  # in a figure, and in a plot
_MAX_POINTS = 4096


class Traces:
    """Keeps each signal's extremes over spans of time, so its memory is bounded.

    `units` are by name, and empty where none was declared. A signal with a bound has its own plot.
    """

    def __init__(self, units: Mapping[str, str], bounds: Mapping[str, float] | None = None) -> None:
        self._names, self._units, self._bounds = list(units), list(units.values()), bounds or {}
        self._t = np.empty(0)
        self._low, self._high = np.empty((2, 0, len(units)))

    def add(self, t: Array, values: Array) -> None:
        """Take later samples (n,) and (n, signals)."""
        t = np.append(self._t, t)
        low, high = np.vstack([self._low, values]), np.vstack([self._high, values])
        if len(t) > _MAX_POINTS:
            span = 2 * np.ptp(t) / _MAX_POINTS or 1.0
            starts = np.sort(np.unique((t - t[0]) // span, return_index=True)[1])
            t, low = t[starts], np.minimum.reduceat(low, starts)
            high = np.maximum.reduceat(high, starts)
        self._t, self._low, self._high = t, low, high

    def add_to(self, page: Page, caption: str, verdicts: Verdicts | None = None) -> None:
        """Add the plots, over the shading of any verdicts."""
        if len(self._groups()) > MAX_PLOTS:
            caption += f" Only the first {MAX_PLOTS} plots are shown."
        if verdicts and verdicts.uncertified_share:
            caption += f" {SHADING}"
        page.figure(self.figure(verdicts), caption)

    def figure(self, verdicts: Verdicts | None = None) -> Figure:
        """Return the first `MAX_PLOTS` plots."""
        groups = self._groups()[:MAX_PLOTS]
        figure, axes = stacked_axes(len(groups), 1.6)
        for plot, columns in zip(axes, groups, strict=True):
            extremes = np.stack([self._low[:, columns], self._high[:, columns]], axis=1)
            extremes = extremes.reshape(-1, len(columns))
            size = np.abs(extremes[np.isfinite(extremes)]).max(initial=0.0)
            bound = self._bounds.get(self._names[columns[0]])
            scale, unit = scaled_unit(bound or size, self._units[columns[0]])
            for i, values in zip(columns, extremes.T, strict=True):
                plot.plot(self._t.repeat(2), scale * values, lw=0.7, label=self._names[i])
            if bound is not None:
                for edge in (-bound, bound) if (extremes < 0).any() else (bound,):
                    plot.axhline(scale * edge, color="#1c2430", ls="--", lw=1)
            plot.set_ylabel(unit or "own unit")
            plot.margins(x=0)
            legend_above(plot)
        if verdicts:
            verdicts.shade(axes)
        axes[-1].set_xlabel("time (s)")
        return figure

    def _groups(self) -> Sequence[list[int]]:
        """Return the columns of each plot."""
        by_unit: dict[str | int, list[int]] = {}
        for i, (name, unit) in enumerate(zip(self._names, self._units, strict=True)):
            by_unit.setdefault(unit if unit and name not in self._bounds else i, []).append(i)
        return [
            columns[first : first + _MAX_LINES]
            for columns in by_unit.values()
            for first in range(0, len(columns), _MAX_LINES)
        ]
