"""ONNX files. Only the nodes on which the chosen output depends are read."""

import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ct_adapt.arrays import Array
from ct_adapt.errors import InputError, unknown_name
from ct_adapt.network.exchange.affine import (
    MAX_VALUES_COMPUTED,
    SUPPORTED,
    Affine,
    joined,
    recurrent,
)
from ct_adapt.network.extras import require
from ct_adapt.network.model import Network
from ct_adapt.network.settings import MAX_WIDTH, check_stored, network_file
from ct_adapt.storage import PathLike

MAX_NODES = 2000

Value = Affine | Array

# These leave a flat vector as it is, and their other inputs, which give shapes, are not needed.
_RESHAPING = {"Identity", "Dropout", "Cast", "Flatten", "Reshape", "Squeeze", "Unsqueeze", "Expand"}
_PICKING = {"Split", "Slice", "Gather"}
_RECURRENT = {"LSTM", "GRU", "RNN"}
_FLOATS = (1, 10, 11, 16)  # TensorProto's codes
_NUMBERS = {**dict.fromkeys(_FLOATS, "f8"), 6: "i8", 7: "i8"}
_ON_CONSTANTS: dict[str, Callable[..., Array]] = {
    "Add": np.add,
    "Sub": np.subtract,
    "Mul": np.multiply,
    "Div": np.divide,
    "Pow": np.power,
    "Sqrt": np.sqrt,
    "Neg": np.negative,
    "Reciprocal": np.reciprocal,
}


def from_onnx(
    path: PathLike, inputs: Sequence[str] = (), targets: Sequence[str] = (), *, output: str = ""
) -> Network:
    """Return the network that computes `output` of an ONNX file; by default, its first.

    Several inputs of the graph are put end to end, in its order.
    """
    onnx, path = require("onnx"), network_file(path)
    from google.protobuf.message import DecodeError

    try:
        graph = _Graph(onnx, onnx.load(path, format="protobuf", load_external_data=False), path)
        with np.errstate(all="ignore"):  # Network refuses what is not finite
            return graph.evaluate(output).network(inputs, targets)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except (
        *(DecodeError, onnx.checker.ValidationError, onnx.shape_inference.InferenceError),
        *(ValueError, LookupError, TypeError, AttributeError),  # nodes that do not fit together
    ) as error:
        cause = " ".join(str(error).split())[:200]
        raise InputError(f"{path} is damaged or is not an ONNX file: {cause}") from None


