"""What is declared of a robot's rigid bodies. Keeping it needs no Pinocchio."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

from ct_adapt.arrays import finite_array
from ct_adapt.errors import InputError
from ct_adapt.settings import one_or_each

MAX_URDF_CHARACTERS = 4 * 2**20
MAX_JOINTS = 16


@dataclass(frozen=True)
class RigidBody:
    """A URDF with its root fixed and upright, and the joints of it that move.

    urdf: the text, after xacro. Meshes are never opened.
    joints: in the order of the signals. Every other joint is locked at 0, or at its nearest limit.
    armature: the drives' reflected inertia, kg·m² or kg; one value, or one each.
    compensates_gravity: whether the drives add the weight of the URDF's links to each command.
    """

    urdf: str
    joints: tuple[str, ...]
    armature: tuple[float, ...] = (0.0,)
    compensates_gravity: bool = False

    def __post_init__(self) -> None:
        if not (isinstance(self.urdf, str) and 0 < len(self.urdf) <= MAX_URDF_CHARACTERS):
            raise InputError(f"a URDF must be text of 1 to {MAX_URDF_CHARACTERS:,} characters")
        joints = self.joints
        if not (isinstance(joints, list | tuple) and all(isinstance(n, str) for n in joints)):
            raise InputError("joints must be a list of names")
        if not 0 < len(set(joints)) == len(joints) <= MAX_JOINTS:
            raise InputError(f"joints must be 1 to {MAX_JOINTS} distinct names, not {len(joints)}")
        given = finite_array("armature", self.armature, (None,))
        if (given < 0).any():
            raise InputError("armature must not be negative")
        if not isinstance(self.compensates_gravity, bool):
            raise InputError("compensates_gravity must be true or false")
        armature = one_or_each("armature", tuple(given.tolist()), len(joints))
        object.__setattr__(self, "joints", tuple(joints))
        object.__setattr__(self, "armature", tuple(armature))

    def __repr__(self) -> str:
        return f"RigidBody(joints={self.joints})"

    def to_mapping(self) -> dict[str, Any]:
        """Return the fields as plain values."""
        return asdict(self)

    @classmethod
    def from_mapping(cls, values: Mapping[str, Any]) -> "RigidBody":
        """Undo `to_mapping`."""
        return cls(**values)
