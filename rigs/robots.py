"""One robot of each kind, under its control loop, as the controller and predictor nodes run it."""

import math
from collections import deque
from dataclasses import dataclass, field
from functools import cache
from types import SimpleNamespace

import numpy as np

from ct_adapt import Network, Posterior, Problem, certify
from ct_adapt.adaptation.servo import ServoLearner, ServoModel
from ct_adapt.adaptation.settings import LearnerSettings
from ct_adapt.control.learning import inverse_model, learner_for
from ct_adapt.control.loop import ControlLoop
from ct_adapt.control.servo import ServoLoop
from ct_adapt.control.settings import ControlSettings
from ct_adapt.scenarios.paths import config_folder
from ct_adapt.sls.identification import identify
from ct_adapt.sls.recorded import Segment, split_recording, with_history
from ct_adapt.trial.controllers import Adaptive, Controller
from rigs import bodies
from rigs.urdf_arms import TWO_LINKS, files_of


@dataclass(frozen=True)
class Kind:
    """`settings` are all that a user would declare. `far` is a state a long way from zero.

    A kind with no `posterior` closes its own loop, and learns as it goes.
    """

    body: type
    posterior: str
    settings: dict
    far: tuple
    noise: tuple
    model: str = ""
    delay: int = 2
    sines: dict = field(default_factory=dict)

    @property
    def robot_type(self):
        return self.settings.get("robot_type")


def limits(*highest, **more):
    return {"command_min": [-each for each in highest], "command_max": highest, **more}


EFFORTS, JOINT_LIMITS = {"robot_type": "effort_joints"}, {"position_min": -2, "position_max": 2}
SERVO = {**JOINT_LIMITS, "speed_limit": 4}
KINDS = {
    "pendulum": Kind(
        bodies.Pendulum,
        "pendulum_posterior",
        limits(25, **EFFORTS),
        far=(1.2, 0),
        noise=(0.001, 0.01),
        model="pendulum_model",
        sines={"sine_amplitude": 1.5},
    ),
    "arm": Kind(
        bodies.Arm,
        "arm_posterior",
        limits(75, 20, **EFFORTS),
        far=(1.0, 0.5, 0, 0),
        noise=(0.001, 0.001, 0.01, 0.01),
        model="arm_model",
        sines={"sine_amplitude": 1.2},
    ),
    "arm with a URDF": Kind(
        bodies.Arm,
        "two links",
        limits(75, 20, **EFFORTS),
        far=(1.0, 0.5, 0, 0),
        noise=(1e-5, 1e-5, 0.001, 0.001),
        model="two links",
        sines={"sine_amplitude": 1.2},
    ),
    "pendulum without a model": Kind(
        bodies.Pendulum,
        "pendulum_posterior",
        limits(25, **EFFORTS, **SERVO),
        far=(1.2, 0),
        noise=(0.001, 0.01),
        sines={"sine_amplitude": 0.8},
    ),
    "position servo": Kind(
        bodies.PositionServo,
        "position servo",
        limits(2.5, robot_type="position_joints", **SERVO),
        far=(1.2,),
        noise=(0.001,),
        sines={"sine_amplitude": 1.0},
    ),
    "velocity servo": Kind(
        bodies.VelocityServo,
        "velocity servo",
        limits(5, robot_type="velocity_joints", **SERVO),
        far=(1.2, 0),
        noise=(0.001, 0.01),
        sines={"sine_amplitude": 1.0},
    ),
    "base": Kind(
        bodies.Base, "base", limits(1, 2, robot_type="base"), far=(0.5, 0.6), noise=(0.005, 0.01)
    ),
    "learning position servo": Kind(
        bodies.GearedServo,
        "",
        limits(2.5, robot_type="position_joints", control_rate=50, **SERVO),
        far=(1.2,),
        noise=(0.0005,),
        sines={"sine_amplitude": 1.0},
    ),
    "learning velocity servo": Kind(
        bodies.BlindVelocityServo,
        "",
        limits(5, robot_type="velocity_joints", control_rate=50, **SERVO),
        far=(1.2,),
        noise=(0.0005,),
        sines={"sine_amplitude": 1.0},
    ),
    "learning base": Kind(
        bodies.Base,
        "",
        limits(1, 2, robot_type="base", control_rate=50),
        far=(0.5, 0.6),
        noise=(0.005, 0.01),
        delay=4,
    ),
    "linear": Kind(
        bodies.DoubleIntegrator, "lti", limits(5, safe_command=0), (3, 0), noise=(0, 0), delay=0
    ),
    "cart-pole": Kind(
        bodies.CartPole,
        "cart-pole",
        limits(10, safe_command=0),
        far=(0.3, 0),
        noise=(0.0005, 0.001),
        delay=0,
    ),
}
# A, B, Q, R and dt of the kinds that have no shipped posterior.
_PROBLEMS = {
    "position servo": ([[0.905]], [[0.095]], [1], [0.2], 0.01),
    "velocity servo": ([[1, 0.009], [0, 0.82]], [[0.001], [0.18]], [1, 1e-3], [0.01], 0.01),
    "base": (0.905 * np.eye(2), np.diag([0.09, 0.07]), [1, 1], [0.15, 0.15], 0.02),
}


def cart_pole_recording(samples, seed=0):
    """Return rows (position, angle, force) at 50 Hz, under PD control with dither."""
    body, random, rows = bodies.CartPole(0, 0), np.random.default_rng(seed), []
    before = np.zeros(2)
    for _ in range(samples):
        now = random.normal(body.state, KINDS["cart-pole"].noise)
        force = now @ [3, 40] + (now - before) @ [4, 8] / 0.02 + random.normal(0, 1)
        rows.append([*now, force])
        body.advance(np.array([force + random.normal(0, 0.3)]), 0.02)
        before = now
    return np.array(rows)


