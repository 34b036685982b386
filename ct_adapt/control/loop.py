"""The certified controller about a reference, inside limits, with a fallback."""

import math
from operator import gt, lt
from typing import TYPE_CHECKING, cast

import numpy as np

from ct_adapt.arrays import Array
from ct_adapt.control.declared import with_settings
from ct_adapt.control.envelope import Envelope
from ct_adapt.control.fallbacks import chosen_fallback
from ct_adapt.control.feedforward import FeedForward
from ct_adapt.control.intake import Intake
from ct_adapt.control.promised import PromiseWatch
from ct_adapt.control.references.choice import chosen_motion
from ct_adapt.control.settings import ControlSettings
from ct_adapt.control.watches.instability import InstabilityWatch, Symptom
from ct_adapt.control.watches.stuck import StuckWatch
from ct_adapt.errors import InputError
from ct_adapt.samples.clock import Drop
from ct_adapt.settings import one_or_each
from ct_adapt.sls.monitor import Monitor
from ct_adapt.sls.posterior import Posterior
from ct_adapt.sls.problem import Problem
from ct_adapt.sls.verdict import MISSED

if TYPE_CHECKING:
    from ct_adapt.adaptation.inverse_model import TrackingModel
    from ct_adapt.control.adaptive import AdaptiveFeedForward

CERTIFIED_RATE_ERROR = 0.05  # past this share of dt the certificate does not apply
SAFE_RATE_ERROR = 0.25  # past this one the fallback goes out
SHORTEST_OUTAGE = 8.0  # periods; chance loses fewer packets than this in a row

_SYMPTOMS = {
    Symptom.GROWTH: "loop unstable: the error doubled three times",
    Symptom.SWINGS: "loop unstable: the command swings between its limits",
}


