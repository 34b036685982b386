"""Adam on a multi-layer perceptron in torch, with spectral normalisation after each step.

The fit runs on standardised signals. `Fit.network` gives the result in the signals' own units.
Gradients are written out by hand: at these sizes autograd's bookkeeping costs more than they do.
"""

import math
from collections.abc import Callable
from itertools import count, pairwise
from typing import Any

import numpy as np

from ct_adapt.arrays import Array
from ct_adapt.network.extras import require
from ct_adapt.network.model import Network
from ct_adapt.network.settings import LARGEST_SLOPES, TrainingSettings

torch = require("torch")
Tensor = Any

BATCH = 128
_LEARNING_RATE = 0.01  # for layers of up to 32 units
_WEIGHT_DECAY = 0.01
_RIDGE = 1e-3
_AVERAGING = 0.01  # the result is the running mean of about 100 steps' weights
_CHECK_EVERY = 50  # steps
_GOOD_FIT = 0.002  # with this share of the variance left, there is too little noise to overfit


class Fit:
    """A network in training on `x` (n, inputs) and `y` (n, targets), in their own units.

    Without γ, a ridge regression goes into the read-out and the layers learn what it leaves. Real
    robots are often close to linear, and layers alone bend where there are no data.
    """

    def __init__(self, x: Array, y: Array, settings: TrainingSettings) -> None:
        self._settings = settings
        self._sizes = (x.shape[1], *settings.hidden, y.shape[1])
        self._random = np.random.default_rng(settings.seed)
        self._x_mean, self._y_mean = x.mean(axis=0), y.mean(axis=0)
        x_scale, self._y_scale = spread(x), spread(y)
        if settings.gamma is not None:  # an input too faint to matter under γ stays faint
            faintest = self._y_scale.max() / settings.gamma / 4
            x_scale = np.where(x_scale > 0, np.maximum(x_scale, faintest), 0.0)
        self._x_gain = _inverse(x_scale)
        self._has_readout = settings.gamma is None and bool(settings.hidden)
        self._slopes = np.zeros((x.shape[1], y.shape[1]))
        if self._has_readout:
            self._slopes = linear_slopes(x, y, _RIDGE)
        self.use(x, y)

        size = sum(rows * (columns + 1) for columns, rows in pairwise(self._sizes))
        self.parameters, self.gradient = _tensor(np.zeros(size)), _tensor(np.zeros(size))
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
            bias.copy_(-(self._forward(self._layers, samples)[layer] * weight).sum(1))
        self._average = self.parameters.clone()
        self._moments = torch.zeros_like(self.parameters), torch.zeros_like(self.parameters)

    def run(self, steps: int, part: range, advance: Callable[[int], object]) -> None:
        """Take this part of a schedule of `steps`, and report them to `advance`."""
        for done in part[::_CHECK_EVERY]:
            advance(self._take_steps(done, min(done + _CHECK_EVERY, part.stop), steps))

    def use(self, x: Array, y: Array) -> None:
        """Go on with other samples, which must be like the first."""
        self._x, self._y = self._standardised(x, y)

    def loss(self, x: Array, y: Array) -> float:
        """Return the mean square error, in units of each target's variance."""
        inputs, labels = self._standardised(x, y)
        return float(
            (self._forward(self._split(self._average), inputs)[-1] - labels).square().mean()
        )

    def run_validated(
        self, steps: int, x: Array, y: Array, advance: Callable[[int], object]
    ) -> tuple[int, float]:
        """Stop once the error on `x` and `y` no longer falls, and keep the best weights.

        Return their step and their loss.
        """
        best_loss, best_step, best = math.inf, steps, self._average
        for done in range(0, steps, _CHECK_EVERY):
            step = min(done + _CHECK_EVERY, steps)
            advance(self._take_steps(done, step, steps))
            loss = self.loss(x, y)
            if loss <= max(best_loss, _GOOD_FIT):
                best_loss, best_step, best = loss, step, self._average.clone()
            elif step - best_step >= steps / 3:
                advance(steps - step)
                break
        self._average.copy_(best)
        return best_step, best_loss

    def backpropagate(self, x: Tensor, y: Tensor) -> None:
        """Set `gradient` to that of ½·Σ‖f(x) − y‖²."""
        sums: list[Tensor] = []
        *units, output = self._forward(self._layers, x, sums)
        error = output.sub_(y)
        for layer in reversed(range(len(units))):
            weight_gradient, bias_gradient = self._gradients[layer]
            torch.mm(error.T, units[layer], out=weight_gradient)
            torch.sum(error, 0, out=bias_gradient)
            if layer > 0:
                slope = _SLOPES[self._settings.activation](sums[layer - 1], units[layer])
                error = torch.mm(error, self._layers[layer][0]).mul_(slope)

    def network(self) -> Network:
        """Return the averaged weights as a network in the signals' own units."""
        layers = self._split(self._average)
        weights = [weight.double().numpy() for weight, _ in layers]
        biases = [bias.double().numpy() for _, bias in layers]
        weights[0] *= self._x_gain
        biases[0] -= weights[0] @ self._x_mean
        weights[-1] *= self._y_scale[:, None]
        biases[-1] = biases[-1] * self._y_scale + self._y_mean - self._x_mean @ self._slopes
        total = 1.0
        for weight, bias, cap in zip(weights, biases, self._caps, strict=False):
            weight /= max(1.0, float(np.linalg.norm(weight, 2)) / cap.limit * (1 + 1e-12))
            if self._settings.activation == "relu":  # scaling passes through: even the caps out
                factor = (self._settings.gamma or 1.0) ** (1 / len(weights)) / cap.limit
                total *= factor
                weight *= factor
                bias *= total
        readout = np.pad(self._slopes.T, ((0, 0), (0, sum(self._settings.hidden))))
        return Network(
            weights,
            biases,
            self._settings.activation,
            gamma=self._settings.gamma,
            readout=readout if self._has_readout else None,
        )

    def _standardised(self, x: Array, y: Array) -> tuple[Tensor, Tensor]:
        centred = x - self._x_mean
        left = y - self._y_mean - centred @ self._slopes
        return _tensor(centred * self._x_gain), _tensor(left * _inverse(self._y_scale))

    def _take_steps(self, done: int, last: int, steps: int) -> int:
        """Take AdamW steps up to number `last` of a cosine schedule, and return how many."""
        peak = _LEARNING_RATE * min(1.0, 32 / max(self._sizes[1:]))
        mean, square = self._moments
        batches = torch.from_numpy(self._random.integers(len(self._x), size=(last - done, BATCH)))
        for step, x, y in zip(count(done + 1), self._x[batches], self._y[batches]):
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
            self._average.lerp_(self.parameters, max(_AVERAGING, 4 / (step + 3)))
        mean.masked_fill_(mean.abs() < 1e-20, 0.0)  # subnormal numbers are slow
        self._normalise(exactly=True)
        return last - done

    def _forward(
        self, layers: list[tuple[Tensor, Tensor]], x: Tensor, sums: list[Tensor] | None = None
    ) -> list[Tensor]:
        units, sums = [x], [] if sums is None else sums
        for weight, bias in layers:
            if len(units) > 1:
                sums.append(units[-1])
                units[-1] = _ACTIVATE[self._settings.activation](units[-1])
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
        gamma /= LARGEST_SLOPES[self._settings.activation] ** (depth - 1)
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


def _tensor(array: Array) -> Tensor:
    return torch.from_numpy(array.astype(np.float32))
