"""The preparation for an arm with a URDF: its physics is the model, so nothing is trained."""

import math
from dataclasses import replace

import numpy as np

from ct_adapt.adaptation.arm.design import arm_network, arm_problem, bandwidth_for
from ct_adapt.arrays import Array
from ct_adapt.control.learning import inverse_model, learner_for
from ct_adapt.control.loop import ControlLoop
from ct_adapt.network.model import Network
from ct_adapt.robot.rigid_body import RigidBody
from ct_adapt.sls.problem import Problem
from ct_adapt.sls.wording import samples
from ct_adapt.trial.controllers import Adaptive
from ct_adapt.trial.preparation import IDENTIFYING, Preparation, uncertified_lqr
from ct_adapt.trial.runs import Run, simulate

PROBE_DURATION = 8.0  # s
USUAL_DELAY = 3  # samples
_MEDIAN_TO_STD = 1.4826  # of the size of a normal variable


class FromUrdf(Preparation):
    """Of the real world it takes only the delay and the noise, which a gentle run finds."""

    def design(self) -> Problem:
        """Return the error's model under feedback that follows M(q), about the held pose."""
        if not (bandwidth := self._setup.settings.bandwidth):
            self._tell("finding the delay and the sensors' noise")
            delay, noise = self._probe()
            bandwidth = bandwidth_for(self._body, self._robot, self._dt, delay, noise)
            self._tell(f"a delay of {samples(delay)}: the bandwidth is {bandwidth:.3g} rad/s")
        self.bandwidth = bandwidth
        return self._problem(bandwidth)

    def train(self, problem: Problem) -> Network:
        """Return the URDF, and a network that has yet to learn what it leaves."""
        network = arm_network(self._body, self._dt, self._setup.settings.seed)
        return network.replace(robot=problem.robot)

    @property
    def _body(self) -> RigidBody:
        world = self._setup.nominal
        return RigidBody(world.arm.text, world.arm.names, world.armature, world.gravity_compensated)

    def _problem(self, bandwidth: float) -> Problem:
        entries = self._entries()
        return arm_problem(
            self._body, entries.pop("robot"), entries.pop("dt"), bandwidth, **entries
        )

    def _probe(self) -> tuple[int, Array]:
        """Return the delay in samples and the velocities' noise (nu,).

        They come from a run under feedback for a usual delay, or else for the longest one searched.
        """
        longest = self._setup.learner.max_delay
        for allowed in sorted({min(USUAL_DELAY, longest), longest}):
            if not (run := self._probing_run(allowed)).stopped:
                # A second difference has 6 times the variance of white noise, and little motion.
                speeds = (run.measured - run.target)[:, self._robot.velocities]
                spread = _MEDIAN_TO_STD * np.median(np.abs(np.diff(speeds, 2, axis=0)), axis=0)
                return run.delay_found, spread / math.sqrt(6)
        self._tell(f"no delay was found, since the loop gave up: {run.stopped}")
        return longest, np.zeros(self._robot.command_size)

    def _probing_run(self, delay: int) -> Run:
        setup, random = self._setup, self._random(IDENTIFYING)
        world_seed, sine_seed = random.integers(2**32, size=2).tolist()
        problem = self._problem(bandwidth_for(self._body, self._robot, self._dt, delay, 0.0))
        model = inverse_model(self.train(problem), problem)
        loop = ControlLoop(uncertified_lqr(problem), self._unlimited(sine_seed), model)
        controller = Adaptive(loop, learner_for(model, setup.learner))
        return simulate(self._rig, controller, replace(setup.real, seed=world_seed), PROBE_DURATION)
