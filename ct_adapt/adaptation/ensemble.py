"""The law `ensemble`: a bank of Kalman filters on the frozen network's residual."""

from typing import NamedTuple

import numpy as np

from ct_adapt.adaptation import stream as streams
from ct_adapt.adaptation import timeline
from ct_adapt.adaptation.compiled import kernel
from ct_adapt.adaptation.law import Law
from ct_adapt.adaptation.settings import LawSettings
from ct_adapt.arrays import Array
from ct_adapt.network.kernels import add_product
from ct_adapt.network.model import Network

_MEMBERS = np.array([(1e-8, 1e-4), (1e-5, 1.0), (1e-3, 10.0), (0.1, 100.0)])  # q, p0


class State(NamedTuple):
    """The filters, and by slot the features and each filter's prediction."""

    basis: Array
    centre: Array
    theta: Array
    covariance: Array
    losses: Array
    features: Array
    issued: Array
    gain: Array


@kernel
def _learn(state: State, stream: streams.Stream, number: int) -> None:
    slot = timeline.slot_of(stream.line, number)
    g, v = state.features[slot], state.gain
    for k in range(len(_MEMBERS)):
        p, total = state.covariance[k], 1.0
        decay = 1.0 - _MEMBERS[k, 0] / _MEMBERS[k, 1]
        for i in range(g.size):
            v[i] = 0.0
            for j in range(g.size):
                p[i, j] = decay * p[i, j] + (_MEMBERS[k, 0] if i == j else 0.0)
                v[i] += p[i, j] * g[j]
            total += v[i] * g[i]
        for i in range(g.size):
            for j in range(g.size):
                p[i, j] -= v[i] * v[j] / total
        for o in range(stream.y.size):
            if stream.usable[o]:
                error = stream.y[o] - stream.issued[slot, streams.FROZEN, o]
                state.losses[k, o] *= 0.995
                state.losses[k, o] += (error - state.issued[slot, k, o]) ** 2
                for i in range(g.size):
                    error -= g[i] * state.theta[k, o, i]
                for i in range(g.size):
                    state.theta[k, o, i] += v[i] * error / total


@kernel
def _predict(state: State, stream: streams.Stream, slot: int) -> None:
    g = state.features[slot]
    streams.copy(state.centre, g)
    add_product(state.basis, stream.model.units[: state.basis.size // g.size], g)
    for o in range(stream.y.size):
        total = weights = 0.0
        for k in range(len(_MEMBERS)):
            value = 0.0
            for i in range(g.size):
                value += state.theta[k, o, i] * g[i]
            state.issued[slot, k, o] = value
            weight = ((state.losses[0, o] + 1e-30) / (state.losses[k, o] + 1e-30)) ** 4
            total, weights = total + weight * value, weights + weight
        stream.latest[streams.PREDICTED, o] = stream.latest[streams.FROZEN, o] + total / weights


class Ensemble(Law):
    """Mixes the filters by how well each has lately predicted."""

    state_class, predict, learn = State, _predict, _learn

    def __init__(self, network: Network, typical: Array, settings: LawSettings) -> None:
        super().__init__(network, typical, settings)
        units = network.units(typical)[:, : -len(network.targets)]
        _, values, axes = np.linalg.svd(units - units.mean(axis=0), full_matrices=False)
        variances = values[:40] ** 2 / len(units)
        basis = axes[:40] / np.sqrt(variances + 0.02 * variances[0] + 1e-12)[:, None]
        basis = np.vstack([basis, 0.0 * basis[0]])
        centre = np.append(-basis[:-1] @ units.mean(axis=0), 3.0)
        size, slots, shape = len(basis), settings.history + 1, (len(_MEMBERS), len(network.targets))
        covariance = _MEMBERS[:, 1, None, None] * np.eye(size)
        self.state = State(
            *(basis.ravel(), centre, np.zeros((*shape, size)), covariance, np.zeros(shape)),
            *(np.zeros((slots, size)), np.zeros((slots, *shape)), np.zeros(size)),
        )

    def adapted_network(self) -> Network:
        """Return the network with a slow filter's weights as its read-out."""
        network, state = self.network, self.state
        readout = state.theta[1] @ state.basis.reshape(len(state.centre), -1)
        return network.replace(
            readout=readout + (0.0 if network.readout is None else network.readout),
            biases=[*network.biases[:-1], network.biases[-1] + state.theta[1] @ state.centre],
            gamma=None,
        )

    def lipschitz_bound(self) -> float:
        """Return that network's bound."""
        return self.adapted_network().lipschitz_bound()
