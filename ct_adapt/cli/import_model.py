"""`ct-adapt import`: make a model of an ONNX file, a TorchScript file or a torch state dict."""

import argparse
from pathlib import Path

from ct_adapt.cli.options import add_signals, add_time, comma_list
from ct_adapt.cli.train import read_samples
from ct_adapt.errors import InputError
from ct_adapt.storage import refuse_overwrite


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments."""
    parser.add_argument(
        "network",
        type=Path,
        help="an .onnx file, a TorchScript file, or a torch state dict or checkpoint",
    )
    add_signals(parser, "--inputs", "the signal of each input, in order (default x0, x1, ...)")
    add_signals(parser, "--targets", "the signal of each output, in order (default y0, y1, ...)")
    parser.add_argument("--out", type=Path, required=True, metavar="MODEL.npz")
    parser.add_argument(
        "--recording",
        type=Path,
        action="append",
        default=[],
        help="data like the network's training data, from which its input range is taken",
    )
    add_time(parser)
    parser.add_argument(
        "--activation",
        type=comma_list,
        default=[],
        help="state dict: relu, tanh, elu, silu, softsign, sigmoid or none; one for all hidden "
        "layers, or one for each and optionally one for the output",
    )
    parser.add_argument(
        "--layers",
        type=comma_list,
        default=[],
        metavar="A,B",
        help="state dict: the layers to take, in order (default: a known policy's, or all)",
    )
    parser.add_argument(
        "--onnx-output", default="", metavar="NAME", help="the output to take (default: the first)"
    )


def run(arguments: argparse.Namespace) -> None:
    """Convert the network, and save it as a model."""
    from ct_adapt.network import exchange
    from ct_adapt.network.exchange.archive import is_torchscript

    path, names = arguments.network, (arguments.inputs, arguments.targets)
    refuse_overwrite([arguments.out], [path, *arguments.recording])
    is_onnx = path.suffix.lower() == ".onnx"
    is_script = not is_onnx and is_torchscript(path)
    if arguments.onnx_output and not is_onnx:
        raise InputError(f"--onnx-output is for .onnx files, and {path} is not one")
    if (is_onnx or is_script) and (arguments.activation or arguments.layers):
        raise InputError(f"--activation and --layers are for state dicts; {path} records both")
    if is_onnx:
        network = exchange.from_onnx(path, *names, output=arguments.onnx_output)
    elif is_script:
        network = exchange.from_torchscript(path, *names)
    else:
        state = exchange.read_checkpoint(path)
        network = exchange.from_state_dict(
            state, arguments.activation, *names, layers=arguments.layers
        )
    if arguments.recording:
        t, x, _ = read_samples(arguments.recording, network.inputs, (), arguments.time)
        network = network.with_samples(x, t)
    network.save(arguments.out)
    print(f"Wrote {arguments.out}: {network.describe()}")
    if not all(names):
        print("Its signals have default names. Give --inputs and --targets to use it on a robot.")
