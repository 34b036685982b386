"""Poses and inertias, both as 4×4 matrices.

An inertia is the pseudo-inertia P = ∫ [x; 1][x; 1]ᵀ dm. So T·P·Tᵀ moves it by the pose T, and
the inertia of two bodies is the sum of theirs.
"""

import math

import numpy as np
from numpy.typing import ArrayLike

from ct_adapt.arrays import Array

X, Y, Z = np.eye(3)


def rotation(axis: Array, angle: float) -> Array:
    """Return the rotation (3, 3) by `angle` rad about a unit axis."""
    x, y, z = axis
    cross = np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])
    return np.eye(3) + math.sin(angle) * cross + (1 - math.cos(angle)) * cross @ cross


def pose(xyz: ArrayLike, rpy: ArrayLike = (0.0, 0.0, 0.0)) -> Array:
    """Return the pose (4, 4) of a URDF `<origin>`."""
    roll, pitch, yaw = np.asarray(rpy)
    matrix = np.eye(4)
    matrix[:3, :3] = rotation(Z, yaw) @ rotation(Y, pitch) @ rotation(X, roll)
    matrix[:3, 3] = xyz
    return matrix


def roll_pitch_yaw(matrix: Array) -> tuple[float, float, float]:
    """Return a pose's angles. They stay exact at a pitch of ±π/2, which URDFs often have."""
    yaw = math.atan2(matrix[1, 0], matrix[0, 0])
    rest = rotation(Z, -yaw) @ matrix[:3, :3]
    return math.atan2(-rest[1, 2], rest[1, 1]), math.atan2(-rest[2, 0], rest[0, 0]), yaw


def joint_motion(axis: Array, position: float, is_prismatic: bool) -> Array:
    """Return the pose of a joint's child in the joint's frame."""
    matrix = np.eye(4)
    if is_prismatic:
        matrix[:3, 3] = position * axis
    else:
        matrix[:3, :3] = rotation(axis, position)
    return matrix


def moved(inertia: Array, by: Array) -> Array:
    """Return an inertia in the frame in which its own has the pose `by`."""
    return by @ inertia @ by.T


def body_inertia(mass: float, centre: ArrayLike, tensor: Array) -> Array:
    """Return the inertia of `mass` kg, with the tensor (3, 3) in kg·m² about its centre."""
    inertia = np.diag([0.0, 0.0, 0.0, mass])
    inertia[:3, :3] = np.trace(tensor) / 2 * np.eye(3) - tensor
    return moved(inertia, pose(centre))


def mass_centre_tensor(inertia: Array) -> tuple[float, Array, Array]:
    """Undo `body_inertia`, for a mass above zero."""
    mass = float(inertia[3, 3])
    centre = inertia[:3, 3] / mass
    spread = inertia[:3, :3] - mass * np.outer(centre, centre)
    return mass, centre, np.trace(spread) * np.eye(3) - spread
