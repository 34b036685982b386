"""The report on predictions: errors beside the frozen network and the last label, and plots."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from ct_adapt.adaptation.replay import Block
from ct_adapt.reports.page import Page
from ct_adapt.reports.prediction_plots import NO_UNIT, PredictionPlots
from ct_adapt.reports.scores import Scores
from ct_adapt.signals.units import unit_of
from ct_adapt.sls.wording import amount

MAX_PLOTTED_TARGETS = 32
ERROR_HEADINGS = ("Adapted", "Frozen network", "Last label")
_MOST_ANSWERS = 4
_DOMINATED = 5  # RMSE over the median window's


class PredictionReport(Scores):
    """Give it each `Score` with `add`, and then call `add_to`.

    `units` are the targets'; by default, those that their names give.
    """

    def __init__(self, targets: Sequence[str], units: Sequence[str] = ()) -> None:
        super().__init__(targets)
        self.units = list(units) or [unit_of(target) for target in self.targets]

    def answers(self) -> list[str]:
        """Return each target's error in words, or those of the worst few and a count."""
        rows = list(zip(self.error_rows(), self.units, strict=False))
        if len(rows) > _MOST_ANSWERS:
            rows.sort(key=lambda row: -row[0][1] / (row[0][2] or 1.0))
        answers = [
            f"{name}: error {amount(adapted, unit)}, from {amount(frozen, unit)} frozen "
            f"(last label: {amount(last, unit)})"
            for (name, adapted, frozen, last), unit in rows[:_MOST_ANSWERS]
        ]
        if len(rows) > _MOST_ANSWERS:
            answers.append(f"These gain least by adapting, of {len(rows)} targets.")
        return answers or ["No label came, so no prediction was scored."]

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
            page.paragraph(f"{title}:")
            page.table(
                ["Target", "Unit", *ERROR_HEADINGS, "Adapted / frozen", "Adapted / last label"],
                [
                    (name, unit or NO_UNIT, a, f, last, _ratio(a, f), _ratio(a, last))
                    for (name, a, f, last), unit in zip(rows, self.units, strict=True)
                ],
            )
        plots = PredictionPlots(self)
        spread = (
            f" Shading spans the range of each {self.bin_size} samples." if plots.is_shaded else ""
        )
        for column, target in enumerate(self.targets[:MAX_PLOTTED_TARGETS]):
            page.paragraph(f"Target {target}:")  # not in the plot, whose font lacks many scripts
            figure = plots.draw(column, self.units[column])
            page.figure(figure, f"Predictions of {target}, and their errors.{spread}")
        if len(self.targets) > MAX_PLOTTED_TARGETS:
            page.paragraph(f"Only the first {MAX_PLOTTED_TARGETS} targets are plotted.")


class ReplayReport(PredictionReport):
    """Give it each block of a replay with `add_block`."""

    def __init__(self, targets: Sequence[str], units: Sequence[str] = ()) -> None:
        super().__init__(targets, units)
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
        runs = f" in {self.runs:,} runs, plotted end to end" if self.runs > 1 else ""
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


def _ratio(error: float, baseline: float) -> float | str:
    return float(f"{error / baseline:.3g}") if baseline else "–"
