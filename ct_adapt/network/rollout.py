"""A forward model run on its own predictions: many sequences at once, and their Jacobians.

With sₕ the states and the delayed commands of step h, and zₕ the first layer's input:

    z₀ = start + B₀·s₀,   zₕ = A·zₕ₋₁ + B·sₕ,   xₕ₊₁ = output·[zₕ; hidden units; 1]
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ct_adapt.arrays import Array
from ct_adapt.jit import inner, jit
from ct_adapt.jit.state import aligned
from ct_adapt.jit.tiles import ROW_BYTES, ROWS, multiply_tile
from ct_adapt.network import kernels
from ct_adapt.network.model import Network

_SATURATED = -38.0  # below this, exp(a) − 1 rounds to −1
_TERMS, _HALVINGS = 9, 6
_TAYLOR = 1.0 / np.cumprod(np.arange(1.0, _TERMS + 1))


class Past(NamedTuple):
    """What came before the first step. With no `commands`, the first step stands in for it all.

    start: (width,), the part of z₀ that s₀ does not change.
    commands: (samples, nu), newest first; at least as many as the longest delay.
    """

    start: Array
    commands: Array


def output_matrix(weight: Array, bias: Array, readout: Array | None, units: int) -> Array:
    """Return a last layer and a read-out as one map (targets, units + 1) of [all units; 1]."""
    output = np.zeros((len(bias), units + 1))
    output[:, units - weight.shape[1] : units], output[:, units] = weight, bias
    if readout is not None:
        output[:, :units] += readout
    return output


class Rollouts:
    """Runs a forward model's hidden layers under any `output_matrix`."""

    def __init__(self, network: Network) -> None:
        features, (*widths, states) = network.features, network.sizes
        self.network, self.states, size = network, states, features.size
        self.a, self.b = features.transition(network.sample_period or 1.0)
        self._b_without_past = np.tile(np.eye(size), (features.width // size, 1))
        if features.difference:
            self._b_without_past[-size:] = 0.0
        self._delays = np.array((features.delays or (0,) * size)[states:])

        # In a tile each layer takes a whole number of blocks of ROWS, and the output comes last.
        layout, _ = network.packed()
        edges = np.cumsum([0, *(-(-width // ROWS) * ROWS for width in network.sizes)])
        self._rows = np.concatenate([e + np.arange(w) for e, w in zip(edges, widths, strict=False)])
        self._layers = np.column_stack([edges[:-2], edges[1:-1], edges[2:], layout[:, 2]])
        self._layers[-1, 0] = 0
        hidden = zip(network.weights[:-1], network.biases, np.diff(edges), strict=False)
        parts = [_blocks(w, b, np.arange(w.shape[1]), columns) for w, b, columns in hidden]
        self._hidden = np.concatenate([[], *parts])

    def states_of(self, output: Array, past: Past, x0: Array, commands: NDArray[Any]) -> Array:
        """Return the states (N, H, nx) for `x0` (1 or N, nx) and `commands` (N, H, nu).

        The work is done in the type of `commands`: float64, or float32.
        """
        kind, size = commands.dtype, self.network.features.size
        last = _blocks(output[:, :-1], output[:, -1], self._rows, self._layers[-1, 1])
        b_first = self.b if len(past.commands) else self._b_without_past
        filters = [self.a.diagonal()[::size], self.a[::size, 0], self.b[::size, 0]]
        states = np.empty((*commands.shape[:2], self.states), kind)
        _kernel(ROW_BYTES // kind.itemsize)(
            self._layers,
            np.concatenate([self._hidden, last], dtype=kind),
            np.array([*filters, b_first[::size, 0]], kind),
            self._delays,
            *(np.array(part, kind, order="C") for part in (*past, x0)),
            np.require(commands, requirements=["C", "W"]),
            aligned(np.zeros((self._layers[-1, 2] + size) * ROW_BYTES // 8)).view(kind),
            states,
        )
        return states

    def jacobians(
        self, output: Array, past: Past, x0: Array, commands: Array
    ) -> tuple[Array, Array]:
        """Return ∂x/∂x₀ (N, H, nx, nx) and ∂x/∂u (N, H, nx, H, nu), by the chain rule."""
        (count, horizon, nu), nx = commands.shape, self.states
        layout, parameters = self.network.replace(readout=None).packed()
        last_layer = parameters.size - nx * (layout[-1, 0] + 1)
        parameters[last_layer:] = 0.0
        parameters[-nx:] = output[:, -1]
        parameters = np.concatenate([parameters, output[:, :-1].ravel()])

        # Column 0 holds a value, and the others its derivatives by x₀ and by each command.
        signals = np.zeros((count, nx + nu, 1 + nx + horizon * nu))
        signals[:, :nx, 0], signals[:, :nx, 1 : 1 + nx] = x0, np.eye(nx)
        result = np.empty((count, horizon, nx, signals.shape[2] - 1))
        slopes, values = np.empty((count, nx, len(self.a))), np.empty((count, nx))
        z = np.zeros((count, len(self.a), signals.shape[2]))
        for step in range(horizon):
            signals[:, nx:] = 0.0
            for j, sent in enumerate(step - self._delays):
                if sent < 0 and len(past.commands):
                    signals[:, nx + j, 0] = past.commands[-1 - sent, j]
                else:
                    signals[:, nx + j, 0] = commands[:, max(sent, 0), j]
                    signals[:, nx + j, 1 + nx + max(sent, 0) * nu + j] = 1.0
            b = self.b if step or len(past.commands) else self._b_without_past
            z = self.a @ z + b @ signals
            if step == 0:
                z[:, :, 0] += past.start
            _linearise(layout, parameters, z[:, :, 0].copy(), values, slopes)
            result[:, step] = slopes @ z[:, :, 1:]
            signals[:, :nx, 0], signals[:, :nx, 1:] = values, result[:, step]
        return result[..., :nx], result[..., nx:].reshape(count, horizon, nx, horizon, nu)


def _blocks(weight: Array, bias: Array, places: NDArray[Any], columns: int) -> Array:
    """Return a layer as `multiply_tile` reads it: for each ROWS rows, b and then the columns."""
    padded = np.zeros((-(-len(bias) // ROWS) * ROWS, 1 + columns))
    padded[: len(bias), 0], padded[: len(bias), 1 + places] = bias, weight
    return padded.reshape(-1, ROWS, 1 + columns).transpose(0, 2, 1).ravel()


@jit()
def _linearise(
    layout: kernels.Layout, parameters: Array, rows: Array, values: Array, slopes: Array
) -> None:
    """Fill in the output (n, targets) and its Jacobian (n, targets, width) at each of `rows`."""
    units, rates = np.empty((2, layout[:, 0].sum() + layout[-1, 1]))
    width, first_output = rows.shape[1], units.size - values.shape[1]
    for k in range(len(rows)):
        for direction in range(width):
            for j in range(width):
                units[j], rates[j] = rows[k, j], j == direction
            kernels.forward_with_rates(layout, parameters, units, rates)
            for i in range(values.shape[1]):
                values[k, i] = units[first_output + i]
                slopes[k, i, direction] = rates[first_output + i]


@inner(lean=True, fastmath={"contract"})
def _expm1(a: Any, number: Any) -> Any:
    """Return exp(a) − 1 for a ≤ 0, in a form that compiles to vector instructions.

    It is a Taylor series at a/2ⁿ, and then n times e ← e·(e + 2).
    """
    small, result = max(a, number(_SATURATED)) * number(0.5**_HALVINGS), number(0.0)
    for power in range(_TERMS - 1, -1, -1):
        result = result * small + number(_TAYLOR[power])
    result *= small
    for _ in range(_HALVINGS):
        result *= result + number(2.0)
    return result


@inner(lean=True, fastmath={"contract"})
def _activate(activation: int, values: Array) -> None:
    """Apply φ in place, unless it is a ReLU, which the product's floor has applied."""
    number = values.dtype.type
    one, two = number(1.0), number(2.0)
    if activation == kernels.TANH:
        for i in range(values.size):
            less = _expm1(-two * abs(values[i]), number)
            values[i] = np.copysign(less / (less + two), values[i])
    elif activation == kernels.ELU:
        for i in range(values.size):
            less = _expm1(-abs(values[i]), number)
            values[i] = less if values[i] <= 0 else values[i]
    elif activation == kernels.SILU:
        for i in range(values.size):
            less = _expm1(-abs(values[i]), number)
            values[i] *= (less + one if values[i] <= 0 else one) / (less + two)
    elif activation == kernels.SOFTSIGN:
        for i in range(values.size):
            values[i] /= one + abs(values[i])


@inner(lean=True)
def _forward(layers: kernels.Layout, weights: Array, used: Any, units: Array, lanes: int) -> None:
    """Fill a tile's units from its first rows, which `used` lists.

    Similar sequences leave the same ReLUs at zero, and those rows are skipped.
    """
    at = first_used = 0
    count = layers[0, 1]
    for layer in range(len(layers)):
        source, start, end, activation = layers[layer]
        floor = 0.0 if activation == kernels.RELU else -np.inf
        inputs, first_used = used[first_used if source else 0 : count], count
        for row in range(start, end, ROWS):
            mask = multiply_tile(weights, at, at + (1 - source) * ROWS, inputs, units, row, floor)
            at += (1 + start - source) * ROWS
            for r in range(ROWS):
                used[count] = row + r
                count += (mask >> r) & 1
        _activate(activation, units[start * lanes : end * lanes])


@cache
def _kernel(lanes: int) -> Any:
    """Return the kernel for tiles of this many lanes, which it needs as a constant."""

    def roll_out(
        layers: kernels.Layout,
        weights: Array,
        filters: Array,
        delays: NDArray[np.int64],
        start: Array,
        past: Array,
        x0: Array,
        commands: Array,
        units: Array,
        states: Array,
    ) -> None:
        (count, horizon, nu), nx = commands.shape, states.shape[2]
        used, tile = np.arange(layers[-1, 2] + 1), units.reshape(-1, lanes)
        outputs, signals = tile[layers[-1, 1] :], tile[layers[-1, 2] :]
        for first in range(0, count, lanes):
            filled = min(lanes, count - first)
            for lane in range(lanes):  # spare lanes repeat the last sequence
                for i in range(nx):
                    signals[i, lane] = x0[min(first + lane, len(x0) - 1), i]
            for step in range(horizon):
                for j in range(nu):
                    sent = step - delays[j]
                    if sent < 0 and len(past):
                        for lane in range(lanes):
                            signals[nx + j, lane] = past[-1 - sent, j]
                    else:
                        column = commands[first:, max(sent, 0), j]
                        for lane in range(lanes):
                            signals[nx + j, lane] = column[np.uint64(min(lane, filled - 1))]
                for copy in range(filters.shape[1] - 1, -1, -1):
                    own, raw, new, new_first = filters[:, copy]
                    for i in range(nx + nu):
                        row = np.uint64(copy * (nx + nu) + i)
                        if step == 0:
                            for lane in range(lanes):
                                tile[row, lane] = start[row] + new_first * signals[i, lane]
                        elif copy == 0:
                            for lane in range(lanes):
                                tile[row, lane] = signals[i, lane]
                        else:
                            for lane in range(lanes):
                                kept = own * tile[row, lane] + raw * tile[i, lane]
                                tile[row, lane] = kept + new * signals[i, lane]
                _forward(layers, weights, used, units, lanes)
                for i in range(nx):
                    for lane in range(lanes):
                        signals[i, lane] = outputs[i, lane]
                    column = states[first:, step, i]
                    for lane in range(filled):
                        column[lane] = outputs[i, lane]

    roll_out.__qualname__ = f"roll_out_{lanes}"
    return jit(nogil=True, error_model="numpy", fastmath={"contract"})(roll_out)
