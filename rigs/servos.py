"""Robots that close their own loop, the motions that they follow, and runs of both.

The robots share no code with the package. Each takes an array of commands, which may be one axis
of several robots: that is how a peer's gains are tuned.
"""

import math
from collections import deque
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.interpolate import BPoly

from ct_adapt.control.settings import ControlSettings
from ct_adapt.trial import servo_peers

STEP = 0.005  # s
COUNT = 2 * math.pi / 4096  # rad
KNOT = 0.1  # s between a trajectory's waypoints
SETTLING = 10.0  # s


class HobbyServo:
    """A motor under proportional control, which turns a pendulum against dry friction.

    Torques are in radians of the servo's error. `wall` stops it from above.
    """

    robot_type, wall = "position_joints", math.inf

    def __init__(self, lag=0.07, inertia=0.002, weight=0.04, friction=0.01, count=COUNT):
        self.lag, self.inertia, self.weight, self.friction = lag, inertia, weight, friction
        self.count, self.state, self.speed = count, np.zeros(1), np.zeros(1)

    def measure(self):
        return np.round(self.state / self.count) * self.count

    def advance(self, command, dt):
        steps = math.ceil(dt / STEP - 1e-9)
        for _ in range(steps):
            self._step(command, dt / steps)

    def _step(self, command, h):
        load = self._load()
        momentum = self.inertia * self.speed + h * (self._torque(command) - load)
        loss = h * (self.friction + 0.2 * np.abs(load))
        momentum -= np.clip(momentum, -loss, loss)
        self.speed = momentum / (self.inertia + h * self.lag)
        self.state = np.minimum(self.state + h * self.speed, self.wall)
        self.speed *= self.state < self.wall

    def _load(self):
        return self.weight * np.sin(self.state)

    def _torque(self, command):
        return np.clip(command - self.state, -0.5, 0.5)


class HobbyArm(HobbyServo):
    """Such servos in a row, with parallel axes: each carries the links beyond it."""

    def __init__(self, joints=3, **changes):
        super().__init__(**changes)
        self.state, self.speed = np.zeros((2, joints))

    def _load(self):
        moments = self.weight * np.sin(np.cumsum(self.state, axis=-1))
        return np.cumsum(moments[..., ::-1], axis=-1)[..., ::-1] / 2


class SpeedServo(HobbyServo):
    """Such a servo in its velocity mode, where it follows the integral of its commands."""

    robot_type, _goal = "velocity_joints", 0.0

    def _step(self, command, h):
        self._goal = self.state + np.clip(self._goal + h * command - self.state, -0.3, 0.3)
        super()._step(self._goal + self.lag * command, h)


class StiffDrive(HobbyServo):
    """An industrial drive that takes velocities, and follows them at 60 rad/s. It has 19 bits."""

    robot_type = "velocity_joints"

    def __init__(self, lag=1 / 60):
        super().__init__(lag, count=2 * math.pi / 2**19)

    def _step(self, command, h):
        change = (self._speed_for(command, h) - self.speed) * -math.expm1(-h / self.lag)
        self.state = np.minimum(self.state + h * (self.speed + change / 2), self.wall)
        self.speed = (self.speed + change) * (self.state < self.wall)

    def _speed_for(self, command, h):
        return command


class StiffPositionDrive(StiffDrive):
    """The same under a position loop, with the command's rate fed forward."""

    robot_type, _last = "position_joints", 0.0

    def advance(self, command, dt):
        self._rate, self._goal, self._last = (command - self._last) / dt, self._last, command
        super().advance(command, dt)

    def _speed_for(self, command, h):
        goal, self._goal = self._goal, self._goal + h * self._rate
        return self._rate + (goal - self.state) / (4 * self.lag)


class Ground(NamedTuple):
    """Of the wheels: their lag in s, gain, and deadband in m/s. And the gain of the yaw rate."""

    lag: float
    gain: float
    deadband: float
    yaw_gain: float


