"""A cheap and certain bound on a wide matrix's spectral norm, for use on every sample."""

import math

from ct_adapt.adaptation.compiled import kernel
from ct_adapt.arrays import Array

_BISECTIONS = 5


@kernel
def norm_above_cap(matrix: Array, cap: float, ceiling: float, work: Array) -> float:
    """Return `cap` if ‖matrix‖₂ ≤ cap, and otherwise a close upper bound on it.

    `ceiling` is a bound known already, and `work` is scratch of shape (2, rows, rows).
    """
    gram, trace = work[0], 0.0
    for i in range(len(matrix)):
        for j in range(i + 1):
            total = 0.0
            for k in range(matrix.shape[1]):
                total += matrix[i, k] * matrix[j, k]
            gram[i, j] = total
        trace += gram[i, i]
    if len(matrix) == 1:
        return max(cap, math.sqrt(trace))
    if _is_below(gram, cap, work[1]):
        return cap
    low, high = cap, min(ceiling, math.sqrt(trace))
    for _ in range(_BISECTIONS):
        middle = 0.5 * (low + high)
        low, high = (low, middle) if _is_below(gram, middle, work[1]) else (middle, high)
    return max(cap, high)


@kernel
def _is_below(gram: Array, bound: float, factor: Array) -> bool:
    """‖M‖₂ < bound exactly when bound²·I − M·Mᵀ has a Cholesky factor."""
    for i in range(len(gram)):
        for j in range(i + 1):
            value = (bound * bound if i == j else 0.0) - gram[i, j]
            for k in range(j):
                value -= factor[i, k] * factor[j, k]
            if i > j:
                factor[i, j] = value * factor[j, j]
            elif value > 0.0:
                factor[i, i] = 1.0 / math.sqrt(value)  # the diagonal is kept inverted
            else:
                return False
    return True
