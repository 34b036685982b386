"""The controller node: the control loop between a robot's topics."""

import math
import time
from importlib.util import find_spec
from typing import TYPE_CHECKING

from diagnostic_msgs.msg import DiagnosticStatus
from rclpy.qos import DurabilityPolicy, QoSProfile
from std_msgs.msg import String

from ct_adapt.control.derived_velocities import DerivedVelocities
from ct_adapt.control.loop import SAFE_RATE_ERROR
from ct_adapt.control.references.targets import TrajectoryOrTargets
from ct_adapt.control.references.topics import TopicGoal
from ct_adapt.errors import InputError
from ct_adapt.nodes import findings
from ct_adapt.nodes.base import ERROR, OK, WARN, Health, ManagedNode, key_values
from ct_adapt.nodes.commands import CommandOutput
from ct_adapt.nodes.inputs import SignalInputs
from ct_adapt.nodes.outputs import VectorOutput
from ct_adapt.nodes.state_timeout import StateTimeout
from ct_adapt.nodes.trajectories import JointInputs
from ct_adapt.scenarios.loops import wired_loop
from ct_adapt.scenarios.settings import ControllerNodeSettings
from ct_adapt.signals.align import Aligner, Sample
from ct_adapt.signals.messages import Reading

if TYPE_CHECKING:
    from ct_adapt.nodes.predictor_link import PredictorLink
    from ct_adapt.nodes.trajectory_action import TrajectoryAction

LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
# The last fallback is repeated, because a driver that reads best-effort may miss any one message.
LAST_COMMANDS = 8
LAST_PERIOD, LONGEST_STOP = 0.02, 2.0  # s, at most


