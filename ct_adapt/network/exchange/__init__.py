"""Networks from torch and ONNX, and back to torch. Each library is imported on first use."""

from ct_adapt.network.exchange.checkpoint import from_state_dict, read_checkpoint
from ct_adapt.network.exchange.onnx_graph import from_onnx
from ct_adapt.network.exchange.probing import from_torch
from ct_adapt.network.exchange.torch_module import to_torch

__all__ = ["from_onnx", "from_state_dict", "from_torch", "read_checkpoint", "to_torch"]
