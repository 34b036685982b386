"""From a TorchScript archive to a network: its parts, and the size of its input."""

import io
import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ct_adapt.errors import InputError
from ct_adapt.network.exchange.affine import Affine, recurrent
from ct_adapt.network.exchange.archive import unzipped
from ct_adapt.network.exchange.torchscript.operators import Signal
from ct_adapt.network.exchange.torchscript.pickles import Module, Pickles
from ct_adapt.network.exchange.torchscript.program import LimitError, Program
from ct_adapt.network.model import Network
from ct_adapt.network.settings import MAX_WIDTH, network_file
from ct_adapt.storage import PathLike

Shapes = list[tuple[int, ...]]  # of each input


def from_torchscript(
    path: PathLike, inputs: Sequence[str] = (), targets: Sequence[str] = ()
) -> Network:
    """Return the network in a file from `torch.jit.script` or `trace`, without running its code.

    The module is read in evaluation mode. Of several outputs, the first is taken.
    """
    path = network_file(path)
    try:
        return script_network(path, inputs, targets)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def script_network(
    file: Path | io.BytesIO, inputs: Sequence[str], targets: Sequence[str]
) -> Network:
    """Do `from_torchscript` on a file that may be in memory."""
    members = {name.partition("/")[2]: content for name, content in unzipped(file).items()}
    try:
        with np.errstate(all="ignore"):  # Network refuses what is not finite
            return _output(members, len(inputs)).network(inputs, targets)
    except InputError:
        raise
    except (
        *(SyntaxError, RecursionError, MemoryError),  # Python's parser
        *(ValueError, TypeError, LookupError, AttributeError, ArithmeticError),
    ) as error:
        cause = f"{type(error).__name__}: {str(error)[:200]}"
        raise InputError(f"it is damaged or is not TorchScript ({cause})") from None


def _output(members: dict[str, bytes], named: int) -> Affine:
    pickles = Pickles(members)
    module, program = pickles.read("data"), Program(members, pickles.read("constants"))
    for layer in pickles.modules:
        if "weight_hh" in layer.attributes or "weight_hh_l0" in layer.attributes:
            raise recurrent(f"it holds a layer of the class {layer.kind.rpartition('.')[2]}")
    widths = [tensor.shape[-1] for tensor in pickles.tensors if tensor.ndim]
    widths += [len(tensor) for tensor in pickles.tensors if tensor.ndim == 2]
    if "traced_inputs.pkl" in members:
        traced = pickles.read("traced_inputs", shapes_only=True).get("forward")
        if traced:
            shapes = [shape if len(shape) < 2 else (1, *shape[1:]) for shape in traced]
            return _evaluated(program, module, shapes)
    if program.required_inputs(module) > 1:
        raise InputError(
            "forward takes several inputs, whose sizes the file does not record; "
            "save the module with torch.jit.trace, or as ONNX"
        )
    return _at_its_width(program, module, named, widths)


def _at_its_width(program: Program, module: Module, named: int, widths: list[int]) -> Affine:
    """Return the output for the number of inputs named, or else the only one that fits."""
    failures: list[tuple[int, InputError]] = []

    def attempt(shape: tuple[int, ...]) -> Affine | None:
        try:
            return _evaluated(program, module, [shape])
        except LimitError:
            raise
        except InputError as error:
            failures.append((program.supported, error))
            return None

    for width in dict.fromkeys(w for w in (named, *widths) if 0 < w <= MAX_WIDTH):
        for batch in ((1,), ()):
            if (value := attempt((*batch, width))) is None:
                continue
            if width != named and attempt((*batch, width + 1)) is not None:
                raise InputError("the file does not record its number of inputs; name each of them")
            return value
    if not failures:
        raise InputError(f"it holds no linear layer of up to {MAX_WIDTH} inputs")
    raise max(failures, key=lambda failure: failure[0])[1]  # of the attempt that got furthest


def _evaluated(program: Program, module: Module, shapes: Shapes) -> Affine:
    if not all(isinstance(length, int) and length > 0 for shape in shapes for length in shape):
        raise InputError("each of its inputs must be one tensor")
    rest, inputs = Affine.input(sum(map(math.prod, shapes))), []
    for shape in shapes:
        inputs.append(Signal(rest[: math.prod(shape)], shape))
        rest = rest[math.prod(shape) :]
    return program.output(module, inputs).value
