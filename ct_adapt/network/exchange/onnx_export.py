"""A model as an ONNX graph of one sample's step, with its features, in single precision.

x (batch, inputs)                 the raw signals
memory (batch, rows, inputs)      if it has features or delays: zeros, and then `next_memory`
dt (batch, 1)                     if it has features: seconds since the sample before
→ y (batch, targets), and next_memory
"""

import json
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ct_adapt.errors import InputError
from ct_adapt.network import features as filters
from ct_adapt.network.extras import require
from ct_adapt.network.features import Features
from ct_adapt.network.model import Network
from ct_adapt.network.rollout import output_matrix
from ct_adapt.samples.wrap import TURN

_OPSET, _IR_VERSION = 13, 7  # old enough for TensorRT and OpenCV
_ACTIVATIONS = {"relu": "Relu", "tanh": "Tanh", "elu": "Elu", "softsign": "Softsign"}

Value = Any  # the name of a tensor in the graph, or a constant


class _Graph:
    """Calling it adds a node, and returns the name of its result."""

    def __init__(self) -> None:
        self.onnx = require("onnx")
        self.nodes: list[Any] = []
        self.constants: list[Any] = []

    def __call__(self, operator: str, *inputs: Value, output: str = "", **attributes: Any) -> str:
        names = [part if isinstance(part, str) else self.constant(part) for part in inputs]
        output = output or f"{operator}_{len(self.nodes)}"
        self.nodes.append(self.onnx.helper.make_node(operator, names, [output], **attributes))
        return output

    def constant(self, value: ArrayLike, kind: type = np.float32) -> str:
        name = f"constant_{len(self.constants)}"
        if np.abs(value).max() > np.finfo(np.float32).max:
            raise InputError("the model holds numbers that are too large for single precision")
        self.constants.append(self.onnx.numpy_helper.from_array(np.array(value, kind), name))
        return name

    def indices(self, value: ArrayLike) -> str:
        return self.constant(value, np.int64)

    def tensor(self, name: str, *shape: int) -> Any:
        float32 = self.onnx.TensorProto.FLOAT
        return self.onnx.helper.make_tensor_value_info(name, float32, ["batch", *shape])


def to_onnx(network: Network) -> Any:
    """Return the `onnx.ModelProto` that computes what a frozen `Predictor` would."""
    network.refuse_physics("ONNX export")
    graph, features = _Graph(), network.features
    inputs, outputs = [graph.tensor("x", features.size)], [graph.tensor("y", network.sizes[-1])]
    units = ["x"]
    if features.has_memory:
        units[0], rows = _features(graph, features)
        inputs.append(graph.tensor("memory", rows, features.size))
        outputs.append(graph.tensor("next_memory", rows, features.size))
    if features.width > features.size:
        inputs.append(graph.tensor("dt", 1))

    weights, biases = network.weights, network.biases
    for weight, bias, activation in zip(weights, biases, network.activations, strict=False):
        total = graph("Gemm", units[-1], weight, bias, transB=1)
        if activation == "silu":
            units.append(graph("Mul", total, graph("Sigmoid", total)))
        else:
            units.append(graph(_ACTIVATIONS[activation], total))
    last, weight = units[-1], weights[-1]
    if network.readout is not None:
        weight = output_matrix(weight, biases[-1], network.readout, sum(network.sizes[:-1]))[:, :-1]
        last = graph("Concat", *units, axis=1)
    graph("Gemm", last, weight, biases[-1], transB=1, output="y")

    helper = graph.onnx.helper
    model = helper.make_model(
        helper.make_graph(graph.nodes, "ct_adapt", inputs, outputs, graph.constants),
        opset_imports=[helper.make_opsetid("", _OPSET)],
        ir_version=_IR_VERSION,
        producer_name="ct_adapt",
    )
    facts = ("inputs", "targets", "sample_period", "is_forward")
    helper.set_model_props(model, {name: json.dumps(getattr(network, name)) for name in facts})
    return model


