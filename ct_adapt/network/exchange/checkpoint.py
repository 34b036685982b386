"""Files from `torch.save` and Stable-Baselines3, read without running code."""

import argparse
import io
import json
import re
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from ct_adapt.errors import InputError
from ct_adapt.network.exchange.archive import unzipped, zipped
from ct_adapt.network.extras import require
from ct_adapt.network.settings import network_file
from ct_adapt.storage import PathLike

_ZIP_START = b"PK\x03\x04"
_OLD_START = b"\x80\x02\x8a\nl\xfc\x9cF\xf9 j\xa8P\x19"  # the pickled magic number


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
        return _read(path)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except Exception as error:  # an unpickler meets damage with any kind of error
        if needed := re.search(r"GLOBAL ([\w.]+)", str(error)):
            raise InputError(
                f"loading {path} would run code ({needed[1]}); save module.state_dict() instead"
            ) from None
        if "zipfile format" in str(error) and path.read_bytes().startswith(_OLD_START):
            raise InputError(
                f"{path} has the format from before torch 1.6, which torch {torch.__version__} "
                "cannot load safely; if you trust it, load it yourself and save it again"
            ) from None
        raise InputError(f"{path} is damaged, or is neither a torch nor an .onnx file") from None


def _read(path: Path) -> Any:
    content = path.read_bytes()
    members = _members(content)
    if "policy.pth" not in members:
        return _loaded(content, members)
    state = _loaded(members["policy.pth"], _members(members["policy.pth"]))
    if "data" in members:
        state.update(_action_scale(state, json.loads(members["data"])))
    return state


def _members(content: bytes) -> dict[str, bytes]:
    """Return the members of a zip file. Before version 1.6, torch wrote plain pickles."""
    return unzipped(io.BytesIO(content)) if content.startswith(_ZIP_START) else {}


def _loaded(content: bytes, members: dict[str, bytes]) -> Any:
    if any(name.endswith("/constants.pkl") for name in members):
        raise InputError("it is TorchScript, not a checkpoint; read it with from_torchscript")
    if any(name.endswith("/archive_format") for name in members):
        raise InputError("it is a torch.export program; import its ONNX file or state dict")
    torch, file = require("torch"), zipped(members) if members else io.BytesIO(content)
    with warnings.catch_warnings(), torch.serialization.safe_globals(_plain_data()):
        warnings.simplefilter("ignore")
        return torch.load(file, map_location="cpu", weights_only=True)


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


def _action_scale(state: dict[str, Any], settings: dict[str, Any]) -> dict[str, Any]:
    """Return the map from ±1 to the action space, if this Stable-Baselines3 policy has one."""
    options = settings.get("policy_kwargs", {})
    if options.get("use_sde") and options.get("clip_mean", 2.0) not in (0.0, 2.0):
        raise InputError("the policy has its own clip_mean; import its ONNX file")
    is_off_policy = any(name.startswith("critic_target.") for name in state)
    if not (is_off_policy or options.get("squash_output")):
        return {}
    space = settings["action_space"]  # the bounds are there as NumPy prints them
    low, high = (np.array(re.findall(r"[^\[\]\s]+", space[end]), float) for end in ("low", "high"))
    return {"action_scale": (high - low) / 2, "action_bias": (high + low) / 2}
