"""What inputs to expect: typical ones, and the range of the training inputs."""

from typing import NamedTuple

import numpy as np

from ct_adapt.adaptation.vectors import dot
from ct_adapt.arrays import Array
from ct_adapt.jit import inner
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


def training_range(network: Network) -> TrainingRange:
    """Return the range, which has no limits if the training inputs are unknown."""
    rows, axes = network.training_inputs, np.zeros((0, network.sizes[0]))
    if rows is None:
        return TrainingRange(axes, np.zeros(0), np.zeros(0))
    spread = np.maximum(rows.std(axis=0), 1e-3 * np.abs(rows).max(axis=0)) + 1e-12
    if len(spread) <= _MOST_AXES:
        axes = np.linalg.svd((rows - rows.mean(axis=0)) / spread, full_matrices=False)[2] / spread
    along = np.hstack([rows, rows @ axes.T])
    margin = _MARGIN * np.maximum(np.ptp(along, axis=0), np.append(spread, np.ones(len(axes))))
    low, high = along.min(axis=0) - margin, along.max(axis=0) + margin
    return TrainingRange(np.ascontiguousarray(axes), low, high)


@inner(lean=True)
def is_outside(known: TrainingRange, x: Array) -> bool:
    """Say whether the first layer's input, at the start of `x`, has left the range."""
    width = known.axes.shape[1]
    for i in range(known.low.size):
        along = x[i] if i < width else dot(known.axes[i - width], x)
        if not known.low[i] <= along <= known.high[i]:
            return True
    return False
