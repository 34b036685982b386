"""The order in which a predictor meets inputs and labels, the same live, in replay and in training.

An input's label is the one in its own message, or else one stamped within a quarter period of it,
or else the newest that is older by about a period at most. Each label is used once.
"""

from collections import Counter, deque
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ct_adapt.arrays import Array
from ct_adapt.errors import InputError
from ct_adapt.signals.align import MAX_BACKLOG, Aligner, Row
from ct_adapt.signals.batches import Batch, Integers
from ct_adapt.signals.messages import Reading
from ct_adapt.signals.partner import MAX_WAIT, Partner
from ct_adapt.signals.stamps import SECOND, time_after

MAX_LABEL_DELAY = 4000  # samples
MAX_UNLABELLED = 4096  # inputs that a label may still come for
_DERIVATIVE_WAIT_NS = SECOND // 2


@dataclass(slots=True)
class Input:
    """The input sample number `index`, to predict from."""

    index: int
    stamp_ns: int
    values: Sequence[float]
    derivatives: Sequence[float] | None
    restarted: bool


@dataclass(slots=True)
class Label:
    """The label of the input number `index`, which has been handed out before."""

    index: int
    stamp_ns: int
    values: Sequence[float]


Step = Input | Label


@dataclass
class Stretch:
    """Many steps of one run, as arrays. `restarted` says that its first input begins the run.

    Label i belongs to the input number `label_index[i]`, and comes right after this stretch's row
    `label_after[i]`; -1 is before the first row. A row of `derivatives` is NaN if there are none.
    """

    restarted: bool
    stamp_ns: Integers
    inputs: Array
    derivatives: Array | None
    label_index: Integers
    label_stamp_ns: Integers
    labels: Array
    label_after: Integers


