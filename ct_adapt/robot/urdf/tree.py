"""A URDF's links and joints as they are written, checked to form one tree."""

import math
from collections import defaultdict
from dataclasses import dataclass
from xml.etree.ElementTree import Element

import numpy as np

from ct_adapt.arrays import Array
from ct_adapt.errors import InputError, unknown_name
from ct_adapt.robot.urdf.geometry import body_inertia, moved, pose
from ct_adapt.robot.urdf.xml_file import NUMBER

MAX_LINKS = 2000
UNLIMITED = 1e9  # a limit of this size stands for none
TENSOR = {"ixx": (0, 0), "iyy": (1, 1), "izz": (2, 2), "ixy": (0, 1), "ixz": (0, 2), "iyz": (1, 2)}

_LARGEST = 1e6  # of any other number
_MOVING = ("revolute", "continuous", "prismatic")
_KINDS = (*_MOVING, "fixed", "floating", "planar")


@dataclass(frozen=True, eq=False)
class Joint:
    """A `<joint>`. Limits that it does not give are 0, as URDF has it.

    mimic: the leader's name, the multiplier and the offset.
    """

    name: str
    kind: str
    parent: str
    child: str
    origin: Array
    axis: Array
    lower: float
    upper: float
    speed: float
    effort: float
    damping: float
    friction: float
    mimic: tuple[str, float, float] | None

    @property
    def moves(self) -> bool:
        """Whether it turns about, or slides along, one axis."""
        return self.kind in _MOVING


class Tree:
    """A robot.

    inertias: of each link, in the link's frame.
    joints: by name, depth first from the root.
    """

    def __init__(self, robot: Element) -> None:
        if robot.tag != "robot":
            raise InputError(f"its root element must be <robot>, not <{robot.tag[:40]}>")
        self.name = robot.get("name") or "robot"
        links, joints = _by_name(robot, "link"), _by_name(robot, "joint")
        self.inertias = {name: _inertia(link) for name, link in links.items()}
        self.has_undeclared_world = False
        self._children: dict[str, list[Joint]] = defaultdict(list)
        self._connect([_joint(element) for element in joints.values()])

    def below(self, link: str) -> list[Joint]:
        """Return all the joints that hang from a link, depth first."""
        found, waiting = [], self._children[link][::-1]
        while waiting:
            found.append(waiting.pop())
            waiting += self._children[found[-1].child][::-1]
        return found

    def _connect(self, joints: list[Joint]) -> None:
        if not any(joint.moves for joint in joints):
            raise InputError("it has no revolute, continuous or prismatic joint")
        carried: set[str] = set()
        for joint in joints:
            if joint.parent == "world" and "world" not in self.inertias:
                self.inertias["world"], self.has_undeclared_world = np.zeros((4, 4)), True
            for link in {joint.parent, joint.child} - self.inertias.keys():
                cause = unknown_name("link", link, self.inertias)
                raise InputError(f"joint {joint.name!r} names an {cause}")
            if joint.child in carried:
                raise InputError(f"link {joint.child!r} is the child of two joints")
            carried.add(joint.child)
            self._children[joint.parent].append(joint)
        roots = [link for link in self._children if link not in carried]
        if len(roots) > 1:
            raise InputError(f"no joint connects the links {roots[0]!r} and {roots[1]!r}")
        self.root = roots[0] if roots else ""
        self.joints = {joint.name: joint for joint in self.below(self.root)}
        for joint in joints:
            if joint.name not in self.joints:
                raise InputError(f"joint {joint.name!r} is in a closed loop, or hangs from one")


def _by_name(robot: Element, tag: str) -> dict[str, Element]:
    elements: dict[str, Element] = {}
    for element in robot.iterfind(tag):
        name = element.get("name", "")
        if not name.strip():
            raise InputError(f"a <{tag}> has no name")
        if not name.isprintable():
            raise InputError(f"the name of {tag} {name!r} holds a character that does not print")
        if elements.setdefault(name, element) is not element:
            raise InputError(f"two {tag}s are named {name!r}")
    if len(elements) > MAX_LINKS:
        raise InputError(f"it is over the limit of {MAX_LINKS} {tag}s")
    return elements