ASPHALT, GRASS = Ground(0.2, 0.95, 0.03, 0.75), Ground(0.3, 0.8, 0.06, 0.5)


class SkidSteer:
    """A base whose sides lag and slip. Commands and states are (..., 2): speed and yaw rate.

    grip: for each side, 0 if it spins in the air. Odometry does not notice that, but a gyro does.
    """

    robot_type, HALF_TRACK = "base", 0.25

    def __init__(self, ground=ASPHALT, noise=(0.005, 0.01), seed=0):
        self.ground, self.noise, self.grip, self.is_held = ground, noise, np.ones(2), False
        self.state, self._sides = np.zeros(2), np.zeros(2)
        self._random = np.random.default_rng(seed)

    def measure(self):
        return self.state + self._random.normal(0, self.noise)

    def advance(self, command, dt):
        ground, turn = self.ground, np.array([-self.HALF_TRACK, self.HALF_TRACK])
        wanted = command[..., :1] + command[..., 1:] * turn
        wanted -= np.clip(wanted, -ground.deadband, ground.deadband)
        gain, lag = np.where(self.grip, ground.gain, 1.0), np.where(self.grip, ground.lag, 0.05)
        self._sides = self._sides - (gain * wanted - self._sides) * np.expm1(-dt / lag)
        self._sides *= not self.is_held
        yaw_rate = ground.yaw_gain * (self._sides * self.grip) @ turn / (turn @ turn)
        self.state = np.stack([self._sides.mean(axis=-1), yaw_rate], axis=-1)


def sines(seed, seconds, axes=1):
    """Return a spline through three sines for each axis, of 0.1 to 0.8 Hz, faded in."""
    random, t = np.random.default_rng(seed), np.arange(0, seconds + 1, KNOT)[:, None, None]
    rates = 2 * math.pi * random.uniform([0.1, 0.25, 0.5], [0.2, 0.4, 0.8], (axes, 3))
    phases = random.uniform(0, 2 * math.pi, (axes, 3))

    def at(t):
        fade = np.clip(t / 2, 0, 1)
        waves = [0.5, 0.25, 0.1] * np.sin(rates * t + phases)
        return (fade**3 * (10 - 15 * fade + 6 * fade**2) * waves).sum(axis=-1)

    before, now, after = (at(t + shift) for shift in (-1e-4, 0, 1e-4))
    rows = [now, (after - before) / 2e-4, (after - 2 * now + before) / 1e-8]
    return BPoly.from_derivatives(t.ravel(), np.stack(rows, axis=1))


def moves(seed, seconds, axes=1, duration=1.5):
    """Return a spline of quintic moves between random poses, with 0.5 s of rest before each."""
    count = math.ceil((seconds + 1) / (duration + 0.5))
    poses = np.random.default_rng(seed).uniform(-1.1, 1.1, (count + 1, axes))
    poses[0] = 0.0
    times = np.cumsum([0.0, *[0.5, duration] * count])
    rows = np.repeat(poses, 2, axis=0)[:-1, None] * np.array([1, 0, 0])[:, None]
    return BPoly.from_derivatives(times, rows)


def twists(seed, seconds):
    """Return a planner's speeds: every 1 to 3 s new ones, reached at 1 m/s² and 2 rad/s²."""
    random, rows, due = np.random.default_rng(seed), [np.zeros(2)], 0.5
    for t in np.arange(0, seconds + 1, 0.05):
        if t >= due:
            goal, due = random.uniform([0.1, -0.9], [0.8, 0.9]), t + random.uniform(1, 3)
        step = goal - rows[-1] if t >= 0.5 else 0.0
        rows.append(rows[-1] + np.clip(step, [-0.05, -0.1], [0.05, 0.1]))
    return _held(np.array(rows), 20)


