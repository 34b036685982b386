"""Torch state dicts, alone or inside a framework's checkpoint, read without running code."""

import argparse
import io
import math
import re
import warnings
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ct_adapt.arrays import Array, finite_array
from ct_adapt.errors import InputError, unknown_name
from ct_adapt.network.exchange.affine import Affine
from ct_adapt.network.extras import require
from ct_adapt.network.model import Network
from ct_adapt.network.settings import ACTIVATIONS, MAX_FILE_BYTES, check_stored, network_file
from ct_adapt.storage import PathLike

Layers = dict[str, dict[str, Any]]  # by the layer's name, then the tensor's

_MAX_ENTRIES = 100_000
_KINDS = (*ACTIVATIONS, "sigmoid")
_WRAPPERS = re.compile(r"(?<![^.])(module|_orig_mod)\.")  # of DataParallel and torch.compile
_SPECTRAL_NORM = {  # the names of torch.nn.utils.parametrizations, as torch.nn.utils has them
    "parametrizations.weight.original": "weight_orig",
    "parametrizations.weight.0._u": "weight_u",
    "parametrizations.weight.0._v": "weight_v",
}


class _Framework(NamedTuple):
    """Patterns of a layer that gives it away, and of the tensors that its policy does not use."""

    marker: str
    unused: str
    squashed: bool = False  # the action is the tanh of the last layer


_FRAMEWORKS = (
    # rsl_rl
    _Framework(
        r"^(model_state_dict\.actor|actor_state_dict\.mlp)\.",
        r"critic|privileged|^rnd_|memory_c|\.(log_)?std(_param)?$",
    ),
    # rl_games
    _Framework(r"a2c_network\.mu\.", r"critic|value|sigma|^scaler"),
    # Stable-Baselines3: PPO and A2C, then SAC and TD3
    _Framework(r"^action_net\.", r"value_net|log_std"),
    _Framework(r"^critic_target\.qf0\.", r"^critic|^actor_target|log_std", squashed=True),
)


def read_checkpoint(path: PathLike) -> Any:
    """Return what `torch.save` wrote, or the policy in a Stable-Baselines3 zip file.

    Only tensors, NumPy numbers and plain containers are built. Anything else is refused.
    """
    torch = require("torch")
    if torch.__version__ < "2.6":
        raise InputError(
            f"torch {torch.__version__} cannot load a file safely; install 2.6 or later"
        )
    path = network_file(path)
    try:
        with warnings.catch_warnings(), torch.serialization.safe_globals(_plain_data()):
            warnings.simplefilter("ignore")
            return torch.load(_unzipped(path), map_location="cpu", weights_only=True)
    except InputError as error:
        raise InputError(f"{path} {error}") from None
    except Exception as error:  # an unpickler meets damage with any kind of error
        if needed := re.search(r"GLOBAL ([\w.]+)", str(error)):
            raise InputError(
                f"loading {path} would run code ({needed[1]}); save module.state_dict() instead"
            ) from None
        raise InputError(f"{path} is damaged, or is neither a torch nor an .onnx file") from None


def _plain_data() -> list[Any]:
    """Return what checkpoints hold beside tensors. NumPy 1 and 2 name their builders apart."""
    builders: list[Any] = [value.__reduce__()[0] for value in (np.float64(), np.zeros(0))]
    named = [
        (builder, f"numpy.{core}.multiarray.{builder.__name__}")
        for builder in builders
        for core in ("core", "_core")
    ]
    number_types = [type(np.dtype(code)) for code in "?bBhiIlLefd"]
    return [*named, *number_types, np.ndarray, np.dtype, argparse.Namespace]


def _unzipped(file: Any) -> Any:
    """Return the file to give torch, once the sizes inside it are known to be within the limit."""
    if not zipfile.is_zipfile(file):
        return file
    with zipfile.ZipFile(file) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_FILE_BYTES:
            raise InputError(f"is over the limit of {MAX_FILE_BYTES >> 20} MiB once unpacked")
        names = archive.namelist()
        if any(name.endswith(("/constants.pkl", "/archive_format")) for name in names):
            raise InputError(
                "is a torch program, which holds code; import its ONNX file or state dict"
            )
        if "policy.pth" in names and not isinstance(file, io.BytesIO):
            with archive.open("policy.pth") as member:
                content = member.read(MAX_FILE_BYTES)
            _unzipped(io.BytesIO(content))
            return io.BytesIO(content)
    return file


