"""A Gazebo world's settings, and its SDF file with those settings written in."""

import math
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from ct_adapt.errors import InputError, unknown_name
from ct_adapt.plants.base import JointLimits, PlantSettings
from ct_adapt.settings import one_or_each, setting
from ct_adapt.storage import existing_file

WORLDS = Path(__file__).with_name("worlds")
MAX_WORLD_BYTES = 4 * 2**20
LARGEST_STEP = 0.002  # s, of the physics

_LIMIT_TAGS = ("lower", "upper", "velocity", "effort")
_PER_JOINT = ("start", "coulomb_friction", "viscous_friction", "stribeck_friction")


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
    """The world's one model, with the settings' masses and friction, and physics alone to run."""

    def __init__(self, settings: GazeboSettings) -> None:
        self.path = _find(settings.world)
        try:
            self._root = ElementTree.parse(self.path).getroot()
        except (ElementTree.ParseError, LookupError, ValueError) as error:
            raise InputError(f"world {self.path} is not valid XML: {error}") from None
        models = self._root.findall("world/model[joint]")
        if len(models) != 1:
            raise InputError(
                f"world {self.path} must hold one model with joints, not {len(models)}"
            )
        self._model = models[0]
        self._joints = [j for j in self._model.findall("joint") if j.get("type") != "fixed"]
        kinds = {joint.get("type") for joint in self._joints}
        if not kinds or not kinds <= {"revolute", "continuous", "prismatic"}:
            raise InputError(f"world {self.path} needs joints that all are revolute or prismatic")
        self.model_name = self._model.get("name", "")
        self.joint_names = tuple(joint.get("name", "") for joint in self._joints)
        self.limits = {joint.get("name", ""): self._limits(joint) for joint in self._joints}
        self.per_joint = {
            name: one_or_each(name, getattr(settings, name), len(self._joints))
            for name in _PER_JOINT
        }
        self.steps = math.ceil(settings.dt / LARGEST_STEP - 1e-9)  # of the physics, per sample
        self._keep_physics_alone(settings.dt / self.steps)
        self._scale_inertia(settings.inertia_scale)
        self._add_friction()
        self._payload = self._model.find("link[@name='payload']")
        if settings.payload and self._payload is None:
            raise InputError(f"world {self.path} has no link named 'payload' to add a payload to")

    def add_payload(self, mass: float) -> None:
        """Add a point mass at the payload link's centre of mass."""
        if self._payload is not None:
            self._change(self._payload, "inertial/mass", 1.0, added=mass)

    def write(self, path: Path) -> None:
        """Write the SDF file."""
        ElementTree.ElementTree(self._root).write(path)

    def _limits(self, joint: Element) -> JointLimits:
        """SDF writes "no limit" as a negative speed or effort, and as a position of ±1e16."""
        try:
            lower, upper, speed, effort = (
                float(joint.findtext(f"axis/limit/{tag}") or default)
                for tag, default in zip(_LIMIT_TAGS, JointLimits(), strict=True)
            )
        except ValueError:
            name = joint.get("name")
            raise InputError(f"world {self.path}: a limit of {name!r} is not a number") from None
        return JointLimits(
            lower if lower > -1e16 else -math.inf,
            upper if upper < 1e16 else math.inf,
            speed if speed >= 0 else math.inf,
            effort if effort >= 0 else math.inf,
        )

    def _keep_physics_alone(self, step: float) -> None:
        """Leave out the systems that talk to other programs, and run as fast as possible."""
        for parent in self._root.iter():
            for plugin in parent.findall("plugin"):
                if not plugin.get("name", "").endswith("::Physics"):
                    parent.remove(plugin)
        _element(self._root, "world/physics/max_step_size").text = repr(step)
        _element(self._root, "world/physics/real_time_factor").text = "0"
        _element(self._root, "world/physics").attrib.setdefault("type", "dart")

    def _scale_inertia(self, scale: float) -> None:
        for link in self._model.findall("link"):
            self._change(link, "inertial/mass", 1.0, scale)
            for axes in ("xx", "yy", "zz", "xy", "xz", "yz"):
                self._change(link, f"inertial/inertia/i{axes}", float(axes[0] == axes[1]), scale)

    def _add_friction(self) -> None:
        for i, joint in enumerate(self._joints):
            for tag, name in (("friction", "coulomb_friction"), ("damping", "viscous_friction")):
                self._change(joint, f"axis/dynamics/{tag}", 0.0, added=self.per_joint[name][i])

    def _change(
        self, parent: Element, path: str, default: float, scale: float = 1.0, added: float = 0.0
    ) -> None:
        element = _element(parent, path)
        try:
            value = float(element.text or default)
        except ValueError:
            value = math.nan
        if not math.isfinite(value):
            raise InputError(f"world {self.path}: {path} of {parent.get('name')!r} is not a number")
        element.text = repr(value * scale + added)


def _find(world: str) -> Path:
    shipped = {path.stem: path for path in sorted(WORLDS.glob("*.sdf"))}
    if not Path(world).suffix and world.lower() not in shipped:
        raise unknown_name("world", world, shipped)
    path = existing_file(shipped.get(world.lower(), world), "world")
    if path.stat().st_size > MAX_WORLD_BYTES:
        raise InputError(f"world {path} is over the limit of {MAX_WORLD_BYTES >> 20} MiB")
    return path


def _element(parent: Element, path: str) -> Element:
    """Return the element at `path`, made if it is not there."""
    for tag in path.split("/"):
        child = parent.find(tag)
        parent = ElementTree.SubElement(parent, tag) if child is None else child
    return parent
