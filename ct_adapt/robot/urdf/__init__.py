"""Arms from URDF and xacro files, with NumPy alone.

arm = read_urdf("ur5.urdf")
arm.names, arm.effort, arm.assumed, arm.text
"""

from collections.abc import Mapping, Sequence
from xml.etree.ElementTree import Element

from ct_adapt.errors import InputError
from ct_adapt.robot.urdf.arm import Arm
from ct_adapt.robot.urdf.cleaning import clean
from ct_adapt.robot.urdf.tree import Tree
from ct_adapt.robot.urdf.xacro_file import expand
from ct_adapt.robot.urdf.xml_file import parse_xml, read_xml
from ct_adapt.storage import PathLike, existing_file

__all__ = ["Arm", "parse_urdf", "read_urdf"]


def read_urdf(
    path: PathLike, joints: Sequence[str] = (), arguments: Mapping[str, str] | None = None
) -> Arm:
    """Return the arm in a URDF or xacro file. No code in the file is run.

    joints: those to command, in this order. By default, the chain from the base to the hand.
    arguments: values for a xacro file's `$(arg NAME)`.
    """
    file = existing_file(path, "URDF")
    try:
        root = read_xml(file)
        if file.suffix.lower() == ".xacro" or _has_macros(root):
            root = parse_xml(expand(file, arguments or {}), "what xacro makes of it")
        elif arguments:
            raise InputError(f"it is not a xacro file, so it takes no {', '.join(arguments)}")
        return clean(Tree(root), joints)
    except InputError as error:
        raise InputError(f"URDF {path}: {error}") from None


def parse_urdf(text: str, joints: Sequence[str] = ()) -> Arm:
    """Return the arm in the text of a plain URDF, such as `Arm.text`."""
    root = parse_xml(text.encode(errors="replace"), "the URDF")
    if _has_macros(root):
        raise InputError("the URDF holds xacro macros, which are read only from a file")
    return clean(Tree(root), joints)


def _has_macros(root: Element) -> bool:
    return any(element.tag.startswith("xacro:") for element in root.iter())
