"""Plots of promised signals, one to an axis, between their promises."""

from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure

from ct_adapt.arrays import Array
from ct_adapt.reports.page import stacked_axes
from ct_adapt.sls.wording import scaled_unit

MAX_PLOTS = 24
_MAX_POINTS = 4096


class Traces:
    """Keeps each signal's extremes over spans of time, so its memory is bounded."""

    def __init__(self, units: Mapping[str, str], bounds: Mapping[str, float]) -> None:
        self._units, self._bounds = units, bounds
        self._t = np.empty(0)
        self._low, self._high = np.empty((2, 0, len(units)))

    def add(self, t: Array, values: Array) -> None:
        """Take later samples (n,) and (n, signals)."""
        t = np.append(self._t, t)
        low, high = np.vstack([self._low, values]), np.vstack([self._high, values])
        if len(t) > _MAX_POINTS:
            span = 2 * (t[-1] - t[0]) / _MAX_POINTS
            starts = np.unique((t - t[0]) // span, return_index=True)[1]
            t, low = t[starts], np.minimum.reduceat(low, starts)
            high = np.maximum.reduceat(high, starts)
        self._t, self._low, self._high = t, low, high

    def figure(self, time_label: str = "time (s)") -> Figure:
        """Return a plot for each of the first `MAX_PLOTS` signals."""
        figure, axes = stacked_axes(min(len(self._units), MAX_PLOTS), 1.5)
        for i, (plot, (name, unit)) in enumerate(zip(axes, self._units.items(), strict=False)):
            extremes = np.column_stack([self._low[:, i], self._high[:, i]]).ravel()
            bound = self._bounds.get(name)
            scale, unit = scaled_unit(bound or np.abs(extremes).max(initial=0.0), unit)
            plot.plot(self._t.repeat(2), scale * extremes, color="#0072b2", lw=0.6)
            for edge in () if bound is None else (-bound, bound):
                plot.axhline(scale * edge, color="#1c2430", ls="--", lw=1)
            plot.set_title(name, loc="left", fontsize=10)
            plot.set_ylabel(unit or "as recorded")
        axes[-1].set_xlabel(time_label)
        return figure
