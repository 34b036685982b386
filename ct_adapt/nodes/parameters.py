"""ROS parameters made from a settings declaration."""

from typing import Any

from rcl_interfaces.msg import ParameterDescriptor
from rclpy.node import Node

from ct_adapt.scenarios.settings import ROS_PARAMETERS
from ct_adapt.settings import Settings, declarations


def given_values(node: Node) -> dict[str, Any]:
    """Return the values of the node's parameters, without those that belong to ROS."""
    return {
        name: parameter.value
        for name, parameter in node.get_parameters_by_prefix("").items()
        if not name.startswith(ROS_PARAMETERS)
    }


def declare(node: Node, settings: Settings) -> None:
    """Declare each setting as a described parameter. Types are dynamic, so that 50 is a float."""
    for name, declaration in declarations(type(settings)).items():
        unit = f" [{declaration.unit}]" if declaration.unit else ""
        descriptor = ParameterDescriptor(
            description=declaration.description + unit,
            additional_constraints=declaration.allowed,
            dynamic_typing=True,
        )
        if node.has_parameter(name):
            node.undeclare_parameter(name)
        value = getattr(settings, name)
        if declaration.is_list:
            value = list(value or ()) or None  # an empty list has no ROS type
        node.declare_parameter(name, value, descriptor, ignore_override=True)
