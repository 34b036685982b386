"""A monitor's verdicts over time. The words and the shading both come from this one record."""

from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb

from ct_adapt.reports.page import Page
from ct_adapt.sls.verdict import Verdict
from ct_adapt.sls.wording import percent

MAX_CHANGES = 100
SHADING = "Amber marks where the verdict is in doubt, and red where it is broken."
_COLOURS = np.array([to_rgb(colour) for colour in ("white", "#fbe3a8", "#f4b3a6")])
_MAX_KNOTS, _COLUMNS, _MOST_CAUSES = 8192, 1000, 6


class Verdicts:
    """Give it each verdict with `add`, in order of time, and then the end with `pause`."""

    def __init__(self) -> None:
        self.changes: list[tuple[float, str]] = []  # the first ones, in words
        self.worst = Verdict.HOLDS
        self._verdict: Verdict | None = None
        self._causes: tuple[str, ...] = ()
        self._seconds_by_cause: Counter[str] = Counter()
        self._knots: list[list[float]] = []  # a time, and the seconds under each verdict until then

    def add(self, t: float, verdict: Verdict, causes: Iterable[str] = (), text: str = "") -> None:
        """Take the verdict from `t` on, with its causes. `text` says more about them."""
        causes = tuple(causes)
        if (verdict, causes) == (self._verdict, self._causes):
            return
        if (causes or self._causes) and len(self.changes) < MAX_CHANGES:
            words = f"not certified: {text or '; '.join(causes)}" if causes else "certified"
            self.changes.append((t, words))
        self.pause(t)
        self._verdict, self._causes = verdict, causes
        self.worst = max(self.worst, verdict, key=list(Verdict).index)

    def pause(self, t: float) -> None:
        """End the latest verdict at `t`. The time until the next one counts for none."""
        start, *seconds = self._knots[-1] if self._knots else (t, 0.0, 0.0, 0.0)
        if self._verdict:
            seconds[list(Verdict).index(self._verdict)] += t - start
            self._seconds_by_cause.update(dict.fromkeys(self._causes, t - start))
        if len(self._knots) >= _MAX_KNOTS:
            del self._knots[1::2]
        self._knots.append([t, *seconds])
        self._verdict = None

    @property
    def seconds(self) -> float:
        """The time under any verdict."""
        return sum(self._knots[-1][1:]) if self._knots else 0.0

    @property
    def uncertified_share(self) -> float:
        """The share of that time in doubt or broken."""
        return sum(self._knots[-1][2:]) / self.seconds if self.seconds else 0.0

    def shares_by_cause(self) -> dict[str, float]:
        """Return the share of the time under each cause, the longest first."""
        return {why: s / (self.seconds or 1.0) for why, s in self._seconds_by_cause.most_common()}

    def __str__(self) -> str:
        if self.worst is Verdict.HOLDS:
            return "certified"
        causes = ", ".join(list(self.shares_by_cause())[:_MOST_CAUSES])
        return (
            f"not certified for {percent(self.uncertified_share, 3)} of the recording, first at "
            f"{self.changes[0][0]:.6g} s, and at worst {self.worst}: {causes}"
        )

    def shade(self, axes: Sequence[Axes]) -> None:
        """Colour the plots' backgrounds. Where verdicts alternate quickly, their colours mix."""
        if not self.uncertified_share:
            return
        t, *seconds = np.transpose(self._knots)
        edges = np.linspace(t[0], t[-1], _COLUMNS + 1)
        shares = np.diff([np.interp(edges, t, each) for each in seconds]) / (edges[1] - edges[0])
        image = np.clip(1 - shares.T @ (1 - _COLOURS), 0, 1)[None]
        for plot in axes:
            low, high = plot.get_ylim()
            plot.imshow(image, aspect="auto", extent=(t[0], t[-1], low, high), zorder=0)

    def add_changes(self, page: Page) -> None:
        """Add a table of the changes of verdict."""
        if self.changes:
            page.table(["From (s)", "Verdict"], [(f"{t:.6g}", text) for t, text in self.changes])
        if len(self.changes) == MAX_CHANGES:
            page.paragraph(f"Only the first {MAX_CHANGES} changes are listed.")
