"""Operations on contiguous arrays that allocate nothing, for the kernels."""

from ct_adapt.adaptation.compiled import kernel
from ct_adapt.arrays import Array


@kernel
def copy(source: Array, result: Array) -> None:
    """Fill `result` from the start of `source`."""
    for i in range(result.size):
        result.flat[i] = source.flat[i]


@kernel
def dot(a: Array, b: Array) -> float:
    """Return aᵀ·b, over the length of `a`."""
    total = 0.0
    for i in range(a.size):
        total += a[i] * b[i]
    return total


@kernel
def add_scaled(result: Array, factor: float, vector: Array) -> None:
    """Add factor·vector to `result`."""
    for i in range(result.size):
        result[i] += factor * vector[i]
