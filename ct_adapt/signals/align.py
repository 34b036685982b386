"""Causal alignment of signals from several topics, the same live and offline.

Each message that holds the first signal makes one sample. Every other signal gives its newest
value stamped at or before that sample. A sample waits only for a message that is due by its
topic's own period, and only for so long, so the order of arrival does not matter within that wait.
"""

import math
from collections import Counter, deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ct_adapt.arrays import Array
from ct_adapt.errors import InputError
from ct_adapt.signals.batches import Batch
from ct_adapt.signals.messages import Reading
from ct_adapt.signals.names import canonical
from ct_adapt.signals.stamps import SECOND, StampGate, share_a_clock, time_after

MAX_BACKLOG = 4096  # messages kept for each topic
NOT_FINITE = "NaN or infinity"
NEW_RUN = "the clock jumped: a new run began, and what was learned was kept"
_STALE_PERIODS = 10
_MAX_LAYOUTS = 256


class Sample(NamedTuple):
    """All signals at one time. `restarted` marks the first sample after a jump of the clock."""

    stamp_ns: int
    values: Array
    restarted: bool


@dataclass(slots=True)
class Row:
    """A sample, with the reading that set its time and that source's period in ns (0: unknown)."""

    reading: Reading
    values: Sequence[float]
    restarted: bool
    period: float


@dataclass
class _Track:
    """Signals that have so far always come in the same message, and their recent readings."""

    columns: list[int]
    gate: StampGate = field(default_factory=StampGate)
    history: deque[Reading] = field(default_factory=lambda: deque(maxlen=MAX_BACKLOG))
    misses: int = 0  # bits: which of the last two samples had no reading with their very time


