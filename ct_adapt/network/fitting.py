"""Adam on a multi-layer perceptron in torch, with spectral normalisation after each step.

The fit runs on standardised signals. `Fit.layers` gives the weights in the signals' own units.
"""

import math
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np

from ct_adapt.arrays import Array
from ct_adapt.network.extras import require
from ct_adapt.network.settings import TrainingSettings, check_size

torch = require("torch")
Tensor = Any

BATCH = 128
_LEARNING_RATE = 0.01  # for layers of up to 32 units
_WEIGHT_DECAY = 0.01
_CHECK_EVERY = 50  # steps
_TIE = 1.02  # of two fits whose validation errors are this close, the longer is kept
_GOOD_FIT = 0.02  # with this share of the variance left, there is too little noise to overfit


class Fit:
    """A network in training. `x` (n, inputs) and `y` (n, targets) are in their own units."""

    def __init__(self, x: Array, y: Array, settings: TrainingSettings) -> None:
        self._settings = settings
        self._sizes = (x.shape[1], *settings.hidden, y.shape[1])
        check_size(self._sizes)
        self._random = np.random.default_rng(settings.seed)
        self._x_mean, self._y_mean = x.mean(axis=0), y.mean(axis=0)
        x_scale, self._y_scale = spread(x), spread(y)
        if settings.gamma is not None:  # an input too faint to matter under γ stays faint
            faintest = self._y_scale.max() / settings.gamma / 4
            x_scale = np.where(x_scale > 0, np.maximum(x_scale, faintest), 0.0)
        self._x_gain = _inverse(x_scale)
        self._x = _tensor((x - self._x_mean) * self._x_gain)
        self._y = _tensor((y - self._y_mean) * _inverse(self._y_scale))

        count = sum(rows * (columns + 1) for columns, rows in pairwise(self._sizes))
        self.parameters, self.gradient = _tensor(np.zeros(count)), _tensor(np.zeros(count))
        self._layers, self._gradients = self._split(self.parameters), self._split(self.gradient)
        for weight, _ in self._layers:
            reach = math.sqrt(3 / weight.shape[1])
            weight.copy_(_tensor(self._random.uniform(-reach, reach, weight.shape)))
        self._layers[-1][0].mul_(0.1)
        self._caps = self._spectral_caps()
        self._normalise(exactly=True)
        for layer, (weight, bias) in enumerate(self._layers[:-1]):
            # Each unit starts with its bend on a sample, so that none starts dead.
            samples = self._x[torch.from_numpy(self._random.integers(len(x), size=len(bias)))]
            bias.copy_(-(self._forward(samples)[layer] * weight).sum(1))

    def run(
        self,
        rows: Array,
        steps: int,
        advance: Callable[[int], object],
        validation: Array | None = None,
    ) -> int:
        """Fit the rows of these indices, and return the number of steps that were of use.

        With `validation` rows, stop once their error no longer falls, and keep the best weights.
        """
        peak = _LEARNING_RATE * min(1.0, 32 / max(self._sizes[1:]))
        mean, square = torch.zeros_like(self.parameters), torch.zeros_like(self.parameters)
        best_loss, best_step, best = math.inf, steps, self.parameters
        for done in range(0, steps, _CHECK_EVERY):
            count = min(_CHECK_EVERY, steps - done)
            batches = torch.from_numpy(self._random.choice(rows, (count, BATCH)))
            for step, (x, y) in enumerate(
                zip(self._x[batches], self._y[batches], strict=True), done + 1
            ):
                self.backpropagate(x, y)
                for cap in self._caps:
                    cap.deflect_gradient()
                rate = peak * min(step / 20, (1 + math.cos(math.pi * step / (steps + 1))) / 2)
                mean.lerp_(self.gradient, 0.1)
                square.lerp_(self.gradient.square_().add_(1e-16), 0.01)
                unbiased = math.sqrt(1 - 0.99**step) / (1 - 0.9**step)
                self.parameters.mul_(1 - rate * _WEIGHT_DECAY)
                self.parameters.addcdiv_(mean, square.sqrt(), value=-rate * unbiased)
                self._normalise(exactly=False)
            mean.masked_fill_(mean.abs() < 1e-20, 0.0)  # subnormal numbers are slow
            self._normalise(exactly=True)
            advance(count)
            if validation is not None:
                loss = self.loss(validation)
                best_loss = min(best_loss, loss)
                if loss <= max(_TIE * best_loss, _GOOD_FIT):
                    best_step, best = step, self.parameters.clone()
                elif step - best_step >= steps / 3:
                    advance(steps - step)
                    break
        self.parameters.copy_(best)
        return best_step

    def loss(self, rows: Array) -> float:
        """Return the mean square error on these rows, in units of each target's variance."""
        index = torch.from_numpy(rows)
        return float((self._forward(self._x[index])[-1] - self._y[index]).square().mean())

    def backpropagate(self, x: Tensor, y: Tensor) -> None:
        """Set `gradient` to that of ½·Σ‖f(x) − y‖²."""
        *units, output = self._forward(x)
        error = output.sub_(y)
        for layer in reversed(range(len(units))):
            weight_gradient, bias_gradient = self._gradients[layer]
            torch.mm(error.T, units[layer], out=weight_gradient)
            torch.sum(error, 0, out=bias_gradient)
            if layer > 0:
                slope = _SLOPES[self._settings.activation](units[layer])
                error = torch.mm(error, self._layers[layer][0]).mul_(slope)

    def layers(self) -> tuple[list[Array], list[Array]]:
        """Return the weights and biases in the signals' own units."""
        weights = [weight.double().numpy() for weight, _ in self._layers]
        biases = [bias.double().numpy() for _, bias in self._layers]
        weights[0] *= self._x_gain
        biases[0] -= weights[0] @ self._x_mean
        weights[-1] *= self._y_scale[:, None]
        biases[-1] = biases[-1] * self._y_scale + self._y_mean
        total = 1.0
        for weight, bias, cap in zip(weights, biases, self._caps, strict=False):
            weight /= max(1.0, float(np.linalg.norm(weight, 2)) / cap.limit * (1 + 1e-12))
            if self._settings.activation == "relu":  # scaling passes through: even the caps out
                factor = (self._settings.gamma or 1.0) ** (1 / len(weights)) / cap.limit
                total *= factor
                weight *= factor
                bias *= total
        return weights, biases

    def _forward(self, x: Tensor) -> list[Tensor]:
        units = [x]
        for weight, bias in self._layers:
            if len(units) > 1:
                _ACTIVATE[self._settings.activation](units[-1])
            units.append(torch.nn.functional.linear(units[-1], weight, bias))
        return units

    def _split(self, flat: Tensor) -> list[tuple[Tensor, Tensor]]:
        layers = []
        for columns, rows in pairwise(self._sizes):
            weight, bias, flat = flat.tensor_split([rows * columns, rows * (columns + 1)])
            layers.append((weight.view(rows, columns), bias))
        return layers

    def _spectral_caps(self) -> list["_SpectralCap"]:
        """Share γ among the layers: γ^(1/L) each, in units that keep the hidden layers near 1."""
        gamma, depth = self._settings.gamma, len(self._layers)
        if gamma is None:
            return []
        first, last = self._x_gain.max() or 1.0, self._y_scale.max() or 1.0
        if 0.2 < first < 5 and 0.2 < last < 5:
            first = last = 1.0
        limits = np.full(depth, (gamma / first / last) ** (1 / depth))
        limits[0] *= first
        limits[-1] *= last
        units = [np.ones(weight.shape) for weight, _ in self._layers]
        units[0] *= self._x_gain
        units[-1] *= self._y_scale[:, None]
        return [
            _SpectralCap(weight.numpy(), gradient.numpy(), unit, limit)
            for (weight, _), (gradient, _), unit, limit in zip(
                self._layers, self._gradients, units, limits, strict=True
            )
        ]

    def _normalise(self, exactly: bool) -> None:
        for cap in self._caps:
            cap.enforce(exactly)


