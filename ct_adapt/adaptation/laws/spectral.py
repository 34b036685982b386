"""A cheap and certain bound on a wide matrix's spectral norm, for use on every sample."""

import math

from ct_adapt.adaptation.vectors import dot
from ct_adapt.arrays import Array
from ct_adapt.jit import inner

_BISECTIONS = 5
_SLACK = 0.75  # a bound this far under the cap spares the caller the next calls


@inner(lean=True)
def norm_bound(matrix: Array, cap: float, ceiling: float, work: Array) -> float:
    """Return an upper bound on ‖matrix‖₂, which is above `cap` only if the norm is, and then close.

    `ceiling` is a bound known already, and `work` is scratch of shape (2, rows, rows).
    """
    gram, trace = work[0], 0.0
    for i in range(len(matrix)):
        for j in range(i + 1):
            gram[i, j] = dot(matrix[i], matrix[j])
        trace += gram[i, i]
    if len(matrix) == 1:
        return math.sqrt(trace)
    for bound in (_SLACK * cap, cap):
        if _is_below(gram, bound, work[1]):
            return bound
    low, high = cap, min(ceiling, math.sqrt(trace))
    for _ in range(_BISECTIONS):
        middle = 0.5 * (low + high)
        low, high = (low, middle) if _is_below(gram, middle, work[1]) else (middle, high)
    return high


@inner(lean=True)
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
