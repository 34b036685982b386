"""An arm on a fixed base: a rigid body for each commanded joint."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

import numpy as np
from numpy.typing import ArrayLike

from ct_adapt.arrays import Array
from ct_adapt.robot.urdf.geometry import (
    body_inertia,
    joint_motion,
    mass_centre_tensor,
    roll_pitch_yaw,
)
from ct_adapt.robot.urdf.tree import TENSOR, Joint

GRAVITY = 9.81  # m/s², down the base's z axis
_NO_LIMIT = 1e16  # as Gazebo writes it


@dataclass(frozen=True)
class Tool:
    """Where a payload is carried: `position` (3,), in metres in the frame of `link`."""

    link: str
    position: Array


class Arm:
    """Arrays have a value for each of `names`, in rad and N·m, or m and N where prismatic.

    joints: base to tip. The first hangs from the link `world`.
    inertias: of each joint's child link, with all that is fixed or locked to it.
    assumed: what the file left open or had wrong, in sentences.
    has_masses: False if the file gave none, so that all inertias are guesses.
    """

    def __init__(
        self,
        name: str,
        names: Sequence[str],
        joints: Sequence[Joint],
        inertias: dict[str, Array],
        tool: Tool,
        assumed: Sequence[str] = (),
        has_masses: bool = True,
    ) -> None:
        self.name, self.names, self.joints = name, tuple(names), tuple(joints)
        self.has_masses = has_masses
        self.inertias, self.tool, self.assumed = inertias, tool, tuple(assumed)
        ordered = sorted(joints, key=lambda joint: self.names.index(joint.name))
        self.lower, self.upper, self.speed, self.effort, self.damping, self.friction = np.array(
            [(j.lower, j.upper, j.speed, j.effort, j.damping, j.friction) for j in ordered]
        ).T
        self.is_prismatic = np.array([joint.kind == "prismatic" for joint in ordered])
        self.is_continuous = np.isinf(self.lower)
        self.position_units = tuple("m" if slides else "rad" for slides in self.is_prismatic)
        self.effort_units = tuple("N" if slides else "N·m" for slides in self.is_prismatic)
        self.home = np.where(self.is_continuous, 0.0, [self.lower, self.upper]).mean(axis=0)

    @property
    def mass(self) -> float:
        """Of all that moves, in kg."""
        return float(sum(inertia[3, 3] for inertia in self.inertias.values()))

    def carrying(self, payload: float) -> "Arm":
        """Return the arm with a point mass of `payload` kg at its tool."""
        link, added = self.tool.link, body_inertia(payload, self.tool.position, np.zeros((3, 3)))
        inertias = self.inertias | {link: self.inertias[link] + added}
        return Arm(self.name, self.names, self.joints, inertias, self.tool)

    def weight(self, position: ArrayLike) -> Array:
        """Return the efforts g(q), of shape (n,), that hold the arm still."""
        rates, inertias = self._rates(position)
        return GRAVITY * np.einsum("kia,ka->i", rates[:, :, 2], inertias[:, :, 3])

    def mass_matrix(self, position: ArrayLike) -> Array:
        """Return M(q), of shape (n, n), without the motors' inertia."""
        rates, inertias = self._rates(position)
        return np.einsum("kiab,kjab->ij", rates @ inertias[:, None], rates)

    def _rates(self, position: ArrayLike) -> tuple[Array, Array]:
        """Return for each link the derivatives (n, 4, 4) of its pose by q, and its inertia."""
        q = np.asarray(position, float)
        poses, rates = {"world": np.eye(4)}, {"world": np.zeros((len(q), 4, 4))}
        for joint in self.joints:
            i, (x, y, z) = self.names.index(joint.name), joint.axis
            step = joint.origin @ joint_motion(joint.axis, q[i], self.is_prismatic[i])
            twist = np.zeros((4, 4))
            if self.is_prismatic[i]:
                twist[:3, 3] = joint.axis
            else:
                twist[:3, :3] = [[0, -z, y], [z, 0, -x], [-y, x, 0]]
            poses[joint.child] = poses[joint.parent] @ step
            rates[joint.child] = rates[joint.parent] @ step
            rates[joint.child][i] = poses[joint.child] @ twist
        return np.array([rates[link] for link in self.inertias]), np.array(
            [*self.inertias.values()]
        )

    @cached_property
    def text(self) -> str:
        """A URDF of these joints alone, with no meshes, and a link `payload` at the tool.

        A continuous joint is a revolute one without limits, so that Pinocchio gives it one angle.
        """
        robot = Element("robot", name=self.name)
        SubElement(robot, "link", name="world")
        for joint in self.joints:
            _write_joint(robot, joint)
            _write_link(robot, joint.child, self.inertias[joint.child])
        name = "payload_mount"
        while name in self.names:
            name += "_"
        mount = SubElement(robot, "joint", name=name, type="fixed")
        SubElement(mount, "parent", link=self.tool.link)
        SubElement(mount, "child", link="payload")
        SubElement(mount, "origin", xyz=written(*self.tool.position))
        SubElement(robot, "link", name="payload")
        ElementTree.indent(robot)
        return ElementTree.tostring(robot, encoding="unicode") + "\n"


def written(*numbers: float) -> str:
    """Return numbers as XML holds them, without the residue of rounding."""
    return " ".join(f"{round(float(number), 15) + 0.0:.13g}" for number in numbers)


def _write_joint(robot: Element, joint: Joint) -> None:
    kind = "prismatic" if joint.kind == "prismatic" else "revolute"
    element = SubElement(robot, "joint", name=joint.name, type=kind)
    SubElement(element, "parent", link=joint.parent)
    SubElement(element, "child", link=joint.child)
    xyz, rpy = written(*joint.origin[:3, 3]), written(*roll_pitch_yaw(joint.origin))
    SubElement(element, "origin", xyz=xyz, rpy=rpy)
    SubElement(element, "axis", xyz=written(*joint.axis))
    SubElement(
        element,
        "limit",
        lower=written(max(joint.lower, -_NO_LIMIT)),
        upper=written(min(joint.upper, _NO_LIMIT)),
        velocity=written(joint.speed),
        effort=written(joint.effort),
    )
    SubElement(
        element, "dynamics", damping=written(joint.damping), friction=written(joint.friction)
    )


def _write_link(robot: Element, name: str, inertia: Array) -> None:
    mass, centre, tensor = mass_centre_tensor(inertia)
    inertial = SubElement(SubElement(robot, "link", name=name), "inertial")
    SubElement(inertial, "origin", xyz=written(*centre))
    SubElement(inertial, "mass", value=written(mass))
    SubElement(inertial, "inertia", {key: written(tensor[at]) for key, at in TENSOR.items()})
