"""Torch's operators, on constants and on `Signal`s, which are functions of the network's input.

Each takes the arguments of its namesake in TorchScript. A use that a network cannot compute
raises ValueError or TypeError.
"""

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ct_adapt.network.exchange.affine import Affine, joined
from ct_adapt.network.settings import check_size, check_stored

FLOAT, LONG = 6, 4  # torch's codes of number types
_FLOATS = (5, FLOAT, 7, 15)


@dataclass
class _Memory:
    writes: int = 0


@dataclass(eq=False)
class Signal:
    """A tensor of one sample: `value` holds its entries, row by row.

    Views of one tensor share a `memory`, which counts the changes made to it in place.
    """

    value: Affine
    shape: tuple[int, ...]
    memory: _Memory = field(default_factory=_Memory)
    writes_seen: int = 0

    @property
    def is_stale(self) -> bool:
        """Whether the tensor was changed through another view, so that `value` is out of date."""
        return self.writes_seen != self.memory.writes

    def overwrite(self, other: "Signal") -> None:
        """Take the result of an operator that works in place."""
        self.memory.writes += 1
        self.value, self.shape, self.writes_seen = other.value, other.shape, self.memory.writes

    def places(self) -> NDArray[np.intp]:
        """Return the place in `value` of each entry."""
        return np.arange(len(self.value)).reshape(self.shape)

    def view(self, places: NDArray[np.intp]) -> "Signal":
        """Return the entries at these places."""
        check_size([places.size])
        return Signal(self.value[places.ravel()], places.shape, self.memory, self.writes_seen)


def _numbers(value: Any) -> NDArray[Any]:
    if not isinstance(value, np.ndarray | np.number | int | float):
        raise TypeError("a constant is needed")
    return np.asarray(value, dtype=np.int64 if isinstance(value, int) else None)


def _shape(x: Any) -> tuple[int, ...]:
    return x.shape if isinstance(x, Signal) else _numbers(x).shape


def _entries(x: Signal, other: Any) -> Any:
    """Return the operand `other`, with an entry for each of x's."""
    shape = np.broadcast_shapes(x.shape, _shape(other))
    if math.prod(shape) != len(x.value):
        raise ValueError("the shapes differ")
    if isinstance(other, Signal):
        return other.value[np.broadcast_to(other.places(), shape).ravel()]
    return np.broadcast_to(_numbers(other), shape).ravel().astype(np.float64)


def _elementwise(on_signal: Callable[..., Affine | None] | None, on_constants: Any = None) -> Any:
    """Return an operator. `on_signal` takes an Affine and then vectors or Affines of its length."""

    def apply(x: Any, *others: Any) -> Any:
        given = [other for other in others if other is not None]
        shape = np.broadcast_shapes(*map(_shape, (x, *given)))
        if not isinstance(x, Signal):
            check_stored(math.prod(shape))
            result = on_constants(*(None if v is None else _numbers(v) for v in (x, *others)))
            is_tensor = any(isinstance(v, np.ndarray) for v in (x, *others))
            return np.asarray(result) if is_tensor else result.item()
        operands = [None if other is None else _entries(x, other) for other in others]
        value = None if on_signal is None else on_signal(x.value, *operands)
        if value is None:
            raise ValueError("it is not an activation")
        return Signal(value, shape)

    return apply


def _commuting(apply: Any) -> Any:
    return lambda a, b: apply(a, b) if isinstance(a, Signal) else apply(b, a)


_plus = _commuting(_elementwise(Affine.plus, np.add))
_times = _commuting(_elementwise(Affine.times, np.multiply))
_neg = _elementwise(lambda x: x.scaled(-1.0), np.negative)
_clip = _elementwise(Affine.clipped, np.clip)


def _add(a: Any, b: Any, alpha: float = 1) -> Any:
    return _plus(a, b if alpha == 1 else _times(b, alpha))


def _clamp(x: Any, min: Any = None, max: Any = None) -> Any:
    return _clip(x, *(None if bound is None else _numbers(bound) for bound in (min, max)))


def _extreme(side: str) -> Any:
    """Return `minimum` or `maximum`. With a whole number, `min` and `max` reduce that axis."""

    def apply(x: Any, bound: Any) -> Any:
        if not isinstance(bound, np.ndarray):
            raise TypeError("a tensor is needed")
        return _clamp(x, **{side: bound})

    return _commuting(apply)


def _activation(name: str) -> Any:
    return _elementwise(lambda x: x.activated(name))


