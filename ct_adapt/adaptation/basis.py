"""The basis on which the laws learn: principal components of a network's signals.

A basis is an affine map: a matrix whose last column is the offset. Each law chooses the signals,
and how far it whitens their components.
"""

import math

import numpy as np

from ct_adapt.adaptation.vectors import dot
from ct_adapt.arrays import Array
from ct_adapt.jit import inner


def principal_components(
    rows: Array, count: int, scale: Array | float = 1.0, exact: bool = True
) -> tuple[Array, Array]:
    """Return the map (k, n + 1) to k ≤ `count` leading components, and their spreads (k,).

    rows: (samples, n). Each column is centred, and multiplied by `scale`.
    exact: if False, they are sought in a subspace of twice their number, which is quicker.
    """
    mean = rows.mean(axis=0)
    centred = (rows - mean) * scale / math.sqrt(len(rows))
    if exact:
        _, spreads, axes = np.linalg.svd(centred, full_matrices=False)
    else:
        subspace = np.linalg.qr(centred.T @ (centred @ centred[: 2 * count].T))[0]
        _, spreads, axes = np.linalg.svd(np.linalg.qr(centred @ subspace, mode="r"))
        axes = axes @ subspace.T
    axes = axes[:count]
    # The solver's signs are arbitrary, and two machines must agree on the features.
    matrix = axes * np.sign(axes @ np.cos(np.arange(len(mean))))[:, None] * scale
    return np.column_stack([matrix, -matrix @ mean]), spreads[:count]


@inner(lean=True)
def apply_basis(basis: Array, signals: Array, result: Array) -> None:
    """Fill the start of `result` with the map (k, n + 1) of the first n signals."""
    columns = basis.shape[1] - 1
    for i in range(len(basis)):
        result[i] = dot(signals[:columns], basis[i]) + basis[i, columns]