class _Graph:
    """The value of each of a graph's tensors: a constant, or a function of the input."""

    def __init__(self, onnx: Any, model: Any, path: Path) -> None:
        self._onnx, self._folder, self._graph = onnx, str(path.parent), model.graph
        if not self._graph.output:
            raise InputError("it holds no ONNX graph")
        if len(self._graph.node) > MAX_NODES:
            raise InputError(f"the graph is over the limit of {MAX_NODES:,} nodes")
        del model.functions[:]  # none is supported, and inference would expand them
        inferred = onnx.shape_inference.infer_shapes(model).graph
        self._shapes = {
            tensor.name: [axis.dim_value for axis in tensor.type.tensor_type.shape.dim]
            for tensor in (*inferred.input, *inferred.value_info, *inferred.output)
        }
        self._values: dict[str, Value | None] = {"": None}

    def evaluate(self, output: str) -> Affine:
        """Return the value of this output, or of the first."""
        graph = self._graph
        outputs = [tensor.name for tensor in graph.output]
        if output and output not in outputs:
            raise unknown_name("output", output, outputs)
        output = output or outputs[0]
        needed, nodes = {output}, list[Any]()
        for node in reversed(graph.node):
            if needed.intersection(node.output):
                nodes.insert(0, node)
                needed.update(_operands(node))
        _refuse_recurrent(nodes)
        _refuse_unknown(nodes)

        stored = [tensor for tensor in graph.initializer if tensor.name in needed]
        check_stored(sum(math.prod(tensor.dims) for tensor in stored))
        self._values |= {tensor.name: self._constant(tensor) for tensor in stored}
        self._set_inputs([t.name for t in graph.input if t.name in needed - set(self._values)])
        self._run(nodes)
        value = self._values[output]
        if not isinstance(value, Affine):
            raise InputError(f"the output {output!r} does not depend on the input")
        return value

    def _run(self, nodes: list[Any]) -> None:
        """Evaluate the nodes in order, and forget each value after its last use."""
        last_user = {name: node for node in nodes for name in _operands(node) if name}
        computed = 0
        for node in nodes:
            results = self._pick(node) if node.op_type in _PICKING else [self._apply(node)]
            self._values.update(zip(node.output, results, strict=False))
            for name in _operands(node):
                if last_user.get(name) is node:
                    self._values.pop(name, None)
            if node.op_type not in _RESHAPING:
                computed += sum(result.size for result in results)
            if computed > MAX_VALUES_COMPUTED:
                raise InputError("the graph is over the limit: it has too many wide nodes")

    def _set_inputs(self, names: list[str]) -> None:
        widths = [self._width(name) for name in names]
        if not all(widths):
            raise InputError(f"the size of the input {names[widths.index(0)]!r} is not stated")
        whole = Affine.input(sum(widths))
        for name, width in zip(names, widths, strict=True):
            self._values[name], whole = whole[:width], whole[width:]

    def _width(self, name: str) -> int:
        """Return a sample's size, or 0 if unknown. Of several axes, the first is the batch."""
        shape = self._shapes.get(name) or [0]
        return math.prod(shape[1:] or shape)

    def _constant(self, tensor: Any) -> Array:
        check_stored(math.prod(tensor.dims))
        return _widened(self._onnx.numpy_helper.to_array(tensor, self._folder))

    def _arguments(self, node: Any) -> tuple[list[Any], dict[str, Any]]:
        options = {a.name: self._onnx.helper.get_attribute_value(a) for a in node.attribute}
        return [self._values[operand] for operand in _operands(node)], options

    def _places(self, name: str, x: Affine) -> NDArray[np.intp]:
        """Return the places of a signal's entries, in its tensor's shape with a batch of one."""
        shape = self._shapes.get(name) or [1, len(x)]
        if len(shape) == 1 or (shape[0] == len(x) and max(shape[1:]) == 1):
            return np.arange(len(x)).reshape(-1, *shape[1:])
        return np.arange(len(x)).reshape(1, *(length or -1 for length in shape[1:]))

    def _pick(self, node: Any) -> list[Value]:
        """Return the outputs of a node that takes parts of a tensor."""
        (x, *others), options = self._arguments(node)
        if any(isinstance(other, Affine) for other in others):
            raise _unsupported(node)
        if not isinstance(x, Affine):
            return list(_parts(node, x, others, options))
        parts = _parts(node, self._places(node.input[0], x), others, options)
        for name, part in zip(node.output, parts, strict=True):
            # Where the tensor's rank is unknown, a cut along the wrong axis would take all of it.
            is_doubtful = part.size == len(x) and not self._shapes.get(node.input[0])
            if is_doubtful or part.size > MAX_WIDTH or part.size != max(part.shape, default=1):
                raise _unsupported(node)
            self._shapes[name] = list(part.shape) or [1]
        return [x[part.ravel()] for part in parts]

    def _apply(self, node: Any) -> Value:
        kind, name = node.op_type, node.output[0]
        operands, options = self._arguments(node)
        value: Value | None
        if kind == "Constant":
            (held,) = options.values()
            return self._constant(held) if "value" in options else _widened(np.array(held))
        if kind == "Shape":
            (x,) = operands
            shape = (self._places(node.input[0], x) if isinstance(x, Affine) else x).shape
            return np.array(shape[options.get("start") : options.get("end")])
        if kind == "Cast" and isinstance(operands[0], np.ndarray) and options["to"] in _NUMBERS:
            return operands[0].astype(_NUMBERS[options["to"]])
        if kind in _RESHAPING:
            value = operands[0] if options.get("to", 1) in _FLOATS else None
            if isinstance(value, np.ndarray) and np.squeeze(value).ndim > 1:  # a weight
                value = value.reshape(self._shapes[name]) if kind == "Reshape" else value
        elif any(isinstance(operand, Affine) for operand in operands):
            value = _on_signal(kind, operands, options)
        else:
            value = _on_constants(kind, operands, options)
        axes = self._shapes.get(name, [])[1:]
        if isinstance(value, Affine) and axes and all(axes):  # it must still be one flat vector
            value = value if max(axes) == math.prod(axes) == len(value) else None
        if value is None:
            raise _unsupported(node)
        return value


def _widened(array: NDArray[Any]) -> NDArray[Any]:
    return array.astype(np.int64 if array.dtype.kind in "iu" else np.float64)


def _unsupported(node: Any) -> InputError:
    return InputError(f"this use of {_label(node)} is not supported; {SUPPORTED}")


def _refuse_recurrent(nodes: list[Any]) -> None:
    """Exporters write a recurrent layer as one node, and a cell as its arithmetic."""
    for node in nodes:
        if node.op_type in _RECURRENT:
            raise recurrent(_label(node))
        for name in node.input:
            if "weight_hh" in name:
                raise recurrent(f"it holds the weight {name}")


def _refuse_unknown(nodes: list[Any]) -> None:
    """Name the kinds of node that are not supported."""
    unknown: dict[str, Any] = {}
    for node in nodes:
        if node.op_type not in _KNOWN or node.domain not in ("", "ai.onnx"):
            unknown.setdefault(node.op_type, node)
    if unknown:
        listed = ", ".join(map(_label, list(unknown.values())[:3]))
        raise InputError(f"not supported: {listed}; {SUPPORTED}")


def _operands(node: Any) -> list[str]:
    return list(node.input[:1] if node.op_type in _RESHAPING else node.input)


def _label(node: Any) -> str:
    return f"{node.op_type} (node {node.name or node.output[0]!r})"