def _elu(x: Signal, alpha: float = 1, scale: float = 1, input_scale: float = 1) -> Signal:
    if (alpha, scale, input_scale) != (1, 1, 1):
        raise ValueError("α is not 1")
    return Signal(x.value.activated("elu"), x.shape)


def _matmul(x: Any, matrix: Any) -> Any:
    matrix = _numbers(matrix)
    if matrix.ndim > 2 or _shape(x)[-1] != len(matrix):
        raise ValueError("the shapes differ")
    if not isinstance(x, Signal):
        check_stored(_numbers(x).size * math.prod(matrix.shape[1:]))
        return np.asarray(x @ matrix)
    weight = matrix.reshape(len(matrix), -1).T
    return Signal(x.value.linear(weight), x.shape[:-1] + matrix.shape[1:])


def _linear(x: Any, weight: Any, bias: Any = None) -> Any:
    product = _matmul(x, _numbers(weight).T)
    return product if bias is None else _plus(product, bias)


def _batch_norm(
    x: Signal, gain: Any, shift: Any, mean: Any, variance: Any, training: bool, *options: Any
) -> Signal:
    _, epsilon, _ = options
    if training or len(x.shape) != 2:
        raise ValueError("it uses the batch's statistics")
    result = _times(_add(x, mean, -1), (_numbers(variance) + _numbers(epsilon)) ** -0.5)
    return _plus(_times(result, 1 if gain is None else gain), 0 if shift is None else shift)


def _cat(parts: list[Any], dim: int = 0) -> Signal:
    check_size([len(parts)])
    check_size([sum(math.prod(_shape(part)) for part in parts)])
    values = [p.value if isinstance(p, Signal) else Affine(p.ravel(), {}) for p in parts]
    starts = np.cumsum([0, *map(len, values)])
    places = np.concatenate(
        [
            np.arange(start, stop).reshape(part.shape)
            for part, start, stop in zip(parts, starts, starts[1:], strict=False)
        ],
        dim,
    )
    return Signal(joined(values)[places.ravel()], places.shape)


def _rearranging(on_array: Callable[..., Any]) -> Any:
    """Return an operator that moves or picks entries as `on_array` does, into one array or more."""

    def apply(x: Any, *arguments: Any, **options: Any) -> Any:
        if not isinstance(x, Signal):
            return on_array(_numbers(x), *arguments, **options)
        places = on_array(x.places(), *arguments, **options)
        return list(map(x.view, places)) if isinstance(places, list) else x.view(places)

    return apply


def _slice(x: Any, dim: int = 0, start: Any = None, end: Any = None, step: int = 1) -> Any:
    if x.shape[dim] == 1 and end is not None and 1 < end < 2**62:
        raise ValueError("it slices the batch")  # so the module is written for a lone vector
    return x[(slice(None),) * (dim % x.ndim) + (slice(start, end, step),)]


