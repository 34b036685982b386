"""A linear model of a robot that has no URDF, from poses at which it is held."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ct_adapt.arrays import Array
from ct_adapt.errors import InputError
from ct_adapt.robot import Robot
from ct_adapt.sls.identification import fewest_samples, fit_simulation
from ct_adapt.sls.linear import actuated_states
from ct_adapt.sls.recorded import Segment
from ct_adapt.trial.rig import Rig

POSES = 8
PROBE = 0.05  # of the commands' range, for one sample
HOLD = 0.1  # rad for each sample: the bandwidth of the feedback that holds the robot
APPROACH = 150  # samples from one pose to the next
DITHER = 0.06  # of the reach: the error whose feedback is as large as the dither
_STANDSTILL = 1e-9  # rad or m, and per second: less than this is rounding error


class Linear(NamedTuple):
    """x⁺ = Ax + Bu + c."""

    a: Array
    b: Array
    c: Array


def identify_held(
    rig: Rig, world: Any, robot: Robot, reach: Array, random: np.random.Generator
) -> Linear:
    """Return the mean of the models at poses up to `reach` (nu,) from the robot's reference.

    At each pose a PD law holds the robot, under dither. The mean of B lies between the inverse
    inertias of the poses, so a gain that is designed on it suits them all.
    """
    world = replace(world, seed=int(random.integers(2**32)))
    joints, start = robot.command_size, _start(rig, world)
    push, holding = _probe(rig, world, robot, start)
    rate = HOLD / world.dt
    gain = np.linalg.solve(push, world.dt * np.kron([rate**2, 1.4 * rate], np.eye(joints)))
    # Each joint's range is covered evenly, in an order of its own.
    places = np.array([random.permutation(POSES) for _ in range(joints)]).T
    poses = robot.reference[:joints] + reach * (2 * places + 1 - POSES) / POSES
    dither = DITHER * reach
    poses = np.clip(poses, robot.state_min[:joints] + dither, robot.state_max[:joints] - dither)

    plant, last, models = rig.start(world).plant, start[:joints], []
    held = math.ceil(1.2 * fewest_samples(2 * joints, joints))
    for pose in poses:
        shares = np.minimum(np.arange(APPROACH + held) / (0.7 * APPROACH), 1.0)
        wanted = last + np.outer(shares**2 * (3 - 2 * shares), pose - last)
        wanted[APPROACH:] += dither * random.normal(size=(held, joints))
        states, commands = np.empty((len(wanted), 2 * joints)), np.empty_like(wanted)
        for k, position in enumerate(wanted):
            states[k] = rig.true_state()
            command = holding - gain @ (states[k] - np.append(position, np.zeros(joints)))
            commands[k] = np.clip(command, robot.lowest, robot.highest)
            plant.advance(commands[k])
        models.append(_fit(Segment(states[APPROACH:], commands[APPROACH:])))
        last = pose
    return Linear(*(np.mean(each, axis=0) for each in zip(*models, strict=True)))


def _start(rig: Rig, world: Any) -> Array:
    rig.start(world)
    return rig.true_state()


def _probe(rig: Rig, world: Any, robot: Robot, start: Array) -> tuple[Array, Array]:
    """Return B's rows (nu, nu) for the velocities, and the command (nu,) that holds the start.

    Each command is tried for one sample from the start, in which the robot cannot fall far.
    """
    joints, sizes = robot.command_size, PROBE * (robot.highest - robot.lowest)

    def change(command: Array) -> Array:
        rig.start(world).plant.advance(command)
        return rig.true_state() - start

    pushed = np.array([[change(sign * push) for push in np.diag(sizes)] for sign in (1, -1)])
    b = (pushed[0] - pushed[1]).T / (2 * sizes)
    if np.linalg.matrix_rank(b * sizes, _STANDSTILL) < joints:
        raise _too_weak()
    if actuated_states(b) != list(range(joints, 2 * joints)):
        raise InputError(
            "a trial's states must be the joints' positions, and then their velocities"
        )
    return b[joints:], -np.linalg.solve(b[joints:], pushed.mean(axis=(0, 1))[joints:])


def _fit(segment: Segment) -> tuple[Array, Array, Array]:
    try:
        return fit_simulation([segment])
    except InputError:
        raise InputError(
            "the nominal robot cannot be held and moved about its poses: check command_min, "
            "command_max, its friction and sine_amplitude"
        ) from None


def _too_weak() -> InputError:
    return InputError(
        f"commands of {PROBE:.0%} of their range do not move every joint of the nominal world: "
        "check command_min, command_max and its friction"
    )
