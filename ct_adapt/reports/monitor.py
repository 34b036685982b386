"""A monitor over a recording: its verdicts, and their section of the replay report."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ct_adapt.arrays import Array
from ct_adapt.errors import InputError
from ct_adapt.reports.page import Page
from ct_adapt.reports.traces import Traces
from ct_adapt.reports.verdicts import Verdicts
from ct_adapt.sls.control_samples import AFTER_A_GAP, FOLLOWS, Block
from ct_adapt.sls.posterior import Posterior
from ct_adapt.sls.promised_signals import promised_signals
from ct_adapt.sls.quantile import Promises
from ct_adapt.sls.recorded_promise import RecordedPromise
from ct_adapt.sls.statement import cost_sentence, promise_sentences
from ct_adapt.sls.verdict import Reason, Status, Verdict
from ct_adapt.sls.wording import amount, percent, rounded_up


class PromisesReport:
    """The verdicts, and the signals beside their promises. Its memory is bounded."""

    def __init__(self, promises: Promises, units: Mapping[str, str], alpha: float) -> None:
        self._promises, self._units, self._alpha = promises, units, alpha
        self.verdicts, self.signals = Verdicts(), Traces(units, promises.bounds)
        self._counts, self._counted = np.zeros(len(promises.bounds), int), 0

    def summary(self) -> dict[str, Any]:
        """Return the findings as plain values. `certified` and `verdict` are the worst seen."""
        verdicts = self.verdicts
        return {
            "certified": verdicts.worst is Verdict.HOLDS,
            "verdict": verdicts.worst.value,
            "exceedances": dict(zip(self._promises.bounds, self._counts.tolist(), strict=True)),
            "counted_samples": self._counted,
            "uncertified_share": verdicts.uncertified_share,
            "reasons": verdicts.shares_by_cause(),
            "changes": [{"t": t, "verdict": verdict} for t, verdict in verdicts.changes],
            "alpha": self._alpha,
        }

    def __str__(self) -> str:
        return "\n".join([f"{self.verdicts}.", *self._findings()])

    def add_to(self, page: Page) -> None:
        """Open the page with the verdict, and add the signals and the verdict's changes."""
        page.answer(f"The loop is {self.verdicts}.")
        for finding in self._findings():
            page.answer(finding)
        page.heading("Monitor")
        if rows := self._exceedance_rows():
            page.table(["Signal", "Promise", "Samples outside", "Share"], rows)
        promises = " The dashed lines are the promises." if self._promises.bounds else ""
        self.signals.add_to(page, f"The signals.{promises}", self.verdicts)
        self.verdicts.add_changes(page)

    def _findings(self) -> list[str]:
        if not (rows := self._exceedance_rows()):
            return []
        name, bound, _, share = max(rows, key=lambda row: row[2])
        allowed = percent(1 - (self._promises.share or 0.0), 3)
        return [
            f"Most often outside its promise: {name}, beyond {bound} in {share} of samples, "
            f"where {allowed} are allowed."
        ]

    def _exceedance_rows(self) -> list[tuple[str, str, int, str]]:
        """Return each signal's name, promise, and the number and share of samples outside it."""
        counts = zip(self._promises.bounds.items(), self._counts.tolist(), strict=True)
        return [
            (
                name,
                f"±{amount(rounded_up(t), self._units[name], 4)}",
                n,
                percent(n / self._counted, 3),
            )
            for (name, t), n in counts
            if self._counted
        ]

    def _note(self, t: float, status: Status) -> None:
        self.verdicts.add(t, status.verdict, map(str, status.reasons), status.reason)

    def _count(self, status: Status) -> None:
        self._counts += np.array(status.exceedances, int)
        self._counted += status.samples


class RecordedPromiseReport(PromisesReport):
    """Give it each run of a loop with `add`, and then call `finish`."""

    def __init__(self, promise: RecordedPromise, alpha: float) -> None:
        super().__init__(promise.promised, promise.units, alpha)
        self._promise = promise

    def add(self, t: Array, values: Array) -> None:
        """Take one run (n,) and (n, signals). The time that it takes to settle gets no verdict."""
        monitor = self._promise.monitor(self._alpha)
        status = monitor.status
        for now, row in zip(t.tolist(), values, strict=True):
            monitor.step(row)
            if monitor.status is not status:
                status = monitor.status
                if Reason.SETTLING not in status.reasons:
                    self._note(now, status)
        self.verdicts.pause(float(t[-1]) + self._promise.dt)
        self._count(status)
        self.signals.add(t, values)

    def finish(self) -> None:
        """Refuse a recording that gave nothing to judge."""
        if not self._counted:
            settling = self._promise.settings.settling
            raise InputError(f"no run outlasts the {settling:g} s that the loop takes to settle")

    def add_to(self, page: Page) -> None:
        """Add also what the promises assume."""
        super().add_to(page)
        page.statement(self._promise.sentences(), self._promise.notes(), is_answer=False)


