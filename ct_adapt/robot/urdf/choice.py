"""Which of a robot's joints are the arm's."""

import re
from collections.abc import Sequence

from ct_adapt.errors import InputError, unknown_name
from ct_adapt.robot.urdf.tree import Joint, Tree

MAX_JOINTS = 32

# An arm's last link is often named after the gripper that it carries.
_FINGER_LINK = re.compile("finger|knuckle|thumb|jaw|claw", re.IGNORECASE)
_FINGER_JOINT = re.compile(f"{_FINGER_LINK.pattern}|gripper", re.IGNORECASE)
_SHORTEST_ARM, _WHOLE_ARM, _LONGEST_FINGER = 3, 6, 4  # joints


def chosen_joints(tree: Tree, names: Sequence[str]) -> list[Joint]:
    """Return the named joints, or with no names the longest chain, without its fingers."""
    moving = {name: joint for name, joint in tree.joints.items() if joint.moves}
    for name in names:
        if name in tree.joints and name not in moving:
            raise InputError(f"joint {name!r} is {tree.joints[name].kind}, so it takes no command")
        if name not in moving:
            raise unknown_name("joint", name, moving)
        if mimic := moving[name].mimic:
            raise InputError(f"joint {name!r} mimics {mimic[0]!r}, so it takes no command")
    if len(set(names)) < len(names):
        raise InputError("a joint is named twice")
    joints = [moving[name] for name in names] or _longest_chain(tree)
    if not joints:
        raise InputError("every joint that moves mimics another")
    if len(joints) > MAX_JOINTS:
        raise InputError(f"its {len(joints)} joints are over the limit of {MAX_JOINTS}")
    return joints


def _longest_chain(tree: Tree) -> list[Joint]:
    """Go outwards until a finger's name, or a fork into short branches, which is a hand."""
    branches: dict[Joint | None, list[Joint]] = {None: []}  # the moving joints next outwards
    carrier: dict[str, Joint | None] = {tree.root: None}
    for joint in tree.joints.values():
        carrier[joint.child] = joint if joint.moves else carrier[joint.parent]
        if joint.moves:
            branches[carrier[joint.parent]].append(joint)
            branches[joint] = []
    length: dict[Joint | None, int] = {}
    for inner, outer in reversed(branches.items()):
        length[inner] = 1 + max((length[joint] for joint in outer), default=0)

    chain: list[Joint] = []
    fork = branches[None]
    while free := [joint for joint in fork if not joint.mimic]:
        joint = max(free, key=length.__getitem__)
        is_short = len(chain) >= _SHORTEST_ARM and length[joint] <= _LONGEST_FINGER
        if (is_short or len(chain) >= _WHOLE_ARM) and (len(free) > 1 or _is_mimicked(joint, fork)):
            break
        if chain and _is_finger(joint) and not _is_finger(chain[0]):  # the robot may be a finger
            break
        chain.append(joint)
        fork = branches[joint]
    return chain


def _is_finger(joint: Joint) -> bool:
    return bool(_FINGER_JOINT.search(joint.name) or _FINGER_LINK.search(joint.child))


def _is_mimicked(leader: Joint, fork: list[Joint]) -> bool:
    return any(joint.mimic and joint.mimic[0] == leader.name for joint in fork)