def _parts(
    node: Any, x: NDArray[Any], operands: list[Any], options: dict[str, Any]
) -> list[NDArray[Any]]:
    """Return the outputs of Split, Gather or Slice. Older opsets give attributes, not inputs."""
    axis = options.get("axis", 0)
    if node.op_type == "Gather":
        check_stored(operands[0].size * x.size // max(x.shape[axis], 1))
        return [np.asarray(np.take(x, operands[0], axis))]
    if node.op_type == "Split":
        sizes = operands[0] if operands and operands[0] is not None else options.get("split")
        if sizes is None:
            sizes = [-(-x.shape[axis] // len(node.output))] * len(node.output)
        return np.split(x, np.cumsum(sizes[:-1], dtype=int), axis)
    given: list[Any] = operands or [options["starts"], options["ends"], options.get("axes")]
    starts, ends, *rest = given
    axes, steps = [*rest, None, None][:2]
    index = [slice(None)] * x.ndim
    for i, (start, end) in enumerate(zip(np.ravel(starts), np.ravel(ends), strict=True)):
        step = None if steps is None else np.ravel(steps)[i]
        index[i if axes is None else np.ravel(axes)[i]] = slice(start, end, step)
    return [x[tuple(index)]]


def _on_constants(kind: str, operands: list[Any], options: dict[str, Any]) -> Array | None:
    if kind == "Transpose":
        return np.transpose(operands[0], options.get("perm"))
    if kind == "MatMul":
        left, right = operands
        check_stored(left.size * right.size // max(left.shape[-1], 1) ** 2)
        return left @ right
    if kind not in _ON_CONSTANTS:
        return None
    check_stored(np.broadcast(*operands).size)
    result = np.asarray(_ON_CONSTANTS[kind](*operands))
    return result.astype(operands[0].dtype)  # a quotient of whole numbers is cut to a whole one


def _on_signal(kind: str, operands: list[Any], options: dict[str, Any]) -> Affine | None:
    """Return a node's output, or None if it is not one that a network can compute."""
    if kind == "Concat":
        parts = [o if isinstance(o, Affine) else Affine(o.ravel(), {}) for o in operands]
        return joined(parts)
    if kind in ("Add", "Mul") and not isinstance(operands[0], Affine):
        operands = operands[::-1]
    x, *others = operands
    if kind == "Sub":
        negated = others[0].scaled(-1.0) if isinstance(others[0], Affine) else -others[0]
        return _on_signal("Add", [x, negated], options)
    if kind in ("Add", "Mul", "Div") and isinstance(others[0], Affine):
        is_pair = isinstance(x, Affine) and len(x) == len(others[0])
        return _ELEMENTWISE[kind](x, others[0]) if is_pair else None
    if not isinstance(x, Affine) or any(isinstance(other, Affine) for other in others):
        return None
    if kind in ("Gemm", "MatMul"):
        weight = others[0] if options.get("transB") else others[0].T
        if options.get("transA") or weight.shape[1:] != (len(x),):
            return None
        bias = np.ravel(others[1]) if len(others) > 1 and others[1] is not None else 0.0
        return x.linear(weight).scaled(options.get("alpha", 1.0), options.get("beta", 1.0) * bias)
    vectors = [None if other is None else other.ravel() for other in others]
    if kind not in _ELEMENTWISE or any(
        v is not None and len(v) not in (1, len(x)) for v in vectors
    ):
        return None
    return _ELEMENTWISE[kind](x, *vectors, **options)


def _batch_norm(
    x: Affine, gain: Array, shift: Array, mean: Array, variance: Array, **options: Any
) -> Affine | None:
    if options.get("training_mode"):
        return None
    deviation = np.sqrt(variance + options.get("epsilon", 1e-5))
    return x.scaled(shift=-mean).scaled(gain / deviation, shift)


_ELEMENTWISE: dict[str, Callable[..., Affine | None]] = {
    "Add": Affine.plus,
    "Mul": Affine.times,
    "Div": Affine.over,
    "Abs": Affine.absolute,
    "Neg": lambda x: x.scaled(-1.0),
    "BatchNormalization": _batch_norm,
    "Relu": lambda x: x.activated("relu"),
    "Tanh": lambda x: x.activated("tanh"),
    "Sigmoid": lambda x: x.activated("sigmoid"),
    "Softsign": lambda x: x.activated("softsign"),
    "Swish": lambda x, alpha=1.0: x.scaled(alpha).activated("silu").over(np.array(alpha)),
    "Elu": lambda x, alpha=1.0: x.activated("elu") if alpha == 1.0 else None,
    "LeakyRelu": lambda x, alpha=0.01: x.leaky(alpha),
    "Clip": lambda x, min=None, max=None: x.clipped(min, max),
    "Max": lambda x, low: x.clipped(low, None),
    "Min": lambda x, high: x.clipped(None, high),
}
_KNOWN = {
    *_RESHAPING,
    *_PICKING,
    *_ON_CONSTANTS,
    *_ELEMENTWISE,
    "Constant",
    "Concat",
    "Gemm",
    "MatMul",
    "Shape",
    "Transpose",
}
