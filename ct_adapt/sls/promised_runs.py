"""A recording of a loop's promised signals, as the runs in which the loop was in command."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ct_adapt.errors import InputError
from ct_adapt.signals.recording import Run, read_runs
from ct_adapt.signals.source import Recording
from ct_adapt.sls.recorded_promise import split_label

LONGEST_GAP = 1.0  # s; after a longer silence the loop counts as started anew
_ON_THE_TOPIC = re.compile(r"(.*?/promised)/(.+)/position")


class PromisedRuns(NamedTuple):
    """The runs are laid end to end in time. A few lost samples do not end one."""

    runs: list[Run]
    dt: float
    labels: list[str]
    notices: list[str]


def read_promised(recording: Recording, names: Sequence[str] = ()) -> PromisedRuns:
    """Read these signals, or else all that a controller published on its topic ~/promised.

    A name is any signal of the recording, or one on that topic, with or without its unit.
    """
    published = list(filter(None, map(_ON_THE_TOPIC.fullmatch, recording.signals())))
    topics = sorted({match[1] for match in published})
    if not names and len(topics) != 1:
        found = f"the loops of {' and '.join(topics)}" if topics else "no topic ~/promised"
        raise InputError(
            f"{recording.path} holds {found}. Record that topic of one active controller, or name "
            "the errors and commands with --signals (`ct-adapt inspect` lists them)"
        )
    labels = {match[0]: match[2] for match in published}
    by_name = {split_label(label)[0]: signal for signal, label in labels.items()}
    known = by_name if len(topics) == 1 else {}
    signals = [known.get(split_label(name)[0], name) for name in names] or list(labels)
    recording.require(signals)
    notices: list[str] = []
    runs = read_runs(recording, signals, progress=True, notices=notices)
    steps = np.concatenate([np.diff(run.t) for run in runs])
    if not len(steps):
        raise InputError(f"{recording.path} has fewer than two samples")
    typical = np.sort(steps)[len(steps) // 2]
    dt = float(steps[np.abs(steps - typical) <= 0.6 * typical].mean())
    return PromisedRuns(_unbroken(runs, dt), dt, [labels.get(s, s) for s in signals], notices)


def _unbroken(runs: list[Run], dt: float) -> list[Run]:
    parts, start = list[Run](), 0.0
    for t, values in runs:
        breaks = np.flatnonzero(np.diff(t) > max(LONGEST_GAP, 8 * dt)) + 1
        parts += map(Run, np.split(start + t, breaks), np.split(values, breaks))
        start += t[-1] + dt
    return parts
