"""Which columns of a CSV recording tell the time of a row, and the stamps of its topics."""

import re
from collections.abc import Sequence
from itertools import pairwise
from statistics import mean, median
from typing import Any

from numpy.typing import NDArray

from ct_adapt.errors import InputError
from ct_adapt.signals.batches import Integers
from ct_adapt.signals.clocks import RECEIVE_TIME, TimeOption, measured_unit
from ct_adapt.signals.csv_columns import field_paths, is_rostopic
from ct_adapt.signals.csv_header import Header
from ct_adapt.signals.csv_time import (
    RECEIVE_HEADINGS,
    TimeCells,
    as_option,
    is_time_heading,
    mentions_time,
    named_column,
)
from ct_adapt.signals.stamps import SECOND
from ct_adapt.signals.table import Table

_STAMP_PART = re.compile(
    r"(?:(|.*?/)(?:header[/_])?(?:time_?)?stamp[/_])?(?:(secs?)|nanosecs?|nsecs?)"
)
_TEMPERATURES = ("T", "Ts")  # or times, if they rise
_WHOLE_STAMP = re.compile(r"(|.*?/)(?:(header/stamp)|(?:time_?)?stamp)")


class TimeColumns:
    """The columns whose times add up to one time, such as secs and nsecs."""

    def __init__(self, parts: dict[int, TimeCells]) -> None:
        self.parts = parts

    def read(self, row: list[str], line: int) -> int | None:
        """Return a row's time in ns, or None if it has none."""
        time_ns = 0
        for column, cells in self.parts.items():
            part = cells.read(row[column], line)
            if part is None:
                return None
            time_ns += part
        return time_ns

    def read_rows(self, rows: NDArray[Any]) -> Integers | None:
        """Return the times of rows that NumPy has loaded; None unless each has one."""
        first, *others = (cells.read_column(rows[f"f{c}"]) for c, cells in self.parts.items())
        for other in others:
            first = None if first is None or other is None else first + other
        return first