def _inertia(link: Element) -> Array:
    (mass,) = _numbers(link, "inertial/mass", "value", 0.0)
    if mass < 0:
        raise InputError(f"link {link.get('name')!r} has a negative mass")
    tensor = np.zeros((3, 3))
    for name, (i, j) in TENSOR.items():
        tensor[i, j] = tensor[j, i] = _numbers(link, "inertial/inertia", name, 0.0)[0]
    return moved(body_inertia(mass, (0, 0, 0), tensor), _origin(link, "inertial/origin"))


def _joint(element: Element) -> Joint:
    name, kind = element.get("name", ""), element.get("type", "")
    if kind not in _KINDS:
        raise InputError(f"joint {name!r} has an {unknown_name('type', kind, _KINDS)}")
    parent, child = (_attribute(element, tag, "link") or "" for tag in ("parent", "child"))
    origin = _origin(element, "origin")
    if kind not in _MOVING:
        element = Element("joint")  # nothing else that it holds has a meaning
    axis = np.array(_numbers(element, "axis", "xyz", 1.0, 0.0, 0.0))
    if np.linalg.norm(axis) < 1e-6:
        raise InputError(f"the axis of joint {name!r} is zero")
    speed, effort = (_numbers(element, "limit", key, 0.0)[0] for key in ("velocity", "effort"))
    damping, friction = (_numbers(element, "dynamics", k, 0.0)[0] for k in ("damping", "friction"))
    mimic = None
    if (leader := _attribute(element, "mimic", "joint")) is not None:
        (multiplier,) = _numbers(element, "mimic", "multiplier", 1.0)
        mimic = leader, multiplier, _numbers(element, "mimic", "offset", 0.0)[0]
    return Joint(
        name,
        kind,
        parent,
        child,
        origin,
        axis / np.linalg.norm(axis),
        *_range(element),
        speed,
        effort,
        max(damping, 0.0),
        max(friction, 0.0),
        mimic,
    )


def _range(joint: Element) -> tuple[float, float]:
    """Return the position limits, narrowed to the soft ones, as MoveIt reads them."""
    if joint.get("type") == "continuous":
        return -math.inf, math.inf
    lower, upper = (_numbers(joint, "limit", key, 0.0)[0] for key in ("lower", "upper"))
    if lower > upper or lower >= UNLIMITED or upper <= -UNLIMITED:
        raise InputError(f"joint {joint.get('name')!r} has limits of {lower:g} to {upper:g}")
    low = max(lower, *_numbers(joint, "safety_controller", "soft_lower_limit", lower))
    high = min(upper, *_numbers(joint, "safety_controller", "soft_upper_limit", upper))
    if low < high:
        lower, upper = low, high
    return lower if lower > -UNLIMITED else -math.inf, upper if upper < UNLIMITED else math.inf


def _origin(owner: Element, path: str) -> Array:
    return pose(*(_numbers(owner, path, key, 0.0, 0.0, 0.0) for key in ("xyz", "rpy")))


def _attribute(owner: Element, path: str, key: str) -> str | None:
    element = owner.find(path)
    return None if element is None else element.get(key)


def _numbers(owner: Element, path: str, key: str, *default: float) -> tuple[float, ...]:
    """Return the numbers in an attribute, which must be as many as `default` has."""
    text = _attribute(owner, path, key)
    if text is None:
        return default
    words, is_limit = text.split(), path in ("limit", "safety_controller")
    if len(words) == len(default) and all(
        (NUMBER.fullmatch(word) and (is_limit or abs(float(word)) <= _LARGEST))
        or (is_limit and word.lower() in ("inf", "+inf", "-inf"))
        for word in words
    ):
        return tuple(map(float, words))
    wanted = "a number" if len(default) == 1 else f"{len(default)} numbers"
    raise InputError(
        f"{owner.tag} {owner.get('name')!r}: {key} of <{path.split('/')[-1]}> must be {wanted}"
        + ("" if is_limit else f" within ±{_LARGEST:g}")
        + f", not {text[:60]!r}"
    )
