"""`ct-adapt compile`: fill Numba's cache, so that no node has to compile as it starts."""

import argparse
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np

from ct_adapt.adaptation.arm.design import arm_network, arm_problem
from ct_adapt.adaptation.laws.closed_loop import Sample
from ct_adapt.adaptation.predictor import Predictor
from ct_adapt.adaptation.servo import ServoLearner
from ct_adapt.adaptation.settings import LAWS
from ct_adapt.control.learning import feedforward_for, inverse_model, learner_for
from ct_adapt.control.loop import ControlLoop
from ct_adapt.control.servo import servo_loop
from ct_adapt.control.settings import ControlSettings
from ct_adapt.errors import InputError
from ct_adapt.estimation.estimator import Estimator
from ct_adapt.network.model import Network
from ct_adapt.robot import Robot
from ct_adapt.robot.dynamics import pinocchio
from ct_adapt.robot.rigid_body import RigidBody
from ct_adapt.robot.urdf import read_urdf
from ct_adapt.scenarios.paths import config_folder
from ct_adapt.sls.posterior import Posterior


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """This verb has no options."""


def run(arguments: argparse.Namespace) -> None:
    """Run each part once, on the shipped models, in a process for each group."""
    with ProcessPoolExecutor(len(GROUPS), get_context("spawn")) as pool:
        list(pool.map(_run_parts, GROUPS))


def _run_parts(parts: dict[str, Callable[[], None]]) -> None:
    for name, run_part in parts.items():
        start = time.monotonic()
        run_part()
        print(f"{name}: ready after {time.monotonic() - start:.1f} s", flush=True)


def _estimator() -> None:
    estimator = Estimator(1)
    estimator.step(0.0, [0.0])
    estimator.run([1.0, 2.0], [0.0, 0.0])


def _predictor() -> None:
    network = Network.load(config_folder() / "van_der_pol.npz")
    inputs, labels = np.zeros((2, len(network.inputs))), np.zeros((2, len(network.targets)))
    stamps = np.arange(2.0)
    for law in LAWS:
        Predictor(network, law=law).run(stamps, inputs, stamps, labels, np.arange(2))


def _forecasts() -> None:
    network = Network([[[0.9, 0.1]]], [[0.0]], sample_period=1.0, is_forward=True)
    predictor, commands = Predictor(network), np.zeros((2, 1))
    for precision in (np.float32, np.float64):
        predictor.rollout([0.0], commands, precision)
    predictor.jacobians([0.0], commands)


def _tracking() -> None:
    posterior = Posterior.load(config_folder() / "pendulum_posterior.npz")
    model = inverse_model(Network.load(config_folder() / "pendulum_model.npz"), posterior.problem)
    learner = learner_for(model)
    robot = {"robot_type": "effort_joints", "command_min": [-10.0], "command_max": [10.0]}
    for motion in ({}, {"sine_amplitude": [0.1]}, {"trajectory_topic": "trajectory"}):
        loop = ControlLoop(posterior, ControlSettings.from_mapping(robot | motion), model)
        for t in model.dt * np.arange(5):
            if (command := loop.step(t, np.zeros(2))) is not None and (
                adaptation := learner.update(Sample(t, loop.reference, loop.error, command))
            ):
                loop.adaptive.offer(adaptation)
        loop.without_state(model.dt)


def _servos() -> None:
    """All kinds share their kernels, which the constructors compile."""
    settings = ControlSettings(robot_type="position_joints", control_rate=100.0)
    loop = servo_loop(settings, ["joint"])
    loop.step(0.0, np.zeros(1))
    if lesson := loop.adaptive.take_lesson():
        ServoLearner(loop.model).update(lesson.sample)


def _arms() -> None:
    """Without Pinocchio no arm with a URDF can run, so there is nothing to compile."""
    try:
        pinocchio()
    except InputError:
        return
    arm = read_urdf(config_folder() / "six_joints.urdf")
    body, joints = RigidBody(arm.text, arm.names, (0.1,)), len(arm.names)
    robot = Robot.from_mapping({"robot_type": "effort_joints"}, 2 * joints, joints)
    problem = arm_problem(body, robot, 0.01, 10.0, horizon=1)
    model = inverse_model(arm_network(body, problem.dt), problem)
    learner_for(model)
    feedforward_for(problem, model, ControlSettings()).holding()(robot.reference)


# Parts that share a kernel are in one group, since Numba does not lock its cache.
GROUPS = [
    {"estimator": _estimator, "predictor": _predictor, "forecasts": _forecasts},
    {"tracking": _tracking, "arms": _arms, "servos": _servos},
]
