"""ROS parameters made from a settings declaration."""

from typing import Any

from rcl_interfaces.msg import ParameterDescriptor
from rclpy.node import Node

from ct_adapt.scenarios.settings import NODES, ROS_PARAMETERS, settings_class
from ct_adapt.settings import Settings, declarations, resembles


def overrides(node: Node) -> dict[str, Any]:
    """Return the values that the node was started with; `[]` arrives as None.

    rclpy could declare them for us, but it fails on an empty list.
    """
    return {name: parameter.value for name, parameter in node._parameter_overrides.items()}


def given_values(node: Node, kind: str) -> dict[str, Any]:
    """Return the node's settings as given, without the parameters meant for ROS or other nodes."""
    given = {k: v for k, v in overrides(node).items() if not k.startswith(ROS_PARAMETERS)}
    known = declarations(settings_class(kind, given))
    of_any_kind = {name for group in NODES.values() for name in declarations(group)}
    foreign = {
        name for name in given.keys() - known if name in of_any_kind or not resembles(name, known)
    }
    if foreign:
        foreign &= _given_to_all_nodes(node)
    if foreign:
        node.get_logger().warning(f"ignoring {', '.join(sorted(foreign))}: no such setting here")
    return {name: value for name, value in given.items() if name not in foreign}


def _given_to_all_nodes(node: Node) -> set[str]:
    """Return the parameters that a node of another name would get too, as from `/**`."""
    rules = ["--ros-args", "-r", "__node:=_any_node", "-r", f"__ns:={node.get_namespace()}"]
    other = Node("_any_node", cli_args=rules, enable_rosout=False, start_parameter_services=False)
    names = set(overrides(other))
    other.destroy_node()
    return names


def declare(node: Node, settings: Settings) -> None:
    """Declare each setting as a described parameter. Types are dynamic, so that 50 is a float."""
    for name, declaration in declarations(type(settings)).items():
        unit = f" [{declaration.unit}]" if declaration.unit else ""
        descriptor = ParameterDescriptor(
            description=declaration.description + unit,
            additional_constraints=declaration.allowed,
            dynamic_typing=True,
        )
        value = getattr(settings, name)
        if declaration.is_list:
            value = list(value or ()) or None  # an empty list has no ROS type
        node.declare_parameter(name, value, descriptor, ignore_override=True)
