"""The network's forward pass and directional derivative, callable from other Numba kernels.

A packed network is two arrays. Row i of `layout` (int64) holds layer i's number of inputs, its
number of outputs and its activation's code. `parameters` holds each layer's W, row by row, and
then its b; after the last layer comes the read-out, if there is one.

`units` holds the first layer's input, every hidden activation and the output, in that order.
"""

import math

import numpy as np
from numpy.typing import NDArray

from ct_adapt.arrays import Array
from ct_adapt.jit import jit

RELU, TANH, ELU, LINEAR, SILU, SOFTSIGN = range(6)

Layout = NDArray[np.int64]


@jit(fastmath={"reassoc", "contract"})
def add_product(matrix: Array, vector: Array, result: Array) -> None:
    """Add M·vector to `result`, with M stored row by row at the start of `matrix`."""
    columns = vector.size
    for i in range(result.size):
        row = matrix[i * columns : (i + 1) * columns]
        total = 0.0
        for j in range(columns):
            total += row[j] * vector[j]
        result[i] += total


@jit(error_model="numpy")
def _activate(activation: int, a: float) -> float:
    """Return φ(a)."""
    if activation == RELU:
        return 0.0 if a <= 0.0 else a
    if activation == TANH:
        return math.tanh(a)
    if activation == ELU:
        return math.expm1(a) if a <= 0.0 else a
    if activation == SILU:
        return a / (1.0 + math.exp(-a))
    if activation == SOFTSIGN:
        return a / (1.0 + abs(a))
    return a


@jit(inline="always")
def _activate_layer(activation: int, values: Array) -> None:
    """Apply φ in place. The common activations run faster in loops without a branch."""
    if activation == RELU:
        for i in range(values.size):
            values[i] = _activate(RELU, values[i])
    elif activation == TANH:
        for i in range(values.size):
            values[i] = _activate(TANH, values[i])
    elif activation == ELU:
        for i in range(values.size):
            values[i] = _activate(ELU, values[i])
    else:
        for i in range(values.size):
            values[i] = _activate(activation, values[i])


@jit(error_model="numpy")
def _slope(activation: int, a: float, h: float) -> float:
    """Return φ′(a), given h = φ(a) too."""
    if activation == RELU:
        return 0.0 if a <= 0.0 else 1.0
    if activation == TANH:
        return 1.0 - h * h
    if activation == ELU:
        return h + 1.0 if a <= 0.0 else 1.0
    if activation == SILU:
        sigmoid = h / a if abs(a) > 1e-100 else 0.5
        return sigmoid + h * (1.0 - sigmoid)
    if activation == SOFTSIGN:
        return (1.0 - abs(h)) ** 2
    return 1.0


@jit()
def forward(layout: Layout, parameters: Array, units: Array) -> None:
    """Fill `units` from the input at its start: h ← φ(W·h + b), then y += R·[x; all h]."""
    offset = start = 0
    for layer in range(len(layout)):
        columns, rows, activation = layout[layer, 0], layout[layer, 1], layout[layer, 2]
        result = units[start + columns : start + columns + rows]
        for i in range(rows):
            result[i] = parameters[offset + rows * columns + i]
        add_product(parameters[offset:], units[start : start + columns], result)
        _activate_layer(activation, result)
        offset += rows * (columns + 1)
        start += columns
    if offset < parameters.size:
        add_product(parameters[offset:], units[:start], units[start:])


@jit(fastmath={"reassoc", "contract"})
def forward_with_rates(layout: Layout, parameters: Array, units: Array, rates: Array) -> None:
    """Do `forward`, and fill `rates` likewise from the input's rate at its start: ḣ ← φ′ ⊙ W·ḣ.

    The last entries of `rates` are then Γ = (∂y/∂x)·ẋ. Each weight is read once for both, and
    rows are taken in pairs, which halves the reads of h and ḣ. An odd middle row is done twice.
    """
    offset = start = 0
    for layer in range(len(layout)):
        columns, rows, activation = layout[layer, 0], layout[layer, 1], layout[layer, 2]
        end = start + columns
        h, h_dot = units[start:end], rates[start:end]
        for i in range((rows + 1) // 2):
            k = i + rows // 2
            upper = parameters[offset + i * columns : offset + (i + 1) * columns]
            lower = parameters[offset + k * columns : offset + (k + 1) * columns]
            a = a_dot = b = b_dot = 0.0
            for j in range(columns):
                a, a_dot = a + upper[j] * h[j], a_dot + upper[j] * h_dot[j]
                b, b_dot = b + lower[j] * h[j], b_dot + lower[j] * h_dot[j]
            units[end + i], rates[end + i], units[end + k], rates[end + k] = a, a_dot, b, b_dot
        offset += rows * columns
        for i in range(rows):
            a = units[end + i] + parameters[offset + i]
            units[end + i] = _activate(activation, a)
            rates[end + i] *= _slope(activation, a, units[end + i])
        offset += rows
        start = end
    if offset < parameters.size:
        add_product(parameters[offset:], units[:start], units[start:])
        add_product(parameters[offset:], rates[:start], rates[start:])


@jit()
def forward_rows(layout: Layout, parameters: Array, rows: Array, kept: Array) -> None:
    """Run `forward` on each of `rows`; the same row of `kept` takes as many last units as fit."""
    units = np.empty(layout[:, 0].sum() + layout[-1, 1])
    first_kept = units.size - kept.shape[1]
    for k in range(len(rows)):
        for j in range(rows.shape[1]):
            units[j] = rows[k, j]
        forward(layout, parameters, units)
        for j in range(kept.shape[1]):
            kept[k, j] = units[first_kept + j]
