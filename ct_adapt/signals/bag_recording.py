"""The signals in a bag."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby, islice
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from ct_adapt.errors import InputError
from ct_adapt.signals.bags import Stored, merge_by_receive_time, open_bag
from ct_adapt.signals.batches import BATCH_ROWS, SHORTEST_BATCH, Batch, one_by_one
from ct_adapt.signals.messages import Reading, TopicReader, signals_of
from ct_adapt.signals.names import group_by_topic
from ct_adapt.signals.source import Recording
from ct_adapt.signals.stamps import SECOND

_MESSAGES_LISTED = 200  # of each topic: its joints may be spread over several
_BATCH_BYTES = 2**21


class BagRecording(Recording):
    """A bag, read as the nodes read live topics."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._bag = open_bag(path)
        self._topics = sorted(+self._bag.counts)
        self.notices = self._bag.notices

    def signals(self) -> list[str]:
        """Return the signals in each topic's first messages."""
        names: dict[str, dict[str, None]] = {topic: {} for topic in self._topics}
        left = Counter({t: min(self._bag.counts[t], _MESSAGES_LISTED) for t in self._topics})
        for channel, _, data in self._bag.in_written_order(self._topics):
            topic = channel.topic
            if topic not in left:
                continue
            try:
                names[topic] |= dict.fromkeys(signals_of(topic, self._bag.decode(channel, data)))
                left[topic] -= 1
            except InputError as error:
                self._notice(f"{topic} is left out: {error}")
                names[topic], left[topic] = {}, 0
            if not left[topic]:
                del left[topic]
                if not left:
                    break
        return [name for topic in self._topics for name in names[topic]]

    def read(
        self, signals: Sequence[str], progress: bool = False, survey: bool = False
    ) -> Iterator[Batch | Reading]:
        """Stream the readings. A survey takes one pass over the files."""
        groups, unmatched = group_by_topic(signals, self._topics)
        if unmatched:
            raise self.unknown_signal(unmatched[0])
        readers = {topic: TopicReader(topic, names) for topic, names in groups.items()}
        for topic, reader in () if survey else readers.items():
            self._look_for_zero_stamps(topic, reader)
        total = sum(self._bag.counts[topic] for topic in readers)
        with self._progress_bar(total, " messages", progress) as bar:
            if len(readers) > 1 and not survey:
                streams = [one_by_one(self._read({t: r}, bar)) for t, r in readers.items()]
                yield from merge_by_receive_time(streams, Reading._fields.index("received_ns"))
            else:
                yield from self._read(readers, bar)

    def _look_for_zero_stamps(self, topic: str, reader: TopicReader) -> None:
        trial = TopicReader(topic, reader.signals)
        first_two = islice(self._bag.messages([topic]), 2)
        if not all(trial.read(message, time_ns).from_header for _, time_ns, message in first_two):
            reader.clock.distrust_zero()

    def _read(self, readers: dict[str, TopicReader], bar: "tqdm[Any]") -> Iterator[Batch | Reading]:
        buffers: dict[str, list[Stored]] = {topic: [] for topic in readers}
        room = dict.fromkeys(readers, 0)  # in bytes; none at first, so that `require` ends early
        for stored in self._bag.in_written_order(readers):
            topic = stored[0].topic
            buffer = buffers[topic]
            buffer.append(stored)
            room[topic] -= len(stored[2])
            if len(buffer) == BATCH_ROWS or room[topic] < 0:
                buffers[topic], room[topic] = [], _BATCH_BYTES
                bar.update(len(buffer))
                yield from self._decode(readers[topic], buffer)
        for topic, buffer in buffers.items():
            yield from self._decode(readers[topic], buffer)

    def _decode(self, reader: TopicReader, buffer: list[Stored]) -> Iterator[Batch | Reading]:
        for _, group in groupby(buffer, lambda stored: (id(stored[0]), len(stored[2]))):
            alike = list(group)
            if len(alike) >= SHORTEST_BATCH and (batch := self._decode_at_once(reader, alike)):
                yield batch
                continue
            for channel, received_ns, data in alike:
                yield reader.read(self._bag.decode(channel, data), received_ns)

    def _decode_at_once(self, reader: TopicReader, alike: list[Stored]) -> Batch | None:
        """Read messages of one size, unless they differ in more than their numbers."""
        channels, times_ns, contents = zip(*alike, strict=True)
        channel = channels[0]
        places = reader.places(self._bag.decode(channel, contents[0]))
        layout = self._bag.layout(channel, contents[0])
        messages = np.frombuffer(b"".join(contents), np.uint8).reshape(len(alike), -1)
        if not layout.is_shared_by(messages):
            return None
        stamp_ns = received_ns = np.array(times_ns, dtype=np.int64)
        from_header = False
        if reader.stamp_steps:
            seconds, nanoseconds = (
                layout.column(messages, (*reader.stamp_steps, part)).astype(np.int64)
                for part in ("sec", "nanosec")
            )
            header_ns = seconds * SECOND + nanoseconds
            if header_ns.all():
                stamp_ns, from_header = header_ns, reader.clock.is_usable(int(header_ns[-1]))
            elif header_ns.any() or reader.clock.trusts_zero:
                return None
        values = np.empty((len(alike), len(places)))
        with np.errstate(invalid="ignore"):  # a signalling NaN
            for column, steps in enumerate(places.values()):
                values[:, column] = layout.column(messages, steps)
        return Batch(stamp_ns, tuple(places), values, from_header, received_ns)
