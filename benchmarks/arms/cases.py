"""The robots and their tasks."""

from dataclasses import dataclass
from functools import cache
from importlib.metadata import distribution

import numpy as np

from ct_adapt.robot.urdf import read_urdf
from rigs.mujoco_arm import MOVE, Moves, MujocoArm, World

MOVES = 10  # of which the last 6 are scored
REACH = 1.0  # rad from the middle of each joint's range
# The URDF in example-robot-data, and each joint's dry friction in N·m and damping in N·m·s/rad.
ARMS = {
    "UR5": (
        "ur_description/urdf/ur5_robot.urdf",
        (6, 6, 4, 1.2, 1.2, 1.2),
        (4, 4, 3, 0.6, 0.6, 0.6),
    ),
    "Panda": (
        "panda_description/urdf/panda.urdf",
        (1, 1, 0.8, 0.8, 0.5, 0.4, 0.4),
        (1, 1, 1, 1, 0.3, 0.3, 0.3),
    ),
    "xArm7": (
        "xarm_description/urdf/xarm7.urdf",
        (2.5, 2.5, 1.5, 1.5, 1, 0.6, 0.6),
        (2, 2, 1.2, 1.2, 0.8, 0.4, 0.4),
    ),
    "Z1": (
        "z1_description/urdf/z1.urdf",
        (0.8, 1.5, 0.8, 0.6, 0.5, 0.4),
        (0.6, 1.2, 0.6, 0.4, 0.3, 0.3),
    ),
}


def urdf_file(arm):
    robots = "cmeel.prefix/share/example-robot-data/robots"
    return distribution("example-robot-data").locate_file(f"{robots}/{ARMS[arm][0]}")


@cache
def described(arm):
    return read_urdf(urdf_file(arm))


@dataclass(frozen=True)
class Case:
    arm: str
    picks: bool
    is_geared: bool
    delay: float
    seed: int

    def moves(self):
        arm = described(self.arm)
        reach = np.minimum(0.45 * (arm.upper - arm.lower), 0.25 * MOVE * arm.speed).clip(0, REACH)
        return Moves.between(arm.home - reach, arm.home + reach, MOVES, self.seed)

    def robot(self, moves, **changes):
        given = {name: getattr(self, name) for name in ("picks", "is_geared", "delay", "seed")}
        _, given["friction"], given["damping"] = ARMS[self.arm]
        world = World(**given | changes)
        return MujocoArm(described(self.arm).text, world, moves.poses[0])