class Clocks:
    """A table's `time`, and its topics' own `stamps`, by the start of their columns' paths."""

    def __init__(self, table: Table, header: Header, options: Sequence[TimeOption]) -> None:
        self._table, self._headings, self._sample = table, header.headings, header.sample
        self._paths = [path.lower() for path in field_paths(header.headings)]
        self.stamps = self._stamps_in_two_columns()
        named = named_column(self._headings, options)
        wants_receive_time = any(option.name == RECEIVE_TIME for option in options)
        self.uses_option = named is not None or wants_receive_time
        self.time = self._given_time(*named) if named else self._usual_time()
        self.column = next(iter(self.time.parts))
        self.heading = self._headings[self.column]
        self.columns = {c for time in (self.time, *self.stamps.values()) for c in time.parts}
        self.stamps = {} if self.uses_option else self._stamps_in_one_column() | self.stamps
        for time in (self.time, *self.stamps.values()):
            next(iter(time.parts.values())).refuse_unusable()
        self._refuse_pasted_series()
        if not (self.uses_option or self.stamps):
            self._refuse_a_steadier_rival()
        if doubt := self.time.parts[self.column].doubt:
            raise InputError(doubt)

    def topic(self, column: int) -> str | None:
        """Return the key in `stamps` of a column's topic, if it has stamps."""
        path = self._paths[column]
        return max((t for t in self.stamps if path.startswith(t)), key=len, default=None)

    def _cells(self, column: int, unit_ns: int | None = None) -> TimeCells:
        cells = [(line, row[column]) for line, row in self._sample if row[column].strip()]
        return TimeCells(self._table, self._headings[column], cells, unit_ns)

    def _times(self, column: int) -> Sequence[float]:
        """Return a column's first times, in any unit."""
        cells = self._cells(column)
        times = (cells.read(row[column], line) for line, row in self._sample)
        return cells.numbers or [time for time in times if time is not None]

    def _rises(self, column: int) -> bool:
        times = self._times(column)
        rises = sum(earlier < later for earlier, later in pairwise(times))
        falls = sum(earlier > later for earlier, later in pairwise(times))
        return len(times) == 1 or rises > 4 * falls

    def _stamps_in_two_columns(self) -> dict[str, TimeColumns]:
        found: dict[str, dict[int, int]] = {}  # for each topic, the column of each unit
        for column, path in enumerate(self._paths):
            if part := _STAMP_PART.fullmatch(path):
                found.setdefault(part[1] or "", {}).setdefault(SECOND if part[2] else 1, column)
        return {
            topic: TimeColumns({columns[u]: self._cells(columns[u], u) for u in (SECOND, 1)})
            for topic, columns in found.items()
            if len(columns) == 2
        }

    def _stamps_in_one_column(self) -> dict[str, TimeColumns]:
        """A header's stamp is one. A field named timestamp is one if it keeps pace with `time`."""
        stamps = {}
        for column, path in enumerate(self._paths):
            stamp = _WHOLE_STAMP.fullmatch(path)
            if not stamp or column in self.time.parts:
                continue
            topic, is_header = stamp.groups()
            if not (is_header or topic or self.heading.lower() in RECEIVE_HEADINGS):
                continue
            cells = self._cells(column)
            times = (self.time.read(r, line) for line, r in self._sample if r[column].strip())
            received_ns = [time_ns for time_ns in times if time_ns is not None]
            is_whole = len(received_ns) == len(cells.numbers)
            unit_ns = measured_unit(cells.numbers, received_ns) if is_whole else None
            if is_header and is_rostopic(self._headings):
                unit_ns = 1
            if is_header or (unit_ns and topic not in stamps):
                stamps[topic] = TimeColumns({column: self._cells(column, unit_ns)})
        return stamps

    def _given_time(self, column: int, unit_ns: int | None) -> TimeColumns:
        pairs = (stamp for stamp in self.stamps.values() if column == next(iter(stamp.parts)))
        return next(pairs, None) or TimeColumns({column: self._cells(column, unit_ns)})

    def _candidates(self) -> list[int]:
        in_stamps = {column for stamp in self.stamps.values() for column in stamp.parts}
        return [c for c, h in enumerate(self._headings) if mentions_time(h) and c not in in_stamps]

    def _usual_time(self) -> TimeColumns:
        """Take a usual heading, or else the only one that mentions a time and rises."""
        candidates, headings = self._candidates(), self._headings
        usual = [c for c in candidates if is_time_heading(headings[c])]
        usual = [c for c in usual if headings[c] not in _TEMPERATURES]
        filled = [column for column in usual if self._times(column)]
        rising = filled[:1] or [column for column in candidates if self._rises(column)]
        if len(rising) != 1 and len(self.stamps) == 1:
            return next(iter(self.stamps.values()))
        if len(rising) > 1:
            raise self._choice("has several columns that may be the time", rising)
        if not (rising or usual):
            others = [c for c, heading in enumerate(headings) if heading and self._rises(c)]
            raise self._choice("has no time column", others[:4])
        column = (rising or usual)[0]
        return TimeColumns({column: self._cells(column)})

    def _refuse_pasted_series(self) -> None:
        """Refuse series that were pasted side by side, each with times of its own."""
        columns = [c for c, heading in enumerate(self._headings) if heading == self.heading]
        for line, row in self._sample if len(self.time.parts) == 1 else ():
            if len({row[column].strip() for column in columns} - {""}) > 1:
                cause = "differ; give all signals one time column, or each series its own file"
                raise self._table.error(line, f"the columns named {self.heading!r} {cause}")

    def _refuse_a_steadier_rival(self) -> None:
        """Times that come in bursts, beside steady ones, may be receive times beside stamps."""
        own = _steadiness(self._times(self.column))
        for column in self._candidates():
            if self._rises(column) and _steadiness(self._times(column)) > max(2 * own, 0.8):
                raise self._choice("has two times that disagree", [column, self.column])

    def _choice(self, cause: str, columns: list[int]) -> InputError:
        options = " or ".join(as_option(self._headings[column]) for column in columns)
        return InputError(
            f"{self._table.path} {cause}: name it with {options or '--time COLUMN'}, and add :s, "
            ":ms, :us or :ns for its unit"
        )


def _steadiness(times: Sequence[float]) -> float:
    """Return the median step over the mean step: 1 if they are even, and near 0 in bursts."""
    steps = [later - earlier for earlier, later in pairwise(times) if later >= earlier]
    return min(median(steps) / mean(steps), 1) if any(steps) else 0
