"""The features on which the law `ensemble` learns: two sets, of the same length.

    own:     [principal components of the input and all hidden units; of the outputs; 1; 1]
    smooth:  [principal components of cosines of the input;           of the outputs; 1; 1]

The first is linear in the network's units, so what is learned on it fits in a read-out. The second
has none of a ReLU network's kinks. Each group is whitened on typical inputs to a total variance of
one, so that the law needs no tuning for the signals' units.
"""

import math
from typing import NamedTuple

import numpy as np

from ct_adapt.adaptation.basis import apply_basis, principal_components
from ct_adapt.adaptation.laws.ensemble import constants
from ct_adapt.adaptation.vectors import dot
from ct_adapt.arrays import Array
from ct_adapt.jit import inner
from ct_adapt.network.model import Network

OWN, SMOOTH = range(2)
CONSTANTS = 2  # the bias, and the feature of the fading offset


class Basis(NamedTuple):
    """Affine maps, each with its offset in the last column."""

    own: Array  # from the units
    phases: Array  # from the input
    smooth: Array  # from the cosines


def new_basis(network: Network, typical: Array) -> Basis:
    """Return the features for a network whose first layer is given rows like `typical`."""
    random, (width, *hidden, targets) = np.random.default_rng(0), network.sizes
    size = (
        constants.SMALL_SET if width + sum(hidden) <= constants.FEW_UNITS else constants.LARGE_SET
    )
    # Under a shift the inputs leave the paths that they kept to in training, so spread them.
    first, second = typical[random.integers(len(typical), size=(2, constants.SPREAD_ROWS))]
    x = first + constants.SPREAD_SHARE * (second - typical.mean(axis=0))
    units = network.units(x)[:, :-targets]

    to_outputs = np.zeros((targets, units.shape[1]))
    to_outputs[:, -network.sizes[-2] :] = network.weights[-1]
    to_outputs += 0.0 if network.readout is None else network.readout
    outputs = units @ to_outputs.T
    count = min(targets, size // 4)
    of_outputs = _whitening(outputs, _inverse_spread(outputs), count, constants.OUTPUTS_FLOOR)
    count = size - len(of_outputs) - CONSTANTS

    layers = np.split(units, np.cumsum(network.sizes[:-2], dtype=int), axis=1)
    # The units of a layer share a scale: one that is seldom active is not to be magnified.
    scales = [np.full(h.shape[1], _inverse_layer_spread(h)) for h in layers[1:]]
    own = np.zeros((size, units.shape[1] + 1))
    scale = np.concatenate([_inverse_spread(x), *scales])
    own[:count] = _whitening(units, scale, count, constants.UNITS_FLOOR)
    own[count:-CONSTANTS] = np.column_stack([of_outputs[:, :-1] @ to_outputs, of_outputs[:, -1]])
    own[-CONSTANTS:, -1] = 1.0

    slopes = random.standard_normal((size, width)) * _inverse_spread(x)
    frequencies = np.linspace(0.5, 1.5, size) / constants.WAVELENGTH
    slopes *= (_inverse_spread(x @ slopes.T) * frequencies)[:, None]
    offsets = random.uniform(0.0, 2 * np.pi, size) - slopes @ x.mean(axis=0)
    smooth = _whitening(
        np.cos(x @ slopes.T + offsets), np.ones(size), count, constants.COSINES_FLOOR
    )
    return Basis(own, np.column_stack([slopes, offsets]), smooth)


def _inverse_layer_spread(rows: Array) -> float:
    spread = np.sqrt(rows.var(axis=0).mean())
    return 1.0 / spread if spread > 1e-10 * np.abs(rows).max() else 0.0


def _inverse_spread(rows: Array) -> Array:
    """Return 1 over each column's standard deviation, or 0 where that is only rounding."""
    spread = rows.std(axis=0)
    return 1.0 / np.where(spread > 1e-10 * np.abs(rows).max(axis=0), spread, np.inf)


def _whitening(rows: Array, scale: Array, count: int, floor: float) -> Array:
    """Return the map (count, columns + 1) to the scaled rows' leading principal components.

    Each is divided by √(λ + floor·λ₁), so those that hardly vary stay small.
    """
    components, spreads = principal_components(rows, count, scale, exact=False)
    whitening, variances = np.zeros((count, components.shape[1])), spreads**2
    if variances[0] > 1e-20:
        divisors = variances + floor * variances[0]
        divisors *= np.sum(variances / divisors)
        whitening[: len(components)] = components / np.sqrt(divisors)[:, None]
    return whitening


@inner(lean=True)
def find_features(basis: Basis, units: Array, cosines: Array, features: Array) -> None:
    """Fill `features` (2, size) from the network's units; `cosines` (size,) is scratch."""
    apply_basis(basis.own, units, features[OWN])
    apply_basis(basis.phases, units, cosines)
    for i in range(cosines.size):
        cosines[i] = math.cos(cosines[i])
        features[SMOOTH, i] = features[OWN, i]
    apply_basis(basis.smooth, cosines, features[SMOOTH])


@inner(lean=True)
def squared_length(features: Array) -> float:
    """Return that of the own features, less the constants. It is 1 to 2 on typical inputs."""
    return dot(features[OWN, :-CONSTANTS], features[OWN])


@inner(lean=True)
def scale_features(features: Array, factor: float) -> None:
    """Multiply both sets, but for their constants."""
    for kind in range(len(features)):
        for i in range(features.shape[1] - CONSTANTS):
            features[kind, i] *= factor
