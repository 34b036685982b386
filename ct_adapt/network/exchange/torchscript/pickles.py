"""The pickles in a TorchScript archive, as plain values. Nothing that they name is imported."""

import math
import pickletools
from collections.abc import Mapping
from dataclasses import dataclass, field
from operator import index
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ct_adapt.errors import InputError
from ct_adapt.network.settings import check_stored

MAX_PICKLE_BYTES = 2**20  # tensors lie outside the pickle

_NUMBER_TYPES = {
    "torch DoubleStorage": "<f8",
    "torch FloatStorage": "<f4",
    "torch HalfStorage": "<f2",
    "torch BFloat16Storage": "<u2",  # the upper half of a float32
    "torch LongStorage": "<i8",
    "torch IntStorage": "<i4",
    "torch ShortStorage": "<i2",
    "torch CharStorage": "i1",
    "torch ByteStorage": "u1",
    "torch BoolStorage": "?",
}
_LITERALS = {"BININT", "BININT1", "BININT2", "LONG1", "BINFLOAT", "BINUNICODE"}
_SINGLETONS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False, "EMPTY_TUPLE": ()}


@dataclass(eq=False)
class Module:
    """An instance of the class whose qualified name is `kind`."""

    kind: str
    attributes: dict[str, Any] = field(default_factory=dict, repr=False)


class _Global(NamedTuple):
    name: str  # the module, a space, and the name in it


class Pickles:
    """Reads an archive's pickles. `modules` and `tensors` list all that were met."""

    def __init__(self, members: Mapping[str, bytes]) -> None:
        if members.get("byteorder", b"little") != b"little":
            raise InputError("it was saved on a big-endian machine")
        self._members = members
        self.modules: list[Module] = []
        self.tensors: list[NDArray[Any]] = []

    def read(self, name: str, *, shapes_only: bool = False) -> Any:
        """Return the value in `name`.pkl, whose tensors lie in the folder `name`.

        With `shapes_only`, each tensor's shape stands in its place.
        """
        content = self._members[f"{name}.pkl"]
        if len(content) > MAX_PICKLE_BYTES:
            raise InputError(f"{name}.pkl is over the limit of {MAX_PICKLE_BYTES >> 20} MiB")
        stack: list[Any] = []
        marks: list[int] = []
        memo: dict[Any, Any] = {}

        def pop_from(start: int) -> list[Any]:
            items = stack[start:]
            del stack[start:]
            return items

        for opcode, argument, _ in pickletools.genops(content):
            match opcode.name:
                case "PROTO" | "STOP":
                    pass
                case code if code in _LITERALS:
                    stack.append(argument)
                case code if code in _SINGLETONS:
                    stack.append(_SINGLETONS[code])
                case "EMPTY_LIST":
                    stack.append([])
                case "EMPTY_DICT":
                    stack.append({})
                case "MARK":
                    marks.append(len(stack))
                case "BINPUT" | "LONG_BINPUT":
                    memo[argument] = stack[-1]
                case "BINGET" | "LONG_BINGET":
                    stack.append(memo[argument])
                case "TUPLE":
                    stack.append(tuple(pop_from(marks.pop())))
                case "TUPLE1" | "TUPLE2" | "TUPLE3":
                    stack.append(tuple(pop_from(-int(opcode.name[-1]))))
                case "APPENDS":
                    items = pop_from(marks.pop())
                    stack[-1].extend(items)
                case "SETITEMS":
                    items = pop_from(marks.pop())
                    stack[-1].update(zip(map(as_key, items[::2]), items[1::2], strict=True))
                case "GLOBAL":
                    stack.append(_Global(str(argument)))
                case "NEWOBJ":
                    kind, _ = pop_from(-2)
                    self.modules.append(Module(kind.name.replace(" ", ".")))
                    stack.append(self.modules[-1])
                case "BUILD":
                    state = stack.pop()
                    if not isinstance(state, dict):
                        raise InputError(f"loading it would run code ({stack[-1].kind})")
                    stack[-1].attributes = state
                case "BINPERSID":
                    _, kind, key, _, _ = stack.pop()
                    stack.append(_storage(kind.name, self._members[f"{name}/{as_key(key)}"]))
                case "REDUCE":
                    stack.append(self._built(*pop_from(-2), shapes_only=shapes_only))
                case code:
                    raise ValueError(f"{name}.pkl holds the instruction {code}")
        (value,) = stack
        return value

    def _built(self, builder: _Global, arguments: tuple[Any, ...], *, shapes_only: bool) -> Any:
        if builder.name == "torch._utils _rebuild_tensor_v2":
            storage, offset, shape, strides = arguments[:4]
            if shapes_only:
                return tuple(map(index, shape))
            self.tensors.append(_tensor(storage, offset, shape, strides))
            return self.tensors[-1]
        if builder.name.startswith("torch.jit._pickle ") or builder.name == "torch device":
            return arguments[0]  # these only give a list, a dict or a name its type
        if builder.name == "collections OrderedDict":
            return {}
        raise InputError(f"loading it would run code ({builder.name.replace(' ', '.')})")


def as_key(value: Any) -> str | int | float:
    """Return a dict's key. A tuple is refused, since hashing a nested one can take for ever."""
    if not isinstance(value, str | int | float):
        raise TypeError(f"a {type(value).__name__} is used as a key")
    return value


def _storage(kind: str, content: bytes) -> NDArray[Any]:
    if kind not in _NUMBER_TYPES:
        raise InputError(f"it holds a {kind.split()[-1]}, which is not of real numbers")
    return np.frombuffer(content, _NUMBER_TYPES[kind])


def _tensor(
    storage: NDArray[Any], offset: int, shape: tuple[int, ...], strides: tuple[int, ...]
) -> NDArray[Any]:
    """Return a view of the storage."""
    if not isinstance(storage, np.ndarray) or not storage.flags.c_contiguous or len(shape) > 8:
        raise ValueError("a tensor is malformed")
    axes = [(index(length), index(stride)) for length, stride in zip(shape, strides, strict=True)]
    check_stored(count := math.prod(length for length, _ in axes))
    last = index(offset) + sum((length - 1) * stride for length, stride in axes)
    # NumPy's own check passes any view of an empty buffer.
    if min(offset, *shape, *strides, 0) < 0 or (count and last >= storage.size):
        raise ValueError("a tensor reaches outside its storage")
    steps = [stride * storage.itemsize for stride in strides]
    return np.ndarray(shape, storage.dtype, storage.data, offset * storage.itemsize, steps)


def widened(tensor: NDArray[Any]) -> NDArray[Any]:
    """Return a tensor of floats in float64, and any other as it is."""
    if tensor.dtype == np.uint16:
        tensor = np.asarray(tensor.astype(np.uint32) << np.uint32(16)).view(np.float32)
    return tensor.astype(np.float64, copy=False) if tensor.dtype.kind == "f" else tensor