class Aligner:
    """Turns readings into samples of `signals`.

    A sample waits for a due message until the first signal's next message, plus `max_wait`
    seconds of stamp time. It is dropped if a value is older than `max_age` seconds. By default
    that is ten periods and at least 1 s, and topics with no stamps, such as commands, are held.

    The last `responses` signals are commands that are sent in answer to a sample, and so just after
    it. Where one has no message in the half period before a sample, the half period after counts.
    """

    def __init__(
        self,
        signals: Sequence[str],
        max_wait: float = 0.0,
        max_age: float | None = None,
        responses: int = 0,
    ) -> None:
        if not signals:
            raise InputError("name at least one signal")
        self.signals = tuple(signals)
        self.dropped: Counter[str] = Counter()
        self.notices: list[str] = []
        self._names = [canonical(signal) for signal in signals]
        self._first_response = len(signals) - responses
        self._max_wait_ns = round(max_wait * SECOND)
        self._max_age_ns = None if max_age is None else round(max_age * SECOND)
        self._tracks = [_Track(list(range(len(signals))))]  # the first sets the sample times
        self._positions: dict[tuple[str, ...], dict[int, int]] = {}
        self._unseen = set(range(len(signals)))
        self._waiting: deque[Row] = deque()
        self._newest_ns = 0
        self._horizon_ns = -math.inf  # nothing due by then is waited for any more
        self._restart_is_untold = False

    @property
    def missing(self) -> list[str]:
        """The signals that no reading has held yet."""
        return [self.signals[column] for column in sorted(self._unseen)]

    def push(self, reading: Reading) -> list[Sample]:
        """Take one reading, of any signals, and return the samples that it completes."""
        return [
            Sample(row.reading.stamp_ns, np.array(row.values), row.restarted)
            for row in self.rows(reading)
        ]

    def rows(self, reading: Reading) -> list[Row]:
        """Do as `push`, but return rows."""
        positions = self.positions(reading.signals)
        if not positions:
            return []
        values = [reading.values[position] for position in positions.values()]
        if not math.isfinite(sum(values)):
            self.dropped[NOT_FINITE] += 1
            return []
        if not reading.from_header:
            name = self.signals[min(positions)]
            self._notice(f"{name} has no stamps, or only zeros: its receive time is used")
        rows: list[Row] = []
        lead, dropped = self._tracks[0], self.dropped
        if len(self._tracks) == 1:
            admitted = lead.gate.admit(reading, dropped)
            if len(admitted) == 1 and not lead.gate.restarted:  # the usual case, kept short
                return [Row(reading, values, False, lead.gate.period)]
            self._take_lead(admitted, rows)
        else:
            for track in self._tracks[:0:-1]:
                if track.columns[0] in positions:
                    self._take_follower(
                        track, reading, Counter() if 0 in positions else dropped, rows
                    )
            if 0 in positions:
                self._take_lead(lead.gate.admit(reading, dropped), rows)
        self._release(rows, wait=True)
        return rows

    def is_regular(self, reading: Reading) -> bool:
        """Say whether this reading holds all signals and simply follows on, with none waiting."""
        return (
            len(self.positions(reading.signals)) == len(self.signals)
            and len(self._tracks) == 1
            and self._tracks[0].gate.is_regular(reading)
        )

    def pass_regular(self, batch: Batch) -> Array:
        """Do as `rows` for finite readings that are each regular, and return their values."""
        last = next(batch.part(-1).readings())
        self._tracks[0].gate.pass_regular(last, batch.stamp_ns.tolist())
        return self.columns_in(batch)

    def columns_in(self, batch: Batch) -> Array:
        """Return our columns of a batch that holds them all."""
        return batch.values[:, list(self.positions(batch.signals).values())]

    def finish(self) -> list[Row]:
        """Return the rows still waiting at the end of a recording."""
        rows: list[Row] = []
        for track in self._tracks[1:]:
            track.history.extend(track.gate.finish(self.dropped))
        self._take_lead(self._tracks[0].gate.finish(self.dropped), rows)
        self._release(rows, wait=False)
        return rows

    def positions(self, signals: tuple[str, ...]) -> dict[int, int]:
        """Return where, in a reading of `signals`, each of our columns that it holds is."""
        positions = self._positions.get(signals)
        if positions is None:
            offered = {canonical(signal): position for position, signal in enumerate(signals)}
            positions = {c: offered[name] for c, name in enumerate(self._names) if name in offered}
            if len(self._positions) >= _MAX_LAYOUTS:
                self._positions.clear()
            self._positions[signals] = positions
            self._unseen -= positions.keys()
            self._split_tracks(positions)
        return positions

    def _split_tracks(self, present: dict[int, int]) -> None:
        for track in list(self._tracks):
            stays = track.columns[0] in present
            leaving = [column for column in track.columns if (column in present) != stays]
            if leaving:
                track.columns = [column for column in track.columns if column not in leaving]
                twin = _Track(leaving, track.gate.copy(), track.history.copy())
                if track is self._tracks[0]:
                    twin.history.extend(row.reading for row in self._waiting)
                    if track.gate.last:
                        twin.history.append(track.gate.last)
                        self._newest_ns = track.gate.last.stamp_ns
                self._tracks.append(twin)

    def _take_follower(
        self, track: _Track, reading: Reading, dropped: Counter[str], rows: list[Row]
    ) -> None:
        last = track.gate.last
        if last and not reading.from_header and reading.stamp_ns == last.stamp_ns:
            track.history.append(reading)  # a coarse receive clock: the newer value counts
            return
        admitted = track.gate.admit(reading, dropped, self._tracks[0].gate.last)
        if track.gate.restarted:
            self._release(rows, wait=False)
            track.history.clear()
        track.history.extend(admitted)

    def _take_lead(self, admitted: Sequence[Reading], rows: list[Row]) -> None:
        gate = self._tracks[0].gate
        restarted = gate.restarted
        for reading in admitted:
            if restarted:
                self._release(rows, wait=False)
                self._restart_followers(reading)
                self._notice(NEW_RUN)
            has_previous = not restarted and (gate.period or len(admitted) > 1)
            self._horizon_ns = self._newest_ns - self._max_wait_ns if has_previous else -math.inf
            self._newest_ns = reading.stamp_ns
            self._waiting.append(Row(reading, (), restarted, gate.period))
            restarted = False

    def _restart_followers(self, first: Reading) -> None:
        """Forget the values of the old run, on topics whose own jump has not been seen yet."""
        for track in self._tracks[1:]:
            last = track.gate.last
            if last is None:
                continue
            if last.from_header and first.from_header:
                is_old = abs(last.stamp_ns - self._newest_ns) < abs(last.stamp_ns - first.stamp_ns)
                is_old = is_old and abs(last.stamp_ns - self._newest_ns) < 60 * SECOND
            else:
                is_old = last.received_ns > first.received_ns + SECOND
            if is_old:
                track.history.clear()
                if not last.from_header:  # a command stays in force
                    now_ns = first.received_ns
                    track.history.append(last._replace(stamp_ns=now_ns, received_ns=now_ns))
                track.history.extend(track.gate.follow_restart())

    def _release(self, rows: list[Row], wait: bool) -> None:
        waiting, followers = self._waiting, self._tracks[1:]
        while waiting:
            now = waiting[0].reading
            may_wait = wait and now.stamp_ns > self._horizon_ns and len(waiting) < MAX_BACKLOG
            if may_wait and any(self._is_due(track, now) for track in followers):
                return
            row = waiting.popleft()
            self._restart_is_untold |= row.restarted
            if self._fill(row):
                row.restarted, self._restart_is_untold = self._restart_is_untold, False
                rows.append(row)

    def _is_due(self, track: _Track, now: Reading) -> bool:
        """Say whether a message stamped at or before `now` should still be on its way."""
        if not track.history:
            return True
        last = track.history[-1]
        age = time_after(now, last)
        if age <= 0:
            return False
        if len(self._waiting) == 1 and self._may_be_answered(track, age):
            return True
        if not track.misses:  # it has been coming with the very same stamps
            return True
        gate = track.gate
        return (
            last.from_header
            and share_a_clock(now, last)
            and age >= gate.period - 4 * gate.jitter
            and last.stamp_ns + gate.period > self._horizon_ns
        )

    def _may_be_answered(self, track: _Track, age: int) -> bool:
        """Say whether a track holds only responses, and its newest is too old to be a sample's."""
        return track.columns[0] >= self._first_response and 2 * age >= self._tracks[0].gate.period

    def _fill(self, row: Row) -> bool:
        """Give a row its values, or count it as dropped."""
        values = [0.0] * len(self.signals)
        for track in self._tracks:
            source = row.reading if track is self._tracks[0] else self._value(track, row.reading)
            if source is None:
                return False
            positions = self.positions(source.signals)
            for column in track.columns:
                values[column] = source.values[positions[column]]
        row.values = values
        return True

    def _value(self, track: _Track, now: Reading) -> Reading | None:
        history, name = track.history, self.signals[track.columns[0]]
        while len(history) > 1 and time_after(now, history[1]) >= 0:
            history.popleft()
        age = time_after(now, history[0]) if history else -1
        track.misses = (track.misses << 1 | (age != 0)) & 3
        if age < 0:
            self.dropped[f"no value yet of {name}"] += 1
            return None
        source = history[0]
        is_answered = len(history) > 1 and self._may_be_answered(track, age)
        if is_answered and 2 * time_after(history[1], now) < self._tracks[0].gate.period:
            return history[1]
        if age > self._max_age(track, source):
            self.dropped[f"stale value of {name}"] += 1
            return None
        if source.from_header and now.from_header and not share_a_clock(now, source):
            self._notice(
                f"{name} is stamped by another clock than {self.signals[0]}: "
                "they are matched by receive time"
            )
        return source

    def _max_age(self, track: _Track, source: Reading) -> float:
        if self._max_age_ns is not None:
            return self._max_age_ns
        if source.from_header and track.gate.period:
            return max(_STALE_PERIODS * track.gate.period, SECOND)
        return math.inf

    def _notice(self, text: str) -> None:
        if text not in self.notices:
            self.notices.append(text)
