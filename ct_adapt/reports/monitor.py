"""The monitor over a recording: its verdicts, and their section of the replay report."""

from collections import Counter
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray

from ct_adapt.errors import InputError
from ct_adapt.reports.page import Page, stacked_axes
from ct_adapt.signals.control_samples import AFTER_A_GAP, FOLLOWS, Block
from ct_adapt.sls.monitor import Reason, Status, Verdict
from ct_adapt.sls.posterior import Posterior
from ct_adapt.sls.statement import promise, promise_sentences, rounded_up

MAX_CHANGES = 100
_MAX_POINTS = 2048


class MonitorReport:
    """Give it each block with `add`, and then call `finish`. Its memory is bounded."""

    def __init__(self, posterior: Posterior, alpha: float) -> None:
        self._posterior, self._alpha = posterior, alpha
        self._monitor = posterior.monitor(alpha)
        self._status = self._monitor.status
        self._worst = Verdict.HOLDS
        self._changes: list[tuple[float, str]] = []
        self._reasons: Counter[Reason] = Counter()  # samples under each
        self._samples = self._uncertified = 0
        # Sums over `_bin_size` episodes of 1, t, cost, shift estimate, and being uncertified.
        self._bins, self._bin_size = np.zeros((_MAX_POINTS, 5)), 1

    def add(self, block: Block, at_limit: NDArray[np.bool_]) -> None:
        """Take samples whose commands are the feedback alone, and say which were at a limit."""
        monitor, first = self._monitor, 0
        if block.start != FOLLOWS:
            first = self._first_of_an_episode(block)
            monitor.new_run()
        if block.start == AFTER_A_GAP:
            monitor.interrupt()
        columns = (block.t.tolist(), block.errors, block.commands, np.any(at_limit, axis=1))
        for t, error, command, saturated in zip(*(c[first:] for c in columns), strict=True):
            monitor.step(error, command, saturated)
            if monitor.status is not self._status:
                self._note(t, monitor.status)
            self._samples += 1
            if not self._status.certified:
                self._uncertified += 1
                self._reasons.update(self._status.reasons)

    def finish(self) -> None:
        """Refuse a recording that gave nothing to judge."""
        if not self._status.episodes:
            problem = self._posterior.problem
            raise InputError(
                f"the recording has no whole episode for the monitor, which needs "
                f"{problem.horizon * (1 + bool(problem.delay)) + 1} states in a row, "
                f"{problem.dt:g} s apart"
            )

    def summary(self) -> dict[str, Any]:
        """Return the findings as plain values. `certified` and `verdict` are the worst seen."""
        status = self._status
        return {
            "certified": not self._uncertified,
            "verdict": self._worst.value,
            "exceedances": dict(zip(self._posterior.promises, status.exceedances, strict=True)),
            "counted_samples": status.samples,
            "uncertified_share": self._uncertified / self._samples,
            "reasons": {why.value: n / self._samples for why, n in self._reasons.most_common()},
            "changes": [{"t": t, "verdict": verdict} for t, verdict in self._changes],
            "episodes": status.episodes,
            "mean_cost": status.mean_cost,
            "running_bound": self._posterior.running_bound,
            "shift_estimate": status.shift_estimate,
            "rho": self._posterior.problem.rho,
            "alpha": self._alpha,
        }

    def __str__(self) -> str:
        status, verdict = self._status, "certified"
        if self._uncertified:
            verdict = (
                f"not certified for {100 * self._uncertified / self._samples:.3g}% of the "
                f"recording, first at {self._changes[0][0]:.6g} s: {', '.join(self._reasons)} "
                f"({self._worst})"
            )
        outside = ", ".join(f"{name} {share}" for name, _, _, share in self._exceedance_rows())
        if outside:
            verdict += f". Samples outside their promise: {outside}"
        return (
            f"{verdict}. The mean cost of {status.episodes:,} episodes is {status.mean_cost:.4g}, "
            f"and the running bound {rounded_up(self._posterior.running_bound):g}."
        )

    def _exceedance_rows(self) -> list[tuple[str, float, int, str]]:
        """Return each signal's name, promise, and the number and share of samples outside it."""
        status = self._status
        counts = zip(self._posterior.promises.items(), status.exceedances, strict=True)
        return [
            (name, rounded_up(bound), count, f"{100 * count / status.samples:.3g}%")
            for (name, bound), count in counts
            if status.samples
        ]

    def add_to(self, page: Page) -> None:
        """Add the verdict, its changes and a plot."""
        page.heading("Monitor")
        page.paragraph(f"Verdict: {self}")
        if rows := self._exceedance_rows():
            page.paragraph(" ".join(promise_sentences(self._posterior)))
            page.table(["Signal", "Promise (±)", "Samples outside", "Share"], rows)
        page.paragraph(
            f"The certificate: {promise(self._posterior)} It speaks of its own controller. Where "
            "another one made the recording, the verdict on the shift still holds, and the cost "
            "and the signals are that other controller's."
        )
        page.figure(
            self.figure(),
            "Shading marks where the loop is not certified. The bound is on the mean, so single "
            "episodes may lie above it. The shift is an estimate, not a bound.",
        )
        if self._changes:
            page.table(["Time (s)", "Verdict"], [(f"{t:.6g}", text) for t, text in self._changes])
        if len(self._changes) == MAX_CHANGES:
            page.paragraph(f"Only the first {MAX_CHANGES} changes are listed.")

    def figure(self) -> Figure:
        """Plot the cost and the shift estimate against their limits."""
        bins = self._bins[self._bins[:, 0] > 0]
        _, t, cost, shift, uncertified = (bins / bins[:, :1]).T
        figure, axes = stacked_axes(2, 2.2)
        for plot, values, name, limit, limit_name in (
            (axes[0], cost, "cost per episode", self._posterior.running_bound, "running bound"),
            (axes[1], shift, "shift estimate", self._posterior.problem.rho, "ρ"),
        ):
            plot.plot(t, values, ".-", color="#0072b2", lw=0.8, ms=2)
            plot.axhline(limit, color="#1c2430", ls="--", label=limit_name)
            shade: dict[str, Any] = {"color": "#d55e00", "alpha": 0.15, "lw": 0, "step": "pre"}
            plot.fill_between(t, uncertified > 0, transform=plot.get_xaxis_transform(), **shade)
            plot.set_ylabel(name)
            plot.set_ylim(bottom=0)
            plot.legend(loc="upper left")
        axes[1].set_xlabel("time (s)")
        return figure

    def _first_of_an_episode(self, block: Block) -> int:
        """Find where the certified controller, if it made the recording, began an episode.

        There its command depends on the state and the pending commands alone.
        """
        problem, responses = self._posterior.problem, self._posterior.certificate.responses
        horizon, delay = problem.horizon, problem.delay
        k = np.arange(delay, delay + (len(block.t) - delay) // horizon * horizon)
        if len(k) < 2 * horizon or self._posterior.gains.is_time_invariant:
            return 0
        z = np.hstack([block.errors[k], *(block.commands[k - j] for j in range(delay, 0, -1))])
        expected = z @ responses.first_command.T
        misfits = np.abs(block.commands[k] - expected).sum(axis=1).reshape(-1, horizon)
        misfit = np.median(misfits, axis=0)
        is_ours = misfit.min() < 0.01 * np.abs(expected).mean()
        return int(misfit.argmin() + delay) % horizon if is_ours else 0

    def _note(self, t: float, status: Status) -> None:
        if status.reasons != self._status.reasons and len(self._changes) < MAX_CHANGES:
            verdict = "certified" if status.certified else f"not certified: {status.reason}"
            self._changes.append((t, verdict))
        self._worst = max(self._worst, status.verdict, key=list(Verdict).index)
        if status.episodes > self._status.episodes:
            if status.episodes > _MAX_POINTS * self._bin_size:
                merged = self._bins[::2] + self._bins[1::2]
                self._bins, self._bin_size = np.vstack([merged, 0 * merged]), 2 * self._bin_size
            was_uncertified = not (status.certified and self._status.certified)
            point = (1, t, status.last_cost, status.shift_estimate, was_uncertified)
            self._bins[(status.episodes - 1) // self._bin_size] += point
        self._status = status
