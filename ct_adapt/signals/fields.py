"""The numbers in a ROS message and their names, whether rclpy or rosbags made it.

A member of an array goes by its name if it has one: in a list of names beside the array, as in
JointState, or in a field of its own, as in /tf. Other members go by their index.
"""

import dataclasses
import re
from array import array
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import lru_cache
from numbers import Real
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from ct_adapt.signals.names import canonical, shared_length
from ct_adapt.signals.rotations import ANGLES, AXES

Step = str | int
Steps = tuple[Step, ...]  # the attributes and indices that lead to a field

MAX_LISTED_ITEMS = 64  # of a longer array only the first item is listed; any can be read
STAMP_FIELDS: tuple[Steps, ...] = (
    ("header", "stamp"),
    ("stamp",),
    ("timestamp",),
    ("time_stamp",),
    ("header", "timestamp"),
)
_NAME_LIST = re.compile(r"name|(\w+_)?names|interface_groups|keys")
_NAME_FIELDS = [re.compile(p) for p in ("child_frame_id", r"(\w+_)?name|key", r"(\w+_)?id|label")]
_ARRAYS = (np.ndarray, array, list, tuple, bytes)
_PLACEHOLDER = "structure_needs_at_least_one_member"
_shape_parts: dict[type, list[tuple[Callable[[Any], Any], Callable[[Any], Hashable]]]] = {}


class Place(NamedTuple):
    """Where a signal is in one message."""

    name: str = ""  # what follows the topic, such as /elbow/position
    steps: Steps = ()
    angle: str = ""  # roll, pitch or yaw, if `steps` lead to a quaternion
    stamp: Steps = ()  # the outermost stamp on the way, if there is one
    stamp_owner: str = ""  # the name of the part that holds this stamp
    source: tuple[str, ...] = ()  # what must stay the same for it to be one series


class _Names(NamedTuple):
    """A list of names, which applies to the arrays in and below the part named `owner`."""

    owner: str
    names: Sequence[str]


class Contents:
    """The `places` of one message's numbers. They hold for every message of the same `shape_of`.

    With no `paths`, each number is there once, under the name that `inspect` lists. With `paths`,
    which are canonical, those signals are there under any of their names.
    """

    def __init__(
        self,
        message: Any,
        paths: Sequence[str] | None = None,
        stamp_fields: Sequence[Steps] = STAMP_FIELDS,
    ) -> None:
        self.places: list[Place] = []
        self.has_numbers_as_names = False
        self._is_listing = paths is None
        self._wanted = "".join(f"/{path}/" for path in paths or ())
        self._indices = sorted({int(n) for n in re.findall(r"(?<=/)\d{1,18}(?=/)", self._wanted)})
        self._stamp_fields = stamp_fields
        self._arrays: set[str] = set()
        self._may_hold_any_name = False
        self._visit(message, Place(), None)

    def may_hold(self, path: str) -> bool:
        """Say whether a message of this type, with other members, might hold this signal."""
        return self._may_hold_any_name or not self._arrays.isdisjoint(path.split("/"))

    def _visit(self, value: Any, at: Place, names: _Names | None, is_named: bool = False) -> None:
        if _is_number(value):
            self.places.append(at)
            return
        fields = fields_of(value)
        if not at.stamp and (stamp := stamp_steps(value, self._stamp_fields)):
            at = at._replace(stamp=(*at.steps, *stamp), stamp_owner=at.name)
        lists = [f for f in fields if _NAME_LIST.fullmatch(f) and _is_texts(getattr(value, f))]
        numeric = [f for f in fields if f not in lists and not isinstance(getattr(value, f), str)]
        listed = [f for f in numeric if f not in ("header", _PLACEHOLDER)]
        for field in listed if self._is_listing else numeric:
            part = getattr(value, field)
            inner = at._replace(name=f"{at.name}/{field}", steps=(*at.steps, field))
            if lists:  # as multi_dof_joint_names is for multi_dof_error
                nearest = max(lists, key=lambda name: shared_length(name, field))
                names = _Names(at.name, getattr(value, nearest))
            # Beside a member's name, that of the only field says nothing: /tf/wheel/rotation/x.
            short = at.name if listed == [field] else inner.name
            if isinstance(part, _ARRAYS) and not _is_number(part):
                self._visit_array(part, inner, names, short)
            else:
                may_shorten = is_named and not _is_number(part)
                for name in self._spellings(short if may_shorten else inner.name, inner.name):
                    self._visit(part, inner._replace(name=name), names)
        if sorted(fields) == sorted(AXES) and all(_is_number(getattr(value, f)) for f in AXES):
            self.places += [at._replace(name=f"{at.name}/{a}", angle=a) for a in ANGLES]

    def _visit_array(self, items: Any, at: Place, names: _Names | None, short: str) -> None:
        self._arrays.add(str(at.steps[-1]))
        count = len(items)
        if not count or isinstance(items[0], str):
            self._may_hold_any_name |= isinstance(items, list) and short != at.name
            return
        fields = fields_of(items[0])
        is_in_time_order = "time_from_start" in fields  # the points of a trajectory
        if not (fields or at.steps[-1] == "values"):
            short = at.name
        members = self._own_names(items) if fields else []
        if members:
            before, after, is_listed = [short, at.name], [""], True
        elif names and not is_in_time_order and (count == len(names.names) or not fields):
            members, before = list(names.names[:count]), [names.owner]
            after = [name[len(names.owner) :] for name in (short, at.name)]
            is_listed = count <= len(names.names)
        else:
            before, after, is_listed = [], [], False
        self._may_hold_any_name |= bool(members) and short != at.name
        for index, member in enumerate(members if is_listed or not self._is_listing else ()):
            self._visit_member(items[index], _item(at, index), member, before, after)
        if not self._is_listing:
            indices = [index for index in self._indices if index < count]
        elif is_listed:
            indices = []
        else:
            indices = list(range(count if count <= MAX_LISTED_ITEMS else 1))
        for index in indices:
            name, frame = identity_of(items[index])
            if index < len(members):
                name = members[index]
            elif not is_in_time_order:
                name = f"{name or 'one'} of {count}"
            source = (*at.source, f"{name} in the frame {frame}" if frame else name)
            item = _item(at, index)._replace(name=f"{at.name}[{index}]", source=source)
            self._visit(items[index], item, names)

    def _visit_member(
        self, item: Any, at: Place, member: str, before: list[str], after: list[str]
    ) -> None:
        member, frame = member.lstrip("/"), identity_of(item)[1].lstrip("/")
        if not (self._is_listing or f"/{canonical(member)}/" in self._wanted):
            return
        if frame:
            at = at._replace(source=(*at.source, f"{member} in the frame {frame}"))
        middles = [member, f"{frame}/{member}"] if frame else [member]
        spellings = [f"{a}/{middle}{b}" for middle in middles for a in before for b in after]
        for name in self._spellings(*spellings):
            self._visit(item, at._replace(name=name), None, is_named=True)

    def _own_names(self, items: Sequence[Any]) -> list[str]:
        """Return the names that the members hold, if these tell them apart."""
        fields = _name_fields(items[0].__class__)
        self.has_numbers_as_names |= any(not isinstance(getattr(items[0], f), str) for f in fields)
        names = [identity_of(item)[0] for item in items]
        is_usable = len(set(names)) == len(names) or "child_frame_id" in fields
        return names if is_usable and all(names) else []

    def _spellings(self, *names: str) -> list[str]:
        return list(dict.fromkeys(names[:1] if self._is_listing else names))


