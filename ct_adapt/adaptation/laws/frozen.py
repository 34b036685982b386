"""The law `frozen`: the network as it was trained, with a band from its errors."""

from typing import NamedTuple

from ct_adapt.adaptation.laws.base import Law
from ct_adapt.adaptation.stream import FROZEN, PREDICTED, Stream
from ct_adapt.adaptation.vectors import copy
from ct_adapt.network.model import Network


def _predict(state: "State", stream: Stream, slot: int) -> None:
    copy(stream.latest[FROZEN], stream.latest[PREDICTED])


def _learn(state: "State", stream: Stream, number: int) -> None:
    pass


class State(NamedTuple):
    """Holds nothing; Numba needs one field."""

    unused: int = 0


class Frozen(Law):
    """Learns nothing."""

    state_class, predict, learn = State, _predict, _learn
    state = State()

    def adapted_network(self) -> Network:
        """Return the network, unchanged."""
        return self.network