class MonitorReport(PromisesReport):
    """For a posterior. Give it each block with `add`, and then call `finish`."""

    def __init__(self, posterior: Posterior, alpha: float) -> None:
        units = dict(zip(*promised_signals(posterior.problem), strict=True))
        super().__init__(posterior.promised, units, alpha)
        self._posterior, self._monitor = posterior, posterior.monitor(alpha)
        self._end = 0.0
        limits = dict.fromkeys(["cost of an episode", "mean cost so far"], posterior.running_bound)
        units = dict.fromkeys(limits, "√(xᵀQx + uᵀRu)")
        if rho := posterior.problem.rho:
            limits["shift estimate"], units["shift estimate"] = rho, "unit of ρ"
        self.costs, self._cost_columns = Traces(units, limits), len(limits)

    def add(self, block: Block, at_limit: NDArray[np.bool_]) -> None:
        """Take samples whose commands are the feedback alone, and say which were at a limit."""
        monitor, problem, first = self._monitor, self._posterior.problem, 0
        if block.start != FOLLOWS:
            first = self._first_of_an_episode(block)
            monitor.new_run()
        if block.start == AFTER_A_GAP:
            monitor.interrupt()
        self._note(float(block.t[0]), status := monitor.status)
        episodes = []
        columns = (block.t.tolist(), block.errors, block.commands, np.any(at_limit, axis=1))
        for t, error, command, saturated in zip(*(c[first:] for c in columns), strict=True):
            monitor.step(error, command, saturated)
            if monitor.status is not status:
                before, status = status, monitor.status
                self._note(t, status)
                if status.episodes > before.episodes:
                    episodes.append((t, status.last_cost, status.mean_cost, status.shift_estimate))
        table = np.reshape(episodes, (-1, 4))
        self.costs.add(table[:, 0], table[:, 1 : 1 + self._cost_columns])
        measured = block.errors[:, : problem.measured_size]
        self.signals.add(block.t, np.hstack([measured, block.commands]))
        self._end = float(block.t[-1]) + problem.dt

    def finish(self) -> None:
        """Refuse a recording that gave nothing to judge."""
        if not self._monitor.status.episodes:
            problem = self._posterior.problem
            raise InputError(
                f"the recording has no whole episode for the monitor, which needs "
                f"{problem.horizon * (1 + bool(problem.delay)) + 1} states in a row, "
                f"{problem.dt:g} s apart"
            )
        self.verdicts.pause(self._end)
        self._count(self._monitor.status)

    def summary(self) -> dict[str, Any]:
        """Add the cost and the shift."""
        status = self._monitor.status
        return super().summary() | {
            "episodes": status.episodes,
            "mean_cost": status.mean_cost,
            "running_bound": self._posterior.running_bound,
            "shift_estimate": status.shift_estimate,
            "rho": self._posterior.problem.rho,
        }

    def __str__(self) -> str:
        return f"{super().__str__()}\n{self._cost()}"

    def add_to(self, page: Page) -> None:
        """Add also the certificate, and the cost beside its bound."""
        super().add_to(page)
        page.paragraph(
            " ".join(promise_sentences(self._posterior))
            + " The certificate speaks of its own controller. Where another one made the "
            "recording, the signals and the cost are that other controller's."
        )
        page.heading("Mean cost")
        page.paragraph(f"{self._cost()} {cost_sentence(self._posterior)}")
        caption = "The dashed bound is on the mean, so single episodes may lie above it."
        if self._posterior.problem.rho:
            caption += " The shift, beside ρ, is an estimate and no bound."
        self.costs.add_to(page, caption, self.verdicts)

    def _cost(self) -> str:
        status = self._monitor.status
        return (
            f"The mean cost of {status.episodes:,} episodes is {status.mean_cost:.4g}, "
            f"and the running bound {rounded_up(self._posterior.running_bound):g}."
        )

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
