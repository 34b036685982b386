"""The array type of the package, and the check on arrays that users pass in."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ct_adapt.errors import InputError

Array = NDArray[np.float64]


def finite_array(name: str, value: ArrayLike, shape: tuple[int | None, ...]) -> Array:
    """Return a finite float64 copy of `value` with this shape; None stands for any length."""
    try:
        array = np.array(value, dtype=np.float64, order="C")
    except (TypeError, ValueError, OverflowError):
        raise InputError(f"{name} must hold only numbers, in rows of equal length") from None
    if array.ndim != len(shape) or any(
        wanted not in (None, found) for wanted, found in zip(shape, array.shape, strict=True)
    ):
        expected = str(shape).replace("None", "any")
        raise InputError(f"{name} has shape {array.shape}; expected {expected}")
    if not np.isfinite(array).all():
        raise InputError(f"{name} holds a NaN or an infinity")
    return array
