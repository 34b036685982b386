"""Roll, pitch and yaw beside the quaternions of a table, such as qyaw beside qx, qy, qz and qw."""

import re
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from ct_adapt.signals.batches import Batch
from ct_adapt.signals.messages import Reading
from ct_adapt.signals.rotations import ANGLES, AXES, euler_angle

_QUATERNION = (
    r"((?:.*[^a-z])?(?:q|quat|quaternion|ori|orientation|rot|rotation)(?:_[a-z]+_|[_./ ])?)"
)
_UNIT = r"( ?[\[(][^/]*[\])]|)"
_LAST_AXIS = re.compile(f"{_QUATERNION}(w){_UNIT}", re.IGNORECASE)
_ANGLE = re.compile(f"{_QUATERNION}({'|'.join(ANGLES)}){_UNIT}", re.IGNORECASE)


def with_angle_names(signals: Sequence[str]) -> list[str]:
    """Return these signals, and then the angles of each quaternion among them."""
    known, names = {signal.lower() for signal in signals}, list(signals)
    for match in filter(None, map(_LAST_AXIS.fullmatch, signals)):
        if all(name.lower() in known for name in _siblings(match, AXES)):
            names += [name for name in _siblings(match, ANGLES) if name.lower() not in known]
    return names


def quaternion_of(signal: str) -> list[str]:
    """Return the four signals from which an angle is computed; none for any other signal."""
    match = _ANGLE.fullmatch(signal)
    return _siblings(match, AXES) if match else []


def _siblings(match: re.Match[str], parts: Sequence[str]) -> list[str]:
    return [match[1] + part + match[3] for part in parts]


def with_angles(
    items: Iterable[Batch | Reading], signals: Sequence[str], angles: Sequence[str]
) -> Iterator[Batch | Reading]:
    """Add `angles` to each item that holds their quaternions, and keep only `signals`."""
    quaternions = {
        match[0]: (match[2].lower(), _siblings(match, AXES))
        for match in filter(None, map(_ANGLE.fullmatch, angles))
    }
    wanted = set(signals)
    for item in items:
        columns = dict(zip(item.signals, np.asarray(item.values).T, strict=True))
        for signal, (angle, axes) in quaternions.items():
            if all(axis in columns for axis in axes):
                columns[signal] = euler_angle(angle, *(columns[axis] for axis in axes))
        kept = tuple(name for name in columns if name in wanted)
        values = np.array([columns[name] for name in kept]).T
        if kept and isinstance(item, Batch):
            yield item._replace(signals=kept, values=values)
        elif kept:
            yield item._replace(signals=kept, values=values.tolist())
