"""`ct-adapt export`: write a model as ONNX, or back to torch."""

import argparse
import io
from pathlib import Path
from typing import TYPE_CHECKING

from ct_adapt.cli.options import print_notes
from ct_adapt.errors import InputError
from ct_adapt.storage import atomic_path, refuse_overwrite

if TYPE_CHECKING:
    from ct_adapt.network.model import Network

_FORMATS = ".onnx (with its features), .pt or .pth (a state dict) or .pt2 (a torch.export program)"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments."""
    parser.add_argument("model", type=Path, metavar="MODEL.npz")
    parser.add_argument(
        "--out", type=Path, required=True, metavar="FILE", help=f"a file that ends in {_FORMATS}"
    )


def run(arguments: argparse.Namespace) -> None:
    """Write the file, and say what loads it."""
    from ct_adapt.network.model import Network

    out, suffix = arguments.out, arguments.out.suffix.lower()
    refuse_overwrite([out], [arguments.model])
    if suffix not in (".onnx", ".pt", ".pth", ".pt2"):
        raise InputError(f"{out} must end in {_FORMATS}")
    network = Network.load(arguments.model)
    content, advice = _onnx(network) if suffix == ".onnx" else _torch(network, suffix == ".pt2")
    with atomic_path(out) as scratch:
        scratch.write_bytes(content)
    print(f"Wrote {out}. {advice}")
    if any(name.startswith("tracking_") for name in network.adaptation):
        print_notes(["what a controller's learner adds is not in the layers, so it is left out"])


def _onnx(network: "Network") -> tuple[bytes, str]:
    from ct_adapt.network.exchange import to_onnx

    model = to_onnx(network)
    meanings = {
        "x": ", ".join(network.inputs),
        "memory": "zeros at first, and then the last next_memory",
        "dt": "seconds since the sample before",
        "y": ", ".join(network.targets) + (", one sample later" if network.is_forward else ""),
        "next_memory": "for the next sample",
    }
    lines = ["It runs one sample of each stream in a batch, in float32."]
    for side, tensors in (("input", model.graph.input), ("output", model.graph.output)):
        for tensor in tensors:
            sizes = (axis.dim_param or axis.dim_value for axis in tensor.type.tensor_type.shape.dim)
            shape = ", ".join(map(str, sizes))
            lines.append(f"  {side} {tensor.name} ({shape}): {meanings[tensor.name]}")
    return model.SerializeToString(), "\n".join(lines)


def _torch(network: "Network", is_program: bool) -> tuple[bytes, str]:
    from ct_adapt.network.exchange import to_torch
    from ct_adapt.network.extras import require

    torch, module = require("torch"), to_torch(network)
    content = io.BytesIO()  # torch would report a full disk as a RuntimeError
    if is_program:
        example, batch = torch.zeros(2, network.sizes[0]), {0: torch.export.Dim("batch")}
        torch.export.save(torch.export.export(module, (example,), dynamic_shapes=(batch,)), content)
        advice = "torch.export.load(path).module() runs it."
    else:
        torch.save(module.state_dict(), content)
        advice = f"It is the state dict of\n{module}"
    if network.features.has_memory:
        advice += (
            f"\nIt takes {network.features.width} values: the {network.features.size} signals "
            "after any delays, then any smoothed copies and differences. "
            "Network.load(model).features computes them, and an .onnx file includes them."
        )
    return content.getvalue(), advice
