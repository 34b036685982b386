"""The preparation for a robot that has no URDF: identify it, and train a network on all of it."""

from dataclasses import replace
from typing import Any

import numpy as np

from ct_adapt.arrays import Array
from ct_adapt.control.references.sines import sines_of
from ct_adapt.errors import InputError
from ct_adapt.network.model import Network
from ct_adapt.sls.linear import actuated_states, linear_inverse, regulator
from ct_adapt.sls.problem import Problem
from ct_adapt.trial.held_pose import identify_held
from ct_adapt.trial.preparation import IDENTIFYING, TRAINING, Preparation
from ct_adapt.trial.settings import delay_of

BANDWIDTH = 10.0  # rad/s
WIDER, FASTER = 1.5, 1.1  # the training motions, against the scenario's
DITHER = 0.5  # of the training motion's RMS acceleration
USELESS_ERROR = 0.25  # of a command's standard deviation, on unseen data

_MEANINGS = {
    "network": "the network, with each run's own mix of its modes",
    "frozen": "the network, as for the nominal robot",
    "linear": "least squares",
}


class BlackBox(Preparation):
    """It never sees the real world."""

    def design(self) -> Problem:
        """Weigh q, q̇/ω and q̈/ω² alike, so that all modes get the one bandwidth ω."""
        self._tell("identifying the nominal robot about held poses")
        setup, joints = self._setup, self._robot.command_size
        reach = WIDER * np.array(setup.controller.sine_amplitude)
        random = self._random(IDENTIFYING)
        a, b, self._drift = identify_held(self._rig, setup.nominal, self._robot, reach, random)
        self.bandwidth = bandwidth = setup.settings.bandwidth or min(BANDWIDTH, 1 / self._dt)
        push = b[joints:] / (self._dt * bandwidth**2)
        return Problem(
            a,
            b,
            np.diag(np.repeat([1.0, bandwidth**-2], joints)),
            push.T @ push,
            terminal="lqr",
            delay=delay_of(setup.nominal),
            **self._entries(),
        )

    def train(self, problem: Problem) -> Network:
        """Return an inverse model of the randomised runs. Call `design` first."""
        from ct_adapt.network.inverse_training import fit_inverse_model  # it needs torch

        settings, random = self._setup.settings, self._random(TRAINING)
        self._tell(f"collecting {settings.training_runs} runs in the nominal world")
        runs = [self._run(problem, world, random) for world in self._training_worlds(random)]
        self._tell("training the network")
        network, held_out = fit_inverse_model(
            runs,
            states=problem.states,
            commands=problem.commands,
            actuated=actuated_states(problem.B),
            dt=problem.dt,
            iterations=settings.training_iterations,
            seed=settings.seed,
        )
        self.held_out = {_MEANINGS[name]: errors for name, errors in held_out.items()}
        shares = held_out["network"] / np.vstack([commands for _, commands in runs]).std(axis=0)
        if shares[j := int(shares.argmax())] > USELESS_ERROR:
            raise InputError(
                f"the model is useless: on unseen data it misses the command of "
                f"{problem.commands[j]} by {held_out['network'][j]:.3g} RMS, which is "
                f"{shares[j]:.0%} of that command's spread. Raise training_runs and "
                "training_iterations, or for an arm begin with `ct-adapt init ROBOT.urdf`"
            )
        return network.replace(robot=problem.robot)

    def _training_worlds(self, random: np.random.Generator) -> list[Any]:
        """Return the nominal world, and then the randomised ones."""
        setup, count, worlds = self._setup, self._setup.settings.training_runs, []
        # Each setting's range is covered evenly, in an order of its own.
        places = {name: (random.permutation(count) + 0.5) / count for name in setup.randomised}
        for run in range(1, count):
            drawn = {
                name: np.add(low, places[name][run] * np.subtract(high, low)).tolist()
                for name, (low, high) in setup.randomised.items()
            }
            worlds.append(replace(setup.nominal, **drawn))
        return [setup.nominal, *worlds]

    def _run(
        self, problem: Problem, world: Any, random: np.random.Generator
    ) -> tuple[Array, Array]:
        """Return the true states and the commands of one run, under LQR and the linear inverse."""
        robot, joints, given = self._robot, problem.command_size, self._setup.controller
        samples = round(self._setup.settings.training_duration / self._dt)
        varied = replace(
            given,
            sine_amplitude=tuple(WIDER * size for size in given.sine_amplitude),
            sine_frequency=FASTER * given.sine_frequency,
            sine_seed=int(random.integers(2**32)),
        )
        motion = sines_of(varied, robot.reference[robot.positions], problem)
        wanted = np.array([motion.at(k * self._dt) for k in range(samples + 1)])
        # In a sine, acceleration is proportional to position. Dither decorrelates the two.
        size = DITHER * np.diff(wanted[:, joints:], axis=0).std(axis=0)
        following = wanted[1:] - self._drift
        following[:, joints:] += size * random.normal(size=(samples, joints))
        commands = np.hstack([wanted[:-1], following]) @ linear_inverse(problem.A, problem.B).T
        states, gain = np.empty_like(following), regulator(problem)
        plant = self._rig.start(replace(world, seed=int(random.integers(2**32)))).plant
        for k, command in enumerate(commands):
            states[k] = self._rig.true_state()
            command -= gain @ (states[k] - wanted[k])
            plant.advance(np.clip(command, robot.lowest, robot.highest, out=command))
        self._check_followed((states - wanted[:-1])[:, :joints], 2.0, "that trains the model")
        return states, commands
