"""Named, stamped numbers out of ROS messages, the same live and in a bag."""

import re
from collections.abc import Callable, Hashable, Sequence
from operator import attrgetter, itemgetter
from typing import Any, NamedTuple

from ct_adapt.errors import InputError, unknown_name
from ct_adapt.signals.clocks import RECEIVE_TIME, UNITS, OwnClock, TimeOption
from ct_adapt.signals.fields import STAMP_FIELDS, Contents, Place, Steps, shape_of, stamp_steps
from ct_adapt.signals.names import canonical, field_path
from ct_adapt.signals.rotations import AXES, euler_angle

_MAX_LAYOUTS = 256

Getter = Callable[[Any], Any]


class Reading(NamedTuple):
    """The wanted values of one message. `stamp_ns` is the receive time unless `from_header`."""

    stamp_ns: int
    signals: tuple[str, ...]
    values: Sequence[float]
    from_header: bool
    received_ns: int = 0


class Part(NamedTuple):
    """The signals of a message that share a stamp. `stamp` is empty if they have none."""

    signals: tuple[str, ...]
    places: list[Place]
    getters: list[Getter]
    stamp: Steps
    get_stamp: Getter | None
    clock: OwnClock


class Layout(NamedTuple):
    """Where the signals are in every message of one shape. There is at least one part."""

    parts: list[Part]
    has_numbers_as_names: bool  # so messages that differ only in numbers may differ in layout


