"""The signals in a bag."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from ct_adapt.errors import InputError
from ct_adapt.signals.bags import Stored, open_bag
from ct_adapt.signals.batches import BATCH_ROWS, SHORTEST_BATCH, Batch, Integers, merge_readings
from ct_adapt.signals.byte_layout import ByteLayout
from ct_adapt.signals.clocks import LATEST_NS, TimeOption, in_nanoseconds
from ct_adapt.signals.messages import Part, Reading, TopicReader
from ct_adapt.signals.names import group_by_topic
from ct_adapt.signals.rotations import AXES, euler_angle
from ct_adapt.signals.source import Recording
from ct_adapt.signals.stamps import SECOND

_MESSAGES_LISTED = 200  # of each topic: its joints may be spread over several
_MOST_MESSAGES_AHEAD = 20_000  # of each topic, read to learn about its stamps
_BATCH_BYTES = 2**21


class BagRecording(Recording):
    """A bag, read as the nodes read live topics."""

    def __init__(self, path: Path, time: Sequence[TimeOption] = ()) -> None:
        super().__init__(path)
        self.bag, self._time = open_bag(path), time
        self._topics = sorted(+self.bag.counts)
        self.notices = self.bag.notices
        if time:
            readers, _ = self._first_look
            self.uses_time_option = any(reader.time_option for reader in readers.values())

    def signals(self) -> list[str]:
        """Return the signals in each topic's first messages."""
        return self._first_look[1]

    def may_hold(self, signal: str) -> bool:
        """Say whether the signal's topic was recorded."""
        return not group_by_topic([signal], self._topics)[1]

    def read(
        self, signals: Sequence[str], progress: bool = False, survey: bool = False
    ) -> Iterator[Batch | Reading]:
        """Stream the readings. A survey takes one pass over the files."""
        groups, unmatched = group_by_topic(signals, self._topics)
        if unmatched:
            raise self.unknown_signal(unmatched[0])
        readers = {topic: self.reader(topic, names) for topic, names in groups.items()}
        with self._bar(readers, progress) as bar:
            if len(readers) > 1 and not survey:
                yield from merge_readings(self._read({t: r}, bar, True) for t, r in readers.items())
            else:
                yield from self._read(readers, bar, not survey)

    def survey(self, progress: bool = False) -> Iterator[Batch | Reading]:
        """Stream every signal, with the joints and frames that appear only later."""
        readers, _ = self._first_look
        for reader in readers.values():
            self._rewind(reader)
        with self._bar(readers, progress) as bar:
            yield from self._read(readers, bar, False)
        for reader in readers.values():
            self.left_out |= reader.not_one_series.keys()
            if causes := list(reader.not_one_series.values()):
                self.notice(f"{causes[0]}. Left out of {reader.topic}: {len(causes):,} signals")

    def reader(self, topic: str, signals: Sequence[str]) -> TopicReader:
        """Return a reader that knows its stamps' unit, and whether they are filled in."""
        reader = TopicReader(topic, signals, self._time)
        for count, (_, received_ns, message) in enumerate(self.bag.messages([topic])):
            readings = reader.read_all(message, received_ns)
            if (readings[0].signals and _is_settled(reader)) or count == _MOST_MESSAGES_AHEAD:
                break
        self._rewind(reader)
        return reader

    @cached_property
    def _first_look(self) -> tuple[dict[str, TopicReader], list[str]]:
        """A reader of all signals for each topic that can be decoded, and the signals' names."""
        readers = {topic: TopicReader(topic, None, self._time) for topic in self._topics}
        names: dict[str, dict[str, None]] = {topic: {} for topic in self._topics}
        counts = dict.fromkeys(self._topics, 0)  # of the topics that are still being read
        for channel, received_ns, data in self.bag.in_written_order(self._topics):
            topic = channel.topic
            if topic not in counts:
                continue
            try:
                message = self.bag.decode(channel, data)
            except InputError as error:
                self.notice(f"{topic} is left out: {error}")
                del readers[topic], counts[topic]
                continue
            for reading in readers[topic].read_all(message, received_ns):
                names[topic] |= dict.fromkeys(reading.signals)
            counts[topic] += 1
            is_measuring = any(clock.is_measuring for clock in readers[topic].clocks.values())
            enough = _MOST_MESSAGES_AHEAD if is_measuring else _MESSAGES_LISTED
            if counts[topic] >= min(enough, self.bag.counts[topic]):
                del counts[topic]
                if not counts:
                    break
        return readers, [name for topic in readers for name in names[topic]]

    def _rewind(self, reader: TopicReader) -> None:
        for name, clock in reader.clocks.items():
            clock.rewind()
            if clock.unit_ns == 0:
                doubt = (
                    f"{name} does not keep pace with the receive time in any unit; if it is the "
                    f"time, give its unit, as in --time {name}:us"
                )
                if reader.time_option:
                    raise InputError(f"{self.path}: {doubt}")
                self.notice(doubt)

    def _bar(self, readers: dict[str, TopicReader], shown: bool) -> "tqdm[Any]":
        return self._progress_bar(sum(self.bag.counts[t] for t in readers), " messages", shown)

    def _read(
        self, readers: dict[str, TopicReader], bar: "tqdm[Any]", in_order: bool
    ) -> Iterator[Batch | Reading]:
        buffers: dict[str, list[Stored]] = {topic: [] for topic in readers}
        room = dict.fromkeys(readers, 0)  # in bytes; none at first, so that `require` ends early
        for stored in self.bag.in_written_order(readers):
            topic = stored[0].topic
            buffer = buffers[topic]
            buffer.append(stored)
            room[topic] -= len(stored[2])
            if len(buffer) == BATCH_ROWS or room[topic] < 0:
                buffers[topic], room[topic] = [], _BATCH_BYTES
                bar.update(len(buffer))
                yield from self._decode(readers[topic], buffer, in_order)
        for topic, buffer in buffers.items():
            yield from self._decode(readers[topic], buffer, in_order)

    def _decode(
        self, reader: TopicReader, buffer: list[Stored], in_order: bool
    ) -> Iterator[Batch | Reading]:
        for _, group in groupby(buffer, lambda stored: (id(stored[0]), len(stored[2]))):
            alike = list(group)
            if len(alike) >= SHORTEST_BATCH and (
                batches := self._decode_at_once(reader, alike, in_order)
            ):
                yield from batches
                continue
            for channel, received_ns, data in alike:
                yield from reader.read_all(self.bag.decode(channel, data), received_ns)

    def _decode_at_once(
        self, reader: TopicReader, alike: list[Stored], in_order: bool
    ) -> list[Batch]:
        """Read messages of one size, unless they differ in more than their numbers."""
        channels, times_ns, contents = zip(*alike, strict=True)
        parts, has_numbers_as_names = reader.layout_of(self.bag.decode(channels[0], contents[0]))
        if has_numbers_as_names or (in_order and len(parts) > 1):
            return []
        layout = self.bag.layout(channels[0], contents[0])
        messages = np.frombuffer(b"".join(contents), np.uint8).reshape(len(alike), -1)
        if not layout.is_shared_by(messages):
            return []
        received_ns, batches = np.array(times_ns, dtype=np.int64), []
        for part in parts:
            stamp_ns = _stamps(part, layout, messages)
            if stamp_ns is None:
                return []
            values = _values(part, layout, messages)
            if stamp_ns.all() and part.clock.is_usable(int(stamp_ns[-1])):
                batches.append(Batch(stamp_ns, part.signals, values, True, received_ns))
            else:
                batches.append(Batch(received_ns, part.signals, values, False, received_ns))
        return batches


