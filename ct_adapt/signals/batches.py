"""Many readings at once. Recordings give them where they can, since arrays cost less than rows."""

import heapq
from collections.abc import Iterable, Iterator
from itertools import repeat
from operator import itemgetter
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from ct_adapt.arrays import Array
from ct_adapt.signals.messages import Reading
from ct_adapt.signals.stamps import SECOND

BATCH_ROWS = 2048
SHORTEST_BATCH = 16  # fewer readings cost less one by one

Integers = NDArray[np.int64]
T = TypeVar("T", bound=tuple[Any, ...])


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


def merge_readings(streams: Iterable[Iterable[Batch | Reading]]) -> Iterator[Reading]:
    """Merge streams into one, in the order received."""
    return merge_by_receive_time(map(one_by_one, streams), Reading._fields.index("received_ns"))


def merge_by_receive_time(streams: Iterable[Iterator[T]], position: int) -> Iterator[T]:
    """Merge tuples by the time at `position`, but keep apart the runs of a clock that was reset."""
    keyed = [_with_sort_keys(stream, position) for stream in streams]
    return map(itemgetter(1), heapq.merge(*keyed, key=itemgetter(0)))


def _with_sort_keys(stream: Iterator[T], position: int) -> Iterator[tuple[tuple[int, int], T]]:
    """Key each message by its run and time. A run begins when two in a row are far back in time."""
    run, current = 0, next(stream, None)
    previous_ns = current[position] if current else 0
    while current:
        following = next(stream, None)
        time_ns, next_ns = current[position], (following or current)[position]
        if max(time_ns, next_ns) < previous_ns - SECOND // 2:
            run, previous_ns = run + 1, time_ns
        elif time_ns <= next_ns or next_ns < previous_ns:  # not one wild time
            previous_ns = max(previous_ns, time_ns)
        yield (run, previous_ns), current
        current = following
