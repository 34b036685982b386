"""Robots that a test plays to a real controller node, on a clock of its own."""

import numpy as np
from rosgraph_msgs.msg import Clock
from std_msgs.msg import Float64MultiArray

from ct_adapt.scenarios.paths import config_folder
from rigs import bodies

SAFE, LIMIT = 0.123, 5.0
LTI = {
    "posterior": str(config_folder() / "lti.npz"),
    "states": ["state/x0/position", "state/x1/position"],
    "command_min": [-LIMIT],
    "command_max": [LIMIT],
    "safe_command": [SAFE],
}
PENDULUM_FILES = {
    kind: str(config_folder() / f"pendulum_{kind}.npz") for kind in ("model", "posterior")
}
PENDULUM = {
    **PENDULUM_FILES,
    "robot_type": "effort_joints",
    "command_names": ["pivot"],
    "command_min": [-25.0],
    "command_max": [25.0],
}


class Robot:
    """Starts a controller, publishes states and the clock to it, and reads its commands."""

    settings, dt = LTI, 0.1
    lead = 0.002  # s of wall time by which the clock comes before a state

    def __init__(self, ros, name="controller", **changes):
        self.ros, self.t = ros, 100.0
        settings = {**self.settings, "use_sim_time": True, "lock_step": True, **changes}
        self.process = ros.start("controller", name, **settings)
        self.commands = ros.listen("command", Float64MultiArray, wait="command_type" not in changes)
        self.intended = ros.listen(f"{name}/intended_command")
        self.state, self.clock = ros.publisher("state"), ros.publisher("clock", Clock)

    def message(self, x):
        return self.ros.joints(self.t, ["x0", "x1"], position=x)

    def tick(self, seconds):
        self.t += seconds
        self.clock.publish(Clock(clock=self.ros.joints(self.t, []).header.stamp))

    def send(self, x, dt=None):
        self.tick(self.dt if dt is None else dt)
        self.ros.spin(self.lead)
        message = self.message(x)
        self.state.publish(message)
        return message.header.stamp

    def step(self, x, dt=None):
        """Return the command that answers this state."""
        stamp = self.send(x, dt)
        self.intended.clear()
        self.ros.wait(lambda: any(m.header.stamp == stamp for m in self.intended))
        return next(m.effort[0] for m in self.intended if m.header.stamp == stamp)

    def wait_for(self, value):
        self.ros.wait(lambda: self.commands and self.commands[-1].data[0] == value)


class Pendulum(Robot):
    """A heavy pendulum that answers each of the controller's commands with its next state."""

    settings, dt, lead = PENDULUM, 0.01, 0.0

    def __init__(self, ros, start=0.0, **changes):
        super().__init__(ros, **changes)
        self.body, self.is_held = bodies.Pendulum(start, 0.0), False
        self._random = np.random.default_rng(0)

    @property
    def position(self):
        return self.body.state[0]

    def message(self, x):
        return self.ros.joints(self.t, ["pivot"], position=x[:1], velocity=x[1:])

    def run(self, seconds, sensor=lambda state: state):
        for _ in range(round(seconds / self.dt)):
            command = self.step(sensor(self._random.normal(self.body.state, 1e-4)))
            if not self.is_held:
                self.body.advance(np.array([command]), self.dt)

    def skip(self, seconds):
        """Move the clock on or back, and send states until the controller believes it."""
        self.t += seconds
        for _ in range(12):
            self.send(self._random.normal(self.body.state, 1e-4))
            self.ros.spin(0.02)
