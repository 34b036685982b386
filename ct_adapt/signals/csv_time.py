"""The time column of a CSV recording: its heading, its unit, and its cells in nanoseconds."""

import re
from datetime import datetime, timezone
from decimal import Decimal
from itertools import pairwise
from statistics import median

from ct_adapt.errors import InputError
from ct_adapt.signals.stamps import SECOND
from ct_adapt.signals.table import Table, is_number

_HEADING = re.compile(
    r"(t|__time|%time|time|time[ _]?stamp|stamp|(?:elapsed|sim|date)[ _]?time|seconds|secs)"
    r"(?:[ _/]*[\[(]?(s|secs?|seconds|ms|us|µs|ns)[\])]?)?"
)
_NANOSECONDS = {"ms": 10**6, "us": 10**3, "µs": 10**3, "ns": 1}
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
        if named and (named[2] or named[1] == "%time"):
            unit_ns = _NANOSECONDS.get(named[2] or "ns", SECOND)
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
            if unit_ns == SECOND and steps and median(steps) > _LONGEST_PERIOD:
                raise InputError(
                    f"{table.path}: {heading} rises in steps of {median(steps):g}; put its unit in "
                    "the heading: time_s, time_ms, time_us or time_ns"
                )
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
