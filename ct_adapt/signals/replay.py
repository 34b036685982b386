"""A recording through a predictor, in blocks: the steps of `PredictionStream`, in one call each."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from ct_adapt.arrays import Array
from ct_adapt.signals.pairing import MAX_UNLABELLED, Input, Label, Pairing
from ct_adapt.signals.recording import paired_steps
from ct_adapt.signals.source import Recording
from ct_adapt.signals.stamps import SECOND

if TYPE_CHECKING:
    from ct_adapt.adaptation.predictor import Predictor

_STEPS_PER_BLOCK = 2048


@dataclass
class Block:
    """Consecutive input samples. Arrays are (n,) or (n, targets); a label that never came is NaN."""

    stamp_ns: NDArray[np.int64]
    restarted: NDArray[np.bool_]
    label: Array
    predicted: Array
    frozen: Array
    last_label: Array
    band: Array
    out_of_range: NDArray[np.bool_]


class Replay:
    """Adapts `predictor` on a recording. Iterate once; memory does not grow with the recording."""

    def __init__(
        self,
        recording: Recording,
        predictor: "Predictor",
        label_delay: int = 0,
        progress: bool = False,
    ) -> None:
        network = predictor.network
        self._recording, self._predictor, self._progress = recording, predictor, progress
        self._pairing = Pairing(network.inputs, network.targets, label_delay=label_delay)
        self._sizes = len(network.inputs), len(network.targets)
        self._origin_ns: int | None = None
        self._count = 0
        self._open: list[tuple[int, Block]] = []  # with first indices; labels may still come
        self._last_label = np.full(len(network.targets), np.nan)
        self._last_label_index = -1

    @property
    def dropped(self) -> Counter[str]:
        """How many messages or samples were left out, by reason."""
        return self._pairing.dropped + self._predictor.dropped

    @property
    def notices(self) -> list[str]:
        """What the user should know about the recording and its signals."""
        return [*self._recording.notices, *self._pairing.notices]

    def __iter__(self) -> Iterator[Block]:
        steps = paired_steps(self._recording, self._pairing, self._progress)
        while batch := list(islice(steps, _STEPS_PER_BLOCK)):
            inputs: list[Input] = []
            labels: list[Label] = []
            label_after: list[int] = []
            for step in batch:
                if isinstance(step, Label):
                    labels.append(step)
                    label_after.append(len(inputs) - 1)
                    continue
                if step.restarted:
                    self._run(inputs, labels, label_after)
                    inputs, labels, label_after = [], [], []
                    self._predictor.restart()
                    self._origin_ns = None
                inputs.append(step)
            self._run(inputs, labels, label_after)
            while len(self._open) > 1 and self._open[1][0] < self._count - MAX_UNLABELLED:
                yield self._open.pop(0)[1]
        yield from (block for _, block in self._open)

    def _run(self, inputs: list[Input], labels: list[Label], label_after: list[int]) -> None:
        if self._origin_ns is None and inputs:
            self._origin_ns = inputs[0].stamp_ns
        origin_ns = self._origin_ns or 0
        x = np.array([step.values for step in inputs]).reshape(len(inputs), self._sizes[0])
        y = np.array([step.values for step in labels]).reshape(len(labels), self._sizes[1])
        predicted, frozen, band, out_of_range = self._predictor.run(
            [(step.stamp_ns - origin_ns) / SECOND for step in inputs],
            x,
            [(step.stamp_ns - origin_ns) / SECOND for step in labels],
            y,
            label_after,
        )
        indices = np.array([step.index for step in labels], dtype=np.int64)
        baseline = self._last_labels(len(inputs), indices, y, label_after)
        if inputs:
            block = Block(
                np.array([step.stamp_ns for step in inputs]),
                np.array([step.restarted for step in inputs]),
                np.full_like(predicted, np.nan),
                predicted,
                frozen,
                np.where(np.isnan(baseline), frozen, baseline),
                band,
                out_of_range,
            )
            self._open.append((self._count, block))
            self._count += len(inputs)
        for first, block in reversed(self._open):
            inside = indices >= first
            block.label[indices[inside] - first] = y[inside]
            indices, y = indices[~inside], y[~inside]
            if not len(indices):
                break

    def _last_labels(
        self, count: int, indices: NDArray[np.int64], y: Array, label_after: list[int]
    ) -> Array:
        """Return the newest label that was known before each of `count` predictions."""
        newest = np.maximum.accumulate(np.r_[self._last_label_index, indices])
        is_newer = np.diff(newest) > 0
        known = np.vstack([self._last_label, y[is_newer]])
        self._last_label, self._last_label_index = known[-1], int(newest[-1])
        return known[np.searchsorted(np.array(label_after)[is_newer], np.arange(count))]
