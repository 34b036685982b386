"""How heavy an arm is at each joint, over its whole range."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ct_adapt.arrays import Array
from ct_adapt.robot.urdf.arm import Arm

_POSES = 64


class Sizes(NamedTuple):
    """Each is (n,), and leaves the motors' inertia out.

    weight, inertia: the largest |g(q)|, and the largest diagonal of M(q).
    least_inertia: the least that the joint meets while the others are free, 1/diag(M⁻¹).
    """

    weight: Array
    inertia: Array
    least_inertia: Array


def poses_of(arm: Arm, count: int = _POSES) -> Array:
    """Return poses (count, n) from all over the range, the same each time. The first is home."""
    half = np.minimum((arm.upper - arm.lower) / 2, math.pi)
    shares = np.random.default_rng(0).uniform(-1, 1, (count, len(half)))
    shares[0] = 0
    return arm.home + half * shares


@lru_cache(maxsize=8)
def sizes_of(arm: Arm) -> Sizes:
    """Return the extremes among `poses_of(arm)`."""
    poses = poses_of(arm)
    masses = np.array([arm.mass_matrix(pose) for pose in poses])
    return Sizes(
        np.abs([arm.weight(pose) for pose in poses]).max(axis=0),
        np.einsum("kii->ki", masses).max(axis=0),
        1 / np.einsum("kii->ki", np.linalg.inv(masses)).max(axis=0),
    )
