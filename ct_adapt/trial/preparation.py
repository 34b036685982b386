"""What a trial does in the nominal world: identify, collect, train and certify."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ct_adapt.adaptation.inverse_model import InverseModel
from ct_adapt.arrays import Array
from ct_adapt.control.references.sines import Sines, sines_of
from ct_adapt.errors import InputError
from ct_adapt.network.model import Network
from ct_adapt.plants.base import JointLimits
from ct_adapt.robot import Robot, as_limits
from ct_adapt.settings import one_or_each
from ct_adapt.sls.certifier import certify
from ct_adapt.sls.identification import fewest_samples, fit_simulation
from ct_adapt.sls.linear import actuated_states, linear_inverse, regulator
from ct_adapt.sls.posterior import Posterior
from ct_adapt.sls.problem import Problem
from ct_adapt.sls.recorded import Segment
from ct_adapt.trial.rig import Rig
from ct_adapt.trial.settings import Setup

BURSTS, BURST_SAMPLES = 6, 25  # in open loop, too short for an unstable plant to get far
BURST_SIZE = 0.01  # of the commands' range
STANDSTILL = 1e-9  # rad or m, and per second: less than this is rounding error
WIDER, FASTER = 1.5, 1.1  # the training motions, against the scenario's
DITHER = 0.5  # of the training motion's RMS acceleration
RECORDED_RUNS, EPISODES = 6, 400  # for the certificate
_BURSTS, _TRAINING, _RECORD = range(3)  # streams of random numbers


class Preparation:
    """Makes the model and the posterior of a scenario. It never sees the real world."""

    def __init__(self, setup: Setup, rig: Rig) -> None:
        self._setup, self._rig, self._dt = setup, rig, setup.nominal.dt
        self._robot = self._declare_robot()
        self._limits = self._robot.lowest, self._robot.highest
        self._samples = round(setup.settings.training_duration / self._dt)
        a, b, self._drift = self._identify()
        self.problem = self._problem(a, b)
        self._gain = regulator(self.problem)

    def train(self) -> tuple[Network, dict[str, Array]]:
        """Return an inverse model of the randomised runs, and its held-out errors."""
        from ct_adapt.network.inverse_training import fit_inverse_model  # it needs torch

        settings, problem = self._setup.settings, self.problem
        return fit_inverse_model(
            self.collect(),
            states=problem.states,
            commands=problem.commands,
            actuated=actuated_states(problem.B),
            dt=problem.dt,
            iterations=settings.training_iterations,
            seed=settings.seed,
        )

    def collect(self) -> list[tuple[Array, Array]]:
        """Return each training run's true states and commands. The first run's plant is nominal."""
        random, setup = self._random(_TRAINING), self._setup
        count, runs = setup.settings.training_runs, []
        # Each setting's range is covered evenly, in an order of its own.
        places = {name: (random.permutation(count) + 0.5) / count for name in setup.randomised}
        for run in range(count):
            drawn = {
                name: np.add(low, places[name][run] * np.subtract(high, low)).tolist()
                for name, (low, high) in setup.randomised.items()
            }
            world = replace(setup.nominal, **drawn) if run else setup.nominal
            runs.append(self._training_run(world, random))
        return runs

    def certify(self, network: Network) -> Posterior:
        """Certify on what the frozen model leaves in the nominal world, under LQR.

        The episodes are independent draws from all windows of a record. So the certificate is
        about that record's distribution, whose radius is known exactly.
        """
        model, random = InverseModel(network, self.problem), self._random(_RECORD)
        windows = np.vstack([self._disturbances(model, random) for _ in range(RECORDED_RUNS)])
        radius = max(float(np.linalg.norm(windows, axis=1).max()), 1e-9)
        problem = self.problem.replace(noise={"kind": "bounded", "radius": radius})
        rows = windows[random.integers(len(windows), size=EPISODES)]
        method = "structured" if self._setup.settings.fit_feedback else "steady"
        posterior = certify(problem, rows, method)
        # No promises: on the robot each window resembles the last, which these rows hide.
        return Posterior(posterior.certificate, posterior.candidates)

    def _random(self, stream: int) -> np.random.Generator:
        return np.random.default_rng([self._setup.settings.seed, 3, stream])

    def _declare_robot(self) -> Robot:
        """Return the controller's robot, with the world's limits where it declares none."""
        rig, limits = self._rig, self._rig.plant.limits
        joints = rig.state_joints[: len(rig.commands)]
        for name in rig.commands:
            if name in limits and name not in joints:
                raise InputError(
                    f"a trial's states must be the actuated joints' positions, and then their "
                    f"velocities, but the first {len(joints)} leave out {name!r}"
                )
        lower, upper, speed, _ = np.array([limits[name] for name in joints]).T
        effort = np.array([limits.get(name, JointLimits()).effort for name in rig.commands])
        if not effort.all():
            name = rig.commands[int(effort.argmin())]
            raise InputError(f"joint {name!r} has an effort limit of 0, so it cannot be actuated")
        declared: dict[str, Any] = {
            "position_min": as_limits(lower),
            "position_max": as_limits(upper),
            "speed_limit": as_limits(speed),
        }
        declared |= self._setup.robot(len(joints)).declared()
        for name in ("command_min", "command_max"):
            given = one_or_each(name, getattr(self._setup.controller, name), len(joints))
            declared[name] = as_limits(np.clip(given, -effort, effort))
        return Robot.from_mapping(declared, len(rig.state_joints), len(joints))

    def _identify(self) -> tuple[Array, Array, Array]:
        """Return A, B and c of x⁺ = Ax + Bu + c, fitted to bursts of random commands."""
        random, joints = self._random(_BURSTS), len(self._rig.commands)
        count = max(BURSTS, math.ceil(fewest_samples(2 * joints, joints) / BURST_SAMPLES))
        bursts = [self._burst(random) for _ in range(count)]
        too_weak = InputError(
            f"commands of {BURST_SIZE:.0%} of their range do not move every state of the "
            "nominal world: check command_min, command_max and its friction"
        )
        if np.vstack([burst.states for burst in bursts]).std(axis=0).min() < STANDSTILL:
            raise too_weak
        try:
            return fit_simulation(bursts)
        except InputError:
            raise too_weak from None

    def _burst(self, random: np.random.Generator) -> Segment:
        """Run the nominal world from its start, on a random steady command plus white noise."""
        plant = self._rig.start(self._reseeded(self._setup.nominal, random)).plant
        low, high = self._limits
        steady = random.normal(size=len(low))
        pushes = (
            BURST_SIZE * (high - low) * (steady + random.normal(size=(BURST_SAMPLES, len(low))))
        )
        commands, states = np.clip(pushes, low, high), [self._rig.true_state()]
        for command in commands:
            plant.advance(command)
            states.append(self._rig.true_state())
        return Segment(np.array(states), np.vstack([commands, commands[-1]]))  # the last never acts

    def _problem(self, a: Array, b: Array) -> Problem:
        """Weigh q, q̇/ω and q̈/ω² alike, so that all modes get the one bandwidth ω."""
        setup, joints = self._setup, b.shape[1]
        if actuated_states(b) != list(range(joints, 2 * joints)):
            raise InputError(
                "a trial's states must be the joints' positions, and then their velocities"
            )
        push = b[joints:] / (self._dt * setup.settings.bandwidth**2)
        return Problem(
            a,
            b,
            np.diag(np.repeat([1.0, setup.settings.bandwidth**-2], joints)),
            push.T @ push,
            terminal="lqr",
            horizon=setup.settings.horizon,
            dt=self._dt,
            rho=setup.settings.rho,
            delay=setup.nominal.actuator_delay + setup.nominal.sensor_delay,
            states=setup.controller.states,
            commands=self._rig.commands,
            robot=self._robot,
        )

    def _training_run(self, world: Any, random: np.random.Generator) -> tuple[Array, Array]:
        problem, joints = self.problem, len(self._rig.commands)
        motion = self._motion(random, WIDER, FASTER)
        wanted = np.array([motion.at(k * self._dt) for k in range(self._samples + 1)])
        inverse = linear_inverse(problem.A, problem.B)
        # In a sine, acceleration is proportional to position. Dither decorrelates the two.
        size = DITHER * np.diff(wanted[:, joints:], axis=0).std(axis=0)
        following = wanted[1:] - self._drift
        following[:, joints:] += size * random.normal(size=(self._samples, joints))
        commands = np.hstack([wanted[:-1], following]) @ inverse.T
        states = np.empty_like(following)
        plant = self._rig.start(self._reseeded(world, random)).plant
        for k, command in enumerate(commands):
            states[k] = self._rig.true_state()
            command[:] = np.clip(command - self._gain @ (states[k] - wanted[k]), *self._limits)
            plant.advance(command)
        self._check_followed(states - wanted[:-1], tolerance=2.0)
        return states, commands

    def _disturbances(self, model: InverseModel, random: np.random.Generator) -> Array:
        """Return every window (e[k], w[k], …, w[k + T − 1]) of one run, as measured."""
        problem, motion, dt = self.problem, self._motion(random), self._dt
        plant = self._rig.start(self._reseeded(self._setup.nominal, random))
        errors = np.empty((self._samples, problem.state_size))
        feedback = np.zeros((problem.delay + self._samples, problem.command_size))
        for k in range(self._samples):
            errors[k] = self._rig.state(plant.measure()) - motion.at(k * dt)
            frozen, _ = model.along(motion.at, (k + problem.delay) * dt)
            command = np.clip(frozen - self._gain @ errors[k], *self._limits)
            feedback[problem.delay + k] = command - frozen
            plant.advance(command)
        self._check_followed(errors, tolerance=0.1)
        w = problem.disturbances(errors, feedback[: len(errors) - 1])
        steps = sliding_window_view(w, (problem.horizon, problem.state_size))
        return np.hstack([errors[: len(steps)], steps.reshape(len(steps), -1)])

    def _motion(self, random: np.random.Generator, wider: float = 1, faster: float = 1) -> Sines:
        settings = self._setup.controller
        varied = replace(
            settings,
            sine_amplitude=tuple(wider * size for size in settings.sine_amplitude),
            sine_frequency=faster * settings.sine_frequency,
            sine_seed=int(random.integers(2**32)),
        )
        return sines_of(varied, self._robot.reference[self._robot.positions], self.problem)

    def _check_followed(self, errors: Array, tolerance: float) -> None:
        """Refuse a run whose second half strays by more than this share of the amplitude."""
        joints = len(self._rig.commands)
        rms = np.sqrt(np.mean(errors[len(errors) // 2 :, :joints] ** 2, axis=0))
        if not (rms < tolerance * np.array(self._setup.controller.sine_amplitude)).all():
            raise InputError(
                f"the nominal robot cannot follow the motion (RMS error {rms.max():.3g}): check "
                "command_min, command_max, its joints' limits, sine_amplitude and bandwidth"
            )

    @staticmethod
    def _reseeded(world: Any, random: np.random.Generator) -> Any:
        return replace(world, seed=int(random.integers(2**32)))
