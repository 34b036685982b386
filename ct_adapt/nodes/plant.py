"""The plant node: a simulated system behind its sensors' and actuators' faults."""

import math

import numpy as np
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import JointState

from ct_adapt.arrays import Array
from ct_adapt.errors import InputError
from ct_adapt.nodes.base import ERROR, OK, WARN, Health, ManagedNode
from ct_adapt.nodes.outputs import VectorOutput
from ct_adapt.nodes.pacing import ClockOutput, Followers
from ct_adapt.plants.faults import FaultyPlant
from ct_adapt.plants.passive import full_command
from ct_adapt.scenarios.settings import PlantNodeSettings, make_plant

# A stamp of zero means "not stamped", so simulated time starts later.
SIMULATED_START_NS = 10**9


class PlantNode(ManagedNode[PlantNodeSettings]):
    """Publishes `state` and applies `command`, on wall time or in lock-step."""

    def configure(self) -> None:
        """Build the plant and its topics."""
        plant = make_plant(self.settings)
        self.on_release.callback(plant.close)
        self._plant = FaultyPlant(plant, self.settings)
        self._state = VectorOutput(self, "state", plant.names)
        self._applied = VectorOutput(self, "~/applied_command", plant.command_names)
        self._clock_output = ClockOutput(self) if self.settings.lock_step else None
        self._followers = Followers(self, self.settings.wait_for)
        # On wall time a lost command must not hold up the newer ones.
        qos = 10 if self.settings.lock_step else qos_profile_sensor_data
        subscription = self.create_subscription(JointState, "command", self._on_command, qos)
        self.on_release.callback(self.destroy_subscription, subscription)
        self._command: Array | None = None
        self._samples = self._refused_commands = self._timeouts = self._stamp_ns = 0
        self._due = self._published_at = -math.inf

    def retune(self, settings: PlantNodeSettings) -> None:
        """Change the running plant."""
        self._plant.plant.retune(settings)
        self._plant.settings = settings

    def poll(self, now: float) -> float:
        """Take a step when its time has come and, in lock-step, when all have answered."""
        idle = super().poll(now)
        settings = self.settings
        if not (self.is_active and self._followers.are_ready(now)):
            return idle
        is_awaited = settings.lock_step and not self._plant.is_lost
        if is_awaited and not self._followers.have_answered(self._stamp_ns):
            if now - self._published_at < settings.answer_timeout:
                return idle
            self._followers.leave_behind(self._stamp_ns)
        if now >= self._due:
            self._step()
            period = settings.dt
            if settings.lock_step:
                period = period / settings.real_time_factor if settings.real_time_factor else 0.0
            # After a stall, do not rush: the controller needs its time to answer each sample.
            self._due = (
                max(self._due + period, now + period / 2) if self._samples > 1 else now + period
            )
            self._published_at = now
        return min(idle, self._due - now)

    def health(self) -> Health:
        """Report the plant's time, and what it waits for."""
        elapsed = max(self._samples - 1, 0) * self.settings.dt
        values = {
            "time": elapsed,
            "refused commands": self._refused_commands,
            "command timeouts": self._timeouts,
        }
        if self._plant.timed_out:
            return Health(ERROR, "command timeout: applying zero", values)
        if self._followers.absent:
            return Health(WARN, "no answer from " + ", ".join(self._followers.absent), values)
        return Health(OK, f"t = {elapsed:.0f} s", values)

    def _step(self) -> None:
        settings = self.settings
        if self._samples == 0:
            self._stamp_ns = SIMULATED_START_NS if settings.lock_step else self.now_ns()
        elif 0 < settings.duration < (self._samples - 1e-6) * settings.dt:
            self.is_finished = True
            return
        else:
            had_timed_out = self._plant.timed_out
            self._plant.advance(self._command)
            self._timeouts += self._plant.timed_out and not had_timed_out
            kind = self._plant.plant.command_kind
            self._applied.publish(self._stamp_ns, **{kind: self._plant.applied})
            self._command = None
            self._stamp_ns += round(settings.dt * 1e9)
        position, velocity = self._plant.measure()
        if not np.abs(position).max(initial=0.0) < 1e100:
            raise InputError(f"the plant has diverged, after {self._samples} samples")
        if self._clock_output:
            self._clock_output.publish(self._stamp_ns)
        if not self._plant.is_lost:
            self._state.publish(self._stamp_ns, position=position, velocity=velocity)
        self._samples += 1

    def _on_command(self, message: JointState) -> None:
        """Take the commands by name, from the field of their kind, or else from `effort`."""
        plant = self._plant.plant
        values = getattr(message, plant.command_kind) or message.effort
        try:
            command = full_command(plant, message.name, values)
        except InputError:
            command = None
        if command is not None and (np.abs(command) < 1e9).all():
            self._command = command
        else:
            self._refused_commands += 1
        self._followers.hear(message.header)