class Pairing:
    """Turns readings into inputs and labels. A label comes `label_delay` inputs late at least.

    The last `responses` inputs are commands, as `Aligner` takes them.
    """

    def __init__(
        self,
        inputs: Sequence[str],
        targets: Sequence[str],
        derivatives: Sequence[str] = (),
        label_delay: int = 0,
        responses: int = 0,
    ) -> None:
        if not 0 <= label_delay <= MAX_LABEL_DELAY:
            raise InputError(
                f"label_delay must be 0 to {MAX_LABEL_DELAY} samples, not {label_delay}"
            )
        if derivatives and len(derivatives) != len(inputs):
            raise InputError(
                f"{len(inputs)} inputs need as many derivatives, not {len(derivatives)}"
            )
        self._inputs = Aligner(inputs, MAX_WAIT, responses=responses)
        self._labels = Partner(targets) if targets else None
        self._derivatives = Partner(derivatives) if derivatives else None
        self._label_delay = label_delay
        self.inputs, self.targets = tuple(inputs), tuple(targets)
        self.signals = [*inputs, *targets, *derivatives]
        self.count = 0  # inputs handed out
        self._underived: deque[Row] = deque()  # inputs that wait for their derivatives
        self._derivatives_are_alive = True
        self._derivatives_missed = 0
        self._unmatched: deque[tuple[int, Row]] = deque(maxlen=MAX_UNLABELLED)
        self._passed_over: dict[int, int] = {}  # stamp: index, for labels that come out of order
        self._delayed: deque[Label] = deque()

    @property
    def dropped(self) -> Counter[str]:
        """How many messages or samples were left out, by reason."""
        counts = Counter(self._inputs.dropped)
        for kind, partner in (("label", self._labels), ("derivative", self._derivatives)):
            if partner:
                counts.update({f"{kind}: {why}": n for why, n in partner.aligner.dropped.items()})
        counts["derivative: none for the input's stamp"] = self._derivatives_missed
        return +counts

    @property
    def notices(self) -> list[str]:
        """What the user should know about the signals, each thing once."""
        return list(dict.fromkeys(text for part in self._aligners() for text in part.notices))

    @property
    def missing(self) -> list[str]:
        """The signals that no reading has held yet."""
        return list(dict.fromkeys(name for part in self._aligners() for name in part.missing))

    def push(self, reading: Reading) -> list[Step]:
        """Take one reading, and return what the predictor should now be given, in order."""
        steps: list[Step] = []
        rows = self._inputs.rows(reading)
        sets_the_time = 0 in self._inputs.positions(reading.signals)
        labels = self._labels
        if labels and not (sets_the_time and labels.is_whole_in(reading)):
            self._take_label(labels, reading, steps)
        derivatives = self._derivatives
        if derivatives:
            if not (sets_the_time and derivatives.is_whole_in(reading)):
                derivatives.queue.extend(derivatives.aligner.rows(reading))
            self._underived.extend(rows)
            self._release_underived(derivatives, steps, wait=True)
        else:
            for row in rows:
                self._hand_out(row, None, steps)
        return steps

    def is_regular(self, reading: Reading) -> bool:
        """Say whether this reading holds every signal and simply follows on, with none waiting."""
        partners = filter(None, (self._labels, self._derivatives))
        return (
            not self._underived
            and self._inputs.is_regular(reading)
            and all(partner.is_whole_in(reading) for partner in partners)
        )

    def push_regular(self, batch: Batch) -> Stretch:
        """Do as `push` for finite readings that are each regular."""
        first, waiting, size = self.count, self._delayed, len(self.targets)
        self.count += len(batch.stamp_ns)
        own = batch if self._labels else batch.part(0, 0)
        index = np.r_[[w.index for w in waiting], first + np.arange(len(own.stamp_ns))].astype(int)
        stamp_ns = np.r_[np.array([w.stamp_ns for w in waiting], dtype=np.int64), own.stamp_ns]
        labels = np.reshape([w.values for w in waiting], (len(waiting), size))
        if self._labels:
            labels = np.vstack([labels, self._labels.aligner.columns_in(batch)])
        due = np.searchsorted(index, self.count - self._label_delay)
        self._delayed = deque(map(Label, *(a[due:].tolist() for a in (index, stamp_ns, labels))))
        return Stretch(
            restarted=False,
            stamp_ns=batch.stamp_ns,
            inputs=self._inputs.pass_regular(batch),
            derivatives=self._derivatives.aligner.columns_in(batch) if self._derivatives else None,
            label_index=index[:due],
            label_stamp_ns=stamp_ns[:due],
            labels=labels[:due],
            label_after=index[:due] + self._label_delay - first,
        )

    def finish(self) -> list[Step]:
        """Return what is still waiting at the end of a recording."""
        steps: list[Step] = []
        for partner in filter(None, (self._labels, self._derivatives)):
            partner.queue.extend(partner.aligner.finish())
        self._underived.extend(self._inputs.finish())
        if self._derivatives:
            self._release_underived(self._derivatives, steps, wait=False)
        while self._underived:
            self._hand_out(self._underived.popleft(), None, steps)
        self._end_run(steps)
        return steps

    def _aligners(self) -> list[Aligner]:
        return [self._inputs, *(p.aligner for p in (self._labels, self._derivatives) if p)]

    def _release_underived(self, derivatives: Partner, steps: list[Step], wait: bool) -> None:
        waiting = self._underived
        while waiting:
            row = waiting[0]
            values: Sequence[float] | None
            if derivatives.is_whole_in(row.reading):
                values = derivatives.values_in(row.reading)
            else:
                if row.restarted:
                    derivatives.forget_after(row)
                if derivatives.queue:
                    lead = time_after(derivatives.queue[-1].reading, row.reading)
                    self._derivatives_are_alive |= abs(lead) < _DERIVATIVE_WAIT_NS
                is_settled, values = derivatives.match(row, accept_older=False)
                if not is_settled:
                    waited = waiting[-1].reading.stamp_ns - row.reading.stamp_ns
                    may_wait = 0 <= waited < _DERIVATIVE_WAIT_NS and len(waiting) < MAX_BACKLOG
                    if wait and may_wait and self._derivatives_are_alive:
                        return
                    self._derivatives_are_alive = False
            self._derivatives_missed += values is None
            self._hand_out(waiting.popleft(), values, steps)

    def _hand_out(self, row: Row, derivatives: Sequence[float] | None, steps: list[Step]) -> None:
        labels, index, stamp_ns = self._labels, self.count, row.reading.stamp_ns
        if row.restarted:
            self._end_run(steps)
            if labels:
                labels.forget_after(row)
        steps.append(Input(index, stamp_ns, row.values, derivatives, row.restarted))
        self.count += 1
        if not labels:
            return
        delayed = self._delayed
        while delayed and delayed[0].index + self._label_delay <= index:
            steps.append(delayed.popleft())
        if not labels.is_whole_in(row.reading):
            self._unmatched.append((index, row))
            self._match_labels(labels, steps)
        elif values := labels.values_in(row.reading):
            self._give(Label(index, stamp_ns, values), steps)

    def _take_label(self, labels: Partner, reading: Reading, steps: list[Step]) -> None:
        if reading.stamp_ns in self._passed_over and labels.is_whole_in(reading):
            index = self._passed_over.pop(reading.stamp_ns)
            if index >= self.count - MAX_UNLABELLED and (values := labels.values_in(reading)):
                self._give(Label(index, reading.stamp_ns, values), steps)
        elif rows := labels.aligner.rows(reading):
            labels.queue.extend(rows)
            self._match_labels(labels, steps)

    def _match_labels(self, labels: Partner, steps: list[Step], wait: bool = True) -> None:
        while self._unmatched and labels.queue:
            index, row = self._unmatched[0]
            is_settled, values = labels.match(row, accept_older=True, wait=wait)
            if not is_settled:
                return
            self._unmatched.popleft()
            if values is None:
                self._passed_over[row.reading.stamp_ns] = index
                if len(self._passed_over) > 2 * MAX_UNLABELLED:
                    self._passed_over = dict(list(self._passed_over.items())[MAX_UNLABELLED:])
            elif index >= self.count - MAX_UNLABELLED:
                self._give(Label(index, row.reading.stamp_ns, values), steps)

    def _give(self, label: Label, steps: list[Step]) -> None:
        if label.index + self._label_delay < self.count:
            steps.append(label)
            return
        delayed = self._delayed
        position = len(delayed)
        while position and delayed[position - 1].index > label.index:
            position -= 1
        delayed.insert(position, label)

    def _end_run(self, steps: list[Step]) -> None:
        if self._labels:
            self._match_labels(self._labels, steps, wait=False)
        steps.extend(self._delayed)
        self._delayed.clear()
        self._unmatched.clear()
        self._passed_over.clear()
