"""A recording's inputs and labels as arrays, in the order in which a predictor meets them."""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from ct_adapt.errors import InputError
from ct_adapt.signals.batches import BATCH_ROWS, Batch
from ct_adapt.signals.pairing import Input, Label, Pairing, Step, Stretch
from ct_adapt.signals.source import Recording
from ct_adapt.signals.stamps import SHORTEST_JUMP_NS

_SHORTEST_REGULAR = 64  # readings; fewer cost less one by one


def stretches(recording: Recording, pairing: Pairing, progress: bool = False) -> Iterator[Stretch]:
    """Stream a recording. One that lacks a signal, or has no usable sample, is refused."""
    recording.require(pairing.signals)
    steps: list[Step] = []
    for item in recording.read(pairing.signals, progress):
        if isinstance(item, Batch):
            yield from _take_batch(item, pairing, steps)
        else:
            steps += pairing.push(item)
        if len(steps) >= 2 * BATCH_ROWS:
            yield from _gather(steps, pairing)
    steps += pairing.finish()
    yield from _gather(steps, pairing)
    if not pairing.count:
        reasons = ", ".join(f"{why} ({n:,})" for why, n in pairing.dropped.most_common())
        raise InputError(f"{recording.path} has no usable sample; dropped: {reasons}")


def _take_batch(batch: Batch, pairing: Pairing, steps: list[Step]) -> Iterator[Stretch]:
    """Pass the regular parts as they are, and push what lies between them one by one."""
    periods = np.diff(batch.stamp_ns)
    is_tame = np.abs(batch.values).max(axis=1, initial=0.0) < 1e300  # false for NaN too
    follows_on = (periods > 0) & (periods <= SHORTEST_JUMP_NS) & is_tame[1:] & is_tame[:-1]
    edges = np.r_[0, np.flatnonzero(~follows_on) + 1, len(is_tame)]
    done = 0
    for number in np.flatnonzero(np.diff(edges) >= _SHORTEST_REGULAR):
        start, end = edges[number : number + 2].tolist()
        start += _SHORTEST_REGULAR // 8  # a jump of the clock is confirmed by the next few stamps
        readings = batch.part(done, start + 1).readings()
        for reading in islice(readings, start - done):
            steps += pairing.push(reading)
        done = start
        if pairing.is_regular(next(readings)):
            yield from _gather(steps, pairing)
            yield pairing.push_regular(batch.part(start, end))
            done = end
    for reading in batch.part(done).readings():
        steps += pairing.push(reading)


def _gather(steps: list[Step], pairing: Pairing) -> Iterator[Stretch]:
    """Empty `steps` into a stretch for each run."""
    inputs: list[Input] = []
    labels: list[Label] = []
    label_after: list[int] = []
    for step in steps:
        if isinstance(step, Label):
            labels.append(step)
            label_after.append(len(inputs) - 1)
            continue
        if step.restarted and (inputs or labels):
            yield _stretch(inputs, labels, label_after, pairing)
            inputs, labels, label_after = [], [], []
        inputs.append(step)
    if inputs or labels:
        yield _stretch(inputs, labels, label_after, pairing)
    steps.clear()


def _stretch(
    inputs: list[Input], labels: list[Label], label_after: list[int], pairing: Pairing
) -> Stretch:
    shape = len(inputs), len(pairing.inputs)
    derivatives = None
    if any(step.derivatives for step in inputs):
        derivatives = np.array([step.derivatives or [np.nan] * shape[1] for step in inputs])
    return Stretch(
        restarted=bool(inputs) and inputs[0].restarted,
        stamp_ns=np.array([step.stamp_ns for step in inputs], dtype=np.int64),
        inputs=np.array([step.values for step in inputs]).reshape(shape),
        derivatives=derivatives,
        label_index=np.array([step.index for step in labels], dtype=np.int64),
        label_stamp_ns=np.array([step.stamp_ns for step in labels], dtype=np.int64),
        labels=np.array([step.values for step in labels]).reshape(
            len(labels), len(pairing.targets)
        ),
        label_after=np.array(label_after, dtype=np.int64),
    )