class ControllerNode(ManagedNode[ControllerNodeSettings]):
    """Commands the robot while active; while inactive it only shows what it would send."""

    _action: "TrajectoryAction | None" = None

    def configure(self) -> None:
        """Build the loop, and create the topics."""
        self._loop, signals, states, names = wired_loop(self.settings)
        loop = self._loop
        self._velocities = DerivedVelocities(loop) if signals != states else None
        self._predictor = self._predictor_link(names)
        self._commands = CommandOutput(self, names, loop.problem)
        self._intended = VectorOutput(self, "~/intended_command", names)
        self._reference = VectorOutput(self, "~/reference", states)
        self._error = VectorOutput(self, "~/error", states)
        self._promised = VectorOutput(self, "~/promised", loop.promised.labels)
        self._verdicts = self.add_publisher(String, "~/monitor", LATCHED)
        self._aligner = Aligner(signals, max_age=loop.timeout)
        max_age = math.inf if self.uses_sim_time else loop.timeout
        self.inputs = SignalInputs(self, signals, self._on_state, self._aligner, max_age)
        self._subscribe_to_motion(names)
        self._timeout = StateTimeout(self, loop.timeout)
        self._is_stale, self._sent_at, self._fallback_due = True, 0.0, 0.0
        self._verdict, self._told_problems = "", list[str]()
        statement, summary = findings.certificate(loop)
        certificate = DiagnosticStatus(
            name=self.get_fully_qualified_name(), message=statement, values=key_values(summary)
        )
        self.add_publisher(DiagnosticStatus, "~/certificate", LATCHED).publish(certificate)
        self.add_trigger("~/reset_monitor", self._reset_monitor)

    def activate(self) -> None:
        """Take command. With `autostart` the first state may be still to come."""
        self._loop.check_ready()
        if self._is_stale and not self.settings.autostart:
            causes = "; ".join(self.inputs.problems()) or "none has come lately"
            raise InputError(f"cannot activate the controller without a state: {causes}")
        if obstacle := self._commands.rival() or self._wrong_rate():
            raise InputError(f"cannot activate the controller: {obstacle}")
        self._loop.engage()
        self._sent_at = time.monotonic()

    def deactivate(self) -> None:
        """Bring the robot to rest, and leave it under the fallback."""
        if self._action:
            self._action.abort("the controller was deactivated")
        period, repeats = min(self._loop.problem.dt, LAST_PERIOD), 0
        end = time.monotonic() + LONGEST_STOP
        while repeats < LAST_COMMANDS and self._send_fallback():
            repeats += self._loop.fallback.is_settled
            if time.monotonic() > end:
                self._loop.fallback.settle()
            time.sleep(period)
        self._commands.wait_until_delivered()

    def retune(self, settings: ControllerNodeSettings) -> None:
        """Ease to another fixed reference."""
        self._loop.set_reference(settings.reference)

    def housekeep(self) -> bool:
        """Keep the inputs connected, and tell of each change in the verdict."""
        is_connected = self.inputs.connect()
        if self._motion_inputs:
            self._motion_inputs.connect()
        self._abort_a_stranded_goal()
        self._commands.listen_for_rivals()
        objection, problems = self._objection(), self._problems()
        verdict = f"not certified: {objection}" if objection else "certified"
        if (verdict, problems) != (self._verdict, self._told_problems):
            if verdict != self._verdict:
                self._verdicts.publish(String(data=verdict))
                if self.is_active and self._loop.stopped:
                    advice = "Sending the fallback; reactivate to resume."
                    self.get_logger().error(f"{self._loop.stopped}. {advice}")
            self._verdict, self._told_problems = verdict, problems
            self.publish_diagnostics()
        return is_connected

    def poll(self, now: float) -> float:
        """Send the fallback once per period for as long as states stay away."""
        if self.is_configured and not self._is_stale:
            self._is_stale = self._timeout.time_left(now) <= 0
        idle = super().poll(now)
        if not self.is_active:
            return idle
        if self._action:
            self._action.poll()
        dt = self._loop.problem.dt
        if not self._is_stale:
            return min(idle, self._timeout.time_left(now), dt / 2)  # a signal does not end the wait
        if now >= self._fallback_due:
            self._fallback_due = now + dt
            self._send_fallback()
        return min(idle, self._fallback_due - now)

    def health(self) -> Health:
        """Report the certificate, the monitor's verdict and why the fallback is out."""
        loop = self._loop
        is_falling_back = self.is_active and loop.is_falling_back
        values: dict[str, object] = {"safe command": is_falling_back}
        values |= findings.monitored(loop, is_doubted=self._verdict != "certified")
        dropped, problems = loop.intake.dropped, self._told_problems
        if self._predictor:
            values |= self._predictor.values()
            dropped = dropped + self._predictor.feedforward.dropped
        parts = [self._verdict, *problems, *self.inputs.problems()]
        level = OK if self._verdict == "certified" and not problems else WARN
        if is_falling_back:
            level, parts = ERROR, [*parts, "sending the fallback"]
        message = "; ".join(filter(None, parts))
        return Health(level, message, self.inputs.health("", values, dropped).values)

    @property
    def owes_answers(self) -> bool:
        """Whether a goal's client waits for its result."""
        return bool(self._action and self._action.owes_result)

    def destroy_node(self) -> None:
        """Close the action too."""
        if self._action:
            self._action.destroy()
        super().destroy_node()

    def _predictor_link(self, commands: tuple[str, ...]) -> "PredictorLink | None":
        """Only a controller that adapts pays for importing what that needs."""
        if not (self.settings.model or self.settings.control_rate):
            return None
        from ct_adapt.nodes.predictor_link import PredictorLink

        return PredictorLink(self, self._loop.adaptive, commands)

    def _subscribe_to_motion(self, commands: tuple[str, ...]) -> None:
        motion, settings = self._loop.motion, self.settings
        self._motion_inputs: SignalInputs | JointInputs | None = None
        self._was_commanding = False
        if isinstance(motion, TopicGoal):
            signals = [signal for signal in settings.references if signal]
            self._motion_inputs = SignalInputs(self, signals, self._on_reference, is_periodic=False)
        elif isinstance(motion, TrajectoryOrTargets):
            self._motion_inputs = JointInputs(self, motion, commands, self._is_commanding)
            if not find_spec("control_msgs"):
                self.get_logger().info("no follow_joint_trajectory action: control_msgs is absent")
                return
            from ct_adapt.nodes.trajectory_action import TrajectoryAction

            self._action = self._action or TrajectoryAction(self)
            self._action.attach(self._motion_inputs, self._loop)

    def _is_commanding(self) -> bool:
        return self.is_active and self._loop.is_in_command

    def _abort_a_stranded_goal(self) -> None:
        """A fallback that outlasts one round of chores ends the goal. The loop bridges less."""
        was_commanding, self._was_commanding = self._was_commanding, self._is_commanding()
        if self._action and not (was_commanding or self._was_commanding):
            self._action.abort(f"the fallback is out: {self._objection()}")

    def _on_reference(self, reading: Reading) -> None:
        assert isinstance(self._loop.motion, TopicGoal)
        if math.isfinite(sum(reading.values)):
            self._loop.motion.hear(reading.signals, reading.values)
        else:
            self.inputs.dropped["reference not finite"] += 1

    def _on_state(self, reading: Reading) -> None:
        samples = self._aligner.push(reading)
        # Of samples released together, only the newest is worth a command.
        was_sent = bool(samples) and self._command(samples[-1])
        if self._predictor:
            self._predictor.publish(samples[-1].stamp_ns if was_sent else reading.stamp_ns)
        if not was_sent:
            self.acknowledge(reading.stamp_ns)

    def _command(self, sample: Sample) -> bool:
        """Answer a state, and return True if a command went to the robot."""
        loop, stamp_ns, state = self._loop, sample.stamp_ns, sample.values
        if self._velocities:
            state = self._velocities.state(stamp_ns / 1e9, state)
        command = (loop.decide if self.is_active else loop.preview)(stamp_ns / 1e9, state)
        if command is None:
            return False
        if self.is_active:
            self._commands.send(stamp_ns, command)
            if not self.uses_sim_time:
                time.sleep(1e-5)  # lets a driver that waits for this core go before our bookkeeping
        loop.observe()
        self._intended.publish(stamp_ns, effort=command)
        self._reference.publish(stamp_ns, position=loop.reference)
        self._error.publish(stamp_ns, position=loop.robot.difference(state, loop.reference))
        if self._is_commanding():
            self._promised.publish(stamp_ns, position=loop.promised.values)
            if self._action:
                self._action.observe(stamp_ns, state, loop.reference)
        self._sent_at, self._is_stale = self._timeout.restart(stamp_ns), False
        return self.is_active

    def _send_fallback(self) -> bool:
        """Send the fallback with no new state; return False if there is none to send."""
        now = time.monotonic()
        command = self._loop.without_state(min(now - self._sent_at, self._loop.timeout))
        if command is None:
            return False
        stamp_ns, self._sent_at = self._timeout.present_stamp_ns(), now
        self._commands.send(stamp_ns, command)
        self._intended.publish(stamp_ns, effort=command)
        return True

    def _wrong_rate(self) -> str | None:
        """Name the `control_rate` to set, if the states come at one that gets only the fallback."""
        intake = self._loop.intake
        if not self.settings.control_rate or intake.rate_error <= SAFE_RATE_ERROR:
            return None
        rate = 1 / (intake.period * self.settings.decimation)
        return f"{self._loop.rate_objection}: set control_rate to about {rate:.0f}"

    def _objection(self) -> str | None:
        if self.is_active and self._loop.stopped:
            return self._loop.stopped
        if self._is_stale:
            return "stale input"
        if obstacle := self._commands.rival() or self._wrong_rate():
            return obstacle
        return self._loop.objection if self.is_active else self._loop.rate_objection or "inactive"

    def _problems(self) -> list[str]:
        found = [self._loop.motion.problem]
        if isinstance(self._motion_inputs, SignalInputs):
            found += self._motion_inputs.problems()
        if self._predictor:
            found += self._predictor.problems(self._loop.reference)
        return list(filter(None, found))

    def _reset_monitor(self) -> str:
        self._loop.interrupt("the monitor was reset")
        self._loop.monitor.reset()
        self._loop.promised.reset()
        return "a new test has begun"
