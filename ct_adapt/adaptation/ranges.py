"""What inputs to expect: typical ones, and the range of the training inputs."""

from typing import NamedTuple

import numpy as np

from ct_adapt.adaptation.basis import principal_components
from ct_adapt.adaptation.vectors import dot
from ct_adapt.arrays import Array
from ct_adapt.jit import inner, portable
from ct_adapt.network.model import Network

_MARGIN = 0.1  # of the training span, on each side
_MOST_AXES = 128  # with more inputs, the principal axes would cost more than the network


def typical_inputs(network: Network) -> Array:
    """Return the training inputs or, lacking them, rows that the first layer seems made for.

    A trained first layer has pre-activations of about zero mean and unit spread.
    """
    if network.training_inputs is not None:
        return network.training_inputs
    weight, bias = network.weights[0], network.biases[0]
    rows = np.random.default_rng(0).standard_normal((1024, weight.shape[1]))
    if len(network.weights) == 1:
        return rows
    gains = np.sqrt(np.mean(weight**2, axis=0) * weight.shape[1])
    spread = 1.0 / np.where(gains > 1e-12, gains, 1.0)
    centre = np.linalg.lstsq(weight * spread, -bias, rcond=0.05)[0]
    return (centre + rows) * spread


class TrainingRange(NamedTuple):
    """low ≤ [x; axes·x] ≤ high: along each input, and the training inputs' principal axes."""

    axes: Array
    low: Array
    high: Array


def training_range(
    rows: Array | None, width: int, margin: float = _MARGIN, with_axes: bool = True
) -> TrainingRange:
    """Return the range of the training inputs (n, width), which has no limits if there are none.

    `margin` is added on each side, as a share of the span.
    """
    axes = np.zeros((0, width))
    if rows is None:
        return TrainingRange(axes, np.zeros(0), np.zeros(0))
    spread = np.maximum(rows.std(axis=0), 1e-3 * np.abs(rows).max(axis=0)) + 1e-12
    if with_axes and width <= _MOST_AXES:
        axes = principal_components(rows, width, 1.0 / spread)[0][:, :-1]
    along = np.hstack([rows, rows @ axes.T])
    margins = margin * np.maximum(np.ptp(along, axis=0), np.append(spread, np.ones(len(axes))))
    low, high = along.min(axis=0) - margins, along.max(axis=0) + margins
    return TrainingRange(np.ascontiguousarray(axes), low, high)


@portable
def is_within(known: TrainingRange, i: int, value: float) -> bool:
    """Return True if `value` is in the range of input i. The principal axes follow the inputs."""
    return known.low[i] <= value <= known.high[i]


@inner(lean=True)
def is_outside(known: TrainingRange, x: Array) -> bool:
    """Return True if the first layer's input, at the start of `x`, has left the range."""
    width = known.axes.shape[1]
    for i in range(known.low.size):
        if not is_within(known, i, x[i] if i < width else dot(known.axes[i - width], x)):
            return True
    return False
