"""`ct-adapt export`: write a model back to torch."""

import argparse
import io
from pathlib import Path

from ct_adapt.errors import InputError
from ct_adapt.storage import atomic_path, refuse_overwrite


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments."""
    parser.add_argument("model", type=Path, metavar="MODEL.npz")
    parser.add_argument(
        "--out",
        type=Path,
        required=True,
        metavar="FILE",
        help="a .pt or .pth file for a state dict, or a .pt2 file for a torch.export program",
    )


def run(arguments: argparse.Namespace) -> None:
    """Write the file, and say what loads it."""
    from ct_adapt.network.exchange import to_torch
    from ct_adapt.network.extras import require
    from ct_adapt.network.model import Network

    out, suffix = arguments.out, arguments.out.suffix.lower()
    refuse_overwrite([out], [arguments.model])
    if suffix not in (".pt", ".pth", ".pt2"):
        raise InputError(f"{out} must end in .pt or .pth (a state dict) or .pt2 (a program)")
    network = Network.load(arguments.model)
    torch, module = require("torch"), to_torch(network)
    content = io.BytesIO()  # torch would report a full disk as a RuntimeError
    if suffix == ".pt2":
        example, batch = torch.zeros(2, network.sizes[0]), {0: torch.export.Dim("batch")}
        torch.export.save(torch.export.export(module, (example,), dynamic_shapes=(batch,)), content)
        advice = "torch.export.load(path).module() runs it."
    else:
        torch.save(module.state_dict(), content)
        advice = f"It is the state dict of\n{module}"
    with atomic_path(out) as scratch:
        scratch.write_bytes(content.getvalue())
    print(f"Wrote {out}. {advice}")
    if network.features.width != network.features.size:
        print(
            f"It takes {network.features.width} values: the {network.features.size} signals, then "
            "their smoothed copies and differences. Network.load(model).features computes them."
        )
