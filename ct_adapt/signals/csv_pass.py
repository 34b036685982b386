"""One pass over a CSV recording, which turns its rows into readings."""

import math
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ct_adapt.errors import InputError
from ct_adapt.signals.batches import SHORTEST_BATCH, Batch
from ct_adapt.signals.clocks import OwnClock
from ct_adapt.signals.csv_clocks import TimeColumns
from ct_adapt.signals.messages import Reading
from ct_adapt.signals.names import loosely
from ct_adapt.signals.table import is_value

if TYPE_CHECKING:
    from ct_adapt.signals.csv_recording import CsvRecording

MAX_MEMBERS = 4096  # of a long table
_CELL_SEPARATOR = "\x1f"


class _Group(NamedTuple):
    """The wanted signals of one topic, in rows of one key."""

    stamp: TimeColumns | None
    clock: OwnClock
    signals: tuple[str, ...]
    columns: tuple[int, ...]
    members: dict[str, str]  # for the signals that do not name their member: the name that does


class TimedRow(NamedTuple):
    """A row, with a cell for each heading."""

    line: int
    cells: list[str]
    time_ns: int


class CsvPass:
    """One reading of some signals from the start of a file to its end."""

    def __init__(self, recording: "CsvRecording", signals: Sequence[str], survey: bool) -> None:
        self._recording, self._signals, self._survey = recording, signals, survey
        self._table, self._columns = recording.table, recording.columns
        self._time = recording.clocks.time
        self._layouts: dict[tuple[str, ...], list[_Group]] = {}
        self._members: dict[str, str] = {}
        self._clocks: dict[str | None, OwnClock] = {None: OwnClock()}
        for topic, stamp in recording.clocks.stamps.items():
            clock = self._clocks[topic] = OwnClock(unit_ns=1)
            for line, cells, _ in recording.sample:
                if (stamp_ns := stamp.read(cells, line)) is not None:
                    clock.is_usable(stamp_ns)
            clock.rewind()

    def read(self, progress: bool) -> Iterator[Batch | Reading]:
        """Read each block with NumPy as it stands, or else once it is tidied, or else by rows."""
        recording, table = self._recording, self._table
        separator = None if table.is_spaced else table.separator
        untimed_count = first_untimed = 0
        layout = self._layout(recording.sample[0].cells)
        key = self._columns.key(recording.sample[0].cells)
        for first, lines in recording.blocks(progress):
            bare = [] if recording.header.vector_lengths else table.without_quotes(lines)
            if batch := self._read_at_once(layout, key, bare, separator):
                yield batch
                continue
            untimed: list[int] = []
            rows = recording.timed_rows(first, lines, untimed)
            for key, group in groupby(rows, lambda row: self._columns.key(row.cells)):
                alike = list(group)
                layout = self._layout(alike[0].cells)
                tidy = [_CELL_SEPARATOR.join(row.cells) for row in alike]
                if batch := self._read_at_once(layout, key, tidy, _CELL_SEPARATOR):
                    yield batch
                else:
                    yield from self._read_one_by_one(layout, alike)
            untimed_count += len(untimed)
            first_untimed = first_untimed or min(untimed, default=0)
        if untimed_count:
            count = f"{untimed_count:,}, from line {first_untimed}"
            recording.notice(f"{recording.path}: rows with no time were left out: {count}")

    def _layout(self, row: list[str]) -> list[_Group]:
        key = self._columns.key(row)
        if key not in self._layouts:
            if len(self._layouts) >= MAX_MEMBERS:
                self._layouts.clear()
            topics: dict[str | None, dict[str, int]] = {}
            for signal, column in self._columns.find(self._signals, row).items():
                topics.setdefault(self._recording.clocks.topic(column), {})[signal] = column
            self._layouts[key] = [self._group(*topic, row) for topic in topics.items()]
        return self._layouts[key]

    def _group(self, topic: str | None, found: dict[str, int], row: list[str]) -> _Group:
        names = {signal: self._columns.member_name(c, row) for signal, c in found.items()}
        members = {
            signal: name
            for signal, name in names.items()
            if name and not f"/{loosely(signal)}".endswith(f"/{loosely(name)}")
        }
        stamp = None if topic is None else self._recording.clocks.stamps[topic]
        return _Group(stamp, self._clocks[topic], tuple(found), tuple(found.values()), members)

    def _check_members(self, group: _Group, signals: Sequence[str]) -> None:
        for signal in signals:
            name = group.members.get(signal)
            if name and name != self._members.setdefault(signal, name):
                raise InputError(
                    f"{self._recording.path}: {signal} is not one series, since its rows belong to "
                    f"several members. Choose one, such as {self._members[signal]!r} or {name!r}"
                )

    def _read_at_once(
        self, layout: list[_Group], key: tuple[str, ...], lines: list[str], separator: str | None
    ) -> Batch | None:
        """Read rows of one topic and key, if its cells are plain numbers and no stamp is zero."""
        if len(layout) != 1 or len(lines) < SHORTEST_BATCH or not self._table.is_plain:
            return None
        (group,), key_columns = layout, self._columns.key_columns
        types = ["U1"] * len(self._recording.header.headings)  # the cheapest way to pass a cell
        for column in group.columns:
            types[column] = "f8"
        for time in filter(None, (self._time, group.stamp)):
            for column, cells in time.parts.items():
                types[column] = cells.dtype
        for column in key_columns:
            types[column] = "O"
        try:
            if not any(map(str.strip, lines)):  # NumPy would warn
                return None
            rows = np.loadtxt(lines, np.dtype(",".join(types)), None, separator, ndmin=1)
            values = np.array([rows[f"f{column}"].astype(float) for column in group.columns]).T
            times_ns = self._time.read_rows(rows)
            stamps_ns = group.stamp.read_rows(rows) if group.stamp else times_ns
        except (ValueError, IndexError):
            return None
        if times_ns is None or stamps_ns is None:
            return None
        if any((rows[f"f{c}"] != cell).any() for c, cell in zip(key_columns, key, strict=True)):
            return None
        if group.stamp and not (stamps_ns.all() and group.clock.is_usable(1)):
            return None
        self._check_members(group, group.signals)
        from_header = bool(group.stamp) or not self._recording.has_stamps
        return Batch(stamps_ns, group.signals, values, from_header, times_ns)

    def _read_one_by_one(self, layout: list[_Group], rows: list[TimedRow]) -> Iterator[Reading]:
        for line, cells, time_ns in rows:
            for group in layout:
                signals, values = self._values(group, cells, line)
                if not signals:
                    continue
                if group.members:
                    self._check_members(group, signals)
                stamp_ns = group.stamp.read(cells, line) if group.stamp else None
                if stamp_ns is not None and group.clock.is_usable(stamp_ns):
                    yield Reading(stamp_ns, signals, values, True, time_ns)
                else:  # in a recording with no other stamps, the time column is the stamp
                    yield Reading(time_ns, signals, values, not self._recording.has_stamps, time_ns)

    def _values(
        self, group: _Group, cells: list[str], line: int
    ) -> tuple[tuple[str, ...], list[float]]:
        if self._table.is_plain:
            try:
                return group.signals, [float(cells[column]) for column in group.columns]
            except ValueError:
                pass
        headings = self._recording.header.headings
        found = {
            signal: math.nan
            if self._survey and not is_value(cells[column])
            else self._table.number(cells[column], line, headings[column])
            for signal, column in zip(group.signals, group.columns, strict=True)
            if cells[column].strip()
        }
        return tuple(found), list(found.values())
