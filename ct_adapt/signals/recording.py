"""Opening a recording of any kind, and reading it as aligned runs."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ct_adapt.arrays import Array
from ct_adapt.errors import InputError
from ct_adapt.signals.align import NEW_RUN
from ct_adapt.signals.bag_recording import BagRecording
from ct_adapt.signals.bags import is_bag
from ct_adapt.signals.csv_recording import CsvRecording
from ct_adapt.signals.pairing import Pairing, Stretch
from ct_adapt.signals.source import Recording
from ct_adapt.signals.stamps import SECOND
from ct_adapt.signals.stretches import stretches
from ct_adapt.signals.table import MAX_VALUES
from ct_adapt.storage import PathLike


class Run(NamedTuple):
    """Samples whose time rises: `t` is (n,), in seconds from the first, and `values` is (n, k)."""

    t: Array
    values: Array


def as_paths(files: PathLike | Sequence[PathLike]) -> list[Path]:
    """Return one path, or several, as a list."""
    return [Path(file) for file in ([files] if isinstance(files, str | os.PathLike) else files)]


def open_recording(files: PathLike | Sequence[PathLike], time: Sequence[str] = ()) -> Recording:
    """Open a ROS 2 bag, a ROS 1 bag or a CSV file."""
    path, *others = as_paths(files)
    if others or time:
        raise InputError("several files in one recording, and --time, are not supported yet")
    return BagRecording(path) if path.exists() and is_bag(path) else CsvRecording(path)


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
    parts, size = list[Stretch](), 0
    for part in stretches(recording, pairing, progress):
        parts.append(part)
        size += len(part.stamp_ns) * (len(signals) + len(labels))
        if size > MAX_VALUES:
            raise InputError(f"{path} is over the limit of {MAX_VALUES:,} values; use a part of it")
    rows = np.full((pairing.count, len(signals) + len(labels)), np.nan)
    starts, end = list[int](), 0
    for part in parts:
        starts += [end] * (part.restarted and end > 0)
        end += len(part.stamp_ns)
        rows[end - len(part.stamp_ns) : end, : len(signals)] = part.inputs
        rows[part.label_index, len(signals) :] = part.labels
    if notices is not None:
        notices += [text for text in (*recording.notices, *pairing.notices) if text != NEW_RUN]
        notices += [f"{path} holds {len(starts) + 1:,} runs: its time restarts"] * bool(starts)
        notices += [f"{path}: dropped {n:,}: {why}" for why, n in pairing.dropped.items()]
    stamps_ns = np.split(np.concatenate([part.stamp_ns for part in parts]), starts)
    times = [(run - run[0]) / SECOND for run in stamps_ns]
    return list(map(Run, times, np.split(rows, starts)))
