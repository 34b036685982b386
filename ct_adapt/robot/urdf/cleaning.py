"""From a URDF's tree to an arm: locks the other joints, and fills in what the file leaves out."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from ct_adapt.arrays import Array
from ct_adapt.robot.urdf.arm import GRAVITY, Arm, Tool
from ct_adapt.robot.urdf.choice import chosen_joints
from ct_adapt.robot.urdf.geometry import body_inertia, joint_motion, mass_centre_tensor, moved
from ct_adapt.robot.urdf.tree import UNLIMITED, Joint, Tree

# Where the file gives none: (for a joint that turns, for one that slides).
_RANGE = (math.pi, 0.1)  # rad, m
_SPEED = (1.0, 0.1)  # rad/s, m/s
_EFFORT_MARGIN = 1.5  # times the weight that the joint carries, held out straight
_MASS_BY_REACH = 12.0  # kg/m³, which gives a UR5 about its mass
_LEAST_MASS = 1e-6  # kg
_LEAST_RADIUS = 1e-3  # m, of gyration
_MOST_NAMES_LISTED = 8


def clean(tree: Tree, names: Sequence[str]) -> Arm:
    """Return the arm that has the named joints, or the default ones."""
    chosen = chosen_joints(tree, names)
    assumed = [f"The link {tree.root!r} is fixed, with its z axis up."]
    if tree.has_undeclared_world:
        assumed.append("The link 'world' is not declared, and was added.")
    joints, inertias, frames = _merged(tree, chosen, assumed)
    tool = _tool(joints, inertias, frames, assumed)
    has_masses = any(inertia[3, 3] >= _LEAST_MASS for inertia in inertias.values())
    _fill_in_inertias(joints, inertias, tool, assumed)
    joints = [_with_limits(joint, joints, inertias, assumed) for joint in joints]
    if endless := [joint.name for joint in joints if math.isinf(joint.lower)]:
        assumed.append(f"These joints turn without end, so their angles wrap: {_listed(endless)}.")
    names = [joint.name for joint in chosen]
    return Arm(tree.name, names, joints, inertias, tool, assumed, has_masses)


def _merged(
    tree: Tree, chosen: list[Joint], assumed: list[str]
) -> tuple[list[Joint], dict[str, Array], dict[str, tuple[str, Array]]]:
    """Return the joints, their links' inertias, and for each old link its new one and its pose."""
    frames = {tree.root: ("world", np.eye(4))}
    joints, inertias, locked = [], {}, []
    for joint in tree.joints.values():
        link, origin = frames[joint.parent][0], frames[joint.parent][1] @ joint.origin
        if joint in chosen:
            child = joint.child
            while child in ("world", "payload") or child in inertias:
                child += "_link"
            joints.append(replace(joint, parent=link, child=child, origin=origin))
            link, origin, inertias[child] = child, np.eye(4), np.zeros((4, 4))
        elif joint.kind != "fixed":
            position = _locked_position(tree, joint)
            origin = origin @ joint_motion(joint.axis, position, joint.kind == "prismatic")
            locked.append(f"{joint.name} at {position:.3g}")
        frames[joint.child] = link, origin
        if link != "world":
            inertias[link] += moved(tree.inertias[joint.child], origin)
    if locked:
        assumed.append(f"These joints are locked, and get no command: {_listed(locked)}.")
    leaders = {joint.name for joint in chosen}
    if linked := [j.name for j in tree.joints.values() if j.mimic and j.mimic[0] in leaders]:
        assumed.append(f"These mimic a commanded joint, so the model is rough: {_listed(linked)}.")
    return joints, inertias, frames


def _locked_position(tree: Tree, joint: Joint) -> float:
    """Zero or the nearest limit; for a mimic joint, where that of its leader puts it."""
    position = 0.0
    if joint.mimic and (leader := tree.joints.get(joint.mimic[0])):
        position = joint.mimic[1] * min(max(0.0, leader.lower), leader.upper) + joint.mimic[2]
    return min(max(position, joint.lower), joint.upper)


def _tool(
    joints: list[Joint],
    inertias: dict[str, Array],
    frames: dict[str, tuple[str, Array]],
    assumed: list[str],
) -> Tool:
    """The link `payload`, else the last link's furthest frame, or its centre of mass if further."""
    link, place = frames.get("payload", ("world", np.eye(4)))
    if link != "world":
        return Tool(link, place[:3, 3])
    link = joints[-1].child
    places = {f"the link {old!r}": at[:3, 3] for old, (new, at) in frames.items() if new == link}
    if inertias[link][3, 3] >= _LEAST_MASS:
        places["the last link's centre of mass"] = mass_centre_tensor(inertias[link])[1]
    where = max(places, key=lambda name: round(float(np.linalg.norm(places[name])), 9))
    assumed.append(f"A payload is carried at {where}.")
    return Tool(link, places[where])