class ControlLoop:
    """u = clip(feed-forward + controller(x − r)), or else the fallback.

    The reference r comes from `motion`, which starts at the measured state. With a `model`, the
    feed-forward is adaptive. `stopped` names the fault on which the loop gave up, and stands until
    `engage`. `reference`, `error` (nx,) and `feedback` (nu,) are those of the latest sample. For
    a problem with outputs, a state here is those outputs: only the controller stacks their past.
    """

    def __init__(
        self, posterior: Posterior, settings: ControlSettings, model: "TrackingModel | None" = None
    ) -> None:
        if settings.control_rate:
            raise InputError("control_rate is for a robot with no posterior; this has its own dt")
        self.posterior: Posterior | None = posterior
        problem = with_settings(posterior.problem, settings)
        self.feedforward = FeedForward(problem)
        if model and problem.promise.load_time:
            raise InputError("a model and load_time would both take up a load; certify without it")
        if model:
            if problem.outputs:
                raise InputError("a model needs a problem with states, and this has outputs")
            from ct_adapt.control import learning  # only a model pays for importing it

            self.feedforward = learning.feedforward_for(problem, model, settings)
        self._assemble(problem, settings, model)
        self._controller, self._episodes = (
            posterior.controller(),
            posterior.monitor(alpha=settings.alpha),
        )
        self.monitor: Monitor | PromiseWatch = self._episodes
        self._applied = self.feedback  # as the linear model sees it
        self.engage()

    def _assemble(
        self, problem: Problem, settings: ControlSettings, model: "TrackingModel | None"
    ) -> None:
        """Build all that surrounds the controller and its feed-forward."""
        self.problem, self._settings = problem, settings
        self.robot = robot = problem.robot
        self.timeout = settings.state_timeout or max(3 * problem.dt, 0.1)  # s
        if self.timeout <= problem.dt:
            raise InputError(f"state_timeout must be above the certified dt of {problem.dt:g} s")
        self._outage = max(self.timeout, SHORTEST_OUTAGE * problem.dt)

        self.envelope = envelope = Envelope(self.posterior, problem, settings.ease_speed)
        self.reference = self._goal(settings.reference)
        self.motion = chosen_motion(problem, envelope, self.reference, settings, model)
        self.fallback = chosen_fallback(problem, envelope, self.feedforward)
        self.intake = Intake(robot, problem.dt, settings.decimation, envelope.usual_step)
        names = settings.states or problem.states, problem.commands
        self.promised = PromiseWatch(robot, problem.dt, *names, settings.promise, settings.alpha)
        self._stuck = StuckWatch(robot, problem.dt)
        self._instability = InstabilityWatch(problem, envelope)
        self._error_limit = envelope.error_limit.tolist()
        self._lowest, self._highest = robot.lowest.tolist(), robot.highest.tolist()

        self.saturated_samples = self.gaps = 0
        self.error, self.feedback = np.zeros(robot.state_size), np.zeros(robot.command_size)
        self.state: Array | None = None  # the latest that was believed
        self._unobserved: tuple[float, Array, Array, Array] | None = None

    def check_ready(self) -> None:
        """Refuse to command a robot without limits or a way to stop it."""
        robot = self.robot
        missing = [n for n in ("command_min", "command_max") if not getattr(robot.settings, n)]
        if robot.safe_command is None and not robot.has_fallback:
            missing.append("safe_command or a robot_type that has a fallback")
        if missing:
            raise InputError(f"cannot activate the controller without {', and '.join(missing)}")

    def engage(self) -> None:
        """Begin to command the robot afresh, from its next state."""
        self.stopped: str | None = None
        self._is_in_episode = self.is_falling_back = self._was_beyond_limit = False
        self._has_started, self._since_command = False, 0.0
        self._reset_feedback()
        self.promised.reset()
        self.feedforward.reset()
        self._instability.reset()
        if self.state is not None:
            self.fallback.reset(self.state)

    def set_reference(self, values: tuple[float, ...]) -> None:
        """Ease to another fixed reference, or raise InputError."""
        self.motion.set_goal(self._goal(values))

    @property
    def adaptive(self) -> "AdaptiveFeedForward":
        """The feed-forward of a loop that has a model."""
        return cast("AdaptiveFeedForward", self.feedforward)

    @property
    def is_in_command(self) -> bool:
        """Whether the latest command came from the controller, and not from the fallback."""
        return self._has_started and not self.is_falling_back

    @property
    def watches_promise(self) -> bool:
        """Whether the verdict comes from `promised`, and not from the posterior's monitor."""
        return bool(self._settings.promise) or self.posterior is None

    @property
    def rate_objection(self) -> str | None:
        """What is wrong with the states' rate, if anything is."""
        if self.intake.rate_error <= CERTIFIED_RATE_ERROR:
            return None
        wanted = self.problem.dt / self._settings.decimation
        return f"states arrive every {self.intake.period:.3g} s, not every {wanted:.3g} s"

    @property
    def objection(self) -> str | None:
        """Why the certificate does not hold now, or None if it does."""
        if cause := self.stopped or self.rate_objection:
            return cause
        if self._stuck.is_suspect:
            return f"{self._name(self._stuck.state)} repeats its value"
        status = (self.promised if self.watches_promise else self.monitor).status
        return None if status.certified else status.reason

    def step(self, t: float, state: Array) -> Array | None:
        """Return the command (nu,) for the state (nx,) stamped t seconds, or None to skip it."""
        command = self.decide(t, state)
        self.observe()
        return command

    def decide(self, t: float, state: Array) -> Array | None:
        """Do the half of `step` that a command has to wait for. Call `observe` once it is sent."""
        if not self._admits(t, state):
            return None
        elapsed = min(self.intake.periods, SHORTEST_OUTAGE) * self.problem.dt
        self._since_command += self.intake.periods * self.problem.dt
        if not self._has_started:
            self.fallback.reset(state)
        self._check_sensors()
        if self.stopped or self.intake.rate_error > SAFE_RATE_ERROR:
            return self._fall_back(t, elapsed)
        self._follow_on(t, state)
        self.reference = reference = self.motion.advance(t)
        self.error = error = self.robot.difference(state, reference)
        if self._is_beyond_limit(elapsed):
            return self._beyond_limit(t, elapsed)
        feedforward, wanted = self._wanted(t, state)
        command, values = wanted, wanted.tolist()  # on so few numbers, Python is quicker than NumPy
        if any(map(lt, values, self._lowest)) or any(map(gt, values, self._highest)):
            command = np.clip(wanted, self.robot.lowest, self.robot.highest)
        if not math.isfinite(sum(values)):
            self._stop("the command is not finite")
        elif symptom := self._instability.add(error, feedforward, wanted):
            self._stop(_SYMPTOMS[symptom])
        if self.stopped:
            return self._fall_back(t, elapsed)
        self._unobserved = t, feedforward, wanted, command
        return command

    def observe(self) -> None:
        """Show the latest command to the controller, monitor, feed-forward and fallback."""
        if self._unobserved is None:
            return
        (t, feedforward, wanted, command), self._unobserved = self._unobserved, None
        self.feedback, is_saturated = command - feedforward, command is not wanted
        self.saturated_samples += is_saturated
        self._record(is_saturated)
        self.promised.step(self.error, command)
        self.feedforward.observe(t, self.reference, self.error, self.feedback, command)
        elapsed = min(self._since_command, self._outage)
        self.fallback.note(elapsed, self._believed_state(), command, self.feedback)
        self._is_in_episode, self.is_falling_back, self._was_beyond_limit = True, False, False
        self._since_command = 0.0

    def preview(self, t: float, state: Array) -> Array | None:
        """Return the command that steers this state straight to the goal, without sending it."""
        if not self._admits(t, state):
            return None
        self.reference = self.motion.destination(state)
        self.error = self.robot.difference(state, self.reference)
        return np.clip(self._at_once(), self.robot.lowest, self.robot.highest)

    def without_state(self, elapsed: float) -> Array | None:
        """Return the fallback (nu,), `elapsed` seconds after the last command, with no new state.

        Before the first state there is none: the robot stays as others left it.
        """
        if self.state is None:
            return None
        self._begin_fallback(is_fault=False)
        return self.fallback.command(elapsed, None)

    def interrupt(self, reason: str = MISSED) -> None:
        """End the episode, because the controller's history no longer fits the plant's."""
        if self._is_in_episode:
            self._end_episode(reason)
            self.promised.interrupt(reason)
            self._is_in_episode = False

    # A loop with no posterior replaces the methods from here to `_bridge_gap`.

    def _reset_feedback(self) -> None:
        self._controller.reset()
        self._episodes.reset()

    def _after_outage(self) -> None:
        """Do what `interrupt` has left to do, as states return."""

    def _is_beyond_limit(self, elapsed: float) -> bool:
        return any(map(gt, map(abs, self.error.tolist()), self._error_limit))

    def _wanted(self, t: float, state: Array) -> tuple[Array, Array]:
        """Return the feed-forward, and the whole command before it is clipped."""
        feedforward = self.feedforward.command(t, self.motion, self.reference, state)
        feedback = self.feedforward.scheduled(self._controller.step(self.error))
        return feedforward, feedforward + feedback

    def _at_once(self) -> Array:
        """Return the command for the present reference and error, as if they had no past."""
        self._controller.reset()
        return self.feedforward.holding()(self.reference) + self._controller.step(self.error)

    def _record(self, is_saturated: bool) -> None:
        self._applied = self.feedforward.unscheduled(self.feedback)
        if is_saturated:
            self._controller.record_applied(self._applied)
        self._episodes.step(self._controller.state, self._applied, is_saturated)

    def _end_episode(self, reason: str) -> None:
        self._controller.reset()
        self._episodes.interrupt(reason)

    def _bridge_gap(self, missed: int) -> None:
        """Begin a new episode that knows the commands on their way. The robot held the latest."""
        self._controller.skip(missed, self._applied)
        self._episodes.interrupt(MISSED)

    def _admits(self, t: float, state: Array) -> bool:
        self.motion.note_time(t)
        if not self.intake.admits(t, state):
            return False
        self.state = np.array(state, float)
        self._stuck.add(self.state)
        return True

    def _believed_state(self) -> Array | None:
        return None if self._stuck.is_suspect else self.state

    def _check_sensors(self) -> None:
        if self._stuck.repeats * self.problem.dt >= self._outage - 1e-9:
            self._stop("sensor stuck")
        elif self._has_started and (i := max(self.intake.wrapped, self.motion.wrapped)) >= 0:
            self._stop(f"{self._name(i)} jumped by a whole turn: set angles, or robot_type linear")

    def _follow_on(self, t: float, state: Array) -> None:
        """Start the motion, or join this sample to the last one that got a command."""
        missed = self._since_command / self.problem.dt - 1
        if not self._has_started:
            self.motion.start(t, state)
            self._has_started, self._since_command = True, self.problem.dt
        elif self._since_command > self._outage + self.problem.dt / 2:
            self.gaps += 1
            self.interrupt("the clock jumped back" if missed == math.inf else MISSED)
            self._instability.reset()
            self._after_outage()
            self.motion.resume(t, state, self._settings.auto_resume)
        elif missed > 0.5:
            self.gaps += 1
            if self._is_in_episode:
                self._bridge_gap(round(missed))

    def _beyond_limit(self, t: float, elapsed: float) -> Array | None:
        """Skip one such state, which may be an outlier, and stop at the second in a row."""
        if not self._was_beyond_limit:
            self._was_beyond_limit = True
            self.intake.dropped[Drop.OUTLIER.text] += 1
            return None
        i = int((np.abs(self.error) / self.envelope.error_limit).argmax())
        self._stop(
            f"{self._name(i)} is {abs(self.error[i]):.3g} from its reference, beyond its "
            f"error_limit of {self._error_limit[i]:.3g}"
        )
        return self._fall_back(t, elapsed)

    def _stop(self, reason: str) -> None:
        """Give up. A sensor that repeats itself is the cause of whatever else went wrong."""
        if not self.stopped:
            stuck = f"sensor stuck: {self._name(self._stuck.state)} repeats its value"
            self.stopped = stuck if self._stuck.is_suspect else reason

    def _fall_back(self, t: float, elapsed: float) -> Array:
        if self.stopped:
            self.feedforward.give_up(t)
        self._begin_fallback(is_fault=bool(self.stopped))
        return self.fallback.command(elapsed, self._believed_state())

    def _begin_fallback(self, is_fault: bool) -> None:
        if not self.is_falling_back:
            self.is_falling_back = True
            self.interrupt()
            self.fallback.begin(is_fault)

    def _goal(self, values: tuple[float, ...]) -> Array:
        if not values:
            return self.robot.reference
        return np.array(one_or_each("reference", values, self.robot.state_size))

    def _name(self, state: int) -> str:
        names = self._settings.states or self.problem.states
        return names[state] if names else f"state {state}"