def from_state_dict(
    state: Mapping[str, Any],
    activation: str | Sequence[str] = (),
    inputs: Sequence[str] = (),
    targets: Sequence[str] = (),
    *,
    layers: Sequence[str] = (),
) -> Network:
    """Return the network in a state dict, or in a checkpoint that holds one.

    activation: which a state dict does not record. One for all hidden layers, or one for each,
        and one more if the output has one too.
    layers: the names of the layers to take, or their beginnings, in the order in which they run.
        By default they are a known framework's policy, or else all, in the order stored.
    """
    tensors = dict(_tensors(state))
    framework = next((f for f in _FRAMEWORKS if any(re.search(f.marker, k) for k in tensors)), None)
    if framework and not layers:
        tensors = {k: v for k, v in tensors.items() if not re.search(framework.unused, k)}
    found = _chosen(_by_layer(tensors), [layers] if isinstance(layers, str) else layers)
    # A small file can hold huge views.
    check_stored(sum(math.prod(t.shape) for parts in found.values() for t in parts.values()))
    normalisers = [found.pop(name) for name in list(found) if _is_normaliser(found[name])]
    readout = (
        found.pop("readout")
        if set(found.get("readout", ())) == {"weight"} and "0" in found
        else None
    )
    linears = {name: _linear(name, parts) for name, parts in found.items()}
    if len(normalisers) > 1:
        raise InputError("the state dict has several normalisers; name the layers to take")
    if not linears:
        raise InputError("the state dict holds no linear layer")
    kinds = _activations(activation, len(linears) - 1)
    if framework and framework.squashed and not layers:
        kinds = [*kinds[: len(linears) - 1], "tanh"]

    value = Affine.input(next(iter(linears.values()))[0].shape[1])
    for parts in normalisers:
        value = _normalised(value, parts)
    units = []
    for i, (name, (weight, bias)) in enumerate(linears.items()):
        if weight.shape[1] != len(value):
            raise InputError(
                f"layer {name} takes {weight.shape[1]} values, but the one before gives "
                f"{len(value)}; name the layers that form one chain, of {', '.join(linears)}"
            )
        units.append(value)
        value = value.linear(weight).scaled(shift=bias)
        value = value.activated(kinds[i]) if i < len(kinds) else value
    if readout is not None:
        matrix = _array("readout.weight", readout["weight"], (len(value), sum(map(len, units))))
        blocks = np.split(matrix, np.cumsum([len(unit) for unit in units[:-1]], dtype=int), axis=1)
        value = sum((unit.linear(block) for unit, block in zip(units, blocks, strict=True)), value)
    return value.network(inputs, targets)


def _tensors(state: Any) -> Iterator[tuple[str, Any]]:
    """Yield each tensor in nested mappings, under its dotted name. Optimisers are passed over."""
    if not isinstance(state, Mapping):
        raise InputError(f"expected a state dict, not a {type(state).__name__}")
    arrays = (np.ndarray, require("torch").Tensor)
    entries, seen = [("", state)], 0
    for prefix, mapping in entries:
        seen += len(mapping)
        if seen > _MAX_ENTRIES or len(prefix) > 1000:
            raise InputError(f"the checkpoint is over the limit of {_MAX_ENTRIES:,} entries")
        for key, value in mapping.items():
            if isinstance(value, Mapping) and "param_groups" not in value:
                entries.append((f"{prefix}{key}.", value))
            elif isinstance(value, arrays) and value.ndim > 0:
                name = _WRAPPERS.sub("", f"{prefix}{key}")
                for new, old in _SPECTRAL_NORM.items():
                    name = name.replace(new, old)
                yield name, value


