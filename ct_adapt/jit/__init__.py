"""The one way to compile with Numba. Numba is imported only once a kernel is defined.

| Decorator | Called from | Compiled |
|---|---|---|
| `@jit()` | Python and kernels | Once, and cached on disk |
| `@inner()` | Kernels | As part of its callers |
| `@portable` | Python, where it stays plain Python, and kernels | As part of its callers |

With `lean=True` a kernel may not allocate, raises nothing on a division by zero, and may reorder
and fuse sums; NaN keeps its meaning. Other options are those of `numba.njit`.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from ct_adapt.jit.cache import digest, remove_stale_files

# `_nrt` is private to Numba. Without it, counting references to arrays takes longer than the
# arithmetic of a small kernel.
LEAN: dict[str, Any] = {"fastmath": {"reassoc", "contract"}, "error_model": "numpy", "_nrt": False}
INNER: dict[str, Any] = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}

_Function = TypeVar("_Function", bound=Callable[..., Any])
_portable: list[Any] = []  # those that Numba has not been told of


def jit(lean: bool = False, **options: Any) -> Any:
    """Return a decorator for a kernel that Python calls."""
    options = {**(LEAN if lean else {}), "no_cfunc_wrapper": True, **options}

    def compiled(function: Any) -> Any:
        source = Path(function.__code__.co_filename)
        function.__qualname__ += f"_{digest(source)}"  # Numba names the cache's files after it
        kernel = _numba().njit(cache=True, **options)(function)
        if kernel is not function:  # which it is under NUMBA_DISABLE_JIT
            remove_stale_files(Path(kernel.stats.cache_path), source)
        return kernel

    return compiled


def inner(lean: bool = False, **options: Any) -> Any:
    """Return a decorator for a kernel that only kernels call. A lean one is always inlined."""
    return _numba().njit(**{**(LEAN if lean else {}), "forceinline": lean, **INNER, **options})


def portable(function: _Function) -> _Function:
    """Leave a function as plain Python, and let kernels call it too."""
    _portable.append(function)
    return function


def bind(kernel: Any, *example: Any) -> Callable[..., Any]:
    """Compile or load a kernel for arguments like these, and return it.

    What is returned skips Numba's dispatch, so it is quicker to call and checks no types.
    """
    return kernel.compile(tuple(map(_numba().typeof, example)))


def _numba() -> Any:
    """Import Numba, and tell it of the portable functions so far."""
    import numba.extending

    while _portable:
        numba.extending.register_jitable(forceinline=True, **INNER)(_portable.pop())
    return numba
