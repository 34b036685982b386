"""Operations on contiguous arrays that allocate nothing, for the kernels."""

from ct_adapt.arrays import Array
from ct_adapt.jit import inner
from ct_adapt.samples.gate import TOO_LARGE


@inner(lean=True)
def copy(source: Array, result: Array) -> None:
    """Fill `result` from the start of `source`."""
    for i in range(result.size):
        result.flat[i] = source.flat[i]


@inner(lean=True)
def dot(a: Array, b: Array) -> float:
    """Return aᵀ·b, over the length of `a`."""
    total = 0.0
    for i in range(a.size):
        total += a[i] * b[i]
    return total


@inner(lean=True)
def add_scaled(result: Array, factor: float, vector: Array) -> None:
    """Add factor·vector to `result`."""
    for i in range(result.size):
        result[i] += factor * vector[i]


@inner(lean=True)
def are_numbers(values: Array) -> bool:
    """Return True if every value is finite and of a size that a signal can have."""
    for value in values:  # noqa: SIM110 (Numba has no generators)
        if not abs(value) < TOO_LARGE:
            return False
    return True
