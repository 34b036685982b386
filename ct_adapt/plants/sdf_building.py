"""Pieces of SDF, for the worlds that are built in code."""

from typing import Any
from xml.etree.ElementTree import Element, SubElement

import numpy as np

from ct_adapt.arrays import Array
from ct_adapt.robot.urdf.arm import GRAVITY, written
from ct_adapt.robot.urdf.geometry import mass_centre_tensor, roll_pitch_yaw
from ct_adapt.robot.urdf.tree import TENSOR

MODEL = "robot"


def descendant(parent: Element, path: str) -> Element:
    """Return the element at `path`, made if it is not there."""
    for tag in path.split("/"):
        child = parent.find(tag)
        parent = SubElement(parent, tag) if child is None else child
    return parent


def fill(parent: Element, values: dict[str, Any]) -> Element:
    """Write text or numbers at these paths, and return `parent`."""
    for path, value in values.items():
        text = value if isinstance(value, str) else written(*np.atleast_1d(value))
        descendant(parent, path).text = text
    return parent


def add_physics(world: Element, step: float) -> Element:
    """Make the world run as fast as it can, in steps of `step` s; return the physics plugin."""
    for physics in world.findall("physics") or [descendant(world, "physics")]:
        physics.attrib.setdefault("type", "dart")
        fill(physics, {"max_step_size": repr(step), "real_time_factor": "0"})
    return SubElement(
        world, "plugin", filename="gz-sim-physics-system", name="gz::sim::systems::Physics"
    )


def new_world(step: float) -> tuple[Element, Element]:
    """Return the root of a file, and the empty model `MODEL` in its world."""
    sdf = Element("sdf", version="1.9")
    world = fill(SubElement(sdf, "world", name="default"), {"gravity": (0, 0, -GRAVITY)})
    add_physics(world, step)
    return sdf, SubElement(world, "model", name=MODEL)


def add_body(
    model: Element, name: str, parent: str, origin: Array, inertia: Array, kind: str
) -> tuple[Element, Element]:
    """Add the joint `name`, at `origin` in a parent body or `world`, and its link; return both."""
    mass, centre, tensor = mass_centre_tensor(inertia)
    parent_link = parent if parent == "world" else f"{parent}_link"
    link = SubElement(model, "link", name=f"{name}_link")
    SubElement(link, "pose", relative_to="__model__" if parent == "world" else parent_link)
    fill(link, {"pose": (*origin[:3, 3], *roll_pitch_yaw(origin))})
    fill(link, {"inertial/mass": mass, "inertial/pose": (*centre, 0, 0, 0)})
    fill(link, {f"inertial/inertia/{tag}": tensor[at] for tag, at in TENSOR.items()})
    joint = SubElement(model, "joint", name=name, type=kind)
    return fill(joint, {"parent": parent_link, "child": f"{name}_link"}), link
