"""Named numbers out of ROS messages, whether rclpy or rosbags made them."""

import dataclasses
from array import array
from collections.abc import Callable, Iterator, Sequence
from math import ldexp
from numbers import Real
from operator import attrgetter, itemgetter
from typing import Any, NamedTuple

import numpy as np

from ct_adapt.errors import InputError, unknown_name
from ct_adapt.signals.names import canonical, field_path

MAX_LISTED_ITEMS = 64  # of a longer array only the first item is listed; any can be read
_ZEROS_BEFORE_GIVING_UP = 10
_MAX_LAYOUTS = 256
_JOINT_LISTS = ("name", "joint_names")
_ARRAYS = (np.ndarray, array, list, tuple, bytes)

Step = str | int
Getter = Callable[[Any], Any]
_Layout = tuple[tuple[str, ...], list[Getter], dict[str, list[Step]]]  # of the signals present


class Reading(NamedTuple):
    """The wanted values of one message. `stamp_ns` is the receive time unless `from_header`."""

    stamp_ns: int
    signals: tuple[str, ...]
    values: Sequence[float]
    from_header: bool
    received_ns: int = 0


class HeaderClock:
    """Decides whether a topic's headers tell the time. A simulation may well start at zero."""

    def __init__(self) -> None:
        self._zeros_left = 1

    def distrust_zero(self) -> None:
        """Take even the first zero for a header that was never filled in."""
        self._zeros_left = 0

    @property
    def trusts_zero(self) -> bool:
        """Whether a stamp of zero would now be taken for a time."""
        return self._zeros_left > 0

    def is_usable(self, stamp_ns: int) -> bool:
        """Say whether the next header's stamp is a time."""
        self._zeros_left = _ZEROS_BEFORE_GIVING_UP if stamp_ns else self._zeros_left - 1
        return self._zeros_left >= 0


class TopicReader:
    """Reads some signals out of each message of one topic."""

    def __init__(self, topic: str, signals: Sequence[str]) -> None:
        self.topic = topic
        self.signals = tuple(signals)
        self.clock = HeaderClock()
        self._paths: dict[str, list[str]] = {}
        for signal in signals:
            path = field_path(signal, topic)
            if path is None:
                raise InputError(f"signal {signal!r} is not on the topic {topic}")
            self._paths[signal] = path.split("/")
        self.stamp_steps: tuple[str, ...] = ()  # where the latest message has its stamp, if any
        self._type: type | None = None
        self._get_stamp: Getter | None = None
        self._joint_list = ""
        self._layouts: dict[tuple[str, ...], _Layout] = {}  # for each order of joints met so far

    def read(self, message: Any, received_ns: int) -> Reading:
        """Return the signals that this message holds. Absent joints and items are left out."""
        signals, getters, _ = self._layout_of(message)
        try:  # as float(), which would however parse the bytes that rclpy gives for a `byte`
            values = [ldexp(get(message), 0) for get in getters]
        except (IndexError, AttributeError, TypeError):
            signals, values = self._read_one_by_one(message, signals, getters)
        if self._get_stamp:
            stamp = self._get_stamp(message)
            stamp_ns = stamp.sec * 1_000_000_000 + stamp.nanosec
            if self.clock.is_usable(stamp_ns):
                return Reading(stamp_ns, signals, values, True, received_ns)
        return Reading(received_ns, signals, values, False, received_ns)

    def places(self, message: Any) -> dict[str, list[Step]]:
        """Return the attributes and indices that lead to each signal that this message holds."""
        signals, getters, steps = self._layout_of(message)
        return {name: steps[name] for name in self._read_one_by_one(message, signals, getters)[0]}

    def _layout_of(self, message: Any) -> _Layout:
        if type(message) is not self._type:
            self._type, self._layouts = type(message), {}
            self.stamp_steps, self._joint_list = _stamp_steps(message), _joint_list(message)
            self._get_stamp = _getter(self.stamp_steps) if self.stamp_steps else None
        joints = tuple(getattr(message, self._joint_list)) if self._joint_list else ()
        return self._layouts.get(joints) or self._lay_out(message, joints)

    def _lay_out(self, message: Any, joints: tuple[str, ...]) -> _Layout:
        places = {
            signal: steps
            for signal, parts in self._paths.items()
            if (steps := self._steps(message, joints, signal, parts))
        }
        if len(self._layouts) >= _MAX_LAYOUTS:
            self._layouts.clear()
        self._layouts[joints] = tuple(places), list(map(_getter, places.values())), places
        return self._layouts[joints]

    def _steps(
        self, message: Any, joints: tuple[str, ...], signal: str, parts: list[str]
    ) -> list[Step] | None:
        """Return the attributes and indices that lead to a signal; None if its joint is absent."""
        steps: list[Step] = [int(part) if part.isdecimal() else part for part in parts]
        for split in range(1, len(parts) if self._joint_list else 0):
            if _leads_to_number(message, [*steps[split:], 0]):
                joint = "/".join(parts[:split])
                for index, name in enumerate(joints):
                    if canonical(name) == joint:
                        return [*steps[split:], index]
                if not _leads_to_number(message, steps):
                    return None
        if _leads_to_number(message, steps):
            return steps
        raise self._unknown(message, signal)

    def _read_one_by_one(
        self, message: Any, signals: tuple[str, ...], getters: list[Getter]
    ) -> tuple[tuple[str, ...], list[float]]:
        found = {}
        for signal, get in zip(signals, getters, strict=True):
            try:
                value = get(message)
                if isinstance(value, bytes):  # signed, as rosbags reads a `byte`
                    value = int.from_bytes(value, "little", signed=True)
                found[signal] = ldexp(value, 0)
            except IndexError:
                continue
            except (AttributeError, TypeError):  # inside a list that was empty at first
                raise self._unknown(message, signal) from None
        return tuple(found), list(found.values())

    def _unknown(self, message: Any, signal: str) -> InputError:
        return unknown_name("signal", signal, signals_of(self.topic, message))