def _fill_in_inertias(
    joints: list[Joint], inertias: dict[str, Array], tool: Tool, assumed: list[str]
) -> None:
    """Make every link one that could exist, which simulators insist on."""
    ends = {tool.link: tool.position} | {joint.parent: joint.origin[:3, 3] for joint in joints}
    ends = {link: ends.get(link, np.zeros(3)) for link in inertias}
    reach = max(sum(float(np.linalg.norm(end)) for end in ends.values()), 0.1)
    total = sum(inertia[3, 3] for inertia in inertias.values())
    massless = [link for link, inertia in inertias.items() if inertia[3, 3] < _LEAST_MASS]
    if len(massless) == len(inertias):
        total = _MASS_BY_REACH * min(reach, 5.0) ** 3
        assumed.append(f"It gives no masses, so its links are bars of {total:.3g} kg in all.")
    elif massless:
        total *= 0.01
        assumed.append(f"These links have no mass, and were given a little: {_listed(massless)}.")
    for link in massless:
        length = float(np.linalg.norm(ends[link]))
        mass = max(total * (length / reach + 1 / len(inertias)) / 2, 2 * _LEAST_MASS)
        across = length**2 * np.eye(3) - np.outer(ends[link], ends[link])
        tensor = mass * (across / 12 + (reach / 30) ** 2 * np.eye(3))
        inertias[link] = body_inertia(mass, ends[link] / 2, tensor)

    impossible = []
    for link, inertia in inertias.items():
        mass, centre, tensor = mass_centre_tensor(inertia)
        spreads, axes = np.linalg.eigh(np.trace(tensor) / 2 * np.eye(3) - tensor)
        least = max(mass * _LEAST_RADIUS**2, 1e-6 * spreads[-1])
        if spreads[0] < least / 2:
            spread = axes * np.maximum(spreads, least) @ axes.T
            inertias[link] = body_inertia(mass, centre, np.trace(spread) * np.eye(3) - spread)
            if spreads[0] < -least or spreads[-1] < least:  # a thin plate or rod is no mistake
                impossible.append(link)
    if impossible:
        assumed.append(
            "These links' inertias are missing or impossible, and became the nearest possible: "
            f"{_listed(impossible)}."
        )


def _with_limits(
    joint: Joint, joints: list[Joint], inertias: dict[str, Array], assumed: list[str]
) -> Joint:
    slides = joint.kind == "prismatic"
    unit, effort_unit = ("m", "N") if slides else ("rad", "N·m")
    lower, upper, filled = joint.lower, joint.upper, []
    is_endless = not slides and math.isinf(lower) and math.isinf(upper)
    if not is_endless and not 1e-9 < upper - lower < math.inf:
        half = _RANGE[slides]
        if math.isinf(lower) == math.isinf(upper):
            middle = lower if math.isfinite(lower) else 0.0
        else:
            middle = lower + half if math.isfinite(lower) else upper - half
        joint = replace(joint, lower=middle - half, upper=middle + half)
        filled.append(f"a range of {joint.lower:.3g} to {joint.upper:.3g} {unit}")
    if not 1e-9 < joint.speed < UNLIMITED:
        joint = replace(joint, speed=_SPEED[slides])
        filled.append(f"a top speed of {joint.speed:g} {unit}/s")
    if not 1e-9 < joint.effort < UNLIMITED:
        effort = _EFFORT_MARGIN * _heaviest_load(joint, joints, inertias)
        joint = replace(joint, effort=float(f"{min(effort, UNLIMITED / 10):.2g}"))
        filled.append(f"a top effort of {joint.effort:g} {effort_unit}")
    if filled:
        assumed.append(f"Joint {joint.name!r} lacks limits, and was given {', '.join(filled)}.")
    return joint


def _heaviest_load(joint: Joint, joints: list[Joint], inertias: dict[str, Array]) -> float:
    """Return the effort that holds the links beyond a joint out straight and level."""
    distances = {joint.child: 0.0}
    for outer in joints:
        if outer.parent in distances:
            distances[outer.child] = distances[outer.parent] + math.hypot(*outer.origin[:3, 3])
    load = 0.0
    for link, distance in distances.items():
        mass = inertias[link][3, 3]
        radius = math.sqrt(np.trace(inertias[link][:3, :3]) / mass)
        load += GRAVITY * mass * (1.0 if joint.kind == "prismatic" else distance + radius)
    return load


def _listed(names: Iterable[str]) -> str:
    shown = list(names)
    more = len(shown) - _MOST_NAMES_LISTED
    return ", ".join(shown[:_MOST_NAMES_LISTED]) + (f" and {more} more" if more > 0 else "")
