"""Roll, pitch and yaw beside the quaternions of a table, such as qyaw beside qx, qy, qz and qw."""

import re
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from ct_adapt.signals.batches import Batch
from ct_adapt.signals.messages import Reading
from ct_adapt.signals.rotations import ANGLES, AXES, euler_angle

_QUATERNION = r"((?:.*[^a-z])?(?:q|quat|quaternion|ori|orientation|rot|rotation)[_./ ]?)"
_LAST_AXIS = re.compile(_QUATERNION + "w", re.IGNORECASE)
_ANGLE = re.compile(_QUATERNION + f"({'|'.join(ANGLES)})", re.IGNORECASE)


def with_angle_names(signals: Sequence[str]) -> list[str]:
    """Return these signals, and the angles of each quaternion among them."""
    known, names = {signal.lower() for signal in signals}, []
    for signal in signals:
        names.append(signal)
        match = _LAST_AXIS.fullmatch(signal)
        if match and known.issuperset(match[1].lower() + axis for axis in AXES):
            names += [match[1] + a for a in ANGLES if match[1].lower() + a not in known]
    return names


def quaternion_of(signal: str) -> list[str]:
    """Return the four signals from which an angle is computed; none for any other signal."""
    match = _ANGLE.fullmatch(signal)
    return [match[1] + axis for axis in AXES] if match else []


def with_angles(
    items: Iterable[Batch | Reading], signals: Sequence[str], angles: Sequence[str]
) -> Iterator[Batch | Reading]:
    """Add `angles` to each item that holds their quaternions, and keep only `signals`."""
    quaternions, wanted = {angle: quaternion_of(angle) for angle in angles}, set(signals)
    for item in items:
        columns = dict(zip(item.signals, np.asarray(item.values).T, strict=True))
        for angle, axes in quaternions.items():
            if all(axis in columns for axis in axes):
                name = angle[len(axes[0]) - 1 :].lower()
                columns[angle] = euler_angle(name, *(columns[axis] for axis in axes))
        kept = tuple(name for name in columns if name in wanted)
        values = np.array([columns[name] for name in kept]).T
        if kept and isinstance(item, Batch):
            yield item._replace(signals=kept, values=values)
        elif kept:
            yield item._replace(signals=kept, values=values.tolist())
