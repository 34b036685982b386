"""Watch a running loop for evidence that its certificate no longer applies."""

import math

import numpy as np
from numpy.typing import ArrayLike

from ct_adapt.arrays import Array
from ct_adapt.sls.certificate import Certificate
from ct_adapt.sls.exceedances import Exceedances
from ct_adapt.sls.linalg import row_norms
from ct_adapt.sls.promises import WARM_UP
from ct_adapt.sls.quantile import Promises
from ct_adapt.sls.sequential import Growth, MeanShift, SequentialTest
from ct_adapt.sls.values import sample
from ct_adapt.sls.verdict import (
    ALARMS,
    COST,
    MISSED,
    SATURATION,
    SHIFT,
    MonitorSettings,
    Reason,
    Status,
)

__all__ = ["Monitor", "Status"]


class Monitor:
    """Reconstructs each episode's disturbances, and tests them against the certificate.

    The statistics are the loss behind `running_bound`, `Growth` and `MeanShift`. Half of α covers
    the chance that their three limits are wrong, and half the test. With promises, `Exceedances`
    takes half of that test's part.

    `Growth` and `MeanShift` look for a shift beyond ρ, in a norm that mixes units. They are left
    out where the promises state their shift in physical units, or state none.
    """

    def __init__(
        self,
        certificate: Certificate,
        running_bound: float,
        promises: Promises,
        alpha: float,
        window: int,
    ) -> None:
        self._settings = MonitorSettings(alpha, window)
        problem = self._problem = certificate.problem
        self._bound, self._loss = running_bound, certificate.running_loss
        self._promises = promises
        self._test_alpha = self._settings.alpha / (4 if promises.bounds else 2)
        self._start_cost = certificate.responses.cost[:, : problem.augmented_size].copy()

        rows, share = certificate.disturbances[:, problem.state_size :], self._settings.alpha / 6
        parts = certificate.running_parts(share)
        self._radius = problem.rho + parts.model_error / (self._loss.lipschitz or 1.0)
        self._loss_limit = parts.total or math.inf
        self._loss_cap = certificate.cap(parts, share)
        self._shift_statistics: tuple[Growth, MeanShift] | None = None
        if not promises.bounds or (problem.rho and not certificate.covers_stated_shift):
            self._shift_statistics = (
                Growth(problem.noise, rows, self._radius, share, certificate.is_capped),
                MeanShift(problem.noise, rows, self._radius, share),
            )
        self._usual_loss, self._usual_norm = parts.empirical, float(row_norms(rows).mean())
        self._usual_mean = rows.mean(axis=0)
        self._mean_variance = float(rows.var(axis=0, ddof=1).sum()) / len(rows)

        self._states = np.zeros((problem.horizon + 1, problem.state_size))
        self._commands = np.zeros((problem.delay + problem.horizon, problem.command_size))
        self.reset()

    def reset(self) -> None:
        """Forget everything, a standing alarm included. The next sample starts an episode."""
        self.status = Status(exceedances=(0,) * len(self._promises.bounds))
        self._exceedances = None
        if self._promises.bounds:
            settling = WARM_UP * self._promises.block
            self._exceedances = Exceedances(self._promises, self._test_alpha, settling)
        self._total_loss = 0.0
        self._recent = np.zeros((self._settings.window, len(self._usual_mean) + 3))
        self._new_test()
        if self._shift_statistics:
            self._shift_statistics[1].reset()
        self._fault: Reason | None = None  # stands until a clean episode has passed
        self._interruption = ""
        self._since_alarm = 0
        self.new_run()

    def interrupt(self, reason: str = MISSED) -> None:
        """Drop the episode under way. The loop is not certified until a whole one has passed."""
        self._fault, self._interruption = MISSED, str(reason or MISSED)
        self.new_run()
        self._publish()

    def new_run(self) -> None:
        """Drop the episode under way, through no fault of the loop. The next sample starts one."""
        self._phase, self._saturated = 0, False
        self._pending_known = self._problem.delay == 0

    def step(self, x: ArrayLike, u_applied: ArrayLike, saturated: bool = False) -> None:
        """Take a state, and the command that was sent in answer to it."""
        problem = self._problem
        command = sample("the applied command", u_applied, problem.command_size)
        self._states[self._phase] = sample("the state", x, problem.state_size)
        if self._phase == problem.horizon:
            self._finish_episode()
        self._commands[problem.delay + self._phase] = command
        self._phase += 1
        if saturated and not self._saturated:
            self._saturated, self._fault = True, SATURATION
            self._publish()

    def _new_test(self) -> None:
        self._test = SequentialTest(3 if self._shift_statistics else 1, self._test_alpha)
        self._alarm: Reason | None = None  # stands until a window of episodes looks usual again

    def _finish_episode(self) -> None:
        problem, states, commands = self._problem, self._states, self._commands
        if self._exceedances:
            measured = states[:-1, : problem.measured_size]
            self._exceedances.add(np.hstack([measured, commands[problem.delay :]]))
        if self._pending_known:
            self._judge(problem.disturbances(states, commands[: problem.horizon]).ravel())
        states[0], commands[: problem.delay] = states[-1], commands[problem.horizon :]
        self._phase, self._saturated, self._pending_known = 0, False, True

    def _judge(self, w: Array) -> None:
        losses, cost = self._loss.each(w), self._realised_cost()
        loss, norm, change = losses.sum(), math.sqrt(w @ w), w - self._usual_mean
        ratios = [min(loss, self._loss_cap) / self._loss_limit]
        if self._shift_statistics:
            growth, mean_shift = self._shift_statistics
            ratios += [growth.ratio(norm), mean_shift.ratio(w)]
        estimate = self._estimate_shift(np.concatenate([change, (change @ change, norm, loss)]))

        if self._alarm:
            self._since_alarm += 1
            is_usual = estimate <= self._radius
            if not self._shift_statistics:
                is_usual = float(self._recent[:, -1].mean()) <= self._loss_limit
            if self._since_alarm >= self._settings.window and is_usual:
                self._new_test()
        elif self._test.rejects(np.array(ratios)):
            evidence = self._test.wealth.sum(axis=1)
            self._alarm, self._since_alarm = COST if evidence.argmax() == 0 else SHIFT, 0

        if self._saturated:
            self._fault = SATURATION
        elif cost > self._bound and cost > (losses[0] + self._cost_of_start()) * (1 + 1e-4):
            self._fault = COST  # more than the certified controller could have paid
        else:
            self._fault = None
        episodes, mean = self.status.episodes + 1, self.status.mean_cost
        self._total_loss += loss
        self.status = Status(True, "", episodes, mean + (cost - mean) / episodes, estimate, cost)
        if counted := self._exceedances:
            counts = tuple(counted.counts.tolist())
            self.status = self.status._replace(exceedances=counts, samples=counted.samples)
        self._publish()

    def _cost_of_start(self) -> float:
        """The certified controller never pays more than this plus the cost of w by itself."""
        if self._problem.promise.load_time:
            return math.inf  # it depends on the load estimate, which only the controller knows
        start = np.append(self._states[0], self._commands[: self._problem.delay])
        return float(np.linalg.norm(self._start_cost @ start))

    def _realised_cost(self) -> float:
        problem, states = self._problem, self._states[:-1]
        commands = self._commands[problem.delay :]
        end = np.concatenate([self._states[-1], self._commands[problem.horizon :].ravel()])
        stages = np.vdot(states @ problem.Q, states) + np.vdot(commands @ problem.R, commands)
        return math.sqrt(max(stages + end @ problem.terminal_weight @ end, 0.0))

    def _estimate_shift(self, record: Array) -> float:
        """Return the largest change over the window in a 1-Lipschitz statistic, each ≤ W1."""
        self._recent[self.status.episodes % len(self._recent)] = record
        count = min(self.status.episodes + 1, len(self._recent))
        means = self._recent[:count].sum(axis=0) / count
        change, (energy, norm, loss) = means[:-3], means[-3:].tolist()
        # The mean product over distinct pairs of episodes, which their scatter does not inflate.
        squared = (count * (change @ change) - energy) / (count - 1) if count > 1 else 0.0
        moved = math.sqrt(max(squared - self._mean_variance, 0.0))
        costlier = (loss - self._usual_loss) / (self._loss.lipschitz or 1.0)
        return float(max(moved, norm - self._usual_norm, costlier))

    def _publish(self) -> None:
        status, counted = self.status, self._exceedances
        texts = {each: each.value for each in (self._alarm, self._fault) if each}
        if MISSED in texts:
            texts[MISSED] = self._interruption
        for reason, text in counted.objection().items() if counted else ():
            if not texts or (reason in ALARMS and SHIFT not in texts):
                texts[reason] = text
        # Unlike the cost, the loss leaves out a start far from the reference.
        mean_loss = self._total_loss / max(status.episodes, 1)
        if min(status.mean_cost, mean_loss) > self._bound and not texts:
            texts[Reason.MEAN_COST] = Reason.MEAN_COST.value
        self.status = status.with_objections(texts)
