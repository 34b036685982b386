"""The compiled entries behind `Predictor`: the same steps around whichever law it holds."""

from typing import Any

import numpy as np
from numba.extending import overload
from numpy.typing import NDArray

from ct_adapt.adaptation import stream as streams
from ct_adapt.adaptation.compiled import Handle, entry, kernel
from ct_adapt.adaptation.ensemble import Ensemble
from ct_adapt.adaptation.frozen import Frozen
from ct_adapt.adaptation.law import Law
from ct_adapt.adaptation.sta import SuperTwisting
from ct_adapt.adaptation.stream import Stream
from ct_adapt.arrays import Array


LAWS: dict[str, type[Law]] = {"ensemble": Ensemble, "sta": SuperTwisting, "frozen": Frozen}


def _law_of(state_type: Any) -> type[Law]:
    return next(law for law in LAWS.values() if law.state_class is state_type.instance_class)


def _law_predict(state: Any, stream: Stream, slot: int) -> None:
    """Stands for the kernel `predict` of the state's law."""


def _law_learn(state: Any, stream: Stream, number: int) -> None:
    """Stands for the kernel `learn` of the state's law."""


@overload(_law_predict, jit_options={"_nrt": False})
def _choose_predict(state, stream, slot):  # type: ignore[no-untyped-def]  # noqa: ANN001, ANN202
    chosen = _law_of(state).predict
    return lambda state, stream, slot: chosen(state, stream, slot)


@overload(_law_learn, jit_options={"_nrt": False})
def _choose_learn(state, stream, number):  # type: ignore[no-untyped-def]  # noqa: ANN001, ANN202
    chosen = _law_of(state).learn
    return lambda state, stream, number: chosen(state, stream, number)


@kernel
def _predict(stream: Stream, state: Any, t: float) -> None:
    slot = streams.take_input(stream, t)
    if slot >= 0:
        _law_predict(state, stream, slot)
        streams.issue(stream, slot)
    stream.x_dot[0] = np.nan


@kernel
def _update(stream: Stream, state: Any, t: float) -> None:
    number = streams.take_label(stream, t)
    if number >= 0:
        _law_learn(state, stream, number)


@entry
def predict(handle: Handle, t: float) -> None:
    """Fill `stream.latest` for the input `stream.x`."""
    _predict(handle.state[0], handle.state[1], t)


@entry
def update(handle: Handle, t: float) -> None:
    """Learn from the label `stream.y`."""
    _update(handle.state[0], handle.state[1], t)


@entry
def restart(handle: Handle) -> None:
    """Begin a new run."""
    streams.restart(handle.state[0])


@entry
def run(
    handle: Handle,
    inputs: Array,
    labels: Array,
    label_after: NDArray[np.int64],
    predictions: Array,
    out_of_range: NDArray[np.bool_],
) -> None:
    """Interleave rows [t, x] or [t, x, ẋ] with rows [t, y], and keep each prediction."""
    stream, state = handle.state
    size, label = stream.x.size, 0
    for k in range(-1, len(inputs)):
        if k >= 0:
            streams.copy(inputs[k, 1:], stream.x)
            if inputs.shape[1] > 1 + size:
                streams.copy(inputs[k, 1 + size :], stream.x_dot)
            _predict(stream, state, inputs[k, 0])
            streams.copy(stream.latest, predictions[k])
            out_of_range[k] = stream.status.out_of_range
        while label < len(labels) and label_after[label] <= k:
            streams.copy(labels[label, 1:], stream.y)
            _update(stream, state, labels[label, 0])
            label += 1
