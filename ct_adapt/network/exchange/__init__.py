"""Networks from torch and ONNX, and back to them. Each library is imported on first use."""

from ct_adapt.network.exchange.checkpoint import read_checkpoint
from ct_adapt.network.exchange.onnx_export import to_onnx
from ct_adapt.network.exchange.onnx_graph import from_onnx
from ct_adapt.network.exchange.probing import from_torch
from ct_adapt.network.exchange.state_dict import from_state_dict
from ct_adapt.network.exchange.torch_module import to_torch
from ct_adapt.network.exchange.torchscript import from_torchscript

__all__ = [
    "from_onnx",
    "from_state_dict",
    "from_torch",
    "from_torchscript",
    "read_checkpoint",
    "to_onnx",
    "to_torch",
]
