"""Torch state dicts, alone or inside a framework's checkpoint."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ct_adapt.arrays import Array, finite_array
from ct_adapt.errors import InputError, unknown_name
from ct_adapt.network.exchange.affine import Affine, recurrent
from ct_adapt.network.extras import require
from ct_adapt.network.model import Network
from ct_adapt.network.settings import ACTIVATIONS, check_stored

Layers = dict[str, dict[str, Any]]  # by the layer's name, then the tensor's

_MAX_ENTRIES = 100_000
_KINDS = (*ACTIVATIONS, "sigmoid", "none")
_ACTION_SCALE = re.compile(r"(.*\.|)(action_scale|action_bias)")
_WRAPPERS = re.compile(r"(?<![^.])(module|_orig_mod)\.")  # of DataParallel and torch.compile
_SPECTRAL_NORM = {  # the names of torch.nn.utils.parametrizations, as torch.nn.utils has them
    "parametrizations.weight.original": "weight_orig",
    "parametrizations.weight.0._u": "weight_u",
    "parametrizations.weight.0._v": "weight_v",
}


class _Framework(NamedTuple):
    """Patterns of the tensors that identify it, and of those that its policy does not use."""

    markers: tuple[str, ...]
    unused: str
    squashed: bool = False  # the action is the tanh of the last layer
    clip: float | None = None  # on the last layer, before the tanh


_SB3_UNUSED = r"^critic|^actor_target|log_std"
_FRAMEWORKS = (
    # rsl_rl
    _Framework(
        (r"^(model_state_dict\.actor|actor_state_dict\.mlp)\.",),
        r"critic|privileged|^rnd_|memory_c|\.(log_)?std(_param)?$",
    ),
    # rl_games
    _Framework((r"a2c_network\.mu\.",), r"critic|value|sigma|^scaler"),
    # Stable-Baselines3: PPO and A2C; SAC with state-dependent noise; other SAC, and TD3
    _Framework((r"^action_net\.",), r"value_net|log_std"),
    _Framework((r"^actor\.latent_pi\.", r"^actor\.mu\.0\."), _SB3_UNUSED, squashed=True, clip=2.0),
    _Framework((r"^critic_target\.qf0\.",), _SB3_UNUSED, squashed=True),
    # CleanRL: SAC, TD3 and DDPG
    _Framework((r"^fc_(mu|mean)\.", r"^action_scale$"), r"^fc_logstd\.", squashed=True),
)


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
        and one more, which may be "none", for the output.
    layers: the names of the layers to take, or their beginnings, in the order in which they run.
        By default they are a known framework's policy, or else all, in the order stored.

    The output is multiplied by `action_scale` and shifted by `action_bias`, where they are stored.
    """
    tensors = dict(_tensors(state))
    framework = None if layers else _framework(tensors)
    if framework:
        tensors = {k: v for k, v in tensors.items() if not re.search(framework.unused, k)}
    scales = {name: tensors.pop(name) for name in list(tensors) if _ACTION_SCALE.fullmatch(name)}
    found = _chosen(_by_layer(tensors), [layers] if isinstance(layers, str) else layers)
    for name, parts in found.items():
        if any(part.startswith("weight_hh") for part in parts):
            raise recurrent(f"layer {name or '(top)'} is an LSTM, a GRU or an RNN")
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
    scale = _scale_of(list(linears)[-1], scales)
    if framework and framework.squashed:
        kinds = [*kinds[: len(linears) - 1], "tanh"]
    if scale and len(kinds) < len(linears):
        raise InputError(
            f"the state dict holds {' and '.join(scale)}, but does not record what comes before: "
            f"give {len(linears)} activations, of which the last, for the output, is tanh or none"
        )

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
        if framework and framework.clip and i == len(linears) - 1:
            value = value.clipped(-framework.clip, framework.clip)
        if i < len(kinds) and kinds[i] != "none":
            value = value.activated(kinds[i])
    if readout is not None:
        matrix = _array("readout.weight", readout["weight"], (len(value), sum(map(len, units))))
        blocks = np.split(matrix, np.cumsum([len(unit) for unit in units[:-1]], dtype=int), axis=1)
        value = sum((unit.linear(block) for unit, block in zip(units, blocks, strict=True)), value)
    return _rescaled(value, scale).network(inputs, targets)


def _framework(tensors: Mapping[str, Any]) -> _Framework | None:
    for framework in _FRAMEWORKS:
        if all(any(re.search(marker, name) for name in tensors) for marker in framework.markers):
            return framework
    return None


def _scale_of(last_layer: str, scales: Mapping[str, Any]) -> dict[str, Any]:
    """Return `action_scale` and `action_bias` of the innermost module around the last layer."""
    scale = {}
    for name in sorted(scales, key=len):
        owner, _, part = name.rpartition(".")
        if not owner or f"{last_layer}.".startswith(f"{owner}."):
            scale[part] = scales[name]
    return scale


def _rescaled(action: Affine, scale: Mapping[str, Any]) -> Affine:
    vectors = {}
    for name, tensor in scale.items():
        if math.prod(tensor.shape) not in (1, len(action)):
            raise InputError(f"{name} has shape {tuple(tensor.shape)}, for {len(action)} outputs")
        vectors[name] = _array(name, tensor.reshape(-1) * 1.0, (None,))
    return action.scaled(vectors.get("action_scale", 1.0), vectors.get("action_bias", 0.0))


def _tensors(state: Any) -> Iterator[tuple[str, Any]]:
    """Yield each tensor in nested mappings, under its dotted name.

    Optimisers are passed over, and so are counters and a checkpoint's own numbers, such as its
    loss. Any other lone number beside the weights may scale the output, and is kept.
    """
    if not isinstance(state, Mapping):
        raise InputError(f"expected a state dict, not a {type(state).__name__}")
    arrays = (np.ndarray, require("torch").Tensor)
    entries, seen = [("", state)], 0
    for prefix, mapping in entries:
        seen += len(mapping)
        if seen > _MAX_ENTRIES or len(prefix) > 1000:
            raise InputError(f"the checkpoint is over the limit of {_MAX_ENTRIES:,} entries")
        has_weights = any(isinstance(v, arrays) and v.ndim > 1 for v in mapping.values())
        for key, value in mapping.items():
            if isinstance(value, Mapping) and "param_groups" not in value:
                entries.append((f"{prefix}{key}.", value))
            elif isinstance(value, arrays):
                is_counter = str(key).endswith(("count", "num_batches_tracked"))
                is_lone = value.ndim == 0 and not _ACTION_SCALE.fullmatch(str(key))
                if is_lone and (is_counter or not has_weights):
                    continue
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
    if len(kinds) == 1 and (hidden or kinds != ["none"]):
        return kinds * hidden
    return kinds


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