def _features(graph: _Graph, features: Features) -> tuple[str, int]:
    """Add `feature_step`. Return the first layer's input, and the number of rows of memory.

    Row 0 is 1 once a sample has come. Then come the delay line, newest first, and the filters.
    """

    def recall() -> str:
        """Return the row of memory that the next entry of `kept` will replace."""
        return graph("Gather", "memory", graph.indices(len(kept)), axis=1)

    kept: list[str] = []
    has_past = graph("Greater", recall(), 0.0)
    kept.append(graph("Add", graph("Mul", "x", 0.0), 1.0))
    if features.width > features.size:
        has_past = graph("And", has_past, graph("GreaterOrEqual", "dt", 0.0))

    value = earlier = "x"
    for delay in range(1, max(features.delays, default=0) + 1):
        later, earlier = earlier, graph("Where", has_past, recall(), "x")
        kept.append(later)
        if delay in features.delays:
            is_due = graph.constant(np.equal(features.delays, delay), np.bool_)
            value = graph("Where", is_due, earlier, value)

    parts = [value]
    if features.width > features.size:
        previous = recall()
        kept.append(value)
        rate = recall()
        kept.append("")
        step, roughness = _unwrapped_step(graph, previous, value, rate, recall())
        limits = features.jump_limits or np.finfo(np.float32).max
        goes_on = graph("And", has_past, graph("Less", graph("Abs", step), limits))
        kept[-1] = graph("Where", goes_on, step, 0.0)
        kept.append(graph("Where", goes_on, roughness, filters.FIRST_ROUGHNESS))
        for time in features.smoothing:
            decay = graph("Exp", graph("Div", "dt", -time))
            lag = graph("Mul", graph("Sub", recall(), step), decay)
            kept.append(graph("Where", goes_on, lag, 0.0))
            parts.append(graph("Add", value, kept[-1]))
        if span := features.difference:
            share = graph("Relu", graph("Sub", 1.0, graph("Div", "dt", span)))
            new = graph("Mul", step, graph("Div", span, graph("Max", "dt", span)))
            total = graph("Add", graph("Mul", share, recall()), new)
            kept.append(graph("Where", goes_on, total, 0.0))
            parts.append(kept[-1])
    rows = [graph("Unsqueeze", row, graph.indices([1])) for row in kept]
    graph("Concat", *rows, axis=1, output="next_memory")
    return graph("Concat", *parts, axis=1), len(kept)


def _unwrapped_step(
    graph: _Graph, previous: str, value: str, rate: str, roughness: str
) -> tuple[str, str]:
    """Add `features._unwrapped_step` and `detect_wrap`. Return the step, and the new roughness."""
    step = graph("Sub", value, previous)
    surprise = graph("Sub", step, rate)
    tolerance = graph("Add", graph("Mul", roughness, filters.WRAP_WIDTH), graph("Abs", rate))
    slack = graph("Add", graph("Min", tolerance, filters.WIDEST_WRAP), 0.01)

    def is_near(signal: str, centre: float, distance: float) -> str:
        return graph(
            "LessOrEqual", graph("Abs", graph("Sub", signal, centre)), graph("Add", slack, distance)
        )

    signed, unsigned = (
        graph("And", is_near(previous, centre, TURN / 2), is_near(value, centre, TURN / 2))
        for centre in (0.0, TURN / 2)
    )
    is_wrap = graph(
        "And", is_near(graph("Abs", surprise), TURN, 0.0), graph("Or", signed, unsigned)
    )
    is_wrap = graph("And", is_wrap, graph("Less", roughness, filters.ROUGHEST_ANGLE))
    step = graph(
        "Sub", step, graph("Where", is_wrap, graph("Mul", graph("Sign", surprise), TURN), 0.0)
    )
    change = graph("Min", graph("Abs", graph("Sub", step, rate)), filters.LARGEST_CHANGE)
    blended = graph("Mul", graph("Sub", change, roughness), filters.ROUGHNESS_BLEND)
    return step, graph("Add", roughness, blended)
