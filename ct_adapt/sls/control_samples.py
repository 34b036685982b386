"""A recording's states at the controller's period, each with the command that answers it."""

import math
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ct_adapt.arrays import Array
from ct_adapt.errors import InputError
from ct_adapt.robot import Robot
from ct_adapt.signals.align import NEW_RUN as NEW_RUN_NOTICE
from ct_adapt.signals.align import Aligner, Row
from ct_adapt.signals.messages import Reading
from ct_adapt.signals.source import Recording
from ct_adapt.signals.stamps import SECOND
from ct_adapt.signals.table import MAX_VALUES
from ct_adapt.sls.outputs import stacked
from ct_adapt.sls.problem import Problem
from ct_adapt.sls.recorded import Segment, without_copies
from ct_adapt.sls.values import LARGEST_ENTRY

FOLLOWS, AFTER_A_GAP, NEW_RUN = range(3)
RATE_TOLERANCE = 0.05  # of dt
_SAMPLES_PER_BLOCK = 4096
_SAMPLES_FOR_THE_PERIOD = 500


class Block(NamedTuple):
    """Consecutive samples. `start` says how the first stands to the block before."""

    start: int
    t: Array  # (n,), in seconds of recording, the runs laid end to end
    errors: Array  # (n, nx): the states less the robot's operating point
    commands: Array  # (n, nu)


