"""A recording through a predictor, in blocks: the steps of `PredictionStream`, in one call each."""

from collections import Counter, deque
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from ct_adapt.adaptation.prediction import pairing_for
from ct_adapt.arrays import Array
from ct_adapt.signals.batches import Integers
from ct_adapt.signals.pairing import MAX_UNLABELLED, Stretch
from ct_adapt.signals.source import Recording
from ct_adapt.signals.stamps import SECOND
from ct_adapt.signals.stretches import stretches

if TYPE_CHECKING:
    from ct_adapt.adaptation.predictor import Predictor


@dataclass
class Block:
    """Consecutive input samples of one run, which the first begins if `restarted`.

    Arrays are (n,) or (n, targets). A label that never came is NaN.
    """

    stamp_ns: Integers
    restarted: bool
    label: Array
    predicted: Array
    frozen: Array
    last_label: Array
    band: Array
    out_of_range: NDArray[np.bool_]


class Replay:
    """Adapts `predictor` on a recording. Iterate once; memory does not grow with the recording.

    `inputs` and `targets` are the recording's names for the model's, if they differ.
    """

    def __init__(
        self,
        recording: Recording,
        predictor: "Predictor",
        *,
        inputs: Sequence[str] = (),
        targets: Sequence[str] = (),
        derivatives: Sequence[str] = (),
        label_delay: int = 0,
        progress: bool = False,
    ) -> None:
        network = predictor.network
        self._recording, self._predictor, self._progress = recording, predictor, progress
        self._pairing = pairing_for(
            predictor,
            inputs or network.inputs,
            targets or network.targets,
            derivatives,
            label_delay,
        )
        self._origin_ns: int | None = None
        self._count = 0
        self._open: deque[tuple[int, Block]] = deque()  # with first indices; labels may still come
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
        # The law releases the GIL, so the next stretch is read, and the last one used, beside it.
        with ThreadPoolExecutor(1) as worker:
            running = worker.submit(list[Block])
            for stretch in stretches(self._recording, self._pairing, self._progress):
                earlier, running = running, worker.submit(self._take, stretch)
                yield from earlier.result()
            yield from running.result()
        yield from (block for _, block in self._open)

    def _take(self, stretch: Stretch) -> list[Block]:
        """Run one stretch, and return the blocks for which no label can come any more."""
        self._predict(stretch)
        self._file_labels(stretch.label_index, stretch.labels)
        done = []
        while len(self._open) > 1 and self._open[1][0] < self._count - MAX_UNLABELLED:
            done.append(self._open.popleft()[1])
        return done

    def _predict(self, stretch: Stretch) -> None:
        if stretch.restarted:
            self._predictor.restart()
        if stretch.restarted or self._origin_ns is None:
            self._origin_ns = int(stretch.stamp_ns[0])
        predicted, frozen, band, out_of_range = self._predictor.run(
            (stretch.stamp_ns - self._origin_ns) / SECOND,
            stretch.inputs,
            (stretch.label_stamp_ns - self._origin_ns) / SECOND,
            stretch.labels,
            stretch.label_after,
            stretch.derivatives,
        )
        last_label = self._last_labels(stretch)
        if len(predicted):
            block = Block(
                stretch.stamp_ns,
                stretch.restarted,
                np.full_like(predicted, np.nan),
                predicted,
                frozen,
                np.where(np.isnan(last_label), frozen, last_label),
                band,
                out_of_range,
            )
            self._open.append((self._count, block))
            self._count += len(predicted)

    def _file_labels(self, indices: Integers, labels: Array) -> None:
        for first, block in reversed(self._open):
            inside = indices >= first
            block.label[indices[inside] - first] = labels[inside]
            indices, labels = indices[~inside], labels[~inside]
            if not len(indices):
                break

    def _last_labels(self, stretch: Stretch) -> Array:
        """Return the newest label that was known before each prediction."""
        newest = np.maximum.accumulate(np.r_[self._last_label_index, stretch.label_index])
        is_newer = np.diff(newest) > 0
        known = np.vstack([self._last_label, stretch.labels[is_newer]])
        self._last_label, self._last_label_index = known[-1], int(newest[-1])
        rows = np.arange(len(stretch.stamp_ns))
        return known[np.searchsorted(stretch.label_after[is_newer], rows)]
