"""A trial's motion, payload and friction, sized so that the arm of a URDF can manage them."""

from typing import NamedTuple

import numpy as np

from ct_adapt.arrays import Array
from ct_adapt.robot.urdf import Arm
from ct_adapt.robot.urdf.sizes import poses_of, sizes_of
from ct_adapt.scenarios.templates.text import rounded

FREQUENCY = 0.5  # Hz, of the fastest sine
MASS_ERROR = 0.1

_TOP_SPEED, _TOP_ACCELERATION = 2.2, 4.0  # of those sines, for an amplitude of 1
_AMPLITUDE = 0.8  # rad or m, at most
_PAYLOAD = 0.09  # of the arm's moving mass, at most
_DRY, _VISCOUS = 0.025, 0.02  # of a drive's size, the second for each rad/s
_ARMATURE, _LARGEST_ARMATURE = 0.01, 0.1  # kg·m² for each N·m of that size, and kg·m²
_OVERSIZE = 3.0  # a drive is taken for at most this many times its load, whatever the URDF says
_USABLE = 0.8  # of the efforts' limits


class Workout(NamedTuple):
    """Arrays are (n,). `strain` is the largest share of each effort's limit that it may take."""

    pose: Array
    amplitude: Array
    payload: float
    dry_friction: Array
    viscous_friction: Array
    strain: Array


def drive_sizes(arm: Arm) -> Array:
    """Return the efforts (n,) that the drives are built for."""
    sizes = sizes_of(arm)
    load = sizes.weight + _TOP_ACCELERATION * sizes.inertia
    return arm.effort * min(1.0, _OVERSIZE * (load / arm.effort).max())


def usual_armature(arm: Arm) -> Array:
    """Return a guess (n,) at the rotors' inertia, which a URDF does not hold."""
    return rounded(np.minimum(_ARMATURE * drive_sizes(arm), _LARGEST_ARMATURE))


def workout_for(arm: Arm, armature: Array) -> Workout:
    """Return the largest of a few workouts that leaves the drives some effort to spare."""
    sizes, pose = drive_sizes(arm), _typical_pose(arm)
    room = np.minimum(arm.upper - pose, pose - arm.lower)
    largest = np.minimum(np.minimum(0.7 * room, 0.7 * arm.speed / _TOP_SPEED), _AMPLITUDE)
    places = np.random.default_rng(0).uniform(-1, 1, (32, len(pose)))
    for share in 0.7 ** np.arange(5):
        amplitude, payload = rounded(share * largest), float(rounded(share * _PAYLOAD * arm.mass))
        loaded = arm.carrying(payload)
        rigid = [
            np.abs(loaded.weight(q))
            + np.diag(loaded.mass_matrix(q)) * _TOP_ACCELERATION * amplitude
            for q in pose + amplitude * places
        ]
        dry, viscous = rounded(_DRY * sizes), rounded(_VISCOUS * sizes)
        by_amplitude = _TOP_SPEED * (viscous + arm.damping) + _TOP_ACCELERATION * armature
        needed = (1 + MASS_ERROR) * np.max(rigid, axis=0) + dry + arm.friction
        strain = (needed + by_amplitude * amplitude) / arm.effort
        if strain.max() <= _USABLE:
            break
    return Workout(pose, amplitude, payload, dry, viscous, strain)


def _typical_pose(arm: Arm) -> Array:
    """Return a pose near the middle that the drives can hold, with about the usual inertia."""
    anywhere = poses_of(arm)
    usual = np.mean([np.linalg.slogdet(arm.mass_matrix(q))[1] for q in anywhere])

    def oddness(pose: Array) -> float:
        strain = (np.abs(arm.weight(pose)) / arm.effort).max()
        return abs(np.linalg.slogdet(arm.mass_matrix(pose))[1] - usual) + 10 * max(strain, 0.3)

    return min(rounded(arm.home + 0.35 * (anywhere - arm.home), 3), key=oddness)
