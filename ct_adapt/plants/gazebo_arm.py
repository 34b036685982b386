"""An arm in Gazebo, straight from its URDF, behind drives that take efforts or close a loop."""

import math
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np

from ct_adapt.arrays import Array
from ct_adapt.errors import InputError
from ct_adapt.plants.base import JointLimits, PlantSettings
from ct_adapt.plants.gazebo import GazeboPlant
from ct_adapt.plants.sdf_building import MODEL, add_body, fill, new_world
from ct_adapt.robot.urdf import Arm, read_urdf
from ct_adapt.robot.urdf.geometry import body_inertia
from ct_adapt.robot.urdf.sizes import Sizes, sizes_of
from ct_adapt.settings import one_or_each, setting
from ct_adapt.storage import existing_file

COMMANDS = ("effort", "position", "velocity")

_PER_JOINT = ("armature", "coulomb_friction", "viscous_friction", "stribeck_friction")
_SERVO_ACCELERATION = 10.0  # rad/s² or m/s², of the load that `servo_sag` refers to
_PINION = 0.1  # m that a sliding joint sags, for each rad of `servo_sag`


def _each(description: str, unit: str) -> tuple[float, ...]:
    return setting((0.0,), description, unit=unit, minimum=0.0, maximum=1e6, live=True)


