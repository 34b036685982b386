"""Recordings in CSV files: plain tables, long ones, and the exports of ROS tools."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import pairwise
from pathlib import Path

from ct_adapt.errors import InputError
from ct_adapt.signals.batches import Batch, merge_readings
from ct_adapt.signals.clocks import TimeOption
from ct_adapt.signals.csv_angles import quaternion_of, with_angle_names, with_angles
from ct_adapt.signals.csv_clocks import Clocks
from ct_adapt.signals.csv_columns import Columns
from ct_adapt.signals.csv_header import Header
from ct_adapt.signals.csv_pass import MAX_MEMBERS, CsvPass, TimedRow
from ct_adapt.signals.messages import Reading
from ct_adapt.signals.source import Recording
from ct_adapt.signals.table import Table, is_value


class CsvRecording(Recording):
    """A table with a header and a time. An empty cell is no sample.

    `has_stamps` says that there are stamps beside the time, which is then a receive time.
    """

    def __init__(self, path: Path, time: Sequence[TimeOption] = ()) -> None:
        super().__init__(path)
        self.table = Table(path, "recording")
        self.header = Header(self.table, time)
        self.clocks = Clocks(self.table, self.header, time)
        self.notices += self.header.notices
        self.uses_time_option, self.has_stamps = self.clocks.uses_option, bool(self.clocks.stamps)
        self.sample = self._timed_sample()
        _, rows, times_ns = zip(*self.sample, strict=True)
        self.columns = Columns(path, self.header.headings, rows, times_ns, self.clocks.columns)
        self._check_that_time_rises()
        self._first_layouts = _one_row_for_each_key(self.columns, self.sample)

    def signals(self) -> list[str]:
        """Return the names of the columns that hold numbers, and that no other column shares."""
        names: list[str] = []
        counts = Counter(self.header.headings)
        for column, heading in enumerate(self.header.headings):
            if column in self.clocks.columns:
                continue
            if heading and counts[heading] > 1:
                self.notice(f"{self.path} has {counts[heading]} columns named {heading!r}")
                continue
            cells = [row.cells[column] for row in self.sample if row.cells[column].strip()]
            if not cells or any(map(is_value, cells)):
                names += self.columns.names(column, self._all_layouts)
        return with_angle_names(list(dict.fromkeys(names)))

    def may_hold(self, signal: str) -> bool:
        """Say whether a column holds this signal, or its quaternion."""
        axes = quaternion_of(signal)
        return not self._missing([signal]) or bool(axes and not self._missing(axes))

    def read(
        self, signals: Sequence[str], progress: bool = False, survey: bool = False
    ) -> Iterator[Batch | Reading]:
        """Stream the rows, each as one reading for each topic that has a value in it."""
        angles = self._missing(signals)
        for signal in angles:
            if not self.may_hold(signal):
                raise self.unknown_signal(signal)
        axes = [axis for angle in angles for axis in quaternion_of(angle)]
        stored = list(dict.fromkeys([*(s for s in signals if s not in angles), *axes]))
        groups = [stored] if survey else self._by_member(stored)
        items, *others = (CsvPass(self, group, survey).read(progress) for group in groups)
        if others:
            items = merge_readings([items, *others])
        return with_angles(items, signals, angles) if angles else items

    def blocks(self, progress: bool = False) -> Iterator[tuple[int, list[str]]]:
        """Yield the lines below the header in blocks, each with the number of its first line."""
        with self._progress_bar(self.path.stat().st_size, "B", progress) as bar:
            for block in self.table.blocks(self.header.last_line):
                bar.update(self.table.characters_read - bar.n)
                yield block
        if self.table.is_cut:
            self.notice(f"{self.path} was cut short: read up to the cut")

    def timed_rows(self, first: int, lines: list[str], untimed: list[int]) -> Iterator[TimedRow]:
        """Yield a block's rows. The line numbers of those with no time are added to `untimed`."""
        table, header, width = self.table, self.header, self.header.width
        for line, row in table.split(first, lines):
            count, surplus = len(row), "".join(row[width:]).strip()
            cells = row if count == width else (row + [""] * width)[:width]
            if header.vector_lengths:
                header.spread_vectors(cells)
            time_ns = self.clocks.time.read(cells, line)
            if time_ns is None:  # a comment, a total, or the header again
                untimed.append(line)
            elif count < width and line == table.open_line:
                table.is_cut = True
            elif surplus or (count != width and (self.columns.is_rostopic or table.is_spaced)):
                raise table.error(line, f"it has {count} cells, and the header {width}")
            else:
                yield TimedRow(line, cells, time_ns)

    @cached_property
    def _all_layouts(self) -> list[list[str]]:
        """A row of each key. The members of a long table may first appear anywhere."""
        if not self.columns.member_columns:
            return self._first_layouts
        rows = (row for block in self.blocks() for row in self.timed_rows(*block, []))
        layouts = _one_row_for_each_key(self.columns, rows)
        if len(layouts) > MAX_MEMBERS:
            raise InputError(f"{self.path} is over the limit of {MAX_MEMBERS:,} members")
        return layouts

    def _by_member(self, signals: list[str]) -> list[list[str]]:
        """Group signals for a pass each, if a long table is sorted by member and not by time."""
        if not self.columns.member_columns:
            return [signals]
        first = {name for row in self._first_layouts for name in self.columns.find(signals, row)}
        falls = sum(later.time_ns < earlier.time_ns for earlier, later in pairwise(self.sample))
        if len(first) == len(signals) and not 0 < falls < len(self._first_layouts):
            return [signals]
        groups, left = [], signals
        for row in self._all_layouts:
            groups.append(list(self.columns.find(left, row)))
            left = [signal for signal in left if signal not in groups[-1]]
        return list(filter(None, groups))

    def _missing(self, signals: Sequence[str]) -> list[str]:
        def without_those_in(layouts: list[list[str]], names: Sequence[str]) -> list[str]:
            found = {name for row in layouts for name in self.columns.find(names, row)}
            return [name for name in names if name not in found]

        missing = without_those_in(self._first_layouts, signals)
        return without_those_in(self._all_layouts, missing) if missing else []

    def _timed_sample(self) -> list[TimedRow]:
        read, sample, column = self.clocks.time.read, self.header.sample, self.clocks.column
        timed = [TimedRow(n, row, ns) for n, row in sample if (ns := read(row, n)) is not None]
        if not timed:
            message = f"{self.path} has no rows with a time under {self.clocks.heading!r}"
            if cell := next((row[column] for _, row in sample if row[column].strip()), ""):
                message += (
                    f": {cell[:40]!r} is neither a number nor like 2024-05-01 12:00:00.25. "
                    "If another column holds the time, name it with --time"
                )
            raise InputError(message)
        return timed

    def _check_that_time_rises(self) -> None:
        """Refuse a file of which most rows would be dropped as late or repeated."""
        by_key: dict[tuple[str, ...], list[TimedRow]] = {}
        for row in self.sample:
            by_key.setdefault(self.columns.key(row.cells), []).append(row)
        falls = ties = 0
        for rows in by_key.values():
            for (_, cells, earlier), (_, next_cells, later) in pairwise(rows):
                falls += later < earlier
                is_like = list(map(bool, cells)) == list(map(bool, next_cells))  # of one topic
                ties += later == earlier and is_like and cells != next_cells
        if falls > max(0.6 * len(self.sample), 4):
            raise InputError(f"{self.path}: its time falls from row to row; sort it oldest first")
        if ties > max(0.45 * len(self.sample), 4) and not self.has_stamps:
            raise InputError(
                f"{self.path}: most rows repeat the time of the row above, as when a spreadsheet "
                f"has rounded {self.clocks.heading}. Save that column with all its digits, or "
                "choose another with --time. If each joint has its own rows, name it in a column "
                "headed joint"
            )


def _one_row_for_each_key(columns: Columns, rows: Iterable[TimedRow]) -> list[list[str]]:
    """Each row returned has a cell wherever any row of its key has one."""
    layouts: dict[tuple[str, ...], list[str]] = {}
    for _, cells, _ in rows:
        key = columns.key(cells)
        known = layouts.setdefault(key, cells)
        if "" in known:
            layouts[key] = [old or new for old, new in zip(known, cells, strict=True)]
        if len(layouts) > MAX_MEMBERS:
            break
    return list(layouts.values())
