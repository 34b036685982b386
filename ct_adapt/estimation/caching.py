"""A Numba cache that notices edits to the kernels that a function calls from other files."""

import hashlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from numba import njit

_PACKAGE = Path(__file__).parents[1]


def cached(*sources: str, **options: Any) -> Callable[[Any], Any]:
    """Compile a function that Python calls. `sources` are patterns of its callees' files.

    Numba looks only at the function's own file, so the cache is named after all of them.
    """

    def compiled(function: Any) -> Any:
        function.__qualname__ += f"_{_digest(sources)}"
        return njit(cache=True, **options)(function)

    return compiled


@cache
def _digest(sources: tuple[str, ...]) -> str:
    paths = sorted(path for pattern in sources for path in _PACKAGE.glob(pattern))
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).hexdigest()[:8]


def inner(**options: Any) -> Any:
    """Compile a kernel that only other kernels call, and that is cached as part of them."""
    options |= {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return njit(**options)