def _take(x: Any, dim: int, index: Any) -> Any:
    check_stored(_numbers(index).size * x.size // max(x.shape[dim], 1))
    return np.asarray(np.take(x, index, dim))


def _index(x: Any, indices: list[Any]) -> Any:
    ((dim, index),) = [(dim, index) for dim, index in enumerate(indices) if index is not None]
    is_mask = _numbers(index).dtype in (np.bool_, np.uint8)
    return np.compress(index, x, dim) if is_mask else _take(x, dim, index)


def _split(x: Any, sizes: Any, dim: int = 0) -> Any:
    check_size([x.shape[dim]])
    if isinstance(sizes, int):
        return np.split(x, range(sizes, x.shape[dim], sizes), dim)
    if sum(sizes) != x.shape[dim] or min(sizes) < 1:
        raise ValueError("the sizes do not add up")
    return np.split(x, np.cumsum(sizes[:-1], dtype=int), dim)


def _flatten(x: Any, start_dim: int = 0, end_dim: int = -1) -> Any:
    return x.reshape(*x.shape[: start_dim % x.ndim], -1, *x.shape[end_dim % x.ndim + 1 :])


def _squeeze(x: Any, dim: int | None = None) -> Any:
    return x.squeeze(dim) if dim is None or x.shape[dim] == 1 else x


_same = _rearranging(lambda x, *_, **__: x)


def _number_type(x: Any) -> int:
    kind = "f" if isinstance(x, Signal) else _numbers(x).dtype.kind
    return {"f": FLOAT, "i": LONG}[kind]


def _to(x: Any, *arguments: Any, dtype: int | None = None, **_: Any) -> Any:
    for argument in arguments[:2]:
        if isinstance(argument, Signal | np.ndarray):
            dtype = _number_type(argument)
        elif type(argument) is int:
            dtype = argument
    if dtype is None or (isinstance(x, Signal) and dtype in _FLOATS):
        return _same(x)
    return _numbers(x).astype({**dict.fromkeys(_FLOATS, np.float64), LONG: np.int64}[dtype])


def _tensor(data: Any, dtype: int | None = None, **_: Any) -> Any:
    entries = [_numbers(v).item() for v in data] if isinstance(data, list) else _numbers(data)
    return _to(np.array(entries), dtype=dtype)


def _comparison(compare: Callable[[Any, Any], bool]) -> Any:
    return lambda a, b: compare(_scalar(a), _scalar(b))


def _scalar(value: Any) -> Any:
    return value if isinstance(value, str) else _numbers(value).item()


def _is(a: Any, b: Any) -> bool:
    if a is not None and b is not None:
        raise ValueError("it compares tensors")
    return a is b


OPERATORS: dict[str, Callable[..., Any]] = {
    # Arithmetic
    "add": _add,
    "sub": lambda a, b, alpha=1: _add(a, b, -alpha),
    "rsub": lambda a, b, alpha=1: _add(b, a, -alpha),
    "mul": _times,
    "div": _elementwise(Affine.over, np.divide),
    "neg": _neg,
    "sqrt": _elementwise(None, np.sqrt),
    "rsqrt": _elementwise(None, lambda x: x**-0.5),
    "reciprocal": _elementwise(None, lambda x: 1.0 / x),
    "exp": _elementwise(None, np.exp),
    "pow": _elementwise(None, np.float_power),
    "floordiv": _elementwise(None, np.floor_divide),
    # Layers
    "linear": _linear,
    **dict.fromkeys(["matmul", "mm", "mv", "dot"], _matmul),
    "addmm": lambda b, x, w, beta=1, alpha=1: _add(_times(b, beta), _matmul(x, w), alpha),
    "batch_norm": _batch_norm,
    **{name: _activation(name) for name in ("relu", "tanh", "sigmoid", "silu")},
    "elu": _elu,
    "leaky_relu": lambda x, slope=0.01: Signal(x.value.leaky(_scalar(slope)), x.shape),
    "abs": _elementwise(Affine.absolute, np.abs),
    "hardtanh": lambda x, low=-1, high=1: _clamp(x, low, high),
    "relu6": lambda x: _clamp(x, 0, 6),
    **dict.fromkeys(["clamp", "clip", "clamp_min"], _clamp),
    "clamp_max": lambda x, high: _clamp(x, None, high),
    **dict.fromkeys(["min", "minimum"], _extreme("max")),
    **dict.fromkeys(["max", "maximum"], _extreme("min")),
    # Moving entries
    **dict.fromkeys(["cat", "concat", "concatenate"], _cat),
    "slice": _rearranging(_slice),
    **dict.fromkeys(["select", "index_select"], _rearranging(_take)),
    "index": _rearranging(_index),
    **dict.fromkeys(["split", "split_with_sizes"], _rearranging(_split)),
    "chunk": _rearranging(lambda x, chunks, dim=0: _split(x, -(-x.shape[dim] // chunks), dim)),
    **dict.fromkeys(["view", "reshape"], _rearranging(lambda x, shape: x.reshape(shape))),
    "flatten": _rearranging(_flatten),
    "squeeze": _rearranging(_squeeze),
    "unsqueeze": _rearranging(np.expand_dims),
    **dict.fromkeys(["t", "numpy_T"], _rearranging(lambda x: x.T)),
    "transpose": _rearranging(np.swapaxes),
    **dict.fromkeys(["detach", "contiguous", "cpu", "dropout"], _same),
    "clone": lambda x, **_: Signal(x.value, x.shape) if isinstance(x, Signal) else _numbers(x),
    **dict.fromkeys(["to", "type_as"], _to),
    # Shapes and conditions
    "size": lambda x, dim=None: list(_shape(x)) if dim is None else _shape(x)[dim],
    "dim": lambda x: len(_shape(x)),
    "len": lambda x: len(x) if isinstance(x, list) else _shape(x)[0],
    **{name: _comparison(getattr(operator, name)) for name in ("eq", "ne", "lt", "le", "gt", "ge")},
    "__is__": _is,
    "__isnot__": lambda a, b: not _is(a, b),
    "__not__": lambda value: not _scalar(value),
    "bool": lambda value: bool(_scalar(value)),
    "int": lambda value: int(_scalar(value)),
    "float": lambda value: float(_scalar(value)),
    **dict.fromkeys(["tensor", "NumToTensor"], _tensor),
    "dtype": _number_type,
    "device": lambda _: "cpu",
}
