"""Recordings in CSV files: plain tables, and the exports of PlotJuggler and `rostopic echo -p`."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, islice, pairwise
from operator import itemgetter
from pathlib import Path

import numpy as np

from ct_adapt.errors import InputError
from ct_adapt.signals.batches import BATCH_ROWS, SHORTEST_BATCH, Batch
from ct_adapt.signals.csv_columns import Columns
from ct_adapt.signals.csv_time import TimeCells, time_column
from ct_adapt.signals.messages import HeaderClock, Reading
from ct_adapt.signals.source import Recording
from ct_adapt.signals.table import Table, is_number, is_value

_ROWS_PER_UPDATE = 4096
_MAX_LAYOUTS = 256
_BATCH_CELLS = 2**17


@dataclass
class _Stamp:
    """The columns whose times add up to one topic's stamp."""

    parts: list[tuple[int, TimeCells]]
    clock: HeaderClock

    def read(self, row: list[str], line: int) -> int | None:
        stamp_ns = 0
        for column, cells in self.parts:
            part = cells.read(row[column], line)
            if part is None:
                return None
            stamp_ns += part
        return stamp_ns


_Group = tuple[_Stamp | None, tuple[str, ...], tuple[int, ...]]  # with its signals and columns
_TimedRow = tuple[int, list[str], int]  # line number, cells, time in ns


