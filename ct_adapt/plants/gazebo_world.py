"""A Gazebo world's settings, and its SDF file with those settings written in."""

import copy
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from ct_adapt.errors import InputError, unknown_name
from ct_adapt.plants.base import JointLimits, PlantSettings
from ct_adapt.plants.sdf_building import add_physics, descendant
from ct_adapt.plants.sdf_file import remove_all, resolve
from ct_adapt.robot.urdf.xml_file import read_xml
from ct_adapt.settings import one_or_each, setting
from ct_adapt.storage import existing_file

WORLDS = Path(__file__).with_name("worlds")
LARGEST_STEP = 0.002  # s, of the physics

_PER_JOINT = ("start", "coulomb_friction", "viscous_friction", "stribeck_friction")
_INERTIA_TAGS = ("ixx", "iyy", "izz", "ixy", "ixz", "iyz")
# These move nothing. They would talk to other programs, run foreign code or download files.
_LEFT_OUT = ("plugin", "visual", "sensor", "actor", "gui", "scene", "particle_emitter", "projector")


@dataclass(frozen=True)
class GazeboSettings(PlantSettings):
    """A world, and how it differs from its file. Lists hold one value, or one for each joint."""

    world: str = setting("pendulum", "`pendulum`, `arm`, or the path of an SDF file.")
    start: tuple[float, ...] = setting(
        (0.0,), "Joint positions at the start.", unit="rad", minimum=-100.0, maximum=100.0
    )
    inertia_scale: float = setting(
        1.0, "Factor on every mass and inertia.", minimum=0.01, maximum=100.0, live=True
    )
    payload: float = setting(
        0.0, "Mass added to the link `payload`.", unit="kg", minimum=0.0, maximum=1e3, live=True
    )
    payload_time: float = setting(
        0.0, "Plant time at which that mass is added.", unit="s", minimum=0.0, live=True
    )
    coulomb_friction: tuple[float, ...] = setting(
        (0.0,), "Gazebo's dry joint friction, added.", unit="N·m", minimum=0.0, live=True
    )
    viscous_friction: tuple[float, ...] = setting(
        (0.0,), "Gazebo's joint damping, added.", unit="N·m·s/rad", minimum=0.0, live=True
    )
    stribeck_friction: tuple[float, ...] = setting(
        (0.0,), "Further dry friction that fades with speed.", unit="N·m", minimum=0.0, live=True
    )
    stribeck_speed: float = setting(
        0.2, "Speed at which that has faded to 1/e.", unit="rad/s", minimum=1e-3, live=True
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        World(self)


class World:
    """A world with one robot, cut down to its physics.

    Joints and links of nested models have Gazebo's scoped names, such as `gripper::finger`.

    sdf: the root of its file.
    joint_names: the joints that move.
    actuated: those that take an effort, which a mimic joint does not.
    auto_links: the links whose inertia Gazebo computes from their collision shapes.
    steps: physics steps per sample.
    """

    def __init__(self, settings: GazeboSettings) -> None:
        self.path, self._settings = _find(settings.world), settings
        self.steps = math.ceil(settings.dt / LARGEST_STEP - 1e-9)
        try:
            self.sdf = copy.deepcopy(_read(self.path, self.path.stat().st_mtime_ns))
            self._find_robot()
            self._read_joints()
            self._keep_physics_alone()
        except InputError as error:
            raise type(error)(f"world {self.path}: {error}") from None

    def apply_settings(self, inertials: Sequence[Sequence[float]], payload: float) -> None:
        """Scale the masses, add the friction, and add `payload` kg at its link's centre of mass.

        `inertials` has a row for each of `auto_links`: the mass, the six values of the inertial
        frame's pose in the link, and ixx, iyy, izz, ixy, ixz and iyz in that frame.
        """
        for name, row in zip(self.auto_links, inertials, strict=True):
            inertial = descendant(self._links[name], "inertial")
            inertial.clear()
            descendant(inertial, "mass").text = repr(row[0])
            descendant(inertial, "pose").text = " ".join(map(repr, row[1:7]))
            for tag, value in zip(_INERTIA_TAGS, row[7:], strict=True):
                descendant(inertial, f"inertia/{tag}").text = repr(value)
        scale = self._settings.inertia_scale
        for link in self._links.values():
            _change(link, "inertial/mass", 1.0, scale, payload if link is self._payload else 0.0)
            for tag in _INERTIA_TAGS:
                _change(link, f"inertial/inertia/{tag}", float(tag[1] == tag[2]), scale)
        for i, joint in enumerate(self._joints.values()):
            for tag, name in (("friction", "coulomb_friction"), ("damping", "viscous_friction")):
                _change(joint, f"axis/dynamics/{tag}", 0.0, added=self.per_joint[name][i])

    def _find_robot(self) -> None:
        if (bare := self.sdf.find("model")) is not None:
            self.sdf.remove(bare)
            ElementTree.SubElement(self.sdf, "world", name="default").append(bare)
            _mount(bare)
        if any(map(_moves, self.sdf.iterfind("world/joint"))):
            raise InputError("a joint that moves must be inside the robot's model")
        robots = [
            model
            for model in self.sdf.iterfind("world/model")
            if not _is_true(model.findtext("static")) and any(map(_moves, model.iter("joint")))
        ]
        if len(robots) != 1:
            found = ", ".join(model.get("name", "") for model in robots) or "none"
            raise InputError(f"it must hold one model with joints that move, and has {found}")
        self.model_name = robots[0].get("name", "")
        self._joints = {name: j for name, j in _scoped(robots[0], "joint") if _moves(j)}
        self._links = dict(_scoped(robots[0], "link"))
        self.auto_links = [
            name
            for name, link in self._links.items()
            if _is_true(descendant(link, "inertial").get("auto"))
        ]
        payloads = (link for link in self._links.values() if link.get("name") == "payload")
        self._payload = next(payloads, None)
        if self._settings.payload and self._payload is None:
            raise InputError("it has no link named 'payload' to add a payload to")

    def _read_joints(self) -> None:
        for name, joint in self._joints.items():
            if joint.get("type") == "continuous":  # DART would weld it
                joint.set("type", "revolute")
                descendant(joint, "axis/limit/lower").text = "-inf"
                descendant(joint, "axis/limit/upper").text = "inf"
            if joint.get("type") not in ("revolute", "prismatic"):
                raise InputError(
                    f"joint {name!r} is {joint.get('type')}, and each must be fixed, continuous, "
                    "revolute or prismatic"
                )
        self.joint_names = tuple(self._joints)
        self.actuated = tuple(n for n, j in self._joints.items() if j.find("axis/mimic") is None)
        self.limits = {name: _limits(joint) for name, joint in self._joints.items()}
        self.per_joint = {
            name: one_or_each(name, getattr(self._settings, name), len(self._joints))
            for name in _PER_JOINT
        }
        self.start = [self._start_of(name) for name in self._joints]
        for name, start in zip(self._joints, self.start, strict=True):
            lower, upper = self.limits[name][:2]
            if not lower - 1e-9 <= start <= upper + 1e-9:
                raise InputError(
                    f"start puts joint {name!r} at {start:g}, outside its limits of {lower:g} "
                    f"to {upper:g}"
                )

    def _start_of(self, name: str, followers: tuple[str, ...] = ()) -> float:
        """A mimic joint starts at multiplier·(leader − reference) + offset."""
        mimic = self._joints[name].find("axis/mimic")
        if mimic is None:
            return self.per_joint["start"][self.joint_names.index(name)]
        scope, separator, _ = name.rpartition("::")
        leader = scope + separator + mimic.get("joint", "")
        if leader not in self._joints or leader in followers:
            raise InputError(f"joint {name!r} mimics {leader!r}, which cannot lead it")
        travel = self._start_of(leader, (*followers, name)) - _number(mimic, "reference", 0.0)
        return _number(mimic, "multiplier", 1.0) * travel + _number(mimic, "offset", 0.0)

    def _keep_physics_alone(self) -> None:
        """Run nothing but the physics, as fast as possible."""
        remove_all(self.sdf, *_LEFT_OUT)
        plugin = add_physics(descendant(self.sdf, "world"), self._settings.dt / self.steps)
        if self.actuated != self.joint_names:  # DART, the default engine, ignores <mimic>
            self._check_bullet_can_simulate()
            descendant(plugin, "engine/filename").text = "gz-physics-bullet-featherstone-plugin"

    def _check_bullet_can_simulate(self) -> None:
        for i, (name, joint) in enumerate(self._joints.items()):
            ignored = {
                "coulomb_friction": self.per_joint["coulomb_friction"][i],
                "<friction>": _number(joint, "axis/dynamics/friction", 0.0),
                "<spring_stiffness>": _number(joint, "axis/dynamics/spring_stiffness", 0.0),
            }
            for cause in filter(ignored.get, ignored):
                raise InputError(
                    "mimic joints need Gazebo's Bullet engine, which has no dry friction or "
                    f"springs in joints: set {cause} of joint {name!r} to 0"
                )


def _find(world: str) -> Path:
    shipped = {path.stem: path for path in sorted(WORLDS.glob("*.sdf"))}
    if not Path(world).suffix and world.lower() not in shipped:
        raise unknown_name("world", world, shipped)
    return existing_file(shipped.get(world.lower(), world), "world").absolute()


@lru_cache(maxsize=8)
def _read(path: Path, _modified: int) -> Element:
    """The shipped worlds have nothing to resolve, so their scenarios load without Gazebo."""
    return read_xml(path) if path.parent == WORLDS.absolute() else resolve(path)


def _mount(model: Element) -> None:
    """Fix a bare model's base to the world unless a joint does: in free fall it has no weight."""
    joints = dict(_scoped(model, "joint"))
    if any(joint.findtext("parent") == "world" for joint in joints.values()):
        return
    children = {
        name.removesuffix(joint.get("name", "")) + joint.findtext("child", "")
        for name, joint in joints.items()
    }
    bases = [name for name, _ in _scoped(model, "link") if name not in children]
    if bases:
        mount = ElementTree.SubElement(model, "joint", name="ct_adapt_mount", type="fixed")
        descendant(mount, "parent").text, descendant(mount, "child").text = "world", bases[0]


def _scoped(model: Element, tag: str, scope: str = "") -> Iterator[tuple[str, Element]]:
    """Yield the scoped name and the element of each link or joint, the model's own first."""
    for element in model.iterfind(tag):
        yield scope + element.get("name", ""), element
    for nested in model.iterfind("model"):
        yield from _scoped(nested, tag, f"{scope}{nested.get('name')}::")


def _moves(joint: Element) -> bool:
    return joint.get("type") != "fixed"


def _is_true(text: str | None) -> bool:
    return text in ("true", "1")


def _limits(joint: Element) -> JointLimits:
    """SDF writes "no limit" as a position of ±1e16, and as a negative speed or effort."""
    lower, upper, speed, effort = (
        _number(joint, f"axis/limit/{tag}", default)
        for tag, default in zip(
            ("lower", "upper", "velocity", "effort"), JointLimits(), strict=True
        )
    )
    return JointLimits(
        lower if lower > -1e16 else -math.inf,
        upper if upper < 1e16 else math.inf,
        speed if speed >= 0 else math.inf,
        effort if effort >= 0 else math.inf,
    )


def _number(parent: Element, path: str, default: float) -> float:
    return float(parent.findtext(path) or default)


def _change(
    parent: Element, path: str, default: float, scale: float = 1.0, added: float = 0.0
) -> None:
    descendant(parent, path).text = repr(_number(parent, path, default) * scale + added)
