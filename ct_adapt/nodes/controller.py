"""The controller node: the control loop between a robot's topics."""

import math
import time
from typing import TYPE_CHECKING

import numpy as np
from diagnostic_msgs.msg import DiagnosticStatus
from rclpy.qos import DurabilityPolicy, QoSProfile
from std_msgs.msg import String

from ct_adapt.arrays import Array
from ct_adapt.control.loop import SAFE_RATE_ERROR, ControlLoop
from ct_adapt.errors import InputError
from ct_adapt.nodes.base import ERROR, OK, WARN, Health, ManagedNode, key_values
from ct_adapt.nodes.commands import CommandOutput, command_names
from ct_adapt.nodes.inputs import SignalInputs
from ct_adapt.nodes.outputs import VectorOutput
from ct_adapt.scenarios.settings import ControllerNodeSettings
from ct_adapt.scenarios.wiring import chosen_signals, needed_file
from ct_adapt.signals.align import Aligner, Sample
from ct_adapt.signals.messages import Reading
from ct_adapt.sls.monitor import MISSED
from ct_adapt.sls.posterior import Posterior
from ct_adapt.sls.statement import rounded_up

if TYPE_CHECKING:
    from ct_adapt.nodes.tracking import Tracking

LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
# Wall time for a simulated clock that stops with the states. It outlasts the pause in which a plant
# in lock-step waits for a dead node.
STOPPED_CLOCK_TIMEOUT = 6.0  # s