def signals_of(topic: str, message: Any) -> list[str]:
    """Return the names of the numbers in a message, with joints by name."""
    joint_list = _joint_list(message)
    joints = list(getattr(message, joint_list)) if joint_list else []
    names = []
    for steps in _numbers(message, (), max(MAX_LISTED_ITEMS, len(joints))):
        *fields, last = steps
        if isinstance(last, int) and last < len(joints) and _is_per_joint(message, fields, joints):
            steps = (joints[last].lstrip("/"), *fields)
        names.append(topic + "".join(f"[{s}]" if isinstance(s, int) else f"/{s}" for s in steps))
    return names


def _is_per_joint(message: Any, steps: Sequence[Step], joints: list[str]) -> bool:
    return len(_getter(steps)(message)) <= len(joints)


def _fields(value: Any) -> list[str]:
    if hasattr(value, "get_fields_and_field_types"):
        return list(value.get_fields_and_field_types())
    if dataclasses.is_dataclass(value):  # rosbags lists the constants, in capitals, as fields too
        return [f.name for f in dataclasses.fields(value) if f.default is dataclasses.MISSING]
    return []


def _is_number(value: Any) -> bool:
    """rclpy holds a `byte` field as bytes of length one."""
    return isinstance(value, Real | np.bool_) or (isinstance(value, bytes) and len(value) == 1)


def _numbers(value: Any, steps: tuple[Step, ...], most_items: int) -> Iterator[tuple[Step, ...]]:
    if _is_number(value):
        yield steps
    elif isinstance(value, _ARRAYS):
        for index in range(len(value)) if len(value) <= most_items else [0]:
            yield from _numbers(value[index], (*steps, index), most_items)
    else:
        for name in _fields(value):
            if name not in ("header", "structure_needs_at_least_one_member"):
                yield from _numbers(getattr(value, name), (*steps, name), most_items)


def _leads_to_number(value: Any, steps: Sequence[Step]) -> bool:
    """An index past the end of an array passes, since a later message may be longer."""
    for position, step in enumerate(steps):
        if isinstance(step, str):
            if step not in _fields(value):
                return False
            value = getattr(value, step)
        elif not isinstance(value, _ARRAYS):
            return False
        elif len(value) == 0:
            return isinstance(value, list) or position == len(steps) - 1
        else:
            value = value[min(step, len(value) - 1)]
    return _is_number(value)


def _getter(steps: Sequence[Step]) -> Getter:
    first_index = next((i for i, step in enumerate(steps) if isinstance(step, int)), len(steps))
    if first_index == 0:
        head: Getter = itemgetter(steps[0])
        rest = steps[1:]
    else:
        head, rest = attrgetter(".".join(map(str, steps[:first_index]))), steps[first_index:]
    if not rest:
        return head
    if len(rest) == 1 and isinstance(index := rest[0], int):
        return lambda message: head(message)[index]
    tail = _getter(rest)
    return lambda message: tail(head(message))


def _joint_list(message: Any) -> str:
    fields = _fields(message)
    return next(
        (n for n in _JOINT_LISTS if n in fields and isinstance(getattr(message, n), list)), ""
    )


def _stamp_steps(message: Any) -> tuple[str, ...]:
    for steps in (("header", "stamp"), ("stamp",)):
        if all(_leads_to_number(message, (*steps, part)) for part in ("sec", "nanosec")):
            return steps
    return ()
