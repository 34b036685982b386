"""Matrices and groups of settings, read as people write them in a problem file."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from ct_adapt.arrays import Array, finite_array
from ct_adapt.errors import InputError, unknown_name

LARGEST_ENTRY = 1e12  # far from overflow, also when squared twice


def known_keys(where: str, values: Any, names: Iterable[str]) -> dict[str, Any]:
    """Return the entries of a mapping under their proper names, whatever their letter case."""
    proper = {name.lower(): name for name in names}
    if not isinstance(values, Mapping):
        raise InputError(f"{where} must be a mapping of {', '.join(proper.values())}")
    found: dict[str, Any] = {}
    for key, value in values.items():
        name = proper.get(str(key).strip().lower())
        if name is None:
            raise unknown_name(f"{where} setting", key, proper.values())
        if name in found:
            raise InputError(f"{where} setting {name} is given twice")
        found[name] = value
    return found


def numbers(name: str, value: Any) -> Array:
    """Return a finite array of the shape that `value` has, a single number being a list of one."""
    if value is None:
        raise InputError(f"{name} is missing")
    try:
        dimensions = np.ndim(value)
    except ValueError:  # ragged: finite_array names the cause
        dimensions = 2
    if np.iscomplexobj(value if isinstance(value, np.ndarray) else 0):
        raise InputError(f"{name} must hold real numbers")
    array = np.atleast_1d(finite_array(name, value, (None,) * dimensions))
    if array.size == 0:
        raise InputError(f"{name} is empty")
    if max(array.max(), -array.min()) > LARGEST_ENTRY:
        raise InputError(f"{name} holds a number beyond the limit of ±{LARGEST_ENTRY:g}")
    array.setflags(write=False)
    return array


def matrix(name: str, value: Any, rows: int | None) -> Array:
    """Return a matrix of `rows` rows, or a square one for None. A flat list is read row by row."""
    array = numbers(name, value)
    height = rows or (math.isqrt(array.size) if array.ndim == 1 else len(array))
    shaped = array.reshape(height, -1) if array.ndim == 1 and array.size % height == 0 else array
    if shaped.ndim != 2 or len(shaped) != height or (rows is None and shaped.shape[1] != height):
        expected = f"{rows} rows, one for each state" if rows else "a square matrix"
        raise InputError(f"{name} has shape {array.shape}; expected {expected}")
    return shaped


def semidefinite(name: str, value: Any, size: int) -> Array:
    """Return a symmetric matrix ≥ 0 from its rows, its diagonal, or one number for the diagonal."""
    array = numbers(name, value)
    if array.shape in ((1,), (size,)):
        array = np.eye(size) * array
    elif array.shape not in ((size, size), (size * size,)):
        raise InputError(
            f"{name} has shape {array.shape}; expected ({size}, {size}) or a diagonal of {size}"
        )
    array = array.reshape(size, size)
    scale = np.abs(array).max()
    if np.abs(array - array.T).max() > 1e-6 * scale:
        raise InputError(f"{name} must be symmetric")
    array = (array + array.T) / 2
    least = np.linalg.eigvalsh(array)[0]
    if least < -1e-9 * scale:
        raise InputError(f"{name} must be positive semidefinite, but has eigenvalue {least:.3g}")
    array.setflags(write=False)
    return array


def sample(name: str, value: Any, size: int) -> list[float]:
    """Return one sample of a signal as `size` finite floats. Quick, for use on every sample."""
    if isinstance(value, np.ndarray) and value.dtype == np.float64 and value.shape == (size,):
        floats = value.tolist()
    else:
        values: Any = [value] if np.isscalar(value) else value
        floats = finite_array(name, values, (size,)).tolist()
    if not math.hypot(*floats) < 1e100:  # also true of a NaN
        raise InputError(f"{name} holds a NaN, an infinity or a number beyond 1e100")
    return floats