def _item(array_place: Place, index: int) -> Place:
    return array_place._replace(steps=(*array_place.steps, index))


def fields_of(value: Any) -> tuple[str, ...]:
    """Return the fields of a message; none for any other value."""
    return _fields_of_class(value.__class__)


@lru_cache(maxsize=4096)
def _fields_of_class(kind: type) -> tuple[str, ...]:
    if hasattr(kind, "get_fields_and_field_types"):
        return tuple(kind.get_fields_and_field_types())
    if dataclasses.is_dataclass(kind):  # rosbags lists the constants, in capitals, as fields too
        return tuple(f.name for f in dataclasses.fields(kind) if f.default is dataclasses.MISSING)
    return ()


@lru_cache(maxsize=4096)
def _name_fields(kind: type) -> list[str]:
    fields = [field for field in _fields_of_class(kind) if field != "frame_id"]
    return [field for pattern in _NAME_FIELDS for field in fields if pattern.fullmatch(field)]


def identity_of(item: Any) -> tuple[str, str]:
    """Return the name that an array's member holds, and its frame. Either may be empty."""
    frame = getattr(getattr(item, "header", None), "frame_id", "")
    for field in _name_fields(item.__class__):
        name = getattr(item, field)
        if isinstance(name, int):
            return f"{field}_{name}", frame
        if isinstance(name, np.ndarray | array) and 0 < len(name) <= MAX_LISTED_ITEMS:
            return "_".join([field, *map(str, name.tolist())]), frame
        if isinstance(name, str) and name:
            return name, frame
    return "", frame


def shape_of(message: Any) -> Hashable:
    """Return all that decides where a message's signals are: its arrays' lengths and members."""
    parts = _shape_parts.get(type(message))
    if parts is None:
        parts = _shape_parts[type(message)] = [
            (attrgetter(path), _shape_of_list if is_list else len)
            for path, is_list in _arrays_in(message)
        ]
    return tuple([measure(get(message)) for get, measure in parts])


def _shape_of_list(items: list[Any]) -> Hashable:
    if not items or isinstance(items[0], str):
        return tuple(items)
    if not fields_of(items[0]):
        return len(items)
    return tuple([(identity_of(item), shape_of(item)) for item in items])


def _arrays_in(message: Any, prefix: str = "") -> Iterator[tuple[str, bool]]:
    for field in fields_of(message):
        value = getattr(message, field)
        if isinstance(value, _ARRAYS):
            yield prefix + field, isinstance(value, list)
        else:
            yield from _arrays_in(value, f"{prefix}{field}.")


def stamp_steps(message: Any, candidates: Sequence[Steps]) -> Steps:
    """Return the first of `candidates` that leads to a ROS time or a number; () if none does."""
    for steps in candidates:
        value = message
        for step in steps:
            value = getattr(value, str(step)) if step in fields_of(value) else None
        if fields_of(value) == ("sec", "nanosec") or type(value) in (int, float):
            return steps
    return ()


def _is_number(value: Any) -> bool:
    """rclpy holds a `byte` field as bytes of length one."""
    return isinstance(value, Real | np.bool_) or (isinstance(value, bytes) and len(value) == 1)


def _is_texts(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, str) for item in value)
