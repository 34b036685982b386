"""The model and the problem of an arm, from its URDF. Nothing is trained."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ct_adapt.errors import InputError
from ct_adapt.network.model import Network
from ct_adapt.robot import Robot
from ct_adapt.robot.dynamics import Dynamics
from ct_adapt.robot.rigid_body import RigidBody
from ct_adapt.sls.problem import Problem

OWN_UNITS, SHARED_UNITS = 4, 8  # hidden units that read one joint's position, and all signals
# A PD loop of bandwidth ω is unstable past a lag of 0.69/ω.
BEARABLE_LAG, SPARE_SAMPLES = 0.55, 2
HIGHEST_BANDWIDTH = 20.0  # rad/s; an arm's lowest elastic mode is a few times this
NOISE_SHARE = 0.01  # of a drive's size, that the velocities' noise may put into a command


def arm_network(body: RigidBody, dt: float, seed: int = 0) -> Network:
    """Return the URDF, with a network of the positions and velocities whose output starts at 0."""
    dynamics, random = Dynamics(body), np.random.default_rng(seed)
    joints = dynamics.size
    low, high = np.clip([dynamics.lower, dynamics.upper], -np.pi, np.pi)
    is_free = dynamics.is_continuous | (low >= high)  # the network reads the sine of an angle
    middle, half = (
        np.where(is_free, 0.0, (low + high) / 2),
        np.where(is_free, 1.0, (high - low) / 2),
    )
    own = np.repeat(np.eye(joints, 2 * joints), OWN_UNITS, axis=0) * OWN_UNITS / 2
    steps = np.tile(np.arange(OWN_UNITS) - (OWN_UNITS - 1) / 2, joints)
    shared = random.normal(size=(SHARED_UNITS, 2 * joints)) / joints**0.5
    weight = np.vstack([own, shared]) / np.append(half, np.ones(joints))
    bias = np.append(steps, random.normal(0, 0.5, SHARED_UNITS)) - weight[:, :joints] @ middle
    return Network(
        [weight, np.zeros((joints, len(bias)))],
        [bias, np.zeros(joints)],
        "tanh",
        [f"{name}/{field}" for field in ("position", "velocity") for name in body.joints],
        [f"{name}/effort" for name in body.joints],
        sample_period=dt,
        body=body,
    )


def arm_problem(
    body: RigidBody, robot: Robot, dt: float, bandwidth: float, **entries: Any
) -> Problem:
    """Return the error model ë = M⁻¹·v, with M at the robot's `reference`.

    The loop scales v by M(q)·M⁻¹, so that this holds at every pose. The cost weighs e, ė/ω and
    ë/ω² alike, which gives all modes the `bandwidth` ω, in rad/s. `entries` go to the `Problem`.
    """
    joints = len(body.joints)
    inertia = Dynamics(body).inertia(robot.reference[:joints])
    if np.linalg.cond(inertia) > 1e7:
        raise InputError("a joint moves no inertia: give its link an <inertial>, or an armature")
    push = np.linalg.inv(inertia)
    return Problem(
        np.kron([[1.0, dt], [0.0, 1.0]], np.eye(joints)),
        np.kron([[dt**2 / 2], [dt]], push),
        np.diag(np.repeat([1.0, bandwidth**-2], joints)),
        push.T @ push / bandwidth**4,
        **{"terminal": "lqr", "dt": dt, "robot": robot, **entries},
    )


def bandwidth_for(
    body: RigidBody, robot: Robot, dt: float, delay: float, velocity_noise: ArrayLike
) -> float:
    """Return the certified feedback's ω in rad/s, for a delay in samples and a noise in rad/s.

    The loop then bears two more samples of delay. The hold and a derived velocity add one.
    """
    dynamics = Dynamics(body)
    by_delay = BEARABLE_LAG / ((delay + SPARE_SAMPLES + 1) * dt)
    sizes = np.minimum(dynamics.drive_sizes(), (robot.highest - robot.lowest) / 2)
    jitter = 3**0.5 * dynamics.usual_inertia() * np.maximum(velocity_noise, 1e-12)
    return float(min(by_delay, (NOISE_SHARE * sizes / jitter).min(), HIGHEST_BANDWIDTH))
