"""What an update law offers to the predictor."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

from ct_adapt.adaptation.settings import LawSettings
from ct_adapt.arrays import Array
from ct_adapt.network.model import Network


class Law(ABC):
    """Builds a law's state, and turns it back into a network.

    `state` is a named tuple of a class of the law's own, and two functions, which the engine
    compiles as kernels, act on it:
    `predict(state, stream, slot)` fills `stream.latest[PREDICTED]` for the input in that slot, and
    `learn(state, stream, number)` takes in `stream.y`, the label of the input with that number,
    which is NaN for the targets that have none.
    """

    state: Any
    state_class: ClassVar[type]
    predict: ClassVar[Any]
    learn: ClassVar[Any]
    takes_rates: ClassVar[bool] = False  # whether `predict` reads `stream.model.rates`

    def __init__(self, network: Network, typical: Array, settings: LawSettings) -> None:
        self.network = network

    def last_layer(self) -> tuple[Array, Array, Array | None]:
        """Return the present last layer's weights and bias, and the read-out."""
        return self.network.weights[-1], self.network.biases[-1], self.network.readout

    @abstractmethod
    def adapted_network(self) -> Network:
        """Return the network with what has been learned."""

    def lipschitz_bound(self) -> float:
        """Return that network's bound, without going through its hidden layers again."""
        weight, _, readout = self.last_layer()
        return self.network.lipschitz_bound(weight, readout)

    def _layers(self) -> dict[str, Any]:
        """Return the arguments of `Network.replace` that put in the present last layer."""
        network, (weight, bias, readout) = self.network, self.last_layer()
        weights, biases = [*network.weights[:-1], weight], [*network.biases[:-1], bias]
        return {"weights": weights, "biases": biases, "readout": readout}