def _by_layer(tensors: Mapping[str, Any]) -> Layers:
    layers: Layers = {}
    for key, tensor in tensors.items():
        name, _, part = key.rpartition(".")
        layers.setdefault(name, {})[part] = tensor
    if len({re.sub(r"\d+", "", name) for name in layers}) == 1:  # even if stored as 0, 10, 2
        order = sorted(layers, key=lambda name: [int(n) for n in re.findall(r"\d{1,9}", name)])
        return {name: layers[name] for name in order}
    return layers


def _chosen(layers: Layers, wanted: Sequence[str]) -> Layers:
    chosen: Layers = {}
    for part in wanted:
        matches = {name: layers[name] for name in layers if f".{part}." in f".{name}."}
        if not matches:
            raise unknown_name("layer", part, layers)
        chosen |= matches
    return chosen or layers


def _activations(activation: str | Sequence[str], hidden: int) -> list[str]:
    kinds = [kind.lower() for kind in ([activation] if isinstance(activation, str) else activation)]
    for kind in kinds:
        if kind not in _KINDS:
            raise unknown_name("activation", kind, _KINDS)
    if hidden and not kinds:
        raise InputError(
            f"a state dict does not record its activation; give one of {', '.join(_KINDS)}"
        )
    if len(kinds) not in (1, hidden, hidden + 1):
        raise InputError(f"{len(kinds)} activations were given for {hidden} hidden layers")
    return kinds * hidden if len(kinds) == 1 else kinds


def _is_normaliser(parts: Mapping[str, Any]) -> bool:
    return set(parts) in ({"_mean", "_var", "_std"}, {"running_mean", "running_var"})


def _normalised(x: Affine, parts: Mapping[str, Any]) -> Affine:
    """Apply the running normalisation of rsl_rl, or that of rl_games."""
    rows = {
        name: _array(name, part.squeeze(0) if part.ndim > 1 else part, (len(x),))
        for name, part in parts.items()
    }
    if "_mean" in rows:
        return x.scaled(shift=-rows["_mean"]).scaled(1 / (rows["_std"] + 0.01))
    centred = x.scaled(shift=-rows["running_mean"])
    return centred.scaled((rows["running_var"] + 1e-5) ** -0.5).clipped(-5.0, 5.0)


def _linear(name: str, parts: Mapping[str, Any]) -> tuple[Array, Array]:
    """Return a linear layer's weight and bias, or say what the layer is instead."""
    kind = set(parts) - {"bias"}
    key = "weight_orig" if kind == {"weight_orig", "weight_u", "weight_v"} else "weight"
    if (key == "weight" and kind != {"weight"}) or parts[key].ndim != 2:
        held = ", ".join(f"{part} {tuple(parts[part].shape)}" for part in list(parts)[:4])
        raise InputError(
            f"layer {name or '(top)'} is {_guess(parts)}, not a linear layer: it holds {held}. "
            "If the network does not use it, name the layers to take"
        )
    weight = _array(f"{name}.{key}", parts[key], (None, None))
    rows, columns = weight.shape
    if key == "weight_orig":
        left, right = (
            _array(f"{name}.{k}", parts[k], (n,))
            for k, n in (("weight_u", rows), ("weight_v", columns))
        )
        weight = weight / (left @ weight @ right)
    return weight, _array(f"{name}.bias", parts.get("bias", np.zeros(rows)), (rows,))


def _guess(parts: Mapping[str, Any]) -> str:
    if any(part.startswith("weight_hh") for part in parts):
        return "recurrent (LSTM, GRU or RNN)"
    if "running_mean" in parts:
        return "a BatchNorm, which only a module or an ONNX file can place"
    dimensions = getattr(parts.get("weight"), "ndim", 0)
    return (
        f"a Conv{dimensions - 2}d"
        if dimensions > 2
        else {1: "a LayerNorm or a PReLU"}.get(dimensions, "unknown")
    )


def _array(name: str, tensor: Any, shape: tuple[int | None, ...]) -> Array:
    if isinstance(tensor, np.ndarray):
        return finite_array(name, tensor, shape)
    if (
        not tensor.is_floating_point()
        or tensor.is_meta
        or tensor.layout != require("torch").strided
    ):
        raise InputError(f"{name} is not a dense tensor of floating-point numbers")
    return finite_array(name, tensor.detach().cpu().double().numpy(), shape)
