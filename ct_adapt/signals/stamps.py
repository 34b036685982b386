"""One source's messages: which are repeated, late or wild, and when the next is due.

The rule for a jump is that of `samples.clock`. Here the messages that prove one are held and then
released, so a recording loses none, and the receive time tells a pause from a wild stamp.
"""

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

from ct_adapt.samples.clock import Drop, stamps_to_confirm_jump
from ct_adapt.signals.messages import Reading

SECOND = 1_000_000_000
OTHER_CLOCK_NS = 60 * SECOND  # topics whose stamps and latencies both differ by more share no clock
_NEW_RUN_NS = 3600 * SECOND  # a jump forward by more is another clock, not an outage
SHORTEST_JUMP_NS = SECOND // 4  # a step forward of at most this always passes
_JUMP_PERIODS = 10
_PERIODS_THAT_MATTER = 256  # to the running means


def share_a_clock(one: Reading, other: Reading) -> bool:
    """Return True if the stamps of two readings compare. Where not, their receive times do."""
    apart = one.stamp_ns - other.stamp_ns
    return one.from_header == other.from_header and (
        abs(apart) < OTHER_CLOCK_NS
        or abs(apart - (one.received_ns - other.received_ns)) < OTHER_CLOCK_NS
    )


def time_after(one: Reading, other: Reading) -> int:
    """Return by how many nanoseconds `one` is later than `other`, on a clock that both have."""
    if share_a_clock(one, other):
        return one.stamp_ns - other.stamp_ns
    return one.received_ns - other.received_ns


class StampGate:
    """Lets through readings whose stamps rise, and tells a jump of the clock from one bad stamp.

    A reading that goes back, or far ahead, is held. It is released if the next ones carry on from
    it, and dropped if they carry on from before it.
    """

    def __init__(self) -> None:
        self.last: Reading | None = None
        self.period = 0.0  # the running mean, in ns; 0 until known
        self.jitter = 0.0  # the running mean of the period's absolute error
        self.restarted = False  # whether the readings last released begin a new run
        self._run_start_ns = 0
        self._held: list[Reading] = []

    def admit(
        self, reading: Reading, dropped: Counter[str], witness: Reading | None = None
    ) -> Sequence[Reading]:
        """Return the readings that may now be used, in order, and count the refused ones.

        `witness` is the latest reading of another source, which shows how far time has come.
        """
        last = self.last
        self.restarted = False
        if last is None or last.from_header != reading.from_header:
            self._drop_held(dropped)
            return self._start_run([reading], restarted=last is not None)
        step = reading.stamp_ns - last.stamp_ns
        if step >= _NEW_RUN_NS and not (reading.from_header or witness):  # the clock was set
            self._drop_held(dropped)
            return self._start_run([reading], restarted=True)
        if step > 0 and (step <= SHORTEST_JUMP_NS or self._is_plausible(reading, last, witness)):
            if self._held:
                self._drop_held(dropped)
            self._advance(reading, step)
            return (reading,)
        held = self._held
        if reading.stamp_ns == (held[-1] if held else last).stamp_ns:
            dropped[Drop.REPEATED_STAMP.text] += 1
            return ()
        if held and not (
            held[-1].stamp_ns < reading.stamp_ns
            and (held[0].stamp_ns > last.stamp_ns) == (step > 0)
        ):
            self._drop_held(dropped)
        self._held.append(reading)
        return self._release_held(last) if self._is_confirmed(last) else ()

    def is_regular(self, reading: Reading) -> bool:
        """Return True if this reading simply follows on, with nothing held."""
        last = self.last
        return (
            last is not None
            and not self._held
            and last.from_header == reading.from_header
            and 0 < reading.stamp_ns - last.stamp_ns <= SHORTEST_JUMP_NS
        )

    def pass_regular(self, last: Reading, stamps_ns: Sequence[int]) -> None:
        """Do as `admit` for regular readings with these stamps, which end at `last`."""
        assert self.last
        self.restarted = False
        for earlier, later in pairwise([self.last.stamp_ns, *stamps_ns][-_PERIODS_THAT_MATTER:]):
            self._advance(last, later - earlier)

    def finish(self, dropped: Counter[str]) -> Sequence[Reading]:
        """At the end of a recording, return a last reading that merely followed an outage."""
        last = self.last
        if last and self._held and 0 < self._held[0].stamp_ns - last.stamp_ns < _NEW_RUN_NS:
            return self._release_held(last)
        self._drop_held(dropped)
        return ()

    def follow_restart(self) -> Sequence[Reading]:
        """Start a new run because another source has, and return what was held for it."""
        held, self._held, self.last = self._held, [], None
        return self._start_run(held, restarted=True) if held else ()

    def copy(self) -> "StampGate":
        """Return a gate in the same state."""
        twin = StampGate()
        vars(twin).update(vars(self), _held=list(self._held))
        return twin

    def _is_plausible(self, reading: Reading, last: Reading, witness: Reading | None) -> bool:
        """A long step is a pause, not a wild stamp, if the receive clock or a witness saw it."""
        if not reading.from_header or (
            witness and abs(reading.stamp_ns - witness.stamp_ns) < SECOND
        ):
            return True
        step = reading.stamp_ns - last.stamp_ns
        if reading.received_ns != reading.stamp_ns:
            step -= 2 * max(reading.received_ns - last.received_ns, 0)
        return step <= max(_JUMP_PERIODS * self.period or SECOND, SHORTEST_JUMP_NS)

    def _is_confirmed(self, last: Reading) -> bool:
        back, run_length = (
            (last.stamp_ns - stamp_ns) / SECOND
            for stamp_ns in (self._held[0].stamp_ns, self._run_start_ns)
        )
        return len(self._held) >= stamps_to_confirm_jump(back, run_length, self.period / SECOND)

    def _release_held(self, last: Reading) -> Sequence[Reading]:
        held, self._held = self._held, []
        if not 0 < held[0].stamp_ns - last.stamp_ns < _NEW_RUN_NS:
            return self._start_run(held, restarted=True)
        for reading in held:
            self._advance(reading, reading.stamp_ns - last.stamp_ns)
            last = reading
        return held

    def _start_run(self, readings: list[Reading], restarted: bool) -> Sequence[Reading]:
        self.restarted, self.last = restarted, readings[-1]
        self._run_start_ns = readings[0].stamp_ns
        return readings

    def _advance(self, reading: Reading, step: int) -> None:
        self.last = reading
        period = self.period
        if not period:
            self.period = step
        elif step != period or self.jitter:
            error = min(step - period, 3 * period)  # an outage is not the new period
            self.period = period + error / 8
            self.jitter += (abs(error) - self.jitter) / 8

    def _drop_held(self, dropped: Counter[str]) -> None:
        for reading in self._held:
            is_late = self.last and reading.stamp_ns <= self.last.stamp_ns
            dropped[(Drop.LATE_MESSAGE if is_late else Drop.WILD_STAMP).text] += 1
        self._held = []
