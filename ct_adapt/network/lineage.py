"""A model's fingerprint, and whether an adapted model that has no `origin` came from another."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from ct_adapt.network.model import Network

_LAWS = {"ensemble", "sta", "tracking"}  # how the names of their saved arrays begin
_KEPT_MEMBER = -1  # the row of `ensemble_theta` that was added to the last layer
_ROUNDING = 1e-9  # relative; it builds up over the runs that resume a model


def fingerprint(network: "Network") -> str:
    """Return the SHA-256 of every field but `origin`.

    Stored origins depend on it, so it must never change. What is unset is left out, and a new
    field therefore changes only the fingerprints of models that use it.
    """
    described = {
        "activations": network.activations,
        "inputs": network.inputs,
        "targets": network.targets,
        "gamma": network.gamma,
        "is_forward": network.is_forward,
        "sample_period": network.sample_period,
        "features": {name: value for name, value in asdict(network.features).items() if value},
        "robot": network.robot and network.robot.to_mapping(),
        "body": network.body and network.body.to_mapping(),
    }
    given = {name: value for name, value in described.items() if value}
    digest = hashlib.sha256(json.dumps(given, sort_keys=True).encode())
    for name, array in sorted(network.arrays().items()):
        digest.update(f"{name} {array.dtype.str} {array.shape}".encode())
        digest.update(array.tobytes())
    return digest.hexdigest()


def contents_show_origin(adapted: "Network", model: "Network") -> bool:
    """Return True if undoing what was learned turns `adapted` into `model`.

    The closed loop's learner changes no weight. The law `ensemble` stores what it added to the
    last bias and the read-out. The law `sta` overwrites the last layer, which cannot be undone.
    """
    laws = {name.partition("_")[0] for name in adapted.adaptation} & _LAWS
    if not laws or any(name.partition("_")[0] in laws for name in model.adaptation):
        return False  # of two states of one law, nothing says which came first
    undone: dict[str, Any] = {"adaptation": model.adaptation, "robot": adapted.robot or model.robot}
    if "ensemble" in laws:
        if not _adds_up(adapted, model):
            return False
        biases = [*adapted.biases[:-1], model.biases[-1]]
        undone |= {"biases": biases, "readout": model.readout, "gamma": model.gamma}
    return adapted.replace(**undone).fingerprint == model.fingerprint


def _adds_up(adapted: "Network", model: "Network") -> bool:
    """Return True if [R, b] of `adapted` is that of `model`, plus θ·own from its saved state."""
    parts = _ensemble_parts(adapted.adaptation)
    if parts is None or adapted.sizes != model.sizes:
        return False
    (theta, own), before, after = parts, _output_terms(model), _output_terms(adapted)
    if (len(theta), own.shape[1]) != after.shape:
        return False
    size = np.abs(theta) @ np.abs(own) + np.abs(before) + np.abs(after)
    return bool((np.abs(before + theta @ own - after) <= _ROUNDING * size).all())


def _ensemble_parts(state: Mapping[str, NDArray[Any]]) -> tuple[NDArray[Any], ...] | None:
    """Return θ (targets, features) and the map `own` (features, units + 1), if both are sound."""
    theta, own = (state.get(f"ensemble_{name}", np.zeros(0)) for name in ("theta", "own"))
    if not all(part.dtype.kind == "f" and np.isfinite(part).all() for part in (theta, own)):
        return None
    if (theta.ndim, own.ndim) != (3, 2) or len(theta) == 0 or theta.shape[2] != len(own):
        return None
    return theta[_KEPT_MEMBER], own


def _output_terms(network: "Network") -> NDArray[Any]:
    readout = network.readout
    if readout is None:
        readout = np.zeros((network.sizes[-1], sum(network.sizes[:-1])))
    return np.column_stack([readout, network.biases[-1]])
