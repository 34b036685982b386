"""What the controller node does besides when it has a model: it follows a motion."""

import math
from collections.abc import Sequence

import numpy as np
from trajectory_msgs.msg import JointTrajectory

from ct_adapt.adaptation.inverse_model import InverseModel
from ct_adapt.arrays import Array
from ct_adapt.control.loop import ControlLoop
from ct_adapt.control.tracking.references import Reference, SetPoint, Sines, sines_of
from ct_adapt.control.tracking.tracker import Adaptation, Mode, Tracker
from ct_adapt.control.tracking.trajectory import Trajectory
from ct_adapt.errors import InputError
from ct_adapt.network.model import Network
from ct_adapt.nodes.base import ManagedNode
from ct_adapt.nodes.outputs import VectorOutput
from ct_adapt.nodes.tracking_messages import Exchange
from ct_adapt.scenarios.settings import ControllerNodeSettings
from ct_adapt.scenarios.wiring import needed_file
from ct_adapt.sls.linear import velocity_lag


class Tracking:
    """The tracker, between the controller's loop, its source of motion and the predictor."""

    def __init__(
        self,
        node: ManagedNode[ControllerNodeSettings],
        loop: ControlLoop,
        states: Sequence[str],
        commands: Sequence[str],
        state_timeout: float,
    ) -> None:
        self._node, self._loop, settings = node, loop, node.settings
        network = Network.load(needed_file("model", settings.model))
        model = InverseModel(network, loop.posterior.problem)
        self._joints = settings.trajectory_joints or tuple(commands)
        self.tracker = Tracker(loop, model, self._motion(model), settings)
        topics = ("~/sample", settings.adaptation_topic)
        self._exchange = Exchange(node, model.fingerprint, topics, self._on_adaptation)
        self._reference = VectorOutput(node, "~/reference", states)
        self._correction = VectorOutput(node, "~/correction", commands)
        self._t = math.inf  # of the latest sample under our command; infinite before the first
        self._timeout, self._refusal = state_timeout, ""

    def step(self, t: float, state: Array, fixed: Array, is_live: bool) -> Array | None:
        """Return the command for this state; unless `is_live`, it will not reach the robot."""
        motion = self.tracker.reference
        if isinstance(motion, SetPoint):
            motion.move(t, fixed)
        elif self._t == math.inf:
            self._start_motion(t, state)
        elif not 0 <= t - self._t <= self._timeout:
            self._resume_motion(t, state)
        if not is_live:
            self._t = math.inf
            return self.tracker.preview(t, state)
        command = self.tracker.step(t, state)
        if self.tracker.sample:
            self._t = t
        return command

    def publish(self, stamp_ns: int, has_command: bool) -> None:
        """Tell the predictor of this sample. In lock-step it must answer even an empty one."""
        sample = self.tracker.sample if has_command else None
        if sample or self._node.uses_sim_time:
            self._exchange.send(stamp_ns, *(sample[1:] if sample else ()))
        if has_command:
            self._reference.publish(stamp_ns, position=self.tracker.wanted)
            self._correction.publish(stamp_ns, effort=self.tracker.correction)

    def restart(self) -> None:
        """Start the motion afresh at the next sample."""
        self._t = math.inf

    def problems(self) -> list[str]:
        """Say why the feed-forward is not all that it could be."""
        tracker = self.tracker
        found = [self._exchange.problem, self._refusal]
        if tracker.mode is not Mode.ADAPTING and self._node.is_active:
            found.append(f"not adapting: {tracker.mode.value}")
        if not tracker.model.covers(tracker.wanted):
            found.append("the reference is outside the model's training range")
        return list(filter(None, found))

    def values(self) -> dict[str, object]:
        """Return the entries for /diagnostics."""
        tracker = self.tracker
        return {
            "feed-forward": tracker.mode.value,
            "delay": tracker.delay,
            "pauses": tracker.pauses,
        }

    def _motion(self, model: InverseModel) -> Reference:
        node, settings, problem = self._node, self._node.settings, self._loop.posterior.problem
        if settings.sine_amplitude:
            return sines_of(settings, settings.reference, problem)
        if not settings.trajectory_topic:
            return SetPoint(self._loop.reference, self._loop.angles.shorten)
        lag, joints = velocity_lag(problem), model.commands
        if not len(set(self._joints)) == len(self._joints) == joints:
            raise InputError(f"trajectory_joints must hold {joints} different names")
        subscription = node.create_subscription(
            JointTrajectory, settings.trajectory_topic, self._on_trajectory, 10
        )
        node.on_release.callback(node.destroy_subscription, subscription)
        blend = model.response * model.dt
        return Trajectory(self._loop.reference[:joints], model.top_speed, blend, lag)

    def _start_motion(self, t: float, state: Array) -> None:
        motion, joints = self.tracker.reference, len(self._joints)
        if isinstance(motion, Sines):
            motion.restart(t, self._loop.reference[:joints])
        elif isinstance(motion, Trajectory):
            motion.hold(state[:joints])  # if the loop refuses this state, the next one starts again

    def _resume_motion(self, t: float, state: Array) -> None:
        """After an outage or a jump of the clock, do not skip ahead."""
        motion = self.tracker.reference
        if isinstance(motion, Sines):
            motion.postpone(t - self._t)
            self._t = t
        else:
            self._refusal = "after a break in control, any trajectory was given up"
            self._node.get_logger().warning(self._refusal)
            self._start_motion(t, state)
            self._t = math.inf

    def _on_adaptation(self, stamp_ns: int, values: Array) -> None:
        shape = self.tracker.model.prior.shape
        if len(values) == 1 + math.prod(shape) and math.isfinite(values[0]):
            weights = values[1:].reshape(shape)
            self.tracker.offer(Adaptation(stamp_ns / 1e9, int(values[0]), weights))

    def _on_trajectory(self, message: JointTrajectory) -> None:
        try:
            self._follow(message)
            self._refusal = ""
        except InputError as error:
            self._refusal = f"the latest trajectory was refused: {error}"
            self._node.get_logger().warning(self._refusal)

    def _follow(self, message: JointTrajectory) -> None:
        motion, points, names = self.tracker.reference, message.points, list(message.joint_names)
        assert isinstance(motion, Trajectory)
        is_under_way = self._loop.is_under_way and not self._loop.stopped
        if self._t == math.inf or not (self._node.is_active and is_under_way):
            raise InputError("the controller is not commanding the robot")
        if not points:
            motion.stop(self._t)
            return
        if missing := [joint for joint in self._joints if names.count(joint) != 1]:
            raise InputError(f"it must name {' and '.join(missing)} once")
        if any(len(point.positions) != len(names) for point in points):
            raise InputError("each waypoint needs a position for each joint")
        columns, stamp = [names.index(joint) for joint in self._joints], message.header.stamp
        start = stamp.sec + stamp.nanosec / 1e9 or self._t
        times = [start + p.time_from_start.sec + p.time_from_start.nanosec / 1e9 for p in points]
        positions, velocities = np.array([point.positions for point in points])[:, columns], None
        if all(len(point.velocities) == len(names) for point in points):
            velocities = np.array([point.velocities for point in points])[:, columns]
        motion.follow(self._t, times, positions, velocities)