@dataclass(frozen=True)
class GazeboArmSettings(PlantSettings):
    """An arm, and how it differs from its file. Lists hold one value, or one for each joint."""

    urdf: str = setting("", "The URDF or xacro file.")
    joints: tuple[str, ...] = setting((), "Those that move. Unset, the chain from base to hand.")
    command: str = setting("effort", "What the drives take.", choices=COMMANDS)
    gravity_compensated: bool = setting(False, "The drives carry the weight that the file gives.")
    start: tuple[float, ...] = setting(
        (), "Joint positions. Unset, the middle of their ranges.", minimum=-100.0, maximum=100.0
    )
    physics_step: float = setting(
        0.0025, "Longest step of the physics.", unit="s", minimum=1e-4, maximum=0.01
    )
    inertia_scale: float = setting(
        1.0, "Factor on every link's mass and inertia.", minimum=0.01, maximum=100.0, live=True
    )
    mass_error: float = setting(
        0.0, "Each link is off by up to this share more.", minimum=0.0, maximum=0.9, live=True
    )
    payload: float = setting(
        0.0, "Mass at the tool.", unit="kg", minimum=0.0, maximum=1e3, live=True
    )
    payload_time: float = setting(
        0.0, "Plant time at which that mass is added.", unit="s", minimum=0.0, live=True
    )
    armature: tuple[float, ...] = _each("Inertia of the rotor, seen at the joint.", "kg·m²")
    coulomb_friction: tuple[float, ...] = _each("Dry friction, added to the file's.", "N·m")
    viscous_friction: tuple[float, ...] = _each("Damping, added to the file's.", "N·m·s/rad")
    stribeck_friction: tuple[float, ...] = _each("Dry friction that fades with speed.", "N·m")
    stribeck_speed: float = setting(
        0.1, "Speed at which that has faded to 1/e.", unit="rad/s", minimum=1e-3, live=True
    )
    load_friction: float = setting(
        0.0, "Dry friction as a share of the motor's effort.", minimum=0.0, maximum=0.5, live=True
    )
    servo_lag: float = setting(
        0.08, "How far a servo trails a ramp.", unit="s", minimum=0.01, maximum=1.0, live=True
    )
    servo_sag: float = setting(
        0.05, "A servo's error at full load.", unit="rad", minimum=1e-3, maximum=1.0, live=True
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        arm = self.arm
        for name in _PER_JOINT:
            self.per_joint(name)
        for name, start, low, high in zip(arm.names, self.pose, arm.lower, arm.upper, strict=True):
            if not low - 1e-9 <= start <= high + 1e-9:
                raise InputError(
                    f"start puts joint {name!r} at {start:g}, outside its limits of {low:g} to "
                    f"{high:g}"
                )

    @property
    def arm(self) -> Arm:
        """The arm as its file has it."""
        if not self.urdf:
            raise InputError("the system gazebo_arm needs `urdf`")
        path = existing_file(self.urdf, "URDF").absolute()
        return _read(path, path.stat().st_mtime_ns, self.joints)

    @property
    def pose(self) -> Array:
        """The joints' positions at the start."""
        return self.per_joint("start") if self.start else self.arm.home

    def per_joint(self, name: str) -> Array:
        """Return a list setting with a value for each joint."""
        return np.array(one_or_each(name, getattr(self, name), len(self.arm.names)))


class GazeboArm(GazeboPlant):
    """Measures the joints' positions and velocities. Motors saturate at the file's efforts.

    A servo gives k·(target − q − servo_lag·v). Its stiffness k is the effort that holds the arm
    out and accelerates it against dry friction, over `servo_sag`. A velocity command moves the
    target.
    """

    @property
    def limits(self) -> dict[str, JointLimits]:
        """The joints' limits in the URDF."""
        arm = self._arm
        rows = np.transpose([arm.lower, arm.upper, arm.speed, arm.effort]).tolist()
        return {name: JointLimits(*row) for name, row in zip(arm.names, rows, strict=True)}

    @property
    def command_kind(self) -> str:
        """What the drives take."""
        return self._settings.command

    def reset(self, settings: GazeboArmSettings) -> None:
        """Start a new run, from rest."""
        self._arm = settings.arm
        self.names = self.command_names = self._arm.names
        self._target = settings.pose
        self._start(settings, settings.pose)
        if settings.command != "effort" and not settings.gravity_compensated:
            self._target = self._target + self._arm.weight(settings.pose) / self._stiffness

    def idle_command(self) -> Array:
        """Position servos keep their target."""
        return self._target if self.command_kind == "position" else super().idle_command()

    def _efforts(self, command: Array) -> Array:
        settings, arm, (position, velocity) = self._settings, self._arm, self.measure()
        if settings.command == "position":
            self._target = command
        elif settings.command == "velocity":
            # The target waits for a joint that is held back, so that it does not wind up.
            slack = arm.effort / self._stiffness + settings.servo_lag * arm.speed
            moved = self._target + settings.dt * command
            self._target = np.clip(moved, position - slack, position + slack)
        efforts = command if settings.command == "effort" else self._stiffness * self._target
        if settings.gravity_compensated:
            return efforts + arm.weight(position + velocity * settings.dt / 2)
        return efforts

    def _load(self, settings: GazeboArmSettings, payload: float) -> None:
        arm = self._arm
        if settings.arm.names != self.names:
            raise InputError("the arm must keep its joints while the plant runs")
        steps = math.ceil(settings.dt / settings.physics_step - 1e-9)
        step, sizes = settings.dt / steps, sizes_of(arm)
        armature = settings.per_joint("armature")
        self._stiffness = _servo_stiffness(settings, sizes)
        damping = self._stiffness * settings.servo_lag
        cancelled = armature / step + damping
        lightest = sizes.least_inertia * settings.inertia_scale * (1 - settings.mass_error)
        drives: dict[str, Any] = {
            "stiffness": self._stiffness,
            "damping": damping,
            "limit": arm.effort,
            "cancelled": cancelled,
            "grip": (armature + lightest / 4) / step,
            "dry": arm.friction + settings.per_joint("coulomb_friction"),
            "load": settings.load_friction,
            "stribeck": settings.per_joint("stribeck_friction"),
            "stribeck_speed": settings.stribeck_speed,
        }
        rows = np.column_stack(np.broadcast_arrays(*drives.values()))
        viscous = arm.damping + settings.per_joint("viscous_friction")
        joints = [f"joint{i}" for i in range(len(rows))]
        self._gazebo.load(
            _world(arm, settings, step, payload, cancelled + viscous),
            self._state,
            model=MODEL,
            joints=joints,
            actuated=joints,
            steps=steps,
            drives=[dict(zip(drives, row, strict=True)) for row in rows.tolist()],
            goes_on=self._samples > 0,
        )


@lru_cache(maxsize=8)
def _read(path: Path, _modified: int, joints: tuple[str, ...]) -> Arm:
    return read_urdf(path, joints)


def _servo_stiffness(settings: GazeboArmSettings, sizes: Sizes) -> Array:
    if settings.command == "effort":
        return np.zeros(len(sizes.weight))
    inertia = sizes.inertia + settings.per_joint("armature")
    sag = settings.servo_sag * np.where(settings.arm.is_prismatic, _PINION, 1.0)
    friction = settings.arm.friction + settings.per_joint("coulomb_friction")
    return (sizes.weight + friction + _SERVO_ACCELERATION * inertia) / sag


def _world(
    arm: Arm, settings: GazeboArmSettings, step: float, payload: float, damping: Array
) -> Element:
    """Return the SDF. Its joints are numbered, since SDF forbids some names that URDF allows."""
    sdf, model = new_world(step)
    errors = np.random.default_rng([settings.seed, 3]).uniform(-1, 1, len(arm.names))
    bodies = {"world": "world"}
    for joint in arm.joints:
        i = arm.names.index(joint.name)
        bodies[joint.child] = f"joint{i}"
        scale = settings.inertia_scale * (1 + settings.mass_error * errors[i])
        inertia = scale * arm.inertias[joint.child]
        if joint.child == arm.tool.link:
            inertia = inertia + body_inertia(payload, arm.tool.position, np.zeros((3, 3)))
        kind = "prismatic" if arm.is_prismatic[i] else "revolute"
        element, _ = add_body(model, f"joint{i}", bodies[joint.parent], joint.origin, inertia, kind)
        fill(element, {"axis/xyz": joint.axis, "axis/dynamics/damping": damping[i]})
        if not arm.is_continuous[i]:
            fill(element, {"axis/limit/lower": joint.lower, "axis/limit/upper": joint.upper})
    return sdf
