"""A forward model in training, on its errors over several steps.

Each step feeds on the model's own last prediction. The features are linear in the states, so the
first layer's input is the recorded one plus a deviation δ that the errors e cause:

    eₕ = f(zₕ + δₕ) − yₕ,   δₕ₊₁ = A·δₕ + B·eₕ,   δ₀ = 0
"""

import numpy as np

from ct_adapt.arrays import Array
from ct_adapt.network.features import Features
from ct_adapt.network.fitting import RIDGE, Fit, Tensor, as_tensor, linear_slopes, torch
from ct_adapt.network.model import Network
from ct_adapt.network.settings import TrainingSettings

_LEAST_STEP = 1e-9  # of a state that never moves, so that its forecasts stay put too


class UnrolledFit(Fit):
    """A fit to windows: the first layer's inputs `x` (n, H, width), and next states `y` (n, H, nx).

    The layers and a linear read-out learn what a ridge regression of the states' change leaves.
    A state's error counts in units of how far that state moves within a window.
    """

    def __init__(
        self, x: Array, y: Array, settings: TrainingSettings, features: Features, period: float
    ) -> None:
        states = y.shape[2]
        rows, changes = x[:, 0], y[:, 0] - x[:, 0, :states]
        slopes = linear_slopes(rows, changes, RIDGE) + np.eye(rows.shape[1], states)
        least = _LEAST_STEP * np.maximum(np.abs(y[0, 0]), 1.0)
        steps, moves = (
            _rms(changes, least),
            _rms((y - x[:, :1, :states]).reshape(-1, states), least),
        )
        super().__init__(rows, y[:, 0], settings, slopes=slopes, error_units=np.diag(steps))
        self.use(x, y)
        self._weights = as_tensor((steps / moves) ** 2)

        # From here on δ is standardised like the inputs, and e like the outputs. A state that
        # never changes has no gain, so its δ is in the output's units.
        gain = np.where(self._x_gain > 0, self._x_gain, 1.0)
        a, b = features.transition(period)
        self._a = as_tensor((gain[:, None] * a / gain).T)
        self._b = as_tensor((gain[:, None] * b[:, :states] * steps).T)
        self._seen = as_tensor(self._x_gain / gain)
        self._fixed = as_tensor(slopes / gain[:, None] / steps)
        self._has_memory = features.width > features.size

    def loss(self, parameters: Tensor, x: Array, y: Array) -> float:
        """Return the mean square error over the windows, as a share of that of "no change"."""
        errors = self._unroll(parameters, *self._standardised(x, y))[0]
        return float((errors.square() * self._weights).mean())

    def errors(self, parameters: Tensor, x: Array, y: Array) -> Array:
        """Return the errors (n, H, nx), in the states' own units."""
        errors = self._unroll(parameters, *self._standardised(x, y))[0]
        return errors.transpose(0, 1).double().numpy() @ self._y_units

    def backpropagate(self, x: Tensor, y: Tensor) -> Tensor:
        """Return the errors (H, n, nx), and set `gradient` by back-propagation through time."""
        errors, passes = self._unroll(self.parameters, x, y)
        linear = (self._fixed + self._tail).T
        wanted, later = errors * self._weights, None
        sensitivities: list[list[Tensor]] = []
        for step in reversed(range(len(errors))):
            output = wanted[step] if later is None else wanted[step].addmm_(later, self._b.T)
            sensitivities.insert(0, self._sensitivities(*passes[step], output))
            if step > 0:
                here = torch.mm(sensitivities[0][0], self._layers[0][0]).mul_(self._seen)
                here.addmm_(output, linear)
                if later is not None and self._has_memory:
                    here.addmm_(later, self._a.T)
                later = here
        units = [torch.cat(layer) for layer in zip(*(units for units, _ in passes), strict=True)]
        by_layer = [torch.cat(layer) for layer in zip(*sensitivities, strict=True)]
        self._set_gradients(units, by_layer)
        torch.mm(units[0].T, by_layer[-1], out=self._tail_gradient)
        return errors

    def network(self, parameters: Tensor) -> Network:
        """Return the network with these parameters, in the signals' own units."""
        network = super().network(parameters)
        slopes = self._y_units @ self.split(parameters)[1].double().numpy().T * self._x_gain
        readout = np.array(network.readout)
        readout[:, : self.sizes[0]] += slopes
        bias = network.biases[-1] - slopes @ self._x_mean
        return network.replace(readout=readout, biases=[*network.biases[:-1], bias])

    def _tail_shape(self) -> tuple[int, int]:
        return self.sizes[0], self.sizes[-1]

    def _unroll(
        self, parameters: Tensor, x: Tensor, y: Tensor
    ) -> tuple[Tensor, list[tuple[list[Tensor], list[Tensor]]]]:
        """Return the errors (H, n, nx), and each step's units and sums."""
        layers, linear = self.split(parameters)
        errors, passes, deviation = [], [], torch.zeros_like(x[:, 0])
        for recorded, label in zip(x.unbind(1), y.unbind(1), strict=True):
            (*units, output), sums = self._forward(layers, recorded.addcmul(deviation, self._seen))
            error = output.sub_(label).addmm_(units[0], linear).addmm_(deviation, self._fixed)
            moved = torch.mm(error, self._b)
            deviation = moved.addmm_(deviation, self._a) if self._has_memory else moved
            errors.append(error)
            passes.append((units, sums))
        return torch.stack(errors), passes


def _rms(columns: Array, if_zero: Array) -> Array:
    rms = np.sqrt(np.mean(columns**2, axis=0))
    return np.where(rms > 0, rms, if_zero)
