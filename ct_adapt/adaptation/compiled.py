"""How the laws' state reaches their Numba kernels.

A state is a named tuple of arrays, records and other such tuples. Python reads and writes it in
place. Passing it to a kernel would cost more than the kernel's own work, so it is laid out once
for the kernels, and crosses as one address.
"""

# mypy: disable-error-code="no-untyped-def"
# ruff: noqa: ANN001, ANN201, ANN202 (Numba's extension hooks)

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import extending, njit, typeof, types

from ct_adapt.arrays import Array
from ct_adapt.estimation.caching import cached

_intrinsic: Any = extending.intrinsic  # whose first argument is not the caller's

Record = Any  # mutable named numbers, made by `record`
Address = Any  # of a state; a kernel reads it with `state_at`

# Sums may be reordered and fused, but NaN keeps its meaning. No kernel allocates, so none needs to
# count references to its arrays (_nrt), which would take longer than its arithmetic.
OPTIONS: Any = {
    "fastmath": {"reassoc", "contract"},
    "error_model": "numpy",
    "_nrt": False,
    "no_cfunc_wrapper": True,
    "no_cpython_wrapper": True,
    "forceinline": True,
}
kernel = njit(**OPTIONS)


def entry(**options: bool) -> Callable[[Any], Any]:
    """Compile a function that Python calls, and cache it with every kernel that it calls."""
    callees = ("network/kernels.py", "network/features.py", "estimation/angles.py")
    outer = {**OPTIONS, "no_cpython_wrapper": False, "forceinline": False, **options}
    return cached("adaptation/*.py", *callees, **outer)


def aligned(values: Array) -> Array:
    """Return a copy of a vector that starts on a cache line, so that no wide load spans two."""
    memory = np.empty(values.size + 8)
    start = -memory.ctypes.data % 64 // 8
    memory[start : start + values.size] = values
    return memory[start : start + values.size]


def record(**values: float) -> Record:
    """Return mutable numbers that both kernels and Python reach as attributes."""
    fields = [(name, type(value)) for name, value in values.items()]
    return np.rec.array([tuple(values.values())], dtype=np.dtype(fields, align=True))[0]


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
    """Return the state that a `Handle` laid out."""

    def load(context, builder, signature, arguments):
        pointer = context.get_value_type(address.state).as_pointer()
        return builder.load(builder.bitcast(arguments[0], pointer))

    return address.state(address), load


@_intrinsic
def _store(_, address, state):
    def store(context, builder, signature, arguments):
        builder.store(arguments[1], builder.bitcast(arguments[0], arguments[1].type.as_pointer()))
        return context.get_dummy_value()

    return types.none(address, state), store


@entry()
def _lay_out(address: Address, state: Any) -> None:
    _store(address, state)


def _words(state: Any) -> int:
    """Return at least the number of 8-byte words in which Numba describes `state`."""
    return sum(map(_words, state)) if isinstance(state, tuple) else 8 + 2 * np.ndim(state)


class Handle:
    """A state as the kernels see it, at `address`. It is valid for as long as this object lives."""

    def __init__(self, state: Any) -> None:
        self._state, self._memory = state, np.zeros(_words(state), np.int64)
        self._type = _AddressType(typeof(state))
        self.address = self._memory.ctypes.data
        _lay_out.compile((self._type, self._type.state))(self.address, state)

    def bind(self, function: Any, *example: Any) -> Callable[..., Any]:
        """Compile or load an entry that takes `address` and arguments like these.

        What is returned skips Numba's dispatch, so it checks no types.
        """
        return function.compile((self._type, *map(typeof, example)))