class ControlSamples:
    """Iterates over a recording in blocks, so that memory does not grow with it.

    A state's command is the one in its own row or message. From another topic it is the one in
    force half a period later, whichever of the two was recorded first. Of states that come several
    times per `dt`, one is kept, with the mean command since. `dt` defaults to the states' period.
    """

    def __init__(
        self,
        recording: Recording,
        states: Sequence[str],
        commands: Sequence[str],
        dt: float | None = None,
        robot: Robot | None = None,
    ) -> None:
        self._recording, self._states, self._commands = recording, states, commands
        self._signals = [*states, *commands]
        if len(set(self._signals)) < len(self._signals):
            raise InputError("a signal is named twice among the states and commands")
        recording.require(self._signals)
        self._aligner = Aligner(self._signals)
        self._robot = robot or Robot.from_mapping({}, len(states), len(commands))
        self._gaps = self._copied = 0
        self._measure_period()
        self.dt = float(f"{self._period:.3g}") if dt is None else dt
        per_step = max(round(self.dt / self._period), 1)
        if abs(per_step * self._period / self.dt - 1) > RATE_TOLERANCE:
            raise InputError(
                f"{recording.path} has a state every {self._period:.4g} s, and dt = {self.dt:g} s "
                "is no whole multiple of that"
            )

    @property
    def notices(self) -> list[str]:
        """What the user should know about the samples read so far."""
        path, dropped = self._recording.path, self._aligner.dropped
        notices = [
            *self._recording.notices,
            *(n for n in self._aligner.notices if n != NEW_RUN_NOTICE),
        ]
        notices += [  # the first state rarely has a command yet
            f"{path}: dropped {n:,}: {why}"
            for why, n in dropped.items()
            if n > why.startswith("no value yet")
        ]
        if self._gaps:
            notices.append(f"{path}: samples are missing in {self._gaps:,} places")
        if self._copied:
            notices.append(f"{path}: left out {self._copied:,} samples that repeat earlier ones")
        return notices

    def segments(self) -> list[Segment]:
        """Read the whole recording into memory, but a looped one only once."""
        groups: list[list[Block]] = []
        values = count = 0
        for block in self:
            if block.start != FOLLOWS:
                groups.append([])
            groups[-1].append(block)
            count += len(block.t)
            values += block.errors.size + block.commands.size
            if values > MAX_VALUES:
                path = self._recording.path
                raise InputError(f"{path} is over the limit of {MAX_VALUES:,} values")
        every = [
            Segment(np.vstack([b.errors for b in group]), np.vstack([b.commands for b in group]))
            for group in groups
        ]
        segments = without_copies(every)
        self._copied = count - sum(len(each.states) for each in segments)
        return segments

    def __iter__(self) -> Iterator[Block]:
        samples, robot, nx = self._at_dt(), self._robot, len(self._states)
        before = np.empty((0, nx))
        while batch := list(islice(samples, _SAMPLES_PER_BLOCK)):
            table = np.array(batch)
            starts, t, (states, commands) = *table.T[:2], np.hsplit(table[:, 2:], [nx])
            joined = np.vstack([before if len(before) else states[:1], states])
            self._refuse_wraps(joined, t, starts == FOLLOWS)
            errors, before = robot.difference(joined, robot.reference), states[-1:]
            # An angle that passes half a turn from its reference is no disturbance.
            passes = (np.abs(np.diff(errors[:, robot.is_angle], axis=0)) > math.pi).any(axis=1)
            starts[passes & (starts == FOLLOWS)] = NEW_RUN
            edges = [0, *np.flatnonzero(starts[1:]) + 1, len(t)]
            for part in map(slice, edges, edges[1:]):
                self._check_rate(t[part])
                yield Block(int(starts[part.start]), t[part], errors[1:][part], commands[part])

    def _check_rate(self, t: Array) -> None:
        """Refuse consecutive samples that have drifted from dt by more than jitter explains."""
        span, expected = t[-1] - t[0], (len(t) - 1) * self.dt
        if abs(span - expected) > RATE_TOLERANCE * expected + 2 * self.dt:
            raise InputError(
                f"{self._recording.path} changes its rate: between {t[0]:.6g} s and {t[-1]:.6g} s "
                f"its states are {span / (len(t) - 1):.3g} s apart on average, and dt is "
                f"{self.dt:g} s. Use a part of it with one rate"
            )

    def _refuse_wraps(self, states: Array, t: Array, follows: NDArray[np.bool_]) -> None:
        """Refuse states (n + 1, nx) of which one seems to wrap, but is not declared an angle."""
        # A state in mm may step by 2π too, but it also goes where no wrapped angle does.
        states = states * (np.quantile(np.abs(states), 0.99, axis=0) < 3 * math.pi)
        jumps = (np.abs(np.diff(states, axis=0)) > math.pi).any(axis=1)
        for k in np.flatnonzero(follows & jumps):
            if (i := self._robot.undeclared_wrap(states[k], states[k + 1])) >= 0:
                raise InputError(
                    f"{self._recording.path}: {self._states[i]} jumps by a whole turn at "
                    f"{t[k]:.6g} s. If it is an angle, list its index with --angles {i}; "
                    "if not, give --robot-type linear"
                )

    def _measure_period(self) -> None:
        """Find the states' period, by their stamps and as received, from the first few."""
        aligner, times = Aligner(self._states), list[tuple[int, int]]()
        self._in_one_message = True
        for reading in self._recording.readings(self._signals):
            self._in_one_message &= len(reading.signals) == len(self._signals)
            times += [(r.reading.stamp_ns, r.reading.received_ns) for r in aligner.rows(reading)]
            if len(times) >= _SAMPLES_FOR_THE_PERIOD:
                break
        steps = np.diff(np.array(times).reshape(-1, 2), axis=0)
        steps = steps[steps[:, 0] > 0]
        if not len(steps):
            raise InputError(f"{self._recording.path} has fewer than two usable states")
        typical = np.sort(steps[:, 0])[len(steps) // 2]
        stamped, received = steps[np.abs(steps[:, 0] - typical) <= 0.6 * typical].mean(axis=0)
        self._period, self._half_ns = stamped / SECOND, (round(stamped / 2), round(received / 2))

    def _rows(self) -> Iterator[Row]:
        """Commands on other topics are put off by half a period: the next row then holds them."""
        for reading in self._recording.readings(self._signals, progress=True):
            for part in (reading,) if self._in_one_message else self._put_off_commands(reading):
                yield from self._aligner.rows(part)
        yield from self._aligner.finish()

    def _put_off_commands(self, reading: Reading) -> Iterator[Reading]:
        stamp_ns, signals, values, from_header, received_ns = reading
        states = {s: v for s, v in zip(signals, values, strict=True) if s in self._states}
        commands = {s: v for s, v in zip(signals, values, strict=True) if s not in states}
        if states:
            yield Reading(stamp_ns, tuple(states), [*states.values()], from_header, received_ns)
        if commands:
            stamp_ns += self._half_ns[0 if from_header else 1]
            received_ns += self._half_ns[1]
            yield Reading(stamp_ns, tuple(commands), [*commands.values()], from_header, received_ns)

    def _at_dt(self) -> Iterator[tuple[float, ...]]:
        """Yield (start, t, *state, *command)."""
        nx, dt, slack = len(self._states), self.dt, self._period / 2
        start, t, kept_ns = NEW_RUN, 0.0, 0
        kept: Sequence[float] = ()
        acting: list[Sequence[float]] = []  # the commands since the state that was kept
        for row in self._rows():
            if max(map(abs, row.values)) > LARGEST_ENTRY:
                self._aligner.dropped[f"a value beyond ±{LARGEST_ENTRY:g}"] += 1
                continue
            step = (row.reading.stamp_ns - kept_ns) / SECOND
            is_new = row.restarted or not kept or step < 0  # the restart's own row may be dropped
            is_late = not is_new and step > dt + max(slack, dt / 10)
            if not self._in_one_message and not is_new and not is_late:
                acting.append(row.values[nx:])
            if is_new or step >= dt - slack:
                if kept:
                    yield (start, t, *kept[:nx], *_mean(acting or [kept[nx:]]))
                self._gaps += is_late
                start = NEW_RUN if is_new else AFTER_A_GAP if is_late else FOLLOWS
                t += dt * bool(kept) if is_new else step
                kept, kept_ns, acting = row.values, row.reading.stamp_ns, []
            if self._in_one_message:
                acting.append(row.values[nx:])
        if not kept:
            raise InputError(f"{self._recording.path} has no state with a command")
        yield (start, t, *kept[:nx], *_mean(acting or [kept[nx:]]))


class StackedSamples(ControlSamples):
    """The samples of a problem with outputs, whose blocks hold its stacked state.

    The first `order` − 1 samples of an unbroken stretch only serve as the past of the next.
    """

    def __init__(self, recording: Recording, problem: Problem, commands: Sequence[str]) -> None:
        super().__init__(recording, problem.outputs, commands, problem.dt, problem.robot)
        self._order = problem.order
        self._baseline = problem.holding_command(problem.robot.reference)

    def __iter__(self) -> Iterator[Block]:
        past, start = self._order - 1, FOLLOWS
        recent: Sequence[Array] = ()
        for block in super().__iter__():
            if block.start != FOLLOWS:  # a gap among samples that were left out still counts
                recent = block[1:]
                start = AFTER_A_GAP if start == AFTER_A_GAP else block.start
            else:
                pairs = zip(recent, block[1:], strict=True)
                recent = [
                    np.concatenate([old[max(len(old) - past, 0) :], new]) for old, new in pairs
                ]
            t, outputs, commands = recent
            if len(t) > past:
                states = stacked(outputs, commands - self._baseline, self._order)
                yield Block(start, t[past:], states, commands[past:])
                start = FOLLOWS


def _mean(rows: list[Sequence[float]]) -> Sequence[float]:
    if len(rows) == 1:
        return rows[0]
    return [sum(column) / len(rows) for column in zip(*rows, strict=True)]


def problem_samples(recording: Recording, problem: Problem) -> ControlSamples:
    """Return the samples of the problem's signals. Unnamed ones are x0, x1, ... and u0, ..."""
    states = problem.states or _numbered(recording, "states", "x", problem.state_size)
    commands = problem.commands or _numbered(recording, "commands", "u", problem.command_size)
    if problem.outputs:
        return StackedSamples(recording, problem, commands)
    return ControlSamples(recording, states, commands, problem.dt, problem.robot)


def _numbered(recording: Recording, what: str, letter: str, count: int) -> list[str]:
    matches = [
        re.fullmatch(rf"{letter}_?(\d*)", name, re.IGNORECASE) for name in recording.signals()
    ]
    found = sorted((int(match[1] or 0), match[0]) for match in matches if match)
    if len(found) != count:
        raise InputError(
            f"name the {count} signals of {recording.path} that are the {what}: with --{what}, or "
            f"under `{what}` in the problem file (`ct-adapt inspect` lists them)"
        )
    return [name for _, name in found]