class TopicReader:
    """Reads signals out of each message of one topic. Absent members of arrays are left out.

    A signal whose array changes its members is refused. With `signals` None, every signal is read,
    and such a one is put in `not_one_series` with the cause. `time` is as `--time`.
    """

    def __init__(
        self, topic: str, signals: Sequence[str] | None, time: Sequence[TimeOption] = ()
    ) -> None:
        self.topic = topic
        self.signals = tuple(signals or ())
        self.not_one_series: dict[str, str] = {}
        self.time_option: TimeOption | None = None  # the one that applies to this topic
        self.clocks: dict[str, OwnClock] = {}  # by the name of their stamp
        self._reads_all, self._time = signals is None, time
        self._paths: dict[str, str] = {}
        for signal in self.signals:
            path = field_path(signal, topic)
            if path is None:
                raise InputError(f"signal {signal!r} is not on the topic {topic}")
            self._paths[signal] = path
        self._type: type | None = None
        self._stamp_fields: Sequence[Steps] = STAMP_FIELDS
        self._unit_ns: int | None = None
        self._layouts: dict[Hashable, Layout] = {}
        self._sources: dict[str, tuple[str, ...]] = {}

    def read_all(self, message: Any, received_ns: int) -> list[Reading]:
        """Return a reading for each stamp that the signals have, as the frames of /tf may."""
        parts = self.layout_of(message).parts
        if len(parts) == 1:
            return [_read_part(parts[0], message, received_ns)]
        by_stamp: dict[tuple[int, bool], list[Reading]] = {}
        for part in parts:
            reading = _read_part(part, message, received_ns)
            by_stamp.setdefault((reading.stamp_ns, reading.from_header), []).append(reading)
        return [_joined(readings) for readings in by_stamp.values()]

    def read(self, message: Any, received_ns: int) -> Reading:
        """Return the signals that this message holds, all under the stamp of the first."""
        return _joined(self.read_all(message, received_ns))

    def layout_of(self, message: Any) -> Layout:
        """Return where the signals are in this message."""
        if type(message) is not self._type:
            self._type, self._layouts = type(message), {}
            self._choose_stamp(message)
        shape = shape_of(message)
        layout = self._layouts.get(shape)
        if layout is None:
            if len(self._layouts) >= _MAX_LAYOUTS:
                self._layouts.clear()
            layout = self._layouts[shape] = self._lay_out(message)
        return layout

    def _choose_stamp(self, message: Any) -> None:
        kind = type(message)
        is_px4 = "px4_msgs" in kind.__module__ + kind.__name__  # its stamps are in microseconds
        self._unit_ns = UNITS["us"] if is_px4 else None
        for option in self._time:
            path = field_path(option.name.replace(".", "/"), self.topic) or canonical(option.name)
            steps = stamp_steps(message, [tuple(re.split(r"[./]", path))])
            if steps or path == RECEIVE_TIME:
                self.time_option, self._stamp_fields = option, [steps] if steps else []
                self._unit_ns = option.unit_ns or self._unit_ns
                return

    def _lay_out(self, message: Any) -> Layout:
        paths = None if self._reads_all else list(self._paths.values())
        contents = Contents(message, paths, self._stamp_fields)
        by_stamp: dict[Steps, dict[str, Place]] = {}
        for signal, place in self._places(message, contents).items():
            if self._is_one_series(signal, place):
                by_stamp.setdefault(place.stamp, {})[signal] = place
        by_stamp = by_stamp or {stamp_steps(message, self._stamp_fields): {}}
        parts = [self._part(message, stamp, places) for stamp, places in by_stamp.items()]
        return Layout(parts, contents.has_numbers_as_names)

    def _places(self, message: Any, contents: Contents) -> dict[str, Place]:
        found: dict[str, Place] = {}
        for place in contents.places:
            name = self.topic + place.name if self._reads_all else canonical(place.name)
            found.setdefault(name, place)
        if self._reads_all:
            return found
        for signal, path in self._paths.items():
            if path not in found and not contents.may_hold(path):
                raise unknown_name("signal", signal, signals_of(self.topic, message))
        return {signal: found[path] for signal, path in self._paths.items() if path in found}

    def _is_one_series(self, signal: str, place: Place) -> bool:
        first = self._sources.setdefault(signal, place.source)
        if first != place.source:
            was, now = (", ".join(filter(None, source)) for source in (first, place.source))
            cause = (
                f"{signal} is not one series: its array's members change between messages, from "
                f"{was!r} to {now!r}. A member that has a name can be chosen by it"
            )
            if not self._reads_all:
                raise InputError(cause)
            self.not_one_series.setdefault(signal, cause)
        return signal not in self.not_one_series

    def _part(self, message: Any, stamp: Steps, found: dict[str, Place]) -> Part:
        places = list(found.values())
        getters = [_number_getter(message, place) for place in places]
        clock = OwnClock(self._unit_ns)
        if stamp:
            owner = places[0].stamp_owner if places else ""
            clock = self.clocks.setdefault(f"{self.topic}{owner}/{stamp[-1]}", clock)
        return Part(tuple(found), places, getters, stamp, _getter(stamp) if stamp else None, clock)


def signals_of(topic: str, message: Any) -> list[str]:
    """Return the names of the numbers in a message."""
    return list(dict.fromkeys(topic + place.name for place in Contents(message).places))


def _read_part(part: Part, message: Any, received_ns: int) -> Reading:
    values = [float(get(message)) for get in part.getters]
    stamp_ns = part.clock.read(part.get_stamp(message), received_ns) if part.get_stamp else None
    if stamp_ns is None:
        return Reading(received_ns, part.signals, values, False, received_ns)
    return Reading(stamp_ns, part.signals, values, True, received_ns)


def _joined(readings: list[Reading]) -> Reading:
    if len(readings) == 1:
        return readings[0]
    signals = tuple(signal for reading in readings for signal in reading.signals)
    values = [value for reading in readings for value in reading.values]
    return readings[0]._replace(signals=signals, values=values)


def _number_getter(message: Any, place: Place) -> Getter:
    get = _getter(place.steps)
    if place.angle:
        get_axes = attrgetter(*AXES)
        return lambda message: euler_angle(place.angle, *get_axes(get(message)))
    if isinstance(get(message), bytes):  # a `byte`, as rclpy holds it
        return lambda message: get(message)[0]
    return get


def _getter(steps: Steps) -> Getter:
    if not steps:
        return lambda message: message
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
