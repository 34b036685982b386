"""Several files of one run, such as one for each topic, as one recording."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path

from ct_adapt.errors import InputError
from ct_adapt.signals.batches import Batch, merge_readings, one_by_one
from ct_adapt.signals.csv_recording import CsvRecording
from ct_adapt.signals.messages import Reading
from ct_adapt.signals.names import shared_length
from ct_adapt.signals.source import Recording
from ct_adapt.signals.stamps import OTHER_CLOCK_NS, SECOND


class JoinedRecording(Recording):
    """Files on one clock. A signal that several hold goes by its file's name: imu/x, odom/x.

    `unread` says why other files of the folder were left out.
    """

    def __init__(self, path: Path, parts: Sequence[Recording], unread: Sequence[str] = ()) -> None:
        super().__init__(path)
        self.parts, self._unread = parts, unread
        self.notices += [f"left out: {cause}" for cause in unread]
        self.uses_time_option = any(part.uses_time_option for part in parts)
        tables = [part for part in parts if isinstance(part, CsvRecording)]
        if any(table.has_stamps for table in tables):  # a bag's export: its times are receive times
            for table in tables:
                table.has_stamps = True
        stems = [_stem(part.path) for part in parts]
        run_name = re.sub(r"[^-_. ]*$", "", stems[0][: shared_length(*stems)])
        self._labels = [stem.removeprefix(run_name) or stem for stem in stems]

    def signals(self) -> list[str]:
        """Return the signals of all the files."""
        names = self._listed_names()
        return [name for part in names for name in part.values()]

    def may_hold(self, signal: str) -> bool:
        """Say whether any of the files may hold this signal."""
        return any(name_in(part, signal) for part in self.parts)

    def read(
        self, signals: Sequence[str], progress: bool = False, survey: bool = False
    ) -> Iterator[Batch | Reading]:
        """Stream the files that hold these signals, merged by time."""
        wanted: dict[Recording, dict[str, list[str]]] = {}
        for signal in dict.fromkeys(signals):
            part, name = self._find(signal)
            wanted.setdefault(part, {}).setdefault(name, []).append(signal)
        streams = {
            part: self._renamed(part, part.read(list(names), progress, survey), names)
            for part, names in wanted.items()
        }
        if survey or len(streams) == 1:
            return _in_turns(list(streams.values()))
        starts: dict[Path, int] = {}
        checked = [_on_one_clock(p.path, one_by_one(s), starts) for p, s in streams.items()]
        return merge_readings(checked)

    def survey(self, progress: bool = False) -> Iterator[Batch | Reading]:
        """Stream every signal, one file after another."""
        for part, listed in zip(self.parts, self._listed_names(), strict=True):
            names = {name: [listed_name] for name, listed_name in listed.items()}
            yield from self._renamed(part, part.survey(progress), names)
            self.left_out |= {listed.get(name, name) for name in part.left_out}

    def unknown_signal(self, signal: str) -> InputError:
        """Return the error for a signal that no file holds, unless one that was left out does."""
        error = super().unknown_signal(signal)
        return InputError(f"{error} (left out: {self._unread[0]})") if self._unread else error

    def _listed_names(self) -> list[dict[str, str]]:
        signals = [part.signals() for part in self.parts]
        counts = Counter(name.lower() for name in chain(*signals))
        if len(set(self._labels)) < len(self._labels) and max(counts.values(), default=0) > 1:
            raise InputError(f"two files are named {max(self._labels, key=self._labels.count)}")
        return [
            {n: n if counts[n.lower()] == 1 else f"{label}/{n.lstrip('/')}" for n in names}
            for label, names in zip(self._labels, signals, strict=True)
        ]

    def _find(self, signal: str) -> tuple[Recording, str]:
        found = [(part, name) for part in self.parts if (name := name_in(part, signal))]
        found = [(part, name) for part, name in found if name != signal] or found
        labels = dict(zip(self.parts, self._labels, strict=True))
        found = [(p, name) for p, name in found if signal == f"{labels[p]}/{name}"] or found
        if not found:
            raise self.unknown_signal(signal)
        if len(found) > 1:
            files = " and ".join(part.path.name for part, _ in found[:2])
            example = f"{labels[found[0][0]]}/{found[0][1].lstrip('/')}"
            raise InputError(
                f"{signal!r} is in both {files}, which are read as one run: choose one by its "
                f"file's name, as in {example!r}"
            )
        return found[0]

    def _renamed(
        self, part: Recording, items: Iterator[Batch | Reading], names: dict[str, list[str]]
    ) -> Iterator[Batch | Reading]:
        """`names` gives, for a signal of the file, each name under which it is wanted."""
        is_same = all(wanted == [name] for name, wanted in names.items())
        for item in items:
            if is_same:
                yield item
                continue
            pairs = [(k, s) for k, name in enumerate(item.signals) for s in names.get(name, [name])]
            columns, signals = [k for k, _ in pairs], tuple(signal for _, signal in pairs)
            if isinstance(item, Batch):
                yield item._replace(signals=signals, values=item.values[:, columns])
            else:
                yield item._replace(signals=signals, values=[item.values[k] for k in columns])
        for text in part.notices:
            self.notice(text)


def name_in(part: Recording, signal: str) -> str | None:
    """Return a file's own name for a signal, which may start with the end of the file's name.

    So /imu/data/x is x in imu-data.csv, and attitude_0/q[0] is q[0] in log7_attitude_0.csv.
    """
    stem = _words(_stem(part.path))
    for slash in reversed(list(re.finditer("/", signal))):
        start, name = _words(signal[: slash.start()]), signal[slash.end() :]
        if start and stem[-len(start) :] == start and part.may_hold(name):
            return name
    return signal if part.may_hold(signal) else None


def _stem(path: Path) -> str:
    return path.absolute().name if path.is_dir() else path.stem


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", name.lower())


def _in_turns(streams: list[Iterator[Batch | Reading]]) -> Iterator[Batch | Reading]:
    while streams:
        stream = streams.pop(0)
        if (item := next(stream, None)) is not None:
            streams.append(stream)
            yield item


def _on_one_clock(
    path: Path, readings: Iterator[Reading], starts: dict[Path, int]
) -> Iterator[Reading]:
    """Refuse a file that ends long before another starts. A merge fills `starts` at once."""
    latest_ns = None
    for reading in readings:
        starts.setdefault(path, reading.received_ns)
        latest_ns = max(reading.received_ns, latest_ns or reading.received_ns)
        yield reading
    for other, start_ns in starts.items():
        if latest_ns is not None and start_ns - latest_ns > OTHER_CLOCK_NS:
            raise InputError(
                f"{path} ends at {latest_ns / SECOND:.0f} s, and {other} starts at "
                f"{start_ns / SECOND:.0f} s: they are not of one run, or not on one clock"
            )
