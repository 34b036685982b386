"""The one way to compile a kernel with Numba.

Numba's cache looks only at a kernel's own file, so it goes stale when a callee or a constant in
another file changes. Here each cache is named after that file and all that it imports from the
package, directly or not.
"""

import hashlib
import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

_ROOT = Path(__file__).parents[1]
_IMPORT = re.compile(rb"^from (ct_adapt[\w.]*) import (\([^)]*|.*)", re.MULTILINE)
_Function = TypeVar("_Function", bound=Callable[..., Any])
_portable: list[Any] = []  # those that Numba has not been told of


def jit(**options: Any) -> Any:
    """Return a decorator for a kernel that Python calls. `options` are those of `numba.njit`."""

    def compiled(function: Any) -> Any:
        function.__qualname__ += f"_{_digest(Path(function.__code__.co_filename))}"
        return _numba().njit(cache=True, **options)(function)

    return compiled


def inner(**options: Any) -> Any:
    """Return a decorator for a kernel that only kernels call. It is cached as part of them."""
    options |= {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return _numba().njit(**options)


def portable(function: _Function) -> _Function:
    """Leave a function as plain Python, and let kernels call it too. This imports no Numba."""
    _portable.append(function)
    return function


def bind(kernel: Any, *example: Any) -> Callable[..., Any]:
    """Compile or load a kernel for arguments like these, and return it.

    What is returned skips Numba's dispatch, so it is quicker to call and checks no types.
    """
    return kernel.compile(tuple(map(_numba().typeof, example)))


def _numba() -> Any:
    """Import Numba, which is slow, and tell it of the portable functions so far."""
    import numba.extending

    while _portable:
        numba.extending.register_jitable(no_cfunc_wrapper=True)(_portable.pop())
    return numba


@cache
def _digest(file: Path) -> str:
    files = [file]
    for each in files:
        files += [imported for imported in _imports(each) if imported not in files]
    return hashlib.sha256(b"".join(each.read_bytes() for each in files)).hexdigest()[:8]


@cache
def _imports(file: Path) -> list[Path]:
    """Return the package's modules that a file imports at its top level."""
    modules = []
    for module, names in _IMPORT.findall(file.read_bytes()):
        modules += [module, *(module + b"." + name for name in re.findall(rb"\w+", names))]
    paths = (_ROOT / f"{module.decode().replace('.', '/')}.py" for module in modules)
    return [path for path in dict.fromkeys(paths) if path.is_file()]