class _SpectralCap:
    """Holds σ(W) ≤ limit for one layer, whose weights in the signals' units are W = unit ⊙ V."""

    def __init__(self, weight: Array, gradient: Array, unit: Array, limit: float) -> None:
        self.limit = limit
        self._weight, self._gradient = weight, gradient
        self._unit = (unit / limit).astype(np.float32)
        self._norm = 0.0  # σ(W)/limit

    def enforce(self, exactly: bool) -> None:
        """Algorithm 1: if σ(W) > limit, W ← W·limit/σ(W). Power iteration tracks σ in between."""
        matrix = self._weight * self._unit
        if exactly:
            self._right = np.linalg.svd(matrix, full_matrices=False)[2][0]
        self._left = matrix @ self._right
        self._left /= math.sqrt(self._left @ self._left) or 1.0
        self._right = self._left @ matrix
        self._norm = math.sqrt(self._right @ self._right)
        self._right /= self._norm or 1.0
        if self._norm > 1.0:
            self._weight /= self._norm

    def deflect_gradient(self) -> None:
        """At the cap, take the gradient through the scaling, so that steps run along the cap."""
        if self._norm > 0.98:
            outward = -float(np.vdot(self._gradient, self._weight))
            if outward > 0:
                self._gradient += (outward * self._left)[:, None] * self._right * self._unit


_ACTIVATE = {"relu": torch.relu_, "tanh": torch.tanh_, "elu": torch.nn.functional.elu_}
_SLOPES = {  # φ′(a), from h = φ(a)
    "relu": torch.sign,
    "tanh": lambda h: 1 - h * h,
    "elu": lambda h: h.clamp(max=0).add_(1),
}


def spread(columns: Array) -> Array:
    """Return each column's standard deviation, or 0 where it varies by rounding alone."""
    varies = np.ptp(columns, axis=0) > 1e-13 * np.abs(columns[0])
    return np.where(varies, columns.std(axis=0), 0.0)


def _inverse(scale: Array) -> Array:
    return np.divide(1.0, scale, out=np.zeros_like(scale), where=scale > 0)


def _tensor(array: Array) -> Tensor:
    return torch.from_numpy(array.astype(np.float32))
