"""The unit that a signal's name states, or that ROS fixes for its field (REP 103)."""

import re

from ct_adapt.signals.names import slashed

_STATED = re.compile(r"\s*[\[(]([^\[\]()]*[^\[\]()\d][^\[\]()]*)[\])]$")
# A joint's fields are absent: they are in rad or in m, by the kind of joint.
_OF_FIELDS = {
    "linear_acceleration": "m/s²",
    "accel/linear": "m/s²",
    "accel/angular": "rad/s²",
    "angular_velocity": "rad/s",
    "linear": "m/s",
    "angular": "rad/s",
    "force": "N",
    "torque": "N·m",
    "pose/position": "m",
}


def unit_of(signal: str) -> str:
    """Return the unit of "speed [m/s]", "speed (m/s)" or "/odom/twist/twist/linear/x", or ""."""
    if stated := _STATED.search(signal):
        return stated[1].strip()
    vector, _, axis = slashed(signal).rpartition("/")
    units = (unit for field, unit in _OF_FIELDS.items() if vector.endswith(f"/{field}"))
    return next(units, "") if axis in ("x", "y", "z") else ""