def _is_settled(reader: TopicReader) -> bool:
    return all(clock.is_settled for clock in reader.clocks.values())


def _stamps(part: Part, layout: ByteLayout, messages: NDArray[np.uint8]) -> Integers | None:
    """Return the stamps in ns: all zero if there are none, and None if each needs a look."""
    unit_ns = part.clock.unit_ns
    if not part.stamp or unit_ns == 0:
        return np.zeros(len(messages), np.int64)
    if layout.has_number_at(part.stamp):
        numbers = layout.column(messages, part.stamp)
        if unit_ns is None or not (np.abs(numbers.astype(float)) < LATEST_NS / unit_ns).all():
            return None
        stamp_ns = in_nanoseconds(numbers, unit_ns)
    else:
        seconds, nanoseconds = (
            layout.column(messages, (*part.stamp, field)).astype(np.int64)
            for field in ("sec", "nanosec")
        )
        stamp_ns = seconds * SECOND + nanoseconds
    if not stamp_ns.all() and (stamp_ns.any() or part.clock.trusts_zero):
        return None
    return stamp_ns


def _values(part: Part, layout: ByteLayout, messages: NDArray[np.uint8]) -> NDArray[np.float64]:
    values = np.empty((len(messages), len(part.places)))
    with np.errstate(invalid="ignore"):  # a signalling NaN
        for column, place in enumerate(part.places):
            if place.angle:
                axes = (layout.column(messages, (*place.steps, a)).astype(float) for a in AXES)
                values[:, column] = euler_angle(place.angle, *axes)
            else:
                values[:, column] = layout.column(messages, place.steps)
    return values
