"""Small positive definite matrices, for kernels that allocate nothing."""

import math

from ct_adapt.arrays import Array
from ct_adapt.jit import inner


@inner(lean=True, forceinline=False)
def factor(matrix: Array) -> bool:
    """Overwrite the lower triangle with L, for L·Lᵀ = matrix. Return False if there is none."""
    for i in range(len(matrix)):
        for j in range(i + 1):
            rest = matrix[i, j]
            for k in range(j):
                rest -= matrix[i, k] * matrix[j, k]
            if i == j and not rest > 0.0:
                return False
            matrix[i, j] = math.sqrt(rest) if i == j else rest / matrix[j, j]
    return True


@inner(lean=True, forceinline=False)
def whiten(root: Array, rows: Array) -> None:
    """Overwrite `rows` (n, m) with L⁻¹·rows."""
    for i in range(len(root)):
        row, share = rows[i], 1.0 / root[i, i]
        for k in range(i):
            earlier, times = rows[k], root[i, k]
            for j in range(row.size):
                row[j] -= times * earlier[j]
        for j in range(row.size):
            row[j] *= share


@inner(lean=True, forceinline=False)
def invert(root: Array, work: Array, inverse: Array) -> None:
    """Write (L·Lᵀ)⁻¹. All three are (n, n)."""
    for i in range(len(root)):
        for j in range(len(root)):
            work[i, j] = i == j
    whiten(root, work)
    for i in range(len(root)):
        for j in range(i + 1):
            total = 0.0
            for k in range(i, len(root)):
                total += work[k, i] * work[k, j]
            inverse[i, j] = inverse[j, i] = total