def _from_outputs(rows):
    segments = [Segment(rows[:, :2], rows[:, 2:])]
    problem = identify(
        segments, horizon=5, dt=0.02, terminal="lqr", outputs=["cart", "pole"]
    ).problem
    episodes = split_recording(problem, with_history(problem, segments))[1]
    return certify(problem.replace(leave_out=0, model_spread=None), episodes, "steady")


@cache
def posterior_of(name):
    if name == "two links":
        return files_of(TWO_LINKS, limits(75, 20))[1]
    if name == "cart-pole":
        return _from_outputs(cart_pole_recording(6000))
    if name not in _PROBLEMS:
        return Posterior.load(config_folder() / f"{name}.npz")
    *matrices, dt = _PROBLEMS[name]
    noise = {"kind": "gaussian", "std": 0.01}
    problem = Problem(*matrices, horizon=10, dt=dt, terminal="lqr", rho=0.02, noise=noise)
    return certify(problem, np.random.default_rng(0).normal(0, 0.01, (100, problem.width)))


@cache
def model_of(name, posterior):
    if name == "two links":
        network = files_of(TWO_LINKS, limits(75, 20))[0]
    else:
        network = Network.load(config_folder() / f"{name}.npz")
    return inverse_model(network, posterior_of(posterior).problem)


@cache
def practised(name):
    """Return what a kind with no posterior has saved after 12 s of work."""
    bench = Bench(name, is_practised=False, **KINDS[name].sines)
    for share in (1, -0.5, 0.3, -1, 0.6, 0):
        if not KINDS[name].sines:
            bench.loop.set_reference(tuple(share * np.array(KINDS[name].far)))
        bench.run(2)
    return bench.controller.student.learner.adapted_network()


class Bench:
    """A robot, its sensors and its controller. Any attribute may be changed between runs.

    sensor(state) returns what the controller gets for a noisy state, or None for nothing.
    """

    def __init__(
        self,
        name,
        start=0.0,
        seed=0,
        learns=True,
        model=None,
        max_delay=8,
        is_practised=True,
        **settings,
    ):
        self.kind = kind = KINDS[name]
        if kind.model and not model:
            model = model_of(kind.model, kind.posterior)
        declared = ControlSettings(**kind.settings | settings)
        if kind.posterior:
            self.loop, learner = (
                ControlLoop(posterior_of(kind.posterior), declared, model),
                learner_for,
            )
        else:
            model = ServoModel.declared(declared, [f"axis{i}" for i in range(len(kind.far))])
            model = ServoModel(practised(name) if is_practised else model.network, model.problem)
            self.loop, learner = ServoLoop(model, declared), ServoLearner
        self.controller = Controller(self.loop)
        if model and learns:
            self.controller = Adaptive(self.loop, learner(model, LearnerSettings(max_delay)))
        self.place(np.zeros(len(kind.far)) + start)
        self.noise, self.delay, self.dt = np.array(kind.noise), kind.delay, self.loop.problem.dt
        self.t, self.sensor, self.random = 0.0, lambda state: state, np.random.default_rng(seed)
        self._answered_at = self._fell_back_at = 0.0

    def place(self, state):
        """Put the robot in this state, held there as another node would have left it."""
        self.body = self.kind.body(*state)
        self._commands = deque([self.loop.feedforward.holding()(self.body.state)] * 64, 64)

    def run(self, seconds, before=lambda t: None):
        """Return each sample's true state, reference and command, and whether it had stopped."""
        rows, loop = [], self.loop
        for _ in range(round(seconds / self.dt)):
            before(self.t)
            state = self.sensor(self.random.normal(self.body.state, self.noise))
            command = None if state is None else self.controller.step(self.t, state)
            if command is not None:
                self._answered_at = self._fell_back_at = self.t
            elif self.t - self._answered_at > loop.timeout - 1e-9:
                command = loop.without_state(self.t - self._fell_back_at)
                self._fell_back_at = self.t
            self._commands.append(self._commands[-1] if command is None else command)
            rows.append((self.body.state, loop.reference, self._commands[-1], bool(loop.stopped)))
            self.body.advance(self._commands[-1 - self.delay], self.dt)
            self.t += self.dt
        state, reference, command, stopped = map(np.array, zip(*rows, strict=True))
        error = (state - reference)[:, 0]
        return SimpleNamespace(
            state=state,
            reference=reference,
            command=command,
            stopped=stopped,
            error=error,
            rmse=math.sqrt(np.mean(error**2)),
            speed=np.abs(np.diff(state[:, 0], prepend=state[0, 0])) / self.dt,
        )

    def repeat_last_state(self, states=slice(None)):
        """Make these states keep their last value, under fresh stamps."""
        last = self.loop.state[states].copy()

        def sensor(state):
            state[states] = last
            return state

        self.sensor = sensor

    def use_encoder(self, counts=4096, loss=0.0):
        """Read positions in whole counts, and speeds from their differences, with packet loss."""
        robot, count, history = self.loop.robot, 2 * math.pi / counts, deque(maxlen=5)
        positions = robot.positions if len(robot.positions) else slice(None)
        self.noise = 0 * self.noise

        def sensor(state):
            state[positions] = np.round(state[positions] / count) * count
            history.append(state[positions].copy())
            if len(robot.positions) and len(robot.velocities):
                span = max(len(history) - 1, 1) * self.dt
                state[robot.velocities] = (history[-1] - history[0]) / span
            return None if self.random.random() < loss else state

        self.sensor = sensor