def curves(seed, seconds):
    """Return a planner's speeds that change smoothly, about 0.45 m/s, in messages at 20 Hz."""
    times = np.arange(0, seconds + 1, 0.05)
    rows = sines(seed, seconds + 1, 2)(times) * [0.4, 1.0] + np.outer(
        np.minimum(times, 1), [0.45, 0]
    )
    return _held(rows, 20)


def _held(rows, rate):
    return lambda t: rows[(np.asarray(t) * rate + 1e-6).astype(int)]


def from_leader_arm(motion, seconds, rate):
    """Return the motion as an encoder reads it, in messages at this rate."""
    return _held(np.round(motion(np.arange(0, seconds + 0.5, 1 / rate)) / COUNT) * COUNT, rate)


DECLARED = {
    "position_joints": {"command_min": -2.5, "command_max": 2.5},
    "velocity_joints": {"command_min": -5, "command_max": 5},
    "base": {"command_min": (-1.5, -4), "command_max": (1.5, 4)},
}
JOINTS = {"position_min": -2.5, "position_max": 2.5, "speed_limit": 5, "trajectory_topic": "path"}
TWIST = ("cmd_vel/linear/x", "cmd_vel/angular/z")


@dataclass(frozen=True)
class Task:
    """A motion to follow, as a trajectory or, if `is_streamed`, one target at a time.

    change(t, robot) is called before each sample. `delay` is in samples.
    """

    motion: object
    is_streamed: bool = False
    rate: float = 50.0
    delay: int = 2
    seconds: float = 30.0
    change: object = lambda t, robot: None

    @property
    def times(self):
        return np.arange(round(self.seconds * self.rate)) / self.rate


class Run(NamedTuple):
    """The true errors and the commands, (samples, ...), at `rate` Hz."""

    errors: np.ndarray
    commands: np.ndarray
    rate: float

    def rmse(self, start=SETTLING, end=None):
        return self._rms(self.errors, start, end)

    def roughness(self, start=SETTLING, end=None):
        return self._rms(np.diff(self.commands, axis=0), start, end)

    def _rms(self, values, start, end):
        part = values[round(start * self.rate) : end and round(end * self.rate)]
        return np.sqrt(np.mean(part**2, axis=0))


def settings_for(robot, rate=50.0, **changes):
    kind = robot.robot_type
    motion = {"references": TWIST} if kind == "base" else JOINTS
    return ControlSettings(robot_type=kind, control_rate=rate, **DECLARED[kind] | motion | changes)


def ours(robot, rate=50.0, **changes):
    names = [f"axis{i}" for i in range(len(robot.state))]
    return servo_peers.ours(settings_for(robot, rate, **changes), names)


def run(robot, task, step):
    """Return the run in which `step(sample, measured)` gives each command, or None to hold it."""
    references, errors, commands = task.motion(task.times), [], []
    on_the_way = deque([0.0 * robot.state] * (task.delay + 1), task.delay + 1)
    for k, t in enumerate(task.times):
        task.change(t, robot)
        command = step(k, robot.measure())
        on_the_way.append(on_the_way[-1] if command is None else command)
        errors.append(robot.state - references[k] + 0.0 * on_the_way[-1])
        commands.append(on_the_way[-1])
        robot.advance(on_the_way[0], 1 / task.rate)
    return Run(np.array(errors), np.array(commands), task.rate)


def follow(robot, task, controller):
    """Run one of the package's controllers, which gets the motion as its node would."""
    motion, times = controller.loop.motion, task.times
    targets = task.motion(times)

    def step(k, measured):
        if robot.robot_type == "base":
            motion.hear(TWIST, targets[k].tolist())
        elif task.is_streamed:
            motion.target(targets[k])
        elif k == 1:
            knots = np.arange(1, task.seconds / KNOT + 5) * KNOT
            motion.follow(0.0, knots, *(task.motion(knots, order) for order in range(3)))
        return controller.step(times[k], measured)

    return run(robot, task, step)