class CsvRecording(Recording):
    """A table with a row of headings, one of which is the time. An empty cell is no sample."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._table = Table(path, "recording")
        self._header_line, self._headings, self._time_column = self._find_header()
        self._columns = Columns(path, self._headings)
        self._sample = [
            (line, row + [""] * (len(self._headings) - len(row)))
            for line, row in self._table.sample
            if line > self._header_line
        ]
        self._times = self._time_cells(self._time_column)
        self._sample = self._sample_with_times()
        self._check_for_other_times()
        self._check_that_time_rises()
        if self._times.doubt:
            self._notice(self._times.doubt)

    def signals(self) -> list[str]:
        """Return the names of the columns that hold numbers, and that no other column shares."""
        names: dict[str | None, None] = {}
        counts = Counter(self._headings)
        for column, heading in enumerate(self._headings):
            if heading and counts[heading] > 1:
                self._notice(f"{self.path} has {counts[heading]} columns named {heading!r}")
                continue
            cells = [row[column] for _, row in self._sample if row[column].strip()]
            if column != self._time_column and (not cells or any(map(is_value, cells))):
                names |= {self._columns.name(column, row): None for row in self._layout_rows()}
        return [name for name in names if name]

    def read(
        self, signals: Sequence[str], progress: bool = False, survey: bool = False
    ) -> Iterator[Batch | Reading]:
        """Stream the rows, each as one reading for each topic that has a value in it."""
        found = {name for row in self._layout_rows() for name in self._columns.find(signals, row)}
        for signal in signals:
            if signal not in found:
                raise self.unknown_signal(signal)
        stamps = {topic: self._stamp(parts) for topic, parts in self._columns.stamps.items()}
        layouts: dict[tuple[str, ...], list[_Group]] = {}
        timed_rows = self._timed_rows(progress)
        count = max(1, min(BATCH_ROWS, _BATCH_CELLS // len(self._headings)))
        while rows := list(islice(timed_rows, count)):
            by_joints = groupby(rows, self._joints) if self._columns.joint_columns else [((), rows)]
            for joints, group in by_joints:
                alike = list(group)
                if joints not in layouts:
                    if len(layouts) >= _MAX_LAYOUTS:
                        layouts.clear()
                    layouts[joints] = self._lay_out(signals, alike[0][1], stamps)
                if batch := self._read_at_once(layouts[joints], alike):
                    yield batch
                else:
                    yield from self._read_one_by_one(layouts[joints], alike, survey)

    def _joints(self, timed_row: _TimedRow) -> tuple[str, ...]:
        return tuple(timed_row[1][column] for column in self._columns.joint_columns)

    def _read_at_once(self, layout: list[_Group], timed_rows: list[_TimedRow]) -> Batch | None:
        """Read rows of one topic, if its cells are all plain numbers and its stamps not zero."""
        if len(layout) != 1 or len(timed_rows) < SHORTEST_BATCH or not self._table.is_plain:
            return None
        stamp, signals, columns = layout[0]
        lines, rows, times_ns = zip(*timed_rows, strict=True)
        try:
            values = np.array([list(map(float, map(itemgetter(c), rows))) for c in columns]).T
        except ValueError:
            return None
        stamps_ns = list(map(stamp.read, rows, lines)) if stamp else times_ns
        if stamp and not (all(stamps_ns) and stamp.clock.is_usable(1)):
            return None
        from_header = bool(stamp) or not self._columns.stamps
        return Batch(np.array(stamps_ns), signals, values, from_header, np.array(times_ns))

    def _read_one_by_one(
        self, layout: list[_Group], rows: list[_TimedRow], survey: bool
    ) -> Iterator[Reading]:
        for line, row, time_ns in rows:
            for stamp, signals, columns in layout:
                names, values = self._values(signals, columns, row, line, survey)
                if not names:
                    continue
                stamp_ns = stamp.read(row, line) if stamp else None
                if stamp and stamp_ns is not None and stamp.clock.is_usable(stamp_ns):
                    yield Reading(stamp_ns, names, values, True, time_ns)
                else:  # in a file with no other stamps, the time column is the stamp
                    yield Reading(time_ns, names, values, not self._columns.stamps, time_ns)

    def _find_header(self) -> tuple[int, list[str], int]:
        """The header is the fullest row that names a time; what is above it is a title."""
        candidates = []
        for line, row in self._table.sample:
            headings = [cell.strip() for cell in (row[0].lstrip("# "), *row[1:])]
            column = time_column(headings)
            if column is not None:
                candidates.append((line, headings, column))
        if candidates:
            return max(candidates, key=lambda found: sum(map(bool, found[1])))
        numbers = [sum(map(is_number, row)) for _, row in self._table.sample]
        if not any(numbers):
            raise InputError(f"{self.path} is neither a bag nor a CSV file of numbers")
        if 2 * min(numbers) >= max(numbers):
            raise InputError(
                f"{self.path} has no header: add a first line that names the columns, with t for "
                "the time (`ros2 topic echo --csv` writes none; a bag needs none)"
            )
        raise InputError(f"{self.path} has no time column: name one t or time in its header")

    def _sample_with_times(self) -> list[tuple[int, list[str]]]:
        column, read = self._time_column, self._times.read
        timed = [(line, row) for line, row in self._sample if read(row[column], line) is not None]
        if not timed:
            cell = next((row[column] for _, row in self._sample if row[column].strip()), "")
            hint = f": {cell[:40]!r} is neither a number nor like 2024-05-01 12:00:00.25"
            raise InputError(
                f"{self.path} has no rows with a time under {self._headings[column]!r}"
                + hint * bool(cell)
            )
        return timed

    def _check_for_other_times(self) -> None:
        """Refuse series that were pasted side by side, each with times of its own."""
        heading = self._headings[self._time_column]
        columns = [column for column, other in enumerate(self._headings) if other == heading]
        for line, row in self._sample:
            if len({row[column].strip() for column in columns} - {""}) > 1:
                cause = f"the columns named {heading!r} differ; give all signals one time column"
                raise self._table.error(line, cause)

    def _check_that_time_rises(self) -> None:
        """Refuse a file of which nearly every row would be dropped as late or repeated."""
        column = self._time_column
        rows = [(self._times.read(row[column], line) or 0, row) for line, row in self._sample]
        falls = ties = 0
        for (earlier, row), (later, next_row) in pairwise(rows):
            falls += later < earlier
            is_like = list(map(bool, row)) == list(map(bool, next_row))  # not another topic's
            ties += later == earlier and is_like and row != next_row
        most = max(0.6 * len(rows), 4)
        if falls > most:
            raise InputError(f"{self.path}: its time falls from row to row; sort it oldest first")
        if ties > most:
            raise InputError(
                f"{self.path}: most rows repeat the time of the row above, as when a spreadsheet "
                f"has rounded {self._headings[column]}; save that column with all its digits"
            )

    def _time_cells(self, column: int, unit_ns: int | None = None) -> TimeCells:
        cells = [(line, row[column]) for line, row in self._sample if row[column].strip()]
        return TimeCells(self._table, self._headings[column], cells, unit_ns)

    def _stamp(self, parts: list[tuple[int, int | None]]) -> _Stamp:
        stamp = _Stamp([(c, self._time_cells(c, unit)) for c, unit in parts], HeaderClock())
        first = [ns for line, row in self._sample if (ns := stamp.read(row, line)) is not None]
        if first[:2] == [0, 0]:
            stamp.clock.distrust_zero()
        return stamp

    def _layout_rows(self) -> list[list[str]]:
        """One of the first rows for each order of joints."""
        columns = self._columns.joint_columns
        return list({tuple(row[c] for c in columns): row for _, row in self._sample}.values())

    def _lay_out(
        self, signals: Sequence[str], row: list[str], stamps: dict[str, _Stamp]
    ) -> list[_Group]:
        topics: dict[str | None, dict[str, int]] = {}
        for signal, column in self._columns.find(signals, row).items():
            topics.setdefault(self._columns.topic(column), {})[signal] = column
        return [
            (None if topic is None else stamps[topic], tuple(found), tuple(found.values()))
            for topic, found in topics.items()
        ]

    def _values(
        self,
        signals: tuple[str, ...],
        columns: tuple[int, ...],
        row: list[str],
        line: int,
        survey: bool,
    ) -> tuple[tuple[str, ...], list[float]]:
        if self._table.is_plain:
            try:
                return signals, [float(row[column]) for column in columns]
            except ValueError:
                pass
        found = {
            signal: math.nan
            if survey and not is_value(row[column])
            else self._table.number(row[column], line, self._headings[column])
            for signal, column in zip(signals, columns, strict=True)
            if row[column].strip()
        }
        return tuple(found), list(found.values())

    def _timed_rows(self, progress: bool) -> Iterator[_TimedRow]:
        table, width, column = self._table, len(self._headings), self._time_column
        untimed = first_untimed = 0
        with self._progress_bar(self.path.stat().st_size, "B", progress) as bar:
            for line, row in table.rows():
                if line <= self._header_line:
                    continue
                if line % _ROWS_PER_UPDATE == 0:
                    bar.update(table.characters_read - bar.n)
                time_ns = self._times.read(row[column], line) if column < len(row) else None
                if time_ns is None:  # a comment, a total, or the header again
                    untimed, first_untimed = untimed + 1, first_untimed or line
                    continue
                if len(row) < width and table.line_is_open:
                    table.is_cut = True
                    break
                if len(row) != width:
                    if "".join(row[width:]).strip() or self._columns.is_rostopic:
                        raise table.error(line, f"it has {len(row)} cells, and the header {width}")
                    row += [""] * (width - len(row))
                yield line, row, time_ns
        if table.is_cut:
            self._notice(f"{self.path} was cut short: read up to the cut")
        if untimed:
            count = f"{untimed:,}, from line {first_untimed}"
            self._notice(f"{self.path}: rows with no time were left out: {count}")
