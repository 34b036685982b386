"""What an update law offers to the predictor."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

import numpy as np

from ct_adapt.adaptation.settings import LawSettings
from ct_adapt.arrays import Array
from ct_adapt.network.model import Network


class Law(ABC):
    """Builds a law's state, and turns it back into a network.

    `state` is a named tuple of a class of the law's own, and two kernels act on it:
    `predict(state, stream, slot)` fills `stream.latest[PREDICTED]` for the input in that slot, and
    `learn(state, stream, number)` takes in `stream.y`, the label of the input with that number.
    """

    state: Any
    state_class: ClassVar[type]
    predict: ClassVar[Any]
    learn: ClassVar[Any]

    def __init__(self, network: Network, typical: Array, settings: LawSettings) -> None:
        self.network = network
        norms = [np.linalg.norm(weight, 2) for weight in network.weights[:-1]]
        self._gains = np.cumprod([1.0, *norms])  # from the input to each layer's units

    def last_layer(self) -> tuple[Array, Array | None]:
        """Return the present last layer's weights, and the read-out."""
        return self.network.weights[-1], self.network.readout

    @abstractmethod
    def adapted_network(self) -> Network:
        """Return the network with what has been learned."""

    def lipschitz_bound(self) -> float:
        """Return that network's bound, without going through its hidden layers again."""
        weight, readout = self.last_layer()
        if readout is None:
            return float(self._gains[-1] * np.linalg.norm(weight, 2))
        *blocks, last = np.split(readout, np.cumsum(self.network.sizes[:-2], dtype=int), axis=1)
        return float(self._gains @ [np.linalg.norm(block, 2) for block in (*blocks, last + weight)])
