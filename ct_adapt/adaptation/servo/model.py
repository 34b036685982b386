"""What is known beforehand of a robot that closes its own loop: it does roughly as it is told."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ct_adapt.adaptation.inverse_model import TrackingModel
from ct_adapt.adaptation.servo import features as column
from ct_adapt.adaptation.servo.features import BASE, POSITION, RUNS, VELOCITY
from ct_adapt.arrays import Array
from ct_adapt.errors import InputError
from ct_adapt.network.model import Network
from ct_adapt.robot import RateSettings, Robot, RobotSettings
from ct_adapt.sls.problem import Problem

KINDS = {"position_joints": POSITION, "velocity_joints": VELOCITY, "base": BASE}
MAX_AXES = 64


class Spread(NamedTuple):
    """The standard deviation of each kind of weight, in the command's unit per the feature's."""

    speed: float
    acceleration: float
    coupling: float
    friction: float
    loaded: float
    offset: float
    load: float
    geared: float = 0.0  # the load's change with the speed
    turning: float = 0.0


class Expected(NamedTuple):
    """What the learner expects of a kind of robot. `python -m benchmarks.servos` measures it.

    prior, drift: of the weights, at first and per √s of motion.
    misfit: the error of the best model, in the command's unit. wander: its slow part, per √s.
    response: the time constant that paces pauses and checkpoints, in seconds.
    """

    prior: Spread
    drift: Spread
    misfit: float
    wander: float
    response: float


EXPECTED = {
    POSITION: Expected(
        Spread(0.1, 0.005, 0.001, 0.015, 0.2, 0.03, 0.05, 0.1),
        Spread(0.001, 0.0001, 0.00002, 0.0005, 0.003, 0.0005, 0.004),
        misfit=0.006,
        wander=0.008,
        response=0.1,
    ),
    VELOCITY: Expected(
        Spread(0.1, 0.1, 0.005, 0.02, 0.0, 0.01, 0.01, turning=0.02),
        Spread(0.002, 0.001, 0.0001, 0.0005, 0.0, 0.0005, 0.0005, turning=0.0003),
        misfit=0.02,
        wander=0.002,
        response=0.1,
    ),
    BASE: Expected(
        Spread(0.7, 0.4, 0.05, 0.04, 0.0, 0.01, 0.0),
        Spread(0.05, 0.02, 0.003, 0.005, 0.0, 0.001, 0.0),
        misfit=0.04,
        wander=0.005,
        response=0.2,
    ),
}
POSITION_SCALE, POSITION_PEAK = 0.1, 0.4  # rad or m: a usual correction, and a large one
SPEED_SCALE, SPEED_PEAK = 0.4, 0.5  # the same, as shares of the largest command
LEAST_SPEED = 0.03  # rad/s or m/s that count as motion; less for an axis that is slower than 1
OTHER_JOINTS = 0.3  # on the spread of a load that depends on them


class ServoModel(TrackingModel):
    """u(t − d) ≈ y(t) + θ·φ(t), where y is the position or the speed that the command asks for.

    The network is the identity. It only carries what was learned from one start to the next.
    """

    def __init__(self, network: Network, problem: Problem) -> None:
        super().__init__(network, problem)
        robot, axes = problem.robot, problem.command_size
        self.problem, self.kind = problem, KINDS[robot.robot_type]
        self.expected = EXPECTED[self.kind]
        self.response = max(self.expected.response / self.dt, 2.0)
        top = np.nan_to_num(np.maximum(robot.highest, -robot.lowest), posinf=1.0)
        self.scale, self.peak = SPEED_SCALE * top, SPEED_PEAK * top
        if self.kind == POSITION:
            self.scale, self.peak = np.full(axes, POSITION_SCALE), np.full(axes, POSITION_PEAK)
        self.state_range = np.array([[-math.inf] * axes, [math.inf] * axes])
        self.top_speed = robot.state_max if self.kind == BASE else robot.top_rate
        self.least_speed = LEAST_SPEED * np.clip(self.top_speed, 1e-3, 1.0)
        self.prior = np.zeros((axes, column.COLUMNS))
        self.prior[:, : column.FEATURES] = by_feature(self.expected.prior)
        self.fingerprint = _identity(problem).fingerprint[:12]

    @classmethod
    def declared(cls, settings: RobotSettings, commands: Sequence[str]) -> "ServoModel":
        """Return the model of the robot that the settings declare, with these named commands."""
        rate = settings.control_rate if isinstance(settings, RateSettings) else None
        if settings.robot_type not in KINDS or not rate:
            raise InputError(
                "without a posterior, control_rate is needed, and a robot_type that is one of "
                + ", ".join(KINDS)
            )
        if not 0 < (axes := len(commands)) <= MAX_AXES:
            raise InputError(f"command_names must name 1 to {MAX_AXES} commands, not {axes}")
        if settings.command_offset:
            raise InputError("command_offset has no meaning without a posterior: it is learned")
        robot, eye = Robot.from_mapping(settings.subset(RobotSettings), axes, axes), np.eye(axes)
        a, b = (eye, eye / rate) if KINDS[settings.robot_type] == VELOCITY else (0 * eye, eye)
        problem = Problem(a, b, eye, eye, horizon=1, dt=1 / rate, commands=commands, robot=robot)
        return cls(_identity(problem), problem)

    def evaluate(self, state: Array, following: Array) -> tuple[Array, Array]:
        """Return the plain command for one sample's motion. φ needs more of the motion."""
        plain = (following - state) / self.dt if self.kind == VELOCITY else following
        return plain, np.zeros(self.prior.shape)

    def covers(self, state: Array) -> bool:
        """Return True: there was no training, and so there is no range."""
        return True


def by_feature(spread: Spread) -> Array:
    """Return the standard deviation (FEATURES,) of each weight."""
    is_own = np.abs(RUNS).sum(axis=1) == 1
    loads = np.repeat(spread.load * np.where(is_own, 1.0, OTHER_JOINTS), 2)
    motion = [spread.speed, spread.acceleration, spread.coupling, spread.coupling]
    return np.array(
        [
            *motion,
            *[spread.friction] * 3,
            *[spread.loaded] * 3,
            *[spread.geared] * 2,
            spread.turning,
            spread.offset,
            *loads,
        ]
    )


def _identity(problem: Problem) -> Network:
    """Return a network that differs with the kind, the axes' names and the rate, and no more."""
    names, axes = problem.commands, problem.command_size
    inputs = [f"{problem.robot.robot_type}/{name}" for name in names]
    return Network(
        [np.eye(axes)], [np.zeros(axes)], "relu", inputs, names, sample_period=problem.dt
    )
