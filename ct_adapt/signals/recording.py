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
from ct_adapt.signals.clocks import TimeOption, time_options
from ct_adapt.signals.csv_recording import CsvRecording
from ct_adapt.signals.joined_recording import JoinedRecording, name_in
from ct_adapt.signals.pairing import Pairing, Stretch
from ct_adapt.signals.source import Recording
from ct_adapt.signals.stamps import SECOND
from ct_adapt.signals.stretches import stretches
from ct_adapt.signals.table import MAX_VALUES
from ct_adapt.storage import PathLike

Files = PathLike | Sequence[PathLike]


class Run(NamedTuple):
    """Samples whose time rises: `t` is (n,), in seconds from the first, and `values` is (n, k)."""

    t: Array
    values: Array


def as_paths(files: Files) -> list[Path]:
    """Return one path, or several, as a list."""
    return [Path(file) for file in ([files] if isinstance(files, str | os.PathLike) else files)]


def open_recording(files: Files, time: str | Sequence[str] = ()) -> Recording:
    """Open a bag or a CSV file, or the files or folder of one run. `time` is as `--time`."""
    options = time_options(time)
    parts = [_open(path, options) for path in as_paths(files)]
    if not parts:
        raise InputError("name at least one file")
    _refuse_unused(options, parts)
    return parts[0] if len(parts) == 1 else JoinedRecording(parts[0].path, parts)


def open_recordings(
    files: Files, signals: Sequence[str], time: str | Sequence[str] = ()
) -> list[Recording]:
    """Open files as recordings that each hold these signals.

    A file that holds only some of them is joined with the files after it, which hold the others.
    """
    options = time_options(time)
    parts = [_open(path, options) for path in as_paths(files)]
    _refuse_unused(options, parts)
    groups: list[list[Recording]] = []
    held: set[str] = set()
    for part in parts:
        own = {signal for signal in signals if name_in(part, signal)}
        if not groups or own & held or (len(groups[-1]) == 1 and held == set(signals)):
            groups.append([])
            held = set()
        groups[-1].append(part)
        held |= own
    return [
        group[0]
        if len(group) == 1 and all(name_in(group[0], s) in (s, None) for s in signals)
        else JoinedRecording(group[0].path, group)
        for group in groups
    ]


def _open(path: Path, options: Sequence[TimeOption]) -> Recording:
    if path.exists() and is_bag(path):
        return BagRecording(path, options)
    if not path.is_dir():
        return CsvRecording(path, options)
    parts, unread = [], []
    for file in sorted(path.glob("[!.]*.[cC][sS][vV]")):
        try:
            parts.append(CsvRecording(file, options))
        except InputError as error:
            unread.append(str(error))
    if not (parts or unread):
        raise InputError(f"{path} is no bag: it holds no .mcap, .db3, .bag or .csv file")
    if len(parts) < len(unread):  # they share a fault, such as a time with no unit
        raise InputError(unread[0])
    return JoinedRecording(path, parts, unread)


def _refuse_unused(options: Sequence[TimeOption], parts: Sequence[Recording]) -> None:
    if options and not any(part.uses_time_option for part in parts):
        names = " or ".join(repr(option.name) for option in options)
        raise InputError(
            f"{parts[0].path} has no column or field {names}: --time takes COLUMN, COLUMN:s, "
            "COLUMN:ms, COLUMN:us or COLUMN:ns"
        )


def read_runs(
    files: Files | Recording,
    signals: Sequence[str],
    progress: bool = False,
    labels: Sequence[str] = (),
    notices: list[str] | None = None,
    time: str | Sequence[str] = (),
    responses: int = 0,
) -> list[Run]:
    """Read signals into memory, aligned to the first. A restart of time begins a new run.

    The columns of `labels` follow those of `signals`, paired as replay pairs them, and are NaN in
    a row that has no label. What the user should be told is added to `notices`. The last
    `responses` signals are commands, as `Aligner` takes them.
    """
    recording = files if isinstance(files, Recording) else open_recording(files, time)
    path, pairing = recording.path, Pairing(signals, labels, responses=responses)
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
