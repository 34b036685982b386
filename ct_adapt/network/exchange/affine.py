"""The algebra through which every import goes.

A value inside a network is an affine function of the input and of the hidden layers so far.
Normalisation and linear layers only change that function, so they fold into the weights. An
activation starts a new layer. Those that a `Network` lacks are rewritten exactly in ones it has.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ct_adapt.arrays import Array
from ct_adapt.errors import InputError
from ct_adapt.network.model import Network
from ct_adapt.network.settings import check_size

SUPPORTED = (
    "ct_adapt takes a chain of linear layers, with ReLU, tanh, ELU (α = 1), SiLU, softsign, "
    "leaky ReLU, sigmoid, clipping and fixed normalisation"
)
MAX_VALUES_COMPUTED = 2**27  # in reading one file


@dataclass(frozen=True, eq=False)
class _Layer:
    """The input, or the activation of `source`."""

    source: "Affine | None" = field(default=None, repr=False)
    activation: str = ""
    sizes: tuple[int, ...] = ()  # the widths of the layers up to this one


@dataclass(frozen=True, eq=False)
class Affine:
    """The vector offset + Σ matrix·layer, over the layers and matrices in `terms`."""

    offset: Array
    terms: dict[_Layer, Array]

    @classmethod
    def input(cls, width: int) -> "Affine":
        """Return a network's input."""
        return _units(_Layer(sizes=(width,)))

    def __len__(self) -> int:
        return len(self.offset)

    def __add__(self, other: "Affine") -> "Affine":
        terms = dict(self.terms)
        for layer, matrix in other.terms.items():
            terms[layer] = terms.get(layer, 0.0) + matrix
        return Affine(self.offset + other.offset, terms)

    def __getitem__(self, part: slice | NDArray[np.intp]) -> "Affine":
        terms = {layer: matrix[part] for layer, matrix in self.terms.items()}
        used = {layer: matrix for layer, matrix in terms.items() if matrix.any()}
        return Affine(self.offset[part], used or terms)

    @property
    def size(self) -> int:
        """The number of values in the matrices."""
        return sum(matrix.size for matrix in self.terms.values())

    def plus(self, other: "Affine | Array") -> "Affine":
        """Return self + other."""
        return self + other if isinstance(other, Affine) else self.scaled(shift=other)

    def times(self, other: "Affine | Array") -> "Affine | None":
        """Return self ⊙ other. Of two signals, a network can compute only a ⊙ sigmoid(a)."""
        if not isinstance(other, Affine):
            return self.scaled(other)
        for a, gate in ((self, other), (other, self)):
            if gate._equals(a.activated("sigmoid")):
                return a.activated("silu")
        return None

    def over(self, other: "Affine | Array") -> "Affine | None":
        """Return self / other. Of two signals, a network can compute only a / (1 + |a|)."""
        if not isinstance(other, Affine):
            return self.scaled(1 / other)
        is_softsign = other._equals(self.absolute().scaled(shift=1.0))
        return self.activated("softsign") if is_softsign else None

    def linear(self, weight: Array) -> "Affine":
        """Return weight·self."""
        check_size((len(self), len(weight)))
        return Affine(weight @ self.offset, {layer: weight @ m for layer, m in self.terms.items()})

    def scaled(self, gain: ArrayLike = 1.0, shift: ArrayLike = 0.0) -> "Affine":
        """Return gain ⊙ self + shift."""
        gains = np.broadcast_to(gain, len(self))
        terms = {layer: gains[:, None] * matrix for layer, matrix in self.terms.items()}
        return Affine(gains * self.offset + shift, terms)

    def activated(self, activation: str) -> "Affine":
        """Return φ(self), for φ one of a `Network`'s activations, or "sigmoid"."""
        if activation == "sigmoid":
            return self.scaled(0.5).activated("tanh").scaled(0.5, 0.5)
        return _units(_Layer(self, activation, (*self._newest().sizes, len(self))))

    def leaky(self, slope: ArrayLike) -> "Affine":
        """Return the leaky ReLU, as relu(a) − slope·relu(−a)."""
        both = joined([self, self.scaled(-1.0)]).activated("relu")
        return both[: len(self)] + both[len(self) :].scaled(np.negative(slope))

    def absolute(self) -> "Affine":
        """Return |self|."""
        return self.leaky(-1.0)

    def clipped(self, low: ArrayLike | None, high: ArrayLike | None) -> "Affine":
        """Return self held between the bounds, as low + relu(a − low) − relu(a − high)."""
        low, high = _bound(low), _bound(high)
        if low is None:
            return self if high is None else self.scaled(-1.0).clipped(-high, None).scaled(-1.0)
        if high is None:
            return self.scaled(shift=-low).activated("relu").scaled(shift=low)
        low = np.minimum(low, high)  # of crossed bounds the upper one wins, as in torch and ONNX
        both = joined([self.scaled(shift=-low), self.scaled(shift=-high)]).activated("relu")
        return both[: len(self)].scaled(shift=low) + both[len(self) :].scaled(-1.0)

    def network(self, inputs: Sequence[str], targets: Sequence[str]) -> Network:
        """Return the network whose output this is. What skips to the output is its read-out."""
        chain, values = [self._newest()], [self]
        while (source := chain[0].source) is not None:
            chain.insert(0, source._newest())
            values.insert(0, source)
        if any(len(value.terms) > 1 for value in values[:-1]) or not set(self.terms) <= set(chain):
            raise InputError(f"the network has a skip connection or parallel branches; {SUPPORTED}")
        skips = [self.terms.get(layer, np.zeros((len(self), layer.sizes[-1]))) for layer in chain]
        skips[-1] = np.zeros_like(skips[-1])
        return Network(
            [value.terms[layer] for value, layer in zip(values, chain, strict=True)],
            [value.offset for value in values],
            [layer.activation for layer in chain[1:]],
            inputs,
            targets,
            readout=np.hstack(skips) if len(self.terms) > 1 else None,
        )

    def _equals(self, other: "Affine") -> bool:
        """Return True if both are the same function of the same activation of the same source."""
        if len(self.terms) != 1 or len(other.terms) != 1:
            return False
        ((layer, matrix),), ((twin, twin_matrix),) = self.terms.items(), other.terms.items()
        if layer.source is None or twin.source is None or layer.activation != twin.activation:
            return False
        if layer.source.terms.keys() != twin.source.terms.keys():
            return False
        pairs = [(self.offset, other.offset), (matrix, twin_matrix)]
        pairs += [(layer.source.offset, twin.source.offset)]
        pairs += [(m, twin.source.terms[earlier]) for earlier, m in layer.source.terms.items()]
        return all(np.array_equal(*pair) for pair in pairs)

    def _newest(self) -> _Layer:
        if not self.terms:
            raise InputError("the network's output does not depend on its input")
        return max(self.terms, key=lambda layer: len(layer.sizes))


def joined(parts: Sequence[Affine]) -> Affine:
    """Return the vectors end to end."""
    check_size([sum(map(len, parts))])
    terms = {
        layer: np.vstack([p.terms.get(layer, np.zeros((len(p), layer.sizes[-1]))) for p in parts])
        for layer in {layer for part in parts for layer in part.terms}
    }
    return Affine(np.concatenate([part.offset for part in parts]), terms)


def recurrent(evidence: str) -> InputError:
    """Return the error for a network that has a memory, which `evidence` shows."""
    return InputError(
        f"the network is recurrent ({evidence}): its output depends on earlier inputs. "
        "ct_adapt takes only feed-forward networks"
    )


def _units(layer: _Layer) -> Affine:
    check_size(layer.sizes)
    return Affine(np.zeros(layer.sizes[-1]), {layer: np.eye(layer.sizes[-1])})


def _bound(bound: ArrayLike | None) -> Array | None:
    """Exporters write a missing bound as the largest float, which would swamp the signal."""
    return None if bound is None or np.abs(bound).min() > 1e15 else np.asarray(bound, dtype=float)
