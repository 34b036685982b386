"""The signals in a bag."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

from ct_adapt.errors import InputError
from ct_adapt.signals.bags import Stored, open_bag
from ct_adapt.signals.messages import Reading, TopicReader, signals_of
from ct_adapt.signals.names import group_by_topic
from ct_adapt.signals.source import Recording

_MESSAGES_LISTED = 200  # of each topic: its joints may be spread over several
_MESSAGES_PER_UPDATE = 4096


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

    def readings(self, signals: Sequence[str], progress: bool = False) -> Iterator[Reading]:
        """Stream the readings in the order received."""
        readers = self._readers(signals)
        for topic, reader in readers.items():
            first_two = list(islice(self._bag.messages([topic]), 2))
            trial = TopicReader(topic, reader.signals)
            clocks = [trial.read(message, time_ns) for _, time_ns, message in first_two]
            if not clocks[-1].from_header:
                reader.clock.distrust_zero()
        return self._read(readers, self._bag.in_received_order(readers), progress)

    def readings_in_any_order(
        self, signals: Sequence[str], progress: bool = False
    ) -> Iterator[Reading]:
        """Stream the readings in one pass over the files."""
        readers = self._readers(signals)
        return self._read(readers, self._bag.in_written_order(readers), progress)

    def _readers(self, signals: Sequence[str]) -> dict[str, TopicReader]:
        groups, unmatched = group_by_topic(signals, self._topics)
        if unmatched:
            raise self.unknown_signal(unmatched[0])
        return {topic: TopicReader(topic, names) for topic, names in groups.items()}

    def _read(
        self, readers: dict[str, TopicReader], stored: Iterator[Stored], progress: bool
    ) -> Iterator[Reading]:
        total = sum(self._bag.counts[topic] for topic in readers)
        with self._progress_bar(total, " messages", progress) as bar:
            for count, (channel, received_ns, data) in enumerate(stored, 1):
                if count % _MESSAGES_PER_UPDATE == 0:
                    bar.update(_MESSAGES_PER_UPDATE)
                yield readers[channel.topic].read(self._bag.decode(channel, data), received_ns)
