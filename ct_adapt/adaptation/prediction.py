"""A predictor fed from readings: the core of the predictor node and of replay."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ct_adapt.arrays import Array
from ct_adapt.errors import InputError
from ct_adapt.signals.messages import Reading
from ct_adapt.signals.next_states import NextStatePairing
from ct_adapt.signals.pairing import MAX_UNLABELLED, Input, Label, Pairing, Step
from ct_adapt.signals.stamps import SECOND

if TYPE_CHECKING:
    from ct_adapt.adaptation.predictor import Predictor


class Prediction(NamedTuple):
    """What was predicted for the input at `stamp_ns`. `band` is the 90% band's half-width."""

    stamp_ns: int
    predicted: Array
    frozen: Array
    band: Array
    out_of_range: bool


class Score(NamedTuple):
    """A label, beside the predictions made before it was seen.

    `last_label` is the newest label known when they were made; before any, the frozen prediction.
    """

    stamp_ns: int
    label: Array
    predicted: Array
    frozen: Array
    last_label: Array


def pairing_for(
    predictor: "Predictor",
    inputs: Sequence[str],
    targets: Sequence[str],
    derivatives: Sequence[str],
    label_delay: int,
) -> Pairing:
    """Return a pairing whose labels come while the predictor still remembers their inputs."""
    network, pairing = predictor.network, Pairing(inputs, targets, derivatives, label_delay)
    if network.is_forward:
        states, period = len(network.targets), network.sample_period
        if tuple(targets) not in (network.targets, tuple(inputs[:states])):
            raise InputError("a forward model's targets are its first inputs, so name only those")
        pairing = NextStatePairing(inputs, states, period, derivatives, label_delay)
    history = predictor.settings.history
    if label_delay >= history:
        raise InputError(f"label_delay must be below history ({history}), not {label_delay}")
    return pairing


class PredictionStream:
    """Predicts at once from each input sample, and learns from its label when that has come."""

    def __init__(
        self,
        predictor: "Predictor",
        inputs: Sequence[str],
        targets: Sequence[str],
        derivatives: Sequence[str] = (),
        label_delay: int = 0,
    ) -> None:
        self.predictor = predictor
        self.pairing = pairing_for(predictor, inputs, targets, derivatives, label_delay)
        self._origin_ns: int | None = None  # epoch seconds in a float would lose the nanoseconds
        self._issued: dict[int, tuple[Prediction, Array]] = {}
        self._last_label: Array | None = None
        self._last_label_index = -1

    @property
    def dropped(self) -> Counter[str]:
        """How many messages or samples were left out, here or by the predictor, by reason."""
        return self.pairing.dropped + self.predictor.dropped

    @property
    def notices(self) -> list[str]:
        """What the user should know about the signals, each thing once."""
        return self.pairing.notices

    @property
    def missing(self) -> list[str]:
        """The signals that no reading has held yet."""
        return self.pairing.missing

    def push(self, reading: Reading) -> Iterator[Prediction | Score]:
        """Take one reading. Each prediction and score is made as the result is iterated.

        So a caller can publish a prediction before the law learns. It must take them all.
        """
        return map(self._take, self.pairing.push(reading))

    def finish(self) -> Iterator[Prediction | Score]:
        """Do likewise for what is still waiting at the end of a recording."""
        return map(self._take, self.pairing.finish())

    def _take(self, step: Step) -> Prediction | Score:
        return self._predict(step) if isinstance(step, Input) else self._learn(step)

    def _seconds(self, stamp_ns: int) -> float:
        if self._origin_ns is None:
            self._origin_ns = stamp_ns
        return (stamp_ns - self._origin_ns) / SECOND

    def _predict(self, step: Input) -> Prediction:
        predictor = self.predictor
        if step.restarted:
            predictor.restart()
            self._origin_ns = None
        x_dot = None if step.derivatives is None else np.array(step.derivatives)
        predicted = predictor.predict(self._seconds(step.stamp_ns), np.array(step.values), x_dot)
        frozen = predictor.frozen_prediction
        prediction = Prediction(
            step.stamp_ns, predicted, frozen, predictor.band, predictor.out_of_range
        )
        baseline = frozen if self._last_label is None else self._last_label
        self._issued[step.index] = prediction, baseline
        self._issued.pop(step.index - MAX_UNLABELLED - 1, None)
        return prediction

    def _learn(self, step: Label) -> Score:
        label = np.array(step.values)
        self.predictor.update(self._seconds(step.stamp_ns), label)
        if step.index > self._last_label_index:
            self._last_label, self._last_label_index = label, step.index
        prediction, baseline = self._issued.pop(step.index)
        return Score(step.stamp_ns, label, prediction.predicted, prediction.frozen, baseline)
