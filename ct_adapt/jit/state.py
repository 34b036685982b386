"""How a large state reaches the lean kernels that work on it.

A state is a named tuple of arrays, records and other such tuples. Python reads and writes it in
place. Passing it to a kernel would cost more than the kernel's own work, and so would a
`structref`, which counts a reference to each array on each call. So it is laid out once for the
kernels, and crosses as one address. Only this and `tiles.py` handle raw pointers.
"""

# mypy: disable-error-code="no-untyped-def"
# ruff: noqa: ANN001, ANN201, ANN202 (Numba's extension hooks)

import zlib
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

import numpy as np
from numba import extending, typeof, types
from numpy.typing import NDArray

from ct_adapt.jit import INNER, LEAN, jit

_intrinsic: Any = extending.intrinsic  # whose first argument is not the caller's

Record = Any  # mutable named numbers, made by `record`
Address = Any  # of a state; a kernel reads it with `state_at`


def aligned(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return a copy of a vector that starts on a cache line, so that no wide load spans two."""
    memory = np.empty(values.size + 8)
    start = -memory.ctypes.data % 64 // 8
    memory[start : start + values.size] = values
    return memory[start : start + values.size]


class _Record(np.record):  # type: ignore[misc]
    """NumPy unpickles a record as a scalar that ignores Python's writes, so this one is rebuilt."""

    def __reduce__(self) -> tuple[Any, ...]:
        names = self.dtype.names or ()
        return _record_of, (self.item(), [(name, self.dtype[name]) for name in names])


def _record_of(values: tuple[Any, ...], fields: list[tuple[str, Any]]) -> Record:
    return np.array([values], np.dtype((_Record, np.dtype(fields, align=True))))[0]


def record(**values: float) -> Record:
    """Return mutable numbers that both kernels and Python reach as attributes."""
    fields = [(name, type(value)) for name, value in values.items()]
    return _record_of(tuple(values.values()), fields)


def by_state_class(functions: Mapping[type, Any]) -> Callable[[Any, Any, Any], None]:
    """Return f(state, a, b) for lean kernels: the plain function listed for the state's class.

    The choice is made when the caller is compiled, and only the chosen function is compiled.
    """

    def chosen(state: Any, a: Any, b: Any) -> None:
        raise NotImplementedError("only a kernel can call this")

    options: Any = {**LEAN, **INNER, "forceinline": True}

    @extending.overload(chosen, jit_options=options, strict=False)
    def choose(state: Any, a: Any, b: Any) -> Any:
        return functions[state.instance_class]

    return chosen


class _AddressType(types.Type):
    def __init__(self, state: types.Type) -> None:
        self.state = state
        super().__init__(f"Address({state})")

    @property
    def key(self) -> types.Type:
        return self.state


extending.register_model(_AddressType)(extending.models.OpaqueModel)


@extending.unbox(_AddressType)
def _unbox_address(_, value, context):
    return extending.NativeValue(context.pyapi.long_as_voidptr(value))


@_intrinsic
def state_at(_, address):
    """Return the state that a `Handle` laid out. Only a lean kernel may call this."""

    def load(context, builder, signature, arguments):
        if context.enable_nrt:  # it would release arrays that it does not own
            raise TypeError("state_at needs a kernel with lean=True")
        pointer = context.get_value_type(address.state).as_pointer()
        return builder.load(builder.bitcast(arguments[0], pointer))

    return address.state(address), load


@_intrinsic
def _store(_, address, state):
    def store(context, builder, signature, arguments):
        builder.store(arguments[1], builder.bitcast(arguments[0], arguments[1].type.as_pointer()))
        return context.get_dummy_value()

    return types.none(address, state), store


@cache
def _lay_out_kernel(classes: str) -> Any:
    """Return the kernel that lays out states of these classes.

    Numba's cache holds the classes by name, and fails to load once one has moved. So each set of
    names gets a cache of its own.
    """

    def lay_out(address: Address, state: Any) -> None:
        _store(address, state)

    lay_out.__qualname__ = f"lay_out_{zlib.crc32(classes.encode())}"
    return jit(lean=True)(lay_out)


def _classes(state: Any) -> str:
    """Return the full names of the tuples' classes in a state."""
    return f"{type(state)}{''.join(map(_classes, state))}" if isinstance(state, tuple) else ""


def _words(state: Any) -> int:
    """Return at least the number of 8-byte words in which Numba describes `state`."""
    return sum(map(_words, state)) if isinstance(state, tuple) else 8 + 2 * np.ndim(state)


class Handle:
    """A state as the kernels see it, at `address`. It is valid for as long as this object lives."""

    def __init__(self, state: Any) -> None:
        self._state, self._memory = state, np.zeros(_words(state), np.int64)
        self._type = _AddressType(typeof(state))
        self.address = self._memory.ctypes.data
        lay_out = _lay_out_kernel(_classes(state)).compile((self._type, self._type.state))
        lay_out(self.address, state)

    def bind(self, function: Any, *example: Any) -> Callable[..., Any]:
        """Compile or load a lean kernel that takes `address` and arguments like these.

        What is returned skips Numba's dispatch, so it checks no types.
        """
        return function.compile((self._type, *map(typeof, example)))
