"""One column of times in a CSV recording: its heading, its unit, and its cells in nanoseconds."""

import math
import re
import shlex
from collections.abc import Sequence
from datetime import datetime, timezone
from decimal import Decimal
from itertools import pairwise
from statistics import median
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ct_adapt.errors import InputError
from ct_adapt.signals.batches import Integers
from ct_adapt.signals.clocks import LATEST_NS, UNITS, TimeOption, in_nanoseconds
from ct_adapt.signals.names import loosely, printable
from ct_adapt.signals.stamps import SECOND
from ct_adapt.signals.table import Table, is_number

_NANOSECONDS = {
    name: unit_ns
    for unit_ns, names in (
        (86_400 * SECOND, "day days"),
        (3600 * SECOND, "h hr hrs hours"),
        (60 * SECOND, "min mins minutes"),
        (SECOND, "s sec secs seconds"),
        (10**6, "ms msec millis milliseconds"),
        (10**3, "us µs μs usec micros microseconds"),
        (1, "ns nsec nanos nanoseconds"),
    )
    for name in names.split()
}
_UNIT = "|".join(_NANOSECONDS)
# The columns in which exporters put the time at which a message was received, with their units.
RECEIVE_HEADINGS = {"__time": "s", "%time": "ns", "rosbagtimestamp": "ns"}
_IMPLIED_UNITS = RECEIVE_HEADINGS | {"millis": "ms", "micros": "us", "seconds": "s", "secs": "s"}
_HEADING = re.compile(
    rf"(t|time|time[ _]?stamp|stamp|(?:elapsed|sim|date)[ _]?time|{'|'.join(_IMPLIED_UNITS)})"
    rf"(?:[ _/]*[\[(]?({_UNIT})[\])]?)?"
)
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-zµμ]+")
_TIME_WORDS = {"time", "timestamp", "stamp", "tick", "ticks", "clock", "date", "datetime"}
_DURATION = re.compile(rf"(\S+?) ?({_UNIT})")
_CLOCK_TIME = re.compile(
    r"(?:(\d{4}[-/]\d\d[-/]\d\d)[T /]|(\d+) days? )?"
    r"(\d\d?):(\d\d):(\d\d(?:[.,]\d+)?)(Z|[-+][\d:]+)?"
)
_EPOCH_NS = 9 * 10**17, 42 * 10**17  # from 1998 to 2103
_LONGEST_EPOCH_STEP = 60 * SECOND
_LONGEST_STEP = 0.9  # with no unit; a longer one is as likely to be in ms or µs as in seconds
_EXACT_NS = 2**49  # below this, a float holds a time to a small part of a nanosecond
_TEXT_BYTES = 40


def is_time_heading(heading: str) -> bool:
    """Say whether a heading is a usual one for the time, such as t or timestamp_ms."""
    return _HEADING.fullmatch(heading.lower()) is not None


def mentions_time(heading: str) -> bool:
    """Say whether a heading may be that of a time, such as `mocap time` or TimeUS."""
    return is_time_heading(heading) or not _TIME_WORDS.isdisjoint(_words(heading))


def named_column(headings: list[str], time: Sequence[TimeOption]) -> tuple[int, int | None] | None:
    """Return the first column that `--time` names, and the unit given for it."""
    for option in time:
        for spell in (str.strip, loosely):
            spelt = list(map(spell, headings))
            if option.name.strip() and spell(option.name) in spelt:
                return spelt.index(spell(option.name)), option.unit_ns
    return None


def as_option(heading: str, unit: str = "") -> str:
    """Return the `--time` that chooses a column, as it is typed in a shell."""
    return "--time " + printable(shlex.quote(f"{heading}:{unit}" if unit else heading))


def _words(heading: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(heading)]


def _stated_unit(heading: str) -> int | None:
    if named := _HEADING.fullmatch(heading.lower()):
        return _NANOSECONDS.get(named[2] or _IMPLIED_UNITS.get(named[1], ""))
    return next((_NANOSECONDS[w] for w in reversed(_words(heading)) if w in _NANOSECONDS), None)


