"""The one trainer: a perceptron in torch, its squared error, and the gradient of that error.

A fit runs on standardised signals, and `Fit.network` gives the result in the signals' own units.
Gradients are written out by hand: at these sizes autograd's bookkeeping costs more than they do.
The steps are taken in `optimisers`.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ct_adapt.arrays import Array
from ct_adapt.network.extras import require
from ct_adapt.network.model import Network
from ct_adapt.network.samples import Indices
from ct_adapt.network.settings import LARGEST_SLOPES, TrainingSettings
from ct_adapt.network.spectral_cap import SpectralCap

torch = require("torch")
Tensor = Any
Layers = list[tuple[Tensor, Tensor]]  # each weight and bias

RIDGE = 1e-3  # of the linear fit under the layers


class Fit:
    """A network in training on `x` (n, inputs) and `y` (n, targets), in their own units.

    slopes: a linear fit (inputs, targets) for the read-out, so that the layers learn what it
        leaves. Real robots are often close to linear, and layers alone bend where data are lacking.
    error_units: U (targets, targets), such that the error to minimise is U⁻¹·(ŷ − y). By default
        it holds each target's standard deviation, which is the only choice under γ.
    runs, modes: each sample's run (n,), and the number of ways in which runs may differ. The
        network then has a head fᵢ for each mode beside f₀, and ŷ = f₀(x) + Σᵢ cᵢ(run)·fᵢ(x).
        Each run's c is its fitted mix less that of run 0.

    `parameters` is flat: each layer's W and b, and then a tail, which here holds the mixes.
    `gradient` is laid out alike.
    """

    def __init__(
        self,
        x: Array,
        y: Array,
        settings: TrainingSettings,
        *,
        slopes: Array | None = None,
        error_units: Array | None = None,
        runs: Indices | None = None,
        modes: int = 0,
    ) -> None:
        self._settings, self._modes = settings, modes
        self.sizes = (x.shape[1], *settings.hidden, (1 + modes) * y.shape[1])
        self.random = np.random.default_rng(settings.seed)
        self._x_mean, self._y_mean = x.mean(axis=0), y.mean(axis=0)
        x_scale, y_scale = spread(x), spread(y)
        if settings.gamma is not None:  # an input too faint to matter under γ stays faint
            faintest = y_scale.max() / settings.gamma / 4
            x_scale = np.where(x_scale > 0, np.maximum(x_scale, faintest), 0.0)
        self._x_gain = _inverse(x_scale)
        self._y_units: Array = np.diag(y_scale)
        self._y_gain: NDArray[Any] = np.diag(_inverse(y_scale))
        if error_units is not None:
            self._y_units, self._y_gain = error_units, np.linalg.inv(error_units)
        self._has_readout = slopes is not None
        self._slopes = np.zeros((x.shape[1], y.shape[1])) if slopes is None else slopes
        self.use(x, y)
        runs = np.zeros(1, np.intp) if runs is None else runs
        self._runs, self._run_count = torch.from_numpy(runs), int(runs.max()) + 1

        size = sum(rows * (columns + 1) for columns, rows in pairwise(self.sizes))
        size += math.prod(self._tail_shape())
        self.parameters, self.gradient = as_tensor(np.zeros(size)), as_tensor(np.zeros(size))
        self._layers, self._tail = self.split(self.parameters)
        self._gradients, self._tail_gradient = self.split(self.gradient)
        self.caps = self._spectral_caps(y_scale)
        self._initialise()

    def use(self, x: Array, y: Array) -> None:
        """Go on with other samples, which must be like the first. `x` and `y` hold them scaled."""
        self.x, self.y = self._standardised(x, y)

    def split(self, flat: Tensor) -> tuple[Layers, Tensor]:
        """Return views of the layers, and of the tail, in flat parameters."""
        layers = []
        for columns, rows in pairwise(self.sizes):
            weight, bias, flat = flat.tensor_split([rows * columns, rows * (columns + 1)])
            layers.append((weight.view(rows, columns), bias))
        return layers, flat.view(self._tail_shape())

    def loss(self, parameters: Tensor, x: Array, y: Array) -> float:
        """Return the mean square of the scaled error, for a fit without modes."""
        inputs, labels = self._standardised(x, y)
        output = self._forward(self.split(parameters)[0], inputs)[0][-1]
        return float((output - labels).square().mean())

    def backpropagate(self, x: Tensor, y: Tensor) -> Tensor:
        """Return the scaled error e, and set `gradient` to that of ½·Σ‖e‖².

        With modes, `x` and `y` must be all the samples.
        """
        (*units, output), sums = self._forward(self._layers, x)
        if self._modes:
            error, sensitivity = self._through_mixes(output, y)
        else:
            error = sensitivity = output.sub_(y)
        self._set_gradients(units, self._sensitivities(units, sums, sensitivity))
        return error

    def mixes(self) -> Array:
        """Return each run's c, (runs, modes)."""
        return (self._tail - self._tail[0]).double().numpy()

    def network(self, parameters: Tensor) -> Network:
        """Return the network with these parameters, in the signals' own units."""
        layers, _ = self.split(parameters)
        weights = [weight.double().numpy() for weight, _ in layers]
        biases = [bias.double().numpy() for _, bias in layers]
        weights[0] *= self._x_gain
        biases[0] -= weights[0] @ self._x_mean
        each_head, targets = np.kron(np.eye(1 + self._modes), self._y_units), len(self._y_mean)
        weights[-1], biases[-1] = each_head @ weights[-1], each_head @ biases[-1]
        biases[-1][:targets] += self._y_mean
        biases[-1][:targets] -= self._x_mean @ self._slopes
        total = 1.0
        for weight, bias, cap in zip(weights, biases, self.caps, strict=False):
            weight /= max(1.0, float(np.linalg.norm(weight, 2)) / cap.limit * (1 + 1e-12))
            if self._settings.activation == "relu":  # scaling passes through: even the caps out
                factor = (self._settings.gamma or 1.0) ** (1 / len(weights)) / cap.limit
                total *= factor
                weight *= factor
                bias *= total
        readout = np.zeros((self.sizes[-1], sum(self.sizes[:-1])))
        readout[:targets, : self.sizes[0]] = self._slopes.T
        return Network(
            weights,
            biases,
            self._settings.activation,
            gamma=self._settings.gamma,
            readout=readout if self._has_readout else None,
        )

    def start_nearly_linear(self, random: np.random.Generator) -> None:
        """Draw small parameters in place of the first ones. They suit tanh on smooth data."""
        draws = [(weight, 0.6 / weight.shape[1] ** 0.5) for weight, _ in self._layers]
        draws += [(bias, 0.2) for _, bias in self._layers]
        for part, std in (*draws, (self._tail, 0.3)):
            part.copy_(as_tensor(random.normal(0, std, part.shape)))

    def normalise(self, exactly: bool) -> None:
        """Scale each layer back to its share of γ, if there is one."""
        for cap in self.caps:
            cap.enforce(exactly)

    def _tail_shape(self) -> tuple[int, int]:
        return self._run_count, self._modes

    def _sensitivities(self, units: list[Tensor], sums: list[Tensor], last: Tensor) -> list[Tensor]:
        """Return the gradient with respect to each layer's W·h + b, given the last layer's."""
        result = [last]
        for layer in range(len(units) - 1, 0, -1):
            slope = _SLOPES[self._settings.activation](sums[layer - 1], units[layer])
            result.insert(0, torch.mm(result[0], self._layers[layer][0]).mul_(slope))
        return result

    def _set_gradients(self, units: list[Tensor], sensitivities: list[Tensor]) -> None:
        for h, sensitivity, (weight, bias) in zip(
            units, sensitivities, self._gradients, strict=True
        ):
            torch.mm(sensitivity.T, h, out=weight)
            torch.sum(sensitivity, 0, out=bias)

    def _initialise(self) -> None:
        for weight, _ in self._layers:
            reach = math.sqrt(3 / weight.shape[1])
            weight.copy_(as_tensor(self.random.uniform(-reach, reach, weight.shape)))
        self._layers[-1][0].mul_(0.1)
        self.normalise(exactly=True)
        for layer, (weight, bias) in enumerate(self._layers[:-1]):
            # Each unit starts with its bend on a sample, so that none starts dead.
            samples = self.x[torch.from_numpy(self.random.integers(len(self.x), size=len(bias)))]
            bias.copy_(-(self._forward(self._layers, samples)[0][layer] * weight).sum(1))

    def _standardised(self, x: Array, y: Array) -> tuple[Tensor, Tensor]:
        centred = x - self._x_mean
        left = y - self._y_mean - centred @ self._slopes
        return as_tensor(centred * self._x_gain), as_tensor(left @ self._y_gain.T)

    def _forward(self, layers: Layers, x: Tensor) -> tuple[list[Tensor], list[Tensor]]:
        """Return [x, each hidden activation, the output], and each hidden layer's W·h + b."""
        units, sums = [x], []
        for weight, bias in layers[:-1]:
            sums.append(torch.nn.functional.linear(units[-1], weight, bias))
            units.append(_ACTIVATE[self._settings.activation](sums[-1]))
        return [*units, torch.nn.functional.linear(units[-1], *layers[-1])], sums

    def _through_mixes(self, output: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        """Set the mixes' gradient. Return e, and the gradient with respect to the output."""
        heads = output.view(len(y), 1 + self._modes, -1)
        mixes = torch.nn.functional.pad(self._tail - self._tail[0], (1, 0), value=1.0)
        mix = mixes.index_select(0, self._runs)[:, :, None]
        error = (mix * heads).sum(1).sub_(y)
        by_run = torch.zeros_like(mixes).index_add_(0, self._runs, (heads * error[:, None]).sum(2))
        by_run[0] = -by_run[1:].sum(0)
        self._tail_gradient.copy_(by_run[:, 1:])
        return error, (mix * error[:, None]).view_as(output)

    def _spectral_caps(self, y_scale: Array) -> list[SpectralCap]:
        """Share γ among the layers: γ^(1/L) each, in units that keep the hidden layers near 1."""
        gamma, depth = self._settings.gamma, len(self._layers)
        if gamma is None:
            return []
        gamma /= LARGEST_SLOPES[self._settings.activation] ** (depth - 1)
        first, last = self._x_gain.max() or 1.0, y_scale.max() or 1.0
        if 0.2 < first < 5 and 0.2 < last < 5:
            first = last = 1.0
        limits = np.full(depth, (gamma / first / last) ** (1 / depth))
        limits[0] *= first
        limits[-1] *= last
        units = [np.ones(weight.shape) for weight, _ in self._layers]
        units[0] *= self._x_gain
        units[-1] *= y_scale[:, None]
        return [
            SpectralCap(weight.numpy(), gradient.numpy(), unit, limit)
            for (weight, _), (gradient, _), unit, limit in zip(
                self._layers, self._gradients, units, limits, strict=True
            )
        ]


_ACTIVATE = {
    "relu": torch.relu_,
    "tanh": torch.tanh_,
    "elu": torch.nn.functional.elu_,
    "silu": torch.nn.functional.silu,
    "softsign": torch.nn.functional.softsign,
}
_SLOPES = {  # φ′(a), from h = φ(a). Only the activations that are not done in place keep a.
    "relu": lambda a, h: torch.sign(h),
    "tanh": lambda a, h: 1 - h * h,
    "elu": lambda a, h: h.clamp(max=0).add_(1),
    "silu": lambda a, h: torch.sigmoid(a).mul_(1 - h).add_(h),
    "softsign": lambda a, h: (1 - h.abs()).square_(),
}


@contextmanager
def threads_for(settings: TrainingSettings) -> Iterator[None]:
    """Hold torch to one thread for a narrow network, whose small products only lose by more."""
    threads = torch.get_num_threads()
    if max(settings.hidden, default=0) <= 128:
        torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def spread(columns: Array) -> Array:
    """Return each column's standard deviation, or 0 where it varies by rounding alone."""
    varies = np.ptp(columns, axis=0) > 1e-13 * np.abs(columns[0])
    return np.where(varies, columns.std(axis=0), 0.0)


def linear_slopes(x: Array, y: Array, ridge: float) -> Array:
    """Return the S that fits y − ȳ = (x − x̄)·S, with `ridge` in units of each input's variance."""
    gain = _inverse(spread(x))
    standard = (x - x.mean(axis=0)) * gain
    gram = standard.T @ standard + ridge * len(x) * np.eye(len(gain))
    moment = standard.T @ np.where(spread(y) > 0, y - y.mean(axis=0), 0.0)
    return gain[:, None] * np.linalg.solve(gram, moment)


def _inverse(scale: Array) -> Array:
    return np.divide(1.0, scale, out=np.zeros_like(scale), where=scale > 0)


def as_tensor(array: Array) -> Tensor:
    """Return a copy in single precision."""
    return torch.from_numpy(array.astype(np.float32))
