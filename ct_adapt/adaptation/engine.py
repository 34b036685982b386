"""The compiled entries behind `Predictor`: the same steps around whichever law it holds."""

import numpy as np
from numpy.typing import NDArray

from ct_adapt.adaptation import stream as streams
from ct_adapt.adaptation.laws.base import Law
from ct_adapt.adaptation.laws.ensemble.law import Ensemble
from ct_adapt.adaptation.laws.forward import ForwardEnsemble
from ct_adapt.adaptation.laws.frozen import Frozen
from ct_adapt.adaptation.laws.sta import SuperTwisting
from ct_adapt.adaptation.vectors import copy
from ct_adapt.arrays import Array
from ct_adapt.jit import jit
from ct_adapt.jit.state import Address, by_state_class, state_at

LAWS: dict[str, type[Law]] = {"ensemble": Ensemble, "sta": SuperTwisting, "frozen": Frozen}
FORWARD_LAWS = LAWS | {"ensemble": ForwardEnsemble}  # for a forward model

_ALL = {*LAWS.values(), *FORWARD_LAWS.values()}
_law_predict = by_state_class({law.state_class: law.predict for law in _ALL})
_law_learn = by_state_class({law.state_class: law.learn for law in _ALL})


@jit(lean=True)
def predict(address: Address, t: float) -> None:
    """Fill `stream.latest` for the input `stream.x`."""
    stream, state = state_at(address)
    slot = streams.take_input(stream, t)
    if slot >= 0:
        _law_predict(state, stream, slot)
        streams.issue(stream, slot)
    stream.x_dot[0] = np.nan


@jit(lean=True)
def update(address: Address, t: float) -> None:
    """Learn from the label `stream.y`."""
    stream, state = state_at(address)
    number = streams.take_label(stream, t)
    if number >= 0:
        _law_learn(state, stream, number)


@jit(lean=True)
def restart(address: Address) -> None:
    """Begin a new run."""
    streams.restart(state_at(address)[0])


@jit(lean=True, nogil=True)
def run(
    address: Address,
    inputs: Array,
    labels: Array,
    label_after: NDArray[np.int64],
    predictions: Array,
    out_of_range: NDArray[np.bool_],
) -> None:
    """Interleave rows [t, x] or [t, x, ẋ] with rows [t, y], and keep each prediction."""
    stream = state_at(address)[0]
    size, label = stream.x.size, 0
    for k in range(-1, len(inputs)):
        if k >= 0:
            copy(inputs[k, 1:], stream.x)
            if inputs.shape[1] > 1 + size:
                copy(inputs[k, 1 + size :], stream.x_dot)
            predict(address, inputs[k, 0])
            copy(stream.latest, predictions[k])
            out_of_range[k] = stream.status.out_of_range
        while label < len(labels) and label_after[label] <= k:
            copy(labels[label, 1:], stream.y)
            update(address, labels[label, 0])
            label += 1
