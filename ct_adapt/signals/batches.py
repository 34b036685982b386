"""Many readings at once. Recordings give them where they can, since arrays cost less than rows."""

from collections.abc import Iterable, Iterator
from itertools import repeat
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ct_adapt.arrays import Array
from ct_adapt.signals.messages import Reading

BATCH_ROWS = 2048
SHORTEST_BATCH = 16  # fewer readings cost less one by one

Integers = NDArray[np.int64]


class Batch(NamedTuple):
    """Consecutive readings of the same signals on the same clock; `values` is (n, signals)."""

    stamp_ns: Integers
    signals: tuple[str, ...]
    values: Array
    from_header: bool
    received_ns: Integers

    def part(self, start: int, end: int | None = None) -> "Batch":
        """Return these rows."""
        rows = slice(start, end)
        return self._replace(
            stamp_ns=self.stamp_ns[rows],
            values=self.values[rows],
            received_ns=self.received_ns[rows],
        )

    def readings(self) -> Iterator[Reading]:
        """Return the rows one by one."""
        return map(
            Reading,
            self.stamp_ns.tolist(),
            repeat(self.signals),
            self.values.tolist(),
            repeat(self.from_header),
            self.received_ns.tolist(),
        )


def one_by_one(items: Iterable[Batch | Reading]) -> Iterator[Reading]:
    """Take the batches apart."""
    for item in items:
        if isinstance(item, Batch):
            yield from item.readings()
        else:
            yield item
