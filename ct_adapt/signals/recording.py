"""Opening a recording of any kind, and reading it as aligned runs."""

from array import array
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ct_adapt.arrays import Array
from ct_adapt.errors import InputError
from ct_adapt.signals.bag_recording import BagRecording
from ct_adapt.signals.bags import is_bag
from ct_adapt.signals.csv_recording import CsvRecording
from ct_adapt.signals.pairing import Input, Pairing, Step
from ct_adapt.signals.source import Recording
from ct_adapt.signals.stamps import SECOND
from ct_adapt.signals.table import MAX_VALUES
from ct_adapt.storage import PathLike


class Run(NamedTuple):
    """Samples whose time rises: `t` is (n,), in seconds from the first, and `values` is (n, k)."""

    t: Array
    values: Array


def open_recording(path: PathLike) -> Recording:
    """Open a ROS 2 bag, a ROS 1 bag or a CSV file."""
    path = Path(path)
    return BagRecording(path) if path.exists() and is_bag(path) else CsvRecording(path)


def paired_steps(recording: Recording, pairing: Pairing, progress: bool = False) -> Iterator[Step]:
    """Stream a recording's inputs and labels. One that lacks a signal, or any sample, is refused."""
    for reading in recording.readings(pairing.signals, progress):
        yield from pairing.push(reading)
    yield from pairing.finish()
    if pairing.missing:
        raise recording.unknown_signal(pairing.missing[0])
    if not pairing.count:
        reasons = ", ".join(f"{why} ({n:,})" for why, n in pairing.dropped.most_common())
        raise InputError(f"{recording.path} has no usable sample; dropped: {reasons}")


def read_runs(
    path: PathLike,
    signals: Sequence[str],
    progress: bool = False,
    labels: Sequence[str] = (),
    notices: list[str] | None = None,
) -> list[Run]:
    """Read signals into memory, aligned to the first. A restart of time begins a new run.

    The columns of `labels` follow those of `signals`, paired as replay pairs them, and are NaN in
    a row that has no label. What the user should be told is added to `notices`.
    """
    recording, pairing = open_recording(path), Pairing(signals, labels)
    width, no_label = len(signals) + len(labels), [np.nan] * len(labels)
    values, times, starts, origin_ns = array("d"), array("d"), list[int](), 0
    for step in paired_steps(recording, pairing, progress):
        if not isinstance(step, Input):
            end = (step.index + 1) * width
            values[end - len(labels) : end] = array("d", step.values)
            continue
        if step.restarted or not starts:
            starts.append(step.index)
            origin_ns = step.stamp_ns
        times.append((step.stamp_ns - origin_ns) / SECOND)
        values.extend(step.values)
        values.extend(no_label)
        if len(values) > MAX_VALUES:
            raise InputError(f"{path} is over the limit of {MAX_VALUES:,} values; use a part of it")
    if notices is not None:
        notices += [*recording.notices, *pairing.notices]
        notices += [f"{path}: dropped {n:,}: {why}" for why, n in pairing.dropped.items()]
    rows = np.frombuffer(values).reshape(-1, width)
    return list(map(Run, np.split(np.frombuffer(times), starts[1:]), np.split(rows, starts[1:])))
