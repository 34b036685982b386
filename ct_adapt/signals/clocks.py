"""A message's or a row's own stamp: `--time`, units, and stamps that were left at zero."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

UNITS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}  # in ns
RECEIVE_TIME = "received"  # as the value of --time
LATEST_NS = 2**63 - 1
_ZEROS_BEFORE_GIVING_UP = 10
_MEASURING_NS = 500_000_000  # of receive time, over which a stamp's unit is measured
_MOST_STAMPS_MEASURED = 10_000


class TimeOption(NamedTuple):
    """One `--time COLUMN[:UNIT]`. `unit_ns` is None if no unit was given."""

    name: str
    unit_ns: int | None


def time_options(texts: str | Sequence[str]) -> list[TimeOption]:
    """Parse the values of `--time`. A colon that no unit follows is a part of the name."""
    options = []
    for text in [texts] if isinstance(texts, str) else texts:
        name, colon, unit = text.rpartition(":")
        unit_ns = UNITS.get(unit.strip().lower()) if colon else None
        options.append(TimeOption(name if unit_ns else text, unit_ns))
    return options


def in_nanoseconds(times: NDArray[Any], unit_ns: int) -> NDArray[np.int64]:
    """Return times (n,), of any numeric type, in whole ns. No digit of an epoch time is lost."""
    whole = times // 1
    fractions_ns = np.rint((times - whole).astype(float) * unit_ns)
    return whole.astype(np.int64) * unit_ns + fractions_ns.astype(np.int64)


def measured_unit(stamps: Sequence[float], received_ns: Sequence[int]) -> int | None:
    """Return the unit, in ns, in which these stamps keep pace with their receive times.

    Units are a thousand times apart, and the pace must agree within a factor of two. Return None
    if it does in no unit, or if the stamps do not rise from each to the next.
    """
    if len(stamps) < 2 or not all(earlier < later for earlier, later in pairwise(stamps)):
        return None
    pace = (received_ns[-1] - received_ns[0]) / (stamps[-1] - stamps[0])
    return next((unit for unit in UNITS.values() if unit / 2 < pace < 2 * unit), None)


class OwnClock:
    """Reads one source's stamps, and decides whether they tell the time.

    A simulation may start at zero, but a stamp that stays there was never filled in. A stamp that
    is a plain number needs `unit_ns`. If that is None it is measured, and becomes 0 if none fits.
    """

    def __init__(self, unit_ns: int | None = None) -> None:
        self.unit_ns = unit_ns
        self._zeros_left = 1
        self._first_two: list[int] = []
        self._measured: list[tuple[float, int]] = []

    @property
    def trusts_zero(self) -> bool:
        """Whether a stamp of zero would now be taken for a time."""
        return self._zeros_left > 0

    @property
    def is_settled(self) -> bool:
        """Whether enough stamps have been seen for `rewind`."""
        return self.unit_ns == 0 or len(self._first_two) == 2

    @property
    def is_measuring(self) -> bool:
        """Whether it has met stamps whose unit is not yet known."""
        return bool(self._measured)

    def rewind(self) -> None:
        """Prepare to read the same stamps again, knowing their unit and whether they stay zero."""
        if self.unit_ns is None:
            self._settle_unit()
        self._zeros_left = int(self._first_two != [0, 0])

    def is_usable(self, stamp_ns: int) -> bool:
        """Say whether the next stamp is a time."""
        if len(self._first_two) < 2:
            self._first_two.append(stamp_ns)
        self._zeros_left = _ZEROS_BEFORE_GIVING_UP if stamp_ns else self._zeros_left - 1
        return self._zeros_left >= 0

    def read(self, stamp: Any, received_ns: int) -> int | None:
        """Return the next stamp, a ROS time or a number, in ns; None if it is not a time."""
        if hasattr(stamp, "nanosec"):
            stamp_ns = stamp.sec * 1_000_000_000 + stamp.nanosec
        else:
            if self.unit_ns is None:
                self._measure(stamp, received_ns)
            if not (self.unit_ns and abs(stamp) * self.unit_ns < LATEST_NS):
                return None
            whole = math.floor(stamp)
            stamp_ns = whole * self.unit_ns + round((stamp - whole) * self.unit_ns)
        return stamp_ns if self.is_usable(stamp_ns) else None

    def _measure(self, stamp: float, received_ns: int) -> None:
        self._measured.append((stamp, received_ns))
        elapsed_ns = received_ns - self._measured[0][1]
        if elapsed_ns >= _MEASURING_NS or len(self._measured) == _MOST_STAMPS_MEASURED:
            self._settle_unit()

    def _settle_unit(self) -> None:
        if self._measured:
            self.unit_ns = measured_unit(*zip(*self._measured, strict=True)) or 0
            self._measured = []
