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

RELU, TANH, ELU, LINEAR = range(4)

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


@jit()
def _activate(activation: int, a: float) -> float:
    if activation == TANH:
        return math.tanh(a)
    if a <= 0.0 and activation != LINEAR:
        return math.expm1(a) if activation == ELU else 0.0
    return a


@jit()
def _slope(activation: int, h: float) -> float:
    """Return φ′(a), from h = φ(a)."""
    if activation == TANH:
        return 1.0 - h * h
    if h <= 0.0 and activation != LINEAR:
        return h + 1.0 if activation == ELU else 0.0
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
        for i in range(rows):
            result[i] = _activate(activation, result[i])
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
            units[end + i] = _activate(activation, units[end + i] + parameters[offset + i])
            rates[end + i] *= _slope(activation, units[end + i])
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
