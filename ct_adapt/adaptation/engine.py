"""The compiled entries behind `Predictor`: the same steps around whichever law it holds."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba.extending import overload
from numpy.typing import NDArray

from ct_adapt.adaptation import stream as streams
from ct_adapt.adaptation.compiled import OPTIONS, Address, entry, state_at
from ct_adapt.adaptation.ensemble import Ensemble
from ct_adapt.adaptation.frozen import Frozen
from ct_adapt.adaptation.law import Law
from ct_adapt.adaptation.sta import SuperTwisting
from ct_adapt.adaptation.stream import Stream
from ct_adapt.adaptation.vectors import copy
from ct_adapt.arrays import Array

LAWS: dict[str, type[Law]] = {"ensemble": Ensemble, "sta": SuperTwisting, "frozen": Frozen}


def _law_step(name: str) -> Callable[[Any, Stream, int], None]:
    """Return a function that kernels call as the step of this name, of the state's own law."""

    def step(state: Any, stream: Stream, index: int) -> None:
        raise NotImplementedError("only a kernel can call this")

    @overload(step, jit_options=OPTIONS, strict=False)
    def choose(state: Any, stream: Any, index: Any) -> Any:
        (law,) = (law for law in LAWS.values() if law.state_class is state.instance_class)
        return getattr(law, name)

    return step


_law_predict, _law_learn = _law_step("predict"), _law_step("learn")


@entry()
def predict(address: Address, t: float) -> None:
    """Fill `stream.latest` for the input `stream.x`."""
    stream, state = state_at(address)
    slot = streams.take_input(stream, t)
    if slot >= 0:
        _law_predict(state, stream, slot)
        streams.issue(stream, slot)
    stream.x_dot[0] = np.nan


@entry()
def update(address: Address, t: float) -> None:
    """Learn from the label `stream.y`."""
    stream, state = state_at(address)
    number = streams.take_label(stream, t)
    if number >= 0:
        _law_learn(state, stream, number)


@entry()
def restart(address: Address) -> None:
    """Begin a new run."""
    streams.restart(state_at(address)[0])


@entry(nogil=True)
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
