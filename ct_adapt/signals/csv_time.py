"""The time column of a CSV recording: its heading, its unit, and its cells in nanoseconds."""

import re
from datetime import datetime, timezone
from decimal import Decimal
from itertools import pairwise
from statistics import median

from ct_adapt.errors import InputError
from ct_adapt.signals.stamps import SECOND
from ct_adapt.signals.table import Table, is_number

_NANOSECONDS = {
    name: unit_ns
    for unit_ns, names in (
        (SECOND, "s sec secs seconds"),
        (10**6, "ms msec millis milliseconds"),
        (10**3, "us µs μs usec micros microseconds"),
        (1, "ns nsec nanos nanoseconds"),
    )
    for name in names.split()
}
_HEADING = re.compile(
    r"(t|__time|%time|time|time[ _]?stamp|stamp|(?:elapsed|sim|date)[ _]?time|seconds|secs|millis"
    rf"|micros)(?:[ _/]*[\[(]?({'|'.join(_NANOSECONDS)})[\])]?)?"
)
_IMPLIED_UNITS = {"%time": "ns", "millis": "ms", "micros": "us", "seconds": "s"}
_CLOCK_TIME = re.compile(
    r"(?:(\d{4}-\d\d-\d\d)[T ])?(\d\d?):(\d\d):(\d\d(?:[.,]\d+)?)(Z|[-+][\d:]+)?"
)
_LONGEST_PERIOD = 60  # s; a longer step under a heading with no unit is in some other unit
_LATEST_NS = 2**63 - 1


def time_column(headings: list[str]) -> int | None:
    """Return the position of the time among a row's headings. `T` may well be a temperature."""
    found = [i for i, heading in enumerate(headings) if _HEADING.fullmatch(heading.lower())]
    return min(found, key=lambda i: headings[i] in ("T", "Ts"), default=None)


class TimeCells:
    """Reads one column of times. With no unit in the heading they are seconds, or an epoch time."""

    def __init__(
        self, table: Table, heading: str, sample: list[tuple[int, str]], unit_ns: int | None = None
    ) -> None:
        self._table = table
        named = _HEADING.fullmatch(heading.lower())
        if named and (unit := named[2] or _IMPLIED_UNITS.get(named[1])):
            unit_ns = _NANOSECONDS[unit]
        self.doubt = ""  # about the unit
        times = [table.number(cell, line, heading) for line, cell in sample if is_number(cell)]
        steps = [abs(later - earlier) for earlier, later in pairwise(times)]
        if steps and not median(steps) and all("e+" in cell.lower() for _, cell in sample):
            raise InputError(
                f"{table.path}: the times under {heading} were rounded to {sample[0][1]}, as "
                "spreadsheets do; use the original file, or save the column with all its digits"
            )
        if unit_ns is None:
            size = median(times) if times else 0
            unit_ns = next((u for u in (1, 10**3, 10**6) if size * u > 1e17), SECOND)
            step = median(steps) if steps and unit_ns == SECOND else 0
            rise = f"{table.path}: {heading} rises in steps of {step:g}"
            advice = "put its unit in the heading: time_s, time_ms, time_us or time_ns"
            if step > _LONGEST_PERIOD:
                raise InputError(f"{rise}; {advice}")
            if step > 1:
                self.doubt = f"{rise}, which are taken for seconds; if they are not, {advice}"
        self._unit_ns = unit_ns
        self._digits = len(str(unit_ns)) - 1

    def read(self, cell: str, line: int) -> int | None:
        """Return a cell's time in ns, exactly, or None if it holds no time."""
        whole, _, fraction = cell.partition(".")
        digits = whole + fraction.ljust(self._digits, "0")
        if self._table.is_plain and cell and len(fraction) <= self._digits and digits.isdecimal():
            return int(digits) if len(digits) < 20 and int(digits) <= _LATEST_NS else None
        try:
            if is_number(cell):
                time = Decimal(self._table.plain(cell, line)) * self._unit_ns
                return round(time) if abs(time) <= _LATEST_NS else None
            return _clock_time(cell.strip())
        except InputError:
            raise
        except (ArithmeticError, ValueError):
            return None


def _clock_time(text: str) -> int | None:
    """Read 2024-05-01T12:00:00.25Z, or 12:00:00.25."""
    match = _CLOCK_TIME.fullmatch(text)
    if not match:
        return None
    date, hours, minutes, seconds, zone = match.groups()
    midnight = datetime.fromisoformat(f"{date or '1970-01-01'}T00:00{(zone or '').strip('Z')}")
    whole = int(midnight.replace(tzinfo=midnight.tzinfo or timezone.utc).timestamp())
    whole += 3600 * int(hours) + 60 * int(minutes)
    time = round((whole + Decimal(seconds.replace(",", "."))) * SECOND)
    return time if abs(time) <= _LATEST_NS else None