class TimeCells:
    """Reads one column of times, whose first cells are `sample`, with their line numbers.

    The unit is `unit_ns`, or that in the heading, or that of an epoch time, or else seconds. If
    the steps are too long for the last, `doubt` says which `--time` settles it.
    """

    def __init__(
        self, table: Table, heading: str, sample: list[tuple[int, str]], unit_ns: int | None = None
    ) -> None:
        self._table, self._heading, self._sample = table, heading, sample
        self.numbers = [table.number(c, line, heading) for line, c in sample if is_number(c)]
        self.doubt = ""
        self.unit_ns = unit_ns or _stated_unit(heading) or self._unit_of_numbers()
        self._digits = len(str(self.unit_ns)) - 1 if self.unit_ns in UNITS.values() else -1
        is_small = all(abs(number) * self.unit_ns < _EXACT_NS / 2 for number in self.numbers)
        self._are_floats = all("e" in cell.lower() for _, cell in sample)  # as savetxt writes them
        is_float = (is_small or self._are_floats) and len(self.numbers) == len(sample)
        self.dtype = "f8" if is_float else f"S{_TEXT_BYTES}"  # for NumPy to load the column as

    def refuse_unusable(self) -> None:
        """Refuse times in the wrong unit, or that a spreadsheet has saved as 1.7E+18."""
        size = median(self.numbers or [0])
        if abs(size) * self.unit_ns > LATEST_NS and not self.doubt:
            raise InputError(
                f"{self._table.path}: {size:g} under {self._heading} is too large for its unit; "
                f"give the time and its unit, as in {as_option(self._heading, 'us')}"
            )
        steps = [abs(later - earlier) for earlier, later in pairwise(self.numbers)]
        if steps and not median(steps) and all("e+" in cell.lower() for _, cell in self._sample):
            first = self._sample[0][1]
            if len(first) < 16:  # numpy.savetxt writes every digit
                raise InputError(
                    f"{self._table.path}: the times under {self._heading} were rounded to {first}, "
                    "as spreadsheets do; use the original file, or save the column with all its "
                    "digits"
                )

    def read(self, cell: str, line: int) -> int | None:
        """Return a cell's time in ns, exactly, or None if it holds no time."""
        whole, _, fraction = cell.partition(".")
        digits = whole + fraction.ljust(self._digits, "0")
        if self._table.is_plain and cell and len(fraction) <= self._digits and digits.isdecimal():
            return int(digits) if len(digits) < 20 and int(digits) <= LATEST_NS else None
        cell, unit_ns = cell.strip(), self.unit_ns
        if duration := _DURATION.fullmatch(cell):  # as MATLAB writes it
            cell, unit_ns = duration[1], _NANOSECONDS[duration[2]]
        try:
            if is_number(cell):
                time = Decimal(self._table.plain(cell, line)) * unit_ns
                return round(time) if abs(time) <= LATEST_NS else None
            return _clock_time(cell)
        except InputError:
            raise
        except (ArithmeticError, ValueError):
            return None

    def read_column(self, cells: NDArray[Any]) -> Integers | None:
        """Do as `read` for cells that were loaded as `dtype`; None unless each holds a time."""
        if cells.dtype.kind == "f":
            limit_ns = LATEST_NS / 2 if self._are_floats else _EXACT_NS
            is_in_range = (np.abs(cells) < limit_ns / self.unit_ns).all()
            return in_nanoseconds(cells, self.unit_ns) if is_in_range else None
        characters = np.ascontiguousarray(cells).view(np.uint8).reshape(len(cells), -1)
        if characters[:, -1].any():  # it may have been cut off
            return None
        times_ns = self._read_aligned(cells[0], characters)
        if times_ns is None:
            each = [self.read(cell.decode("latin-1"), 0) for cell in cells.tolist()]
            return None if None in each else np.array(each, np.int64)
        return times_ns

    def _read_aligned(self, first: bytes, characters: NDArray[np.uint8]) -> Integers | None:
        """Read decimals whose points are all where that of the first is, as epoch times' are."""
        point = len(first.partition(b".")[0])
        if self._digits < 0 or not 0 < point <= 19 - self._digits:
            return None
        end = point + 1 + self._digits
        whole = characters[:, :point] - np.uint8(ord("0"))
        fraction = characters[:, point + 1 : end]
        fraction = np.where(fraction, fraction - np.uint8(ord("0")), np.uint8(0))
        digits = np.hstack([whole, fraction])
        is_aligned = np.isin(characters[:, point], (0, ord("."))).all()
        if not is_aligned or characters[:, end].any() or digits.max() > 9 or whole[:, 0].max() > 8:
            return None
        return digits @ 10 ** np.arange(digits.shape[1] - 1, -1, -1, dtype=np.int64)

    def _unit_of_numbers(self) -> int:
        steps = [abs(later - earlier) for earlier, later in pairwise(self.numbers)]
        step = median([step for step in steps if step] or [0])
        size = median(self.numbers or [0])
        for unit_ns in UNITS.values():
            if _EPOCH_NS[0] < size * unit_ns < _EPOCH_NS[1] and (
                step * unit_ns <= _LONGEST_EPOCH_STEP or unit_ns == 1
            ):
                return unit_ns
        if _LONGEST_STEP < step < math.inf:
            rates = {unit: SECOND / unit_ns / step for unit, unit_ns in UNITS.items()}
            usual_first = sorted(rates, key=lambda unit: abs(math.log(rates[unit] / 50)))
            choices = [f"{as_option(self._heading, u)} for {rates[u]:.4g} Hz" for u in usual_first]
            self.doubt = (
                f"{self._table.path}: {self._heading} rises in steps of {step:g}, and has no unit. "
                f"Give {', '.join(choices[:-1])}, or {choices[-1]}"
            )
        return SECOND


def _clock_time(text: str) -> int | None:
    """Read 2024-05-01T12:00:00.25Z, 2024/05/01/12:00:00.25, 0 days 12:00:00.25 or 12:00:00.25."""
    match = _CLOCK_TIME.fullmatch(text)
    if not match:
        return None
    date, days, hours, minutes, seconds, zone = match.groups()
    date = (date or "1970-01-01").replace("/", "-")
    midnight = datetime.fromisoformat(f"{date}T00:00{(zone or '').strip('Z')}")
    whole = int(midnight.replace(tzinfo=midnight.tzinfo or timezone.utc).timestamp())
    whole += 86_400 * int(days or 0) + 3600 * int(hours) + 60 * int(minutes)
    time = round((whole + Decimal(seconds.replace(",", "."))) * SECOND)
    return time if abs(time) <= LATEST_NS else None
