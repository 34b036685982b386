"""The certified controller about a reference, inside limits, with a safe command to fall to."""

import math
from collections import Counter, deque
from operator import lt

import numpy as np

from ct_adapt.arrays import Array
from ct_adapt.control.angles import Angles
from ct_adapt.control.guards import GrowthWatch, JumpGate, PeriodMeter
from ct_adapt.control.settings import ControlSettings
from ct_adapt.settings import one_or_each
from ct_adapt.sls.monitor import MISSED
from ct_adapt.sls.posterior import Posterior

LARGEST_VALUE = 1e12  # beyond this a state or reference counts as infinite
CERTIFIED_RATE_ERROR = 0.05  # past this share of dt the certificate does not apply
SAFE_RATE_ERROR = 0.25  # past this one the safe command goes out
MAX_SETTLING_EPISODES = 20
OUTAGE = 5.5  # periods without a usable state


class ControlLoop:
    """u = clip(feed-forward + controller(x − reference)), or the safe command.

    `stopped` gives the reason once the loop has given up, and stands until `engage`. While
    `is_under_way`, `error` (nx,) and `feedback` (nu,) are those of the latest command.
    """

    def __init__(self, posterior: Posterior, settings: ControlSettings) -> None:
        self.posterior, self._problem = posterior, posterior.problem
        self._settings = settings
        states, commands = self._problem.B.shape
        settings.check_sizes(states, commands)
        self.reference = settings.vector("reference", states)
        self.lowest, self.highest = settings.limits(commands)
        safe_command = settings.vector("safe_command", commands)
        self.safe_command = np.clip(safe_command, self.lowest, self.highest)
        self._offset = settings.vector("command_offset", commands)
        self._error_limit = settings.vector("error_limit", states, math.inf)

        self._controller = posterior.controller()
        self.monitor = posterior.monitor(alpha=settings.alpha)
        self.dropped: Counter[str] = Counter()
        self.saturated_samples = self.gaps = 0
        self._cost_floor = posterior.running_bound / math.sqrt(self._problem.horizon)
        least_step = self._cost_floor / math.sqrt(np.linalg.norm(self._problem.Q, 2))
        self.angles = Angles(settings.angles, self._problem.B)
        self._gate = JumpGate(least_step, self.angles)
        self._meter = PeriodMeter()
        self.error, self.feedback = np.zeros(states), np.zeros(commands)
        self._last_reference, self._has_feedforward = self.reference, False
        self._holding: Array | None = None  # the command for that reference, once it is needed
        self._unobserved: tuple[Array, Array, Array, Array] | None = None
        self._last_arrival = self._last_used = -math.inf
        self.engage()

    def engage(self) -> None:
        """Begin to command the plant, afresh."""
        self.stopped: str | None = None
        self._controller.reset()
        self.monitor.reset()
        self.is_under_way = False
        self._watch_afresh()

    def set_reference(self, values: tuple[float, ...]) -> None:
        """Hold another state."""
        self.reference = np.array(one_or_each("reference", values, len(self.reference)))

    def tolerate(self, cost: float) -> None:
        """Take no error whose xᵀQx is below `cost` for a sign of instability."""
        self._cost_floor = max(self._cost_floor, math.sqrt(cost))
        self._watch_afresh()

    @property
    def rate_error(self) -> float:
        """How far the states' period is from the certified one, as a share of it."""
        if self._meter.period is None:
            return 0.0
        return abs(self._meter.period * self._settings.decimation / self._problem.dt - 1)

    @property
    def objection(self) -> str | None:
        """Why the certificate does not hold now, or None if it does."""
        if self.stopped:
            return self.stopped
        if self.rate_error > CERTIFIED_RATE_ERROR:
            wanted = self._problem.dt / self._settings.decimation
            return f"states arrive every {self._meter.period:.3g} s, not every {wanted:.3g} s"
        status = self.monitor.status
        return None if status.certified else status.reason

    def step(
        self,
        t: float,
        state: Array,
        reference: Array | None = None,
        feedforward: Array | None = None,
    ) -> Array | None:
        """Return the command (nu,) for the state (nx,) stamped t seconds, or None to skip it.

        `reference` (nx,) defaults to the fixed one, and `feedforward` (nu,) to the command that
        holds the reference on the linear model, `command_offset` included.
        """
        command = self.decide(t, state, reference, feedforward)
        self.observe()
        return self.safe_command if command is not None and self.stopped else command

    def decide(
        self, t: float, state: Array, reference: Array | None, feedforward: Array | None = None
    ) -> Array | None:
        """Do the half of `step` that a command has to wait for. Call `observe` once it is sent."""
        if not self._admits(t, state.tolist()):
            return None
        if self.stopped or self.rate_error > SAFE_RATE_ERROR:
            self.interrupt("states at the wrong rate")
            return self.safe_command
        error, baseline = self._error_and_baseline(state, reference, feedforward)
        if not math.hypot(*error.tolist(), *baseline.tolist()) < LARGEST_VALUE:
            self.dropped["reference or feed-forward not finite"] += 1
            return None
        if self._settings.error_limit and (np.abs(error) > self._error_limit).any():
            self.stopped = "a state is beyond error_limit"
            return self.safe_command
        command = wanted = baseline + self._controller.step(error)
        values = wanted.tolist()  # on so few numbers, Python is quicker than NumPy
        if not math.isfinite(sum(values)):
            self.stopped = "the command is not finite"
            return self.safe_command
        if any(map(lt, values, self.lowest.tolist())) or any(
            map(lt, self.highest.tolist(), values)
        ):
            command = np.clip(wanted, self.lowest, self.highest)
        self._unobserved = error, baseline, wanted, command
        return command

    def observe(self) -> None:
        """Show the latest command to the controller's history, the growth check and the monitor."""
        if self._unobserved is None:
            return
        (error, baseline, wanted, command), self._unobserved = self._unobserved, None
        feedback, is_saturated = command - baseline, command is not wanted
        self.angles.feedbacks.append(feedback)
        self.angles.review()
        if is_saturated:
            self.saturated_samples += 1
            self._watch.note_saturation(wanted - command)
            self._controller.record_applied(feedback)
        self._references.append(self._last_reference)
        self.stopped = self._watch.add(float(error @ self._problem.Q @ error))
        if not self.stopped:
            self.monitor.step(error, feedback, is_saturated)
            self.error, self.feedback, self.is_under_way = error, feedback, True

    def preview(
        self,
        t: float,
        state: Array,
        reference: Array | None = None,
        feedforward: Array | None = None,
    ) -> Array | None:
        """Return the command that would go out if the loop were engaged at this sample."""
        self.engage()
        command = self.step(t, state, reference, feedforward)
        self.engage()  # the command was not sent, so it must leave no history
        return command

    def interrupt(self, reason: str) -> None:
        """End the episode, because the controller's history no longer fits the plant's."""
        if self.is_under_way:
            self._controller.reset()
            self.monitor.interrupt(reason)
            self.is_under_way = False

    def _admits(self, t: float, state: list[float]) -> bool:
        """Keep the timing's books, and say whether this sample gets a command."""
        dt = self._problem.dt
        if t == self._last_arrival:
            self.dropped["equal stamp"] += 1
            return False
        if t < self._last_arrival:
            self._gate.restart()
            self.interrupt("the clock jumped back")
            self._last_used = -math.inf
        elif self._last_arrival > -math.inf:
            self._meter.add(t - self._last_arrival)
        self._last_arrival = t
        if t - self._last_used < dt * (1 - 0.5 / self._settings.decimation):
            if self._settings.decimation == 1:
                self.dropped["too soon after the previous state"] += 1
            return False
        if not math.hypot(*state) < LARGEST_VALUE:
            self.dropped["not finite"] += 1
            return False
        if not self._gate.admits(state, after_outage=t - self._last_used > OUTAGE * dt):
            self.dropped["outlier"] += 1
            return False
        if math.inf > t - self._last_used > 1.5 * dt:
            self.gaps += 1
            if self.is_under_way:
                self._bridge_gap(round((t - self._last_used) / dt) - 1)
        self._last_used = t
        return True

    def _bridge_gap(self, missed: int) -> None:
        """Begin a new episode that knows the commands on their way. The robot held the latest."""
        for _ in range(min(missed, self._problem.delay)):
            self._controller.step(self.error)
            self._controller.record_applied(self.feedback)
        self._controller.phase = 0
        self.monitor.interrupt(MISSED)

    def _error_and_baseline(
        self, state: Array, reference: Array | None, feedforward: Array | None
    ) -> tuple[Array, Array]:
        reference = self.reference if reference is None else reference
        if reference is not self._last_reference:
            self.angles.note_reference(self._last_reference, reference)
            self._last_reference, self._holding = reference, None
        error = self.angles.shorten(state - reference)
        self._has_feedforward = feedforward is not None
        if feedforward is not None:
            return error, feedforward
        if self._holding is None:
            self._holding = self._problem.holding_gain @ reference + self._offset
        return error, self._holding

    def _watch_afresh(self) -> None:
        # Episodes in which the nominal loop takes an error down to a tenth.
        settling = math.log(0.1) / math.log(max(self.posterior.spectral_radius, 0.1))
        window = self._problem.horizon * min(math.ceil(settling), MAX_SETTLING_EPISODES)
        usual = self.posterior.running_parts.empirical / math.sqrt(self._problem.horizon)
        self._references: deque[Array] = deque(maxlen=2 * window + 1)
        commands = len(self.safe_command)
        self._watch = GrowthWatch(window, self._cost_floor, usual, commands, self._reference_reach)

    def _reference_reach(self) -> float:
        """Return √(eᵀQe) of the largest error that the reference's recent moves alone would leave.

        A feed-forward takes the plant along a smooth motion, so then only jumps count.
        """
        moves = self.angles.shorten(np.diff(self._references, axis=0).T)
        errors = moves if self._has_feedforward else moves[:, ::-1].cumsum(axis=1)
        return math.sqrt((errors * (self._problem.Q @ errors)).sum(axis=0).max(initial=0.0))
