"""The algebra through which every import goes.

A value inside a network is an affine function of the input and of the hidden layers so far.
Normalisation and linear layers only change that function, so they fold into the weights. An
activation starts a new layer. Those that a `Network` lacks are rewritten exactly in ones it has.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from ct_adapt.arrays import Array
from ct_adapt.errors import InputError
from ct_adapt.network.model import Network
from ct_adapt.network.settings import check_size

SUPPORTED = (
    "ct_adapt takes a chain of linear layers, with ReLU, tanh, ELU (α = 1), leaky ReLU, sigmoid, "
    "clipping and fixed normalisation"
)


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

    def __getitem__(self, part: slice) -> "Affine":
        return Affine(self.offset[part], {layer: m[part] for layer, m in self.terms.items()})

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

    def clipped(self, low: ArrayLike | None, high: ArrayLike | None) -> "Affine":
        """Return self held between the bounds, as low + relu(a − low) − relu(a − high)."""
        low, high = _bound(low), _bound(high)
        if low is None:
            return self if high is None else self.scaled(-1.0).clipped(-high, None).scaled(-1.0)
        if high is None:
            return self.scaled(shift=-low).activated("relu").scaled(shift=low)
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


def _units(layer: _Layer) -> Affine:
    check_size(layer.sizes)
    return Affine(np.zeros(layer.sizes[-1]), {layer: np.eye(layer.sizes[-1])})


def _bound(bound: ArrayLike | None) -> Array | None:
    """Exporters write a missing bound as the largest float, which would swamp the signal."""
    return None if bound is None or np.abs(bound).min() > 1e15 else np.asarray(bound, dtype=float)
