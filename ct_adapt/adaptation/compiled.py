"""How the laws' state reaches their Numba kernels.

A state is a named tuple of arrays, records and other such tuples. Python reads and writes it in
place. Passing it to a kernel would cost more than the kernel's own work, so it is wrapped once in
a handle, which crosses as one pointer.
"""

import hashlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numba import njit, typeof, types
from numba.experimental import structref

Record = Any  # mutable named numbers, made by `record`
Handle = Any  # a state, as `handle.state`

# Sums may be reordered and fused, but NaN keeps its meaning. No kernel allocates, so none needs to
# count references to its arrays (_nrt), which would take longer than its arithmetic.
kernel = njit(
    fastmath={"reassoc", "contract"},
    error_model="numpy",
    _nrt=False,
    no_cpython_wrapper=True,
    no_cfunc_wrapper=True,
)


def entry(function: Any) -> Any:
    """Compile a function that Python calls, and cache it with every kernel that it calls.

    Numba notices only edits to the function's own file, so the cache is named after all of them.
    """
    function.__qualname__ += f"_{_sources_digest()}"
    return njit(cache=True)(function)


@cache
def _sources_digest() -> str:
    package = Path(__file__).parents[1]
    callees = ("network/kernels.py", "network/features.py", "estimation/angles.py")
    paths = [*sorted(package.glob("adaptation/*.py")), *(package / name for name in callees)]
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).hexdigest()[:8]


def record(**values: float) -> Record:
    """Return mutable numbers that both kernels and Python reach as attributes."""
    fields = [(name, type(value)) for name, value in values.items()]
    return np.rec.array([tuple(values.values())], dtype=np.dtype(fields, align=True))[0]


@structref.register
class _HandleType(types.StructRef):
    pass


class _Handle(structref.StructRefProxy):
    pass


structref.define_proxy(_Handle, _HandleType, ["state"])


@entry
def make_handle(state: Any) -> Handle:
    """Wrap `state`, which the caller must keep alive."""
    return _Handle(state)


def bind(function: Any, *example: Any) -> Callable[..., Any]:
    """Compile or load an entry for arguments like these; what is returned skips type dispatch."""
    return function.compile(tuple(typeof(argument) for argument in example))
