"""The law `sta` in a closed loop: super-twisting updates of an inverse model's last layer."""

from collections import deque

import numpy as np

from ct_adapt.adaptation.inverse_model import TrackingModel
from ct_adapt.adaptation.laws.loop_learner import LoopLearner, Sample
from ct_adapt.adaptation.predictor import Predictor
from ct_adapt.adaptation.saved_state import restore_state, with_state
from ct_adapt.adaptation.settings import LawSettings
from ct_adapt.arrays import Array
from ct_adapt.errors import InputError
from ct_adapt.network.model import Network

_CAP = 3.0  # on the last layer's norm: times its own, or that of the commands if that is larger


class LastLayerModel(TrackingModel):
    """u ≈ f₀(z) + θ·[h(z); 1], where f₀ is another model's, and h its network's last hidden layer.

    So θ (nu, units + 1) is the change in the last layer's weights and bias.
    """

    def __init__(self, base: TrackingModel) -> None:
        super().__init__(base.network, base.problem)
        if len(base.network.sizes) < 3:
            raise InputError("the law sta needs a model with a hidden layer")
        self.base, self.fingerprint = base, f"sta{base.fingerprint[3:]}"
        self.scale, self.peak = base.scale, base.peak
        self.state_range, self.top_speed = base.state_range, base.top_speed
        *_, width, outputs = base.network.sizes
        self._hidden = slice(-width - outputs, -outputs)
        self.prior = np.outer(self.scale, np.ones(width + 1))

    def evaluate(self, state: Array, following: Array) -> tuple[Array, Array]:
        """Return f₀ (nu,), and [h; 1] for each command."""
        frozen, units = self.base.with_units(state, following)
        features = np.ones(self.prior.shape)
        features[:, :-1] = units[self._hidden]
        return frozen, features

    def with_units(self, state: Array, following: Array) -> tuple[Array, Array]:
        """Return what the other model does."""
        return self.base.with_units(state, following)

    def covers(self, state: Array) -> bool:
        """Return True if the other model covers this state (nx,)."""
        return self.base.covers(state)


class TwistingLearner(LoopLearner[LastLayerModel]):
    """A `Predictor` of u[k − d] from the measured motion. The delay d is the posterior's."""

    def __init__(self, model: LastLayerModel, settings: LawSettings) -> None:
        super().__init__(model)
        self._gains = {"k1": settings.k1, "k2": settings.k2, "step": settings.step}
        network, commands = model.network, model.commands
        self._trained = np.column_stack([network.weights[-1], network.biases[-1]])[:commands]
        self.reset()

    def reset(self) -> None:
        """Go back to the model as loaded, with what it had learned before it was saved."""
        self._weights = np.zeros(self.model.prior.shape)
        restore_state(self.model.network, self._owner, self._learned())
        self.restart()

    def restart(self) -> None:
        """Forget the recent samples, and keep the last layer."""
        super().restart()
        self._predictor = Predictor(self._adapted_layers(), "sta", history=2, **self._gains)
        self._commands: deque[Array] = deque(maxlen=self.delay + 1)
        self._samples = 0

    def _adapted_layers(self) -> Network:
        """Return the network with no output but the commands, and the present last layer."""
        network, layer = self.model.network, self._trained + self._weights
        layers = Network(
            [*network.weights[:-1], layer[:, :-1]],
            [*network.biases[:-1], layer[:, -1]],
            network.activations,
            target_std=self.model.scale,
            sample_period=self.model.dt,
        )
        size = max(np.linalg.norm(self._trained[:, :-1], 2), np.linalg.norm(self.model.scale))
        return with_state(layers, "sta", {"cap": np.array(_CAP * size)})

    def _learned(self) -> dict[str, Array]:
        return {"weights": self._weights}

    def _weights_found(self) -> Array:
        return self._weights.copy()

    def _take(self, last: Sample | None, sample: Sample) -> None:
        if last is None:
            self._commands.clear()
            return
        self._commands.append(last.command)
        if len(self._commands) <= self.delay or not self.learning:
            return
        model, sizes = self.model, self.model.network.sizes
        frozen, units = model.with_units(
            last.reference + last.error, sample.reference + sample.error
        )
        physics = frozen - units[-sizes[-1] :][: model.commands]  # what is not the network's
        self._samples += 1
        t = self._samples * model.dt  # a bridged sample has no stamp of its own
        self._predictor.predict(t, units[: sizes[0]])
        self._predictor.update(t, self._commands[0] - physics)
        self._weights[:] = np.column_stack(self._predictor.last_layer) - self._trained
