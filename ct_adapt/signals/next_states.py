"""The pairing for a forward model, whose label is the states of the next input."""

from collections import Counter
from collections.abc import Sequence

from ct_adapt.samples.steps import is_one_period
from ct_adapt.signals.align import Row
from ct_adapt.signals.messages import Reading
from ct_adapt.signals.pairing import Input, Label, Pairing, Step
from ct_adapt.signals.stamps import SECOND

_UNEVEN = "label: the next sample is not one of the model's periods later"
_FEWEST_FOR_A_NOTICE = 20


class NextStatePairing(Pairing):
    """The first `states` inputs are the targets. `period` is the model's, in seconds.

    A label comes just before the input that holds it, or `label_delay` inputs after that.
    """

    def __init__(
        self,
        inputs: Sequence[str],
        states: int,
        period: float | None,
        derivatives: Sequence[str] = (),
        label_delay: int = 0,
    ) -> None:
        super().__init__(inputs, (), derivatives, label_delay, responses=len(inputs) - states)
        self.targets, self._period = self.inputs[:states], period
        self._last_ns, self._uneven = 0, 0

    @property
    def dropped(self) -> Counter[str]:
        """How many messages or samples were left out, by reason."""
        return super().dropped + Counter({_UNEVEN: self._uneven})

    @property
    def notices(self) -> list[str]:
        """What the user should know about the signals, each thing once."""
        if self._uneven < max(self.count / 2, _FEWEST_FOR_A_NOTICE):
            return super().notices
        return [
            *super().notices,
            f"the model steps by {self._period:.3g} s, and most samples come at another rate, so "
            "it cannot learn from them: train it on a recording at this rate",
        ]

    def is_regular(self, reading: Reading) -> bool:
        """Return False: each label depends on the sample before."""
        return False

    def _hand_out(self, row: Row, derivatives: Sequence[float] | None, steps: list[Step]) -> None:
        stamp_ns, delayed = row.reading.stamp_ns, self._delayed
        if row.restarted:
            self._end_run(steps)
        elif self.count and is_one_period((stamp_ns - self._last_ns) / SECOND, self._period):
            delayed.append(Label(self.count - 1, self._last_ns, row.values[: len(self.targets)]))
        elif self.count:
            self._uneven += 1
        while delayed and delayed[0].index + self._label_delay < self.count:
            steps.append(delayed.popleft())
        steps.append(Input(self.count, stamp_ns, row.values, derivatives, row.restarted))
        self.count, self._last_ns = self.count + 1, stamp_ns
