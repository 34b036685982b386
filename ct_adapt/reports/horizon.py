"""The part of a replay's report that shows a forward model's error against the horizon."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from ct_adapt.adaptation.track_record import HorizonScores
from ct_adapt.reports.page import Page, legend_above, stacked_axes
from ct_adapt.reports.prediction_plots import COLOURS, NO_UNIT
from ct_adapt.sls.wording import amount

HEADINGS = ("Adapted", "Frozen network", "No change")

_MOST_PLOTS, _MOST_ANSWERS = 12, 4
_HIGHEST = 5.0  # times the error of "no change"; a forecast that diverges leaves the plot


class HorizonReport:
    """`period` is the model's step in seconds, if it has one."""

    def __init__(
        self,
        scores: HorizonScores,
        states: Sequence[str],
        units: Sequence[str],
        period: float | None,
    ) -> None:
        self.count, self._rmse = scores.summary()
        self._states, self._units, self._period = states, units, period
        self._steps = np.arange(1, scores.horizon + 1)
        steps = f"{scores.horizon} step{'s' if scores.horizon > 1 else ''}"
        self._ahead = f"{amount(scores.horizon * period, 's')} ({steps})" if period else steps

    @property
    def title(self) -> str:
        """What `rows` holds."""
        return f"RMSE of {self.count:,} forecasts, {self._ahead} ahead"

    def rows(self) -> list[tuple[str, float, float, float]]:
        """Return each state's name, and its RMSE at the last step under each of `HEADINGS`."""
        adapted, frozen, no_change = (rmse[-1].tolist() for rmse in self._rmse.values())
        return list(zip(self._states, adapted, frozen, no_change, strict=True))

    def facts(self) -> dict[str, Any]:
        """Return the errors at each step, for summary.json."""
        by_state = {
            state: {method: rmse[:, i].tolist() for method, rmse in self._rmse.items()}
            for i, state in enumerate(self._states)
        }
        return {
            "steps": len(self._steps),
            "period": self._period,
            "forecasts": self.count,
            "rmse": by_state if self.count else {},
        }

    def add_to(self, page: Page) -> None:
        """Add the answers, the table and the plots."""
        page.heading("Forecasts")
        if not self.count:
            page.paragraph(f"No sample was followed by {self._ahead} of even steps.")
            return
        rows = list(zip(self.rows(), self._units, strict=True))
        for (name, adapted, frozen, no_change), unit in rows[:_MOST_ANSWERS]:
            page.answer(
                f"{name}: error {amount(adapted, unit)} at {self._ahead} ahead, from "
                f"{amount(frozen, unit)} frozen (no change: {amount(no_change, unit)})"
            )
        page.paragraph(
            "A forecast starts at each sample, with what had been learned by then, and follows the "
            f"recorded commands. {self.title}:"
        )
        page.table(["State", "Unit", *HEADINGS], [(r[0], u or NO_UNIT, *r[1:]) for r, u in rows])
        caption = "The error against the horizon."
        if len(rows) > _MOST_PLOTS:
            caption += f" Only the first {_MOST_PLOTS} states are plotted."
        page.figure(self._figure(), caption)

    def _figure(self) -> Figure:
        figure, axes = stacked_axes(min(len(self._states), _MOST_PLOTS), 2.0)
        ahead = self._steps * (self._period or 1)
        for i, plot in enumerate(axes):
            errors = [rmse[:, i] for rmse in self._rmse.values()]
            for error, name, colour in zip(errors, HEADINGS, COLOURS[1:], strict=True):
                plot.plot(ahead, error, ".-", color=colour, label=name.lower())
            plot.set_ylim(0, 1.05 * min(np.max(errors), _HIGHEST * errors[-1].max()) or 1.0)
            plot.set_xlim(left=0)
            plot.set_ylabel(f"RMSE ({self._units[i] or NO_UNIT})")
            # The plots' font lacks many scripts.
            title = self._states[i] if self._states[i].isascii() else f"state {i + 1}"
            plot.set_title(title, loc="right", fontsize=10)
        legend_above(axes[0])
        axes[-1].set_xlabel("time ahead (s)" if self._period else "steps ahead")
        return figure