class ControllerNode(ManagedNode[ControllerNodeSettings]):
    """Commands the robot while active; while inactive it only shows what it would send."""

    def configure(self) -> None:
        """Load and verify the posterior, and create the topics."""
        settings = self.settings
        posterior = Posterior.load(needed_file("posterior", settings.posterior))
        problem = posterior.problem
        state_count, command_count = problem.B.shape
        states = chosen_signals("states", settings.states, problem.states, state_count)
        self._loop = ControlLoop(posterior, settings)
        self._dt = problem.dt
        self._timeout = settings.state_timeout or max(3 * problem.dt, 0.1)
        if self._timeout <= problem.dt:
            raise InputError(f"state_timeout must be above the certified dt of {problem.dt:g} s")
        names = command_names(settings, command_count)
        self._commands = CommandOutput(self, names)
        self._intended = VectorOutput(self, "~/intended_command", names)
        self._error = VectorOutput(self, "~/error", states)
        self._verdicts = self.add_publisher(String, "~/monitor", LATCHED)
        self._tracking = self._tracking_if_wanted(states, names)
        self._aligner = Aligner(states, max_age=self._timeout)
        max_age = math.inf if self.uses_sim_time else self._timeout
        self.inputs = SignalInputs(self, states, self._on_state, self._aligner, max_age)
        self._follow_references(state_count)
        self._stamp_ns = self._heard_ns = 0
        self._heard_at, self._safe_due = time.monotonic(), 0.0
        self._is_stale, self._verdict = True, ""
        self._tracking_problems: list[str] = []
        certificate = DiagnosticStatus(
            name=self.get_fully_qualified_name(),
            message=f"mean cost per episode at most {rounded_up(posterior.running_bound):g}",
            values=key_values(posterior.summary()),
        )
        self.add_publisher(DiagnosticStatus, "~/certificate", LATCHED).publish(certificate)
        self.add_trigger("~/reset_monitor", self._reset_monitor)

    def activate(self) -> None:
        """Take command, which needs limits and a safe command."""
        needed = ("command_min", "command_max", "safe_command")
        if missing := [name for name in needed if not getattr(self.settings, name)]:
            raise InputError(f"cannot activate the controller without {' and '.join(missing)}")
        self._loop.engage()
        if self._tracking:
            self._tracking.restart()

    def deactivate(self) -> None:
        """Leave the robot under the safe command."""
        self._send_safe_command()
        self._commands.wait_until_delivered()

    def retune(self, settings: ControllerNodeSettings) -> None:
        """Take on another fixed reference."""
        self._loop.set_reference(settings.reference)
        if self._tracking:
            self._tracking.restart()

    def housekeep(self) -> bool:
        """Keep the inputs connected, and tell of each change in the verdict."""
        is_connected = self.inputs.connect()
        if self._references:
            self._references.connect()
        objection, earlier_problems = self._objection(), self._tracking_problems
        self._tracking_problems = self._tracking.problems() if self._tracking else []
        verdict = f"not certified: {objection}" if objection else "certified"
        if verdict != self._verdict:
            self._verdict = verdict
            self._verdicts.publish(String(data=verdict))
            self.publish_diagnostics()
        elif self._tracking_problems != earlier_problems:
            self.publish_diagnostics()
        return is_connected

    def poll(self, now: float) -> float:
        """Send the safe command once per period for as long as states stay away."""
        if self.is_configured and not self._is_stale:
            self._is_stale = self._time_left(now) <= 0
            if self._is_stale:  # the robot will not hold the latest command
                self._loop.interrupt(MISSED)
        idle = super().poll(now)
        if not self.is_active:
            return idle
        if not self._is_stale:
            return min(idle, self._time_left(now), self._dt / 2)  # a signal does not end the wait
        if now >= self._safe_due:
            self._safe_due = now + self._dt
            self._send_safe_command()
        return min(idle, self._safe_due - now)

    def health(self) -> Health:
        """Report the certificate, the monitor's verdict and why the safe command is out."""
        loop, status = self._loop, self._loop.monitor.status
        is_safe = self.is_active and bool(
            self._is_stale or loop.stopped or loop.rate_error > SAFE_RATE_ERROR or self._is_unguided
        )
        values: dict[str, object] = {
            "safe command": is_safe,
            "running bound": loop.posterior.running_bound,
            "mean cost": status.mean_cost,
            "shift estimate": status.shift_estimate,
            "episodes": status.episodes,
            "gaps": loop.gaps,
            "saturated samples": loop.saturated_samples,
        }
        dropped, problems = loop.dropped, self._tracking_problems
        if self._tracking:
            values |= self._tracking.values()
            dropped = dropped + self._tracking.tracker.dropped
        inputs = self.inputs.health("", values, dropped)
        message = "; ".join(filter(None, [self._verdict, *problems, *self.inputs.problems()]))
        level = ERROR if is_safe else OK if self._verdict == "certified" and not problems else WARN
        return Health(level, message + "; sending the safe command" * is_safe, inputs.values)

    def _tracking_if_wanted(
        self, states: tuple[str, ...], commands: tuple[str, ...]
    ) -> "Tracking | None":
        """Only a controller with a model pays for importing tracking."""
        if self.settings.model:
            from ct_adapt.nodes.tracking import Tracking

            return Tracking(self, self._loop, states, commands, self._timeout)
        if self.settings.sine_amplitude or self.settings.trajectory_topic:
            raise InputError("to follow a motion, the controller needs a model: set `model`")
        return None

    def _follow_references(self, count: int) -> None:
        """References are held for ever, since a set point may be published only once."""
        self._reference_signals = self.settings.references
        self._heard_references: dict[str, float] = {}
        self._references = None
        if self._reference_signals:
            chosen_signals("references", self._reference_signals, (), count)
            signals = [signal for signal in self._reference_signals if signal]
            self._references = SignalInputs(self, signals, self._on_reference, is_periodic=False)

    @property
    def _is_unguided(self) -> bool:
        return any(s and s not in self._heard_references for s in self._reference_signals)

    def _on_reference(self, reading: Reading) -> None:
        if math.isfinite(sum(reading.values)):
            self._heard_references.update(zip(reading.signals, reading.values, strict=True))
        else:
            self.inputs.dropped["reference not finite"] += 1

    def _reference(self) -> Array:
        if not self._reference_signals:
            return self._loop.reference
        pairs = zip(self._reference_signals, self._loop.reference.tolist(), strict=True)
        return np.array([self._heard_references.get(signal, fixed) for signal, fixed in pairs])

    def _on_state(self, reading: Reading) -> None:
        samples = self._aligner.push(reading)
        # Of samples released together, only the newest is worth a command.
        was_sent = bool(samples) and self._command(samples[-1])
        if self._tracking:
            self._tracking.publish(samples[-1].stamp_ns if was_sent else reading.stamp_ns, was_sent)
        if not was_sent:
            self.acknowledge(reading.stamp_ns)

    def _command(self, sample: Sample) -> bool:
        """Answer a state, and say whether a command went to the robot."""
        loop, reference = self._loop, self._reference()
        t, is_live = sample.stamp_ns / 1e9, self.is_active and not self._is_unguided
        if self._tracking:
            command = self._tracking.step(t, sample.values, reference, is_live)
            reference = self._tracking.tracker.wanted
        else:
            command = (loop.decide if is_live else loop.preview)(t, sample.values, reference)
        if command is None:
            return False
        if self._is_unguided:
            command = loop.safe_command
        if self.is_active:
            self._commands.send(sample.stamp_ns, command)
            if not self.uses_sim_time:
                time.sleep(1e-5)  # lets a driver that waits for this core go before our bookkeeping
        loop.observe()
        self._intended.publish(sample.stamp_ns, effort=command)
        self._error.publish(sample.stamp_ns, position=sample.values - reference)
        self._stamp_ns, self._heard_ns = sample.stamp_ns, self.now_ns()
        self._heard_at, self._is_stale = time.monotonic(), False
        return self.is_active

    def _time_left(self, now: float) -> float:
        """Return the wall time, in seconds, until the last state is stale."""
        simulated_ns = self.now_ns() if self.uses_sim_time else 0
        if not simulated_ns:  # a clock that nobody publishes reads zero too
            return self._heard_at + self._timeout - now
        self._heard_ns = self._heard_ns or simulated_ns
        if (simulated_ns - self._heard_ns) / 1e9 > self._timeout:
            return 0.0
        return self._heard_at + max(self._timeout, STOPPED_CLOCK_TIMEOUT) - now

    def _send_safe_command(self) -> None:
        # Stamped on the states' clock, since a robot may drop a command that seems old. The odd
        # nanosecond keeps a plant in lock-step from taking it for the answer to a new state.
        elapsed_ns = max(self.now_ns() - self._heard_ns, 0) + 1
        stamp_ns = self._stamp_ns + elapsed_ns if self._stamp_ns else 0
        self._commands.send(stamp_ns, self._loop.safe_command)
        self._intended.publish(stamp_ns, effort=self._loop.safe_command)

    def _objection(self) -> str | None:
        if self._is_stale:
            return "stale input"
        if self._is_unguided:
            return "no reference yet"
        return self._loop.objection or (None if self.is_active else "inactive")

    def _reset_monitor(self) -> str:
        self._loop.interrupt("the monitor was reset")
        self._loop.monitor.reset()
        return "a new test has begun"
