"""A four-wheeled skid-steer base in Gazebo, on asphalt or grass."""

import math
from dataclasses import dataclass
from typing import NamedTuple
from xml.etree.ElementTree import Element, SubElement

import numpy as np

from ct_adapt.arrays import Array
from ct_adapt.plants.base import Measurement, PlantSettings
from ct_adapt.plants.gazebo import GazeboPlant
from ct_adapt.plants.sdf_building import MODEL, add_body, descendant, fill, new_world
from ct_adapt.robot.urdf.geometry import X, Y, Z, body_inertia, pose
from ct_adapt.settings import setting


class Ground(NamedTuple):
    """What a wheel meets.

    grip: the coefficient of friction.
    slip: its speed over the ground for each newton along it, and across it, in m/(N·s).
    rolling, drag: its resistance, in N·m and in N·m·s/rad.
    """

    grip: float
    slip: tuple[float, float]
    rolling: float
    drag: float


GROUNDS = {
    "asphalt": Ground(0.9, (0.002, 0.008), 0.15, 0.03),
    "grass": Ground(0.5, (0.006, 0.005), 0.5, 0.2),
}

MASS, WHEEL_MASS = 18.0, 0.75  # kg
RADIUS, TRACK, WHEELBASE = 0.1, 0.45, 0.34  # m
MOTOR_GAIN, MOTOR_LIMIT = 1.5, 6.0  # N·m·s/rad, N·m
_STEP = 0.005  # s, the longest of the physics
_FURTHEST = 500.0  # m, before it is put back in the middle: Gazebo's plane has an edge
_SIDES = np.array([1, 1, -1, -1])  # left and right
_ENDS = (1, -1, 1, -1)  # front and rear
# The chassis hangs from these, so that its state is that of joints: it neither rolls nor pitches.
_CARRIAGE = {"x": X, "y": Y, "z": Z, "yaw": Z}
_WHEELS = [f"wheel{i}" for i in range(len(_SIDES))]


@dataclass(frozen=True)
class GazeboBaseSettings(PlantSettings):
    """The base and its ground."""

    ground: str = setting("asphalt", "What it drives on.", choices=tuple(GROUNDS), live=True)
    ground_time: float = setting(
        0.0, "Plant time until which it is asphalt.", unit="s", minimum=0.0, live=True
    )
    payload: float = setting(
        0.0, "Mass that it carries.", unit="kg", minimum=0.0, maximum=100.0, live=True
    )
    drive_lag: float = setting(
        0.1, "Time constant of the drives' ramp.", unit="s", minimum=1e-3, maximum=2.0, live=True
    )


class GazeboBase(GazeboPlant):
    """Takes a forward speed in m/s and a yaw rate in rad/s, and measures them over the ground.

    As a differential drive's controller does, it turns them into wheel speeds as if nothing
    slipped. Each motor follows its speed with a proportional gain.
    """

    names = command_names = ("linear", "angular")

    @property
    def command_kind(self) -> str:
        """Velocities."""
        return "velocity"

    def reset(self, settings: GazeboBaseSettings) -> None:
        """Start a new run, from rest."""
        self._wheel_speeds = np.zeros(len(_WHEELS))
        self._start(settings, np.zeros(len(_CARRIAGE) + len(_WHEELS)))

    def measure(self) -> Measurement:
        """Return the two speeds, and no positions."""
        (_, _, _, yaw, *_), (vx, vy, _, yaw_rate, *_) = super().measure()
        forward = vx * math.cos(yaw) + vy * math.sin(yaw)
        return Measurement(np.zeros(0), np.array([forward, yaw_rate]))

    def advance(self, command: Array) -> None:
        """Hold the command for one sample."""
        if np.abs(self._state[:2]).max() > _FURTHEST:
            self._state = np.concatenate([(0.0, 0.0), self._state[2:]])
            self.retune(self._settings)
        super().advance(command)

    def _due(self, settings: GazeboBaseSettings) -> str:
        return settings.ground if self._is_past(settings.ground_time, settings.dt) else "asphalt"

    def _efforts(self, command: Array) -> Array:
        wanted = (command[0] - _SIDES * command[1] * TRACK / 2) / RADIUS
        share = -math.expm1(-self._settings.dt / self._settings.drive_lag)
        self._wheel_speeds += share * (wanted - self._wheel_speeds)
        return MOTOR_GAIN * self._wheel_speeds

    def _load(self, settings: GazeboBaseSettings, ground: str) -> None:
        steps = math.ceil(settings.dt / _STEP - 1e-9)
        motor = {"damping": MOTOR_GAIN, "limit": MOTOR_LIMIT}
        self._gazebo.load(
            _world(settings.dt / steps, GROUNDS[ground], MASS + settings.payload),
            self._state,
            model=MODEL,
            joints=[*_CARRIAGE, *_WHEELS],
            actuated=_WHEELS,
            steps=steps,
            drives=[{}] * len(_CARRIAGE) + [motor] * len(_WHEELS),
        )


def _world(step: float, ground: Ground, mass: float) -> Element:
    sdf, model = new_world(step)
    floor = fill(SubElement(descendant(sdf, "world"), "model", name="ground"), {"static": "true"})
    plane = SubElement(SubElement(floor, "link", name="ground"), "collision", name="ground")
    fill(plane, {"pose": (0, 0, -RADIUS, 0, 0, 0), "geometry/plane/normal": Z})

    parent = "world"
    for name, axis in _CARRIAGE.items():
        kind, share = ("revolute", 1.0) if name == "yaw" else ("prismatic", 1e-4)
        inertia = body_inertia(share * mass, (0, 0, 0), share * mass * np.diag([0.02, 0.03, 0.04]))
        joint, _ = add_body(model, name, parent, np.eye(4), inertia, kind)
        fill(joint, {"axis/xyz": axis})
        parent = name

    inertia = body_inertia(WHEEL_MASS, (0, 0, 0), 0.01 * np.eye(3))  # with its motor's
    for name, side, end in zip(_WHEELS, _SIDES, _ENDS, strict=True):
        origin = pose((end * WHEELBASE / 2, side * TRACK / 2, 0))
        joint, link = add_body(model, name, parent, origin, inertia, "revolute")
        fill(joint, {"axis/xyz": Y})
        fill(
            descendant(joint, "axis/dynamics"), {"friction": ground.rolling, "damping": ground.drag}
        )
        tyre = fill(SubElement(link, "collision", name="tyre"), {"geometry/sphere/radius": RADIUS})
        along, across = ground.slip
        fill(
            descendant(tyre, "surface/friction/ode"),
            {"mu": ground.grip, "mu2": ground.grip, "fdir1": Y, "slip1": across, "slip2": along},
        )
    return sdf
