"""Training on an arm's log with its URDF: physics first, and a network for what that leaves."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ct_adapt.arrays import Array
from ct_adapt.errors import InputError
from ct_adapt.network.fitting import spread
from ct_adapt.network.model import Network, median_period, signal_names
from ct_adapt.network.physics.fitting import Findings, fit_physics
from ct_adapt.network.samples import checked_samples, split
from ct_adapt.network.training import TrainingResult, train
from ct_adapt.robot.dynamics import Dynamics
from ct_adapt.robot.rigid_body import RigidBody
from ct_adapt.robot.urdf import Arm
from ct_adapt.samples.wrap import TURN, short_way

MIN_SAMPLES = 100

_POOR_FIT = 0.1  # share of the variance left by physics, beyond which a plain network is tried too
_COMPARED_OVER = 10  # samples, in which a position's change is compared with its velocity
_LEAST_TRAVEL = 0.05  # rad or m; a joint that moves less shows only its sensors' noise


def train_arm(
    arm: Arm,
    t: ArrayLike,
    x: ArrayLike,
    y: ArrayLike,
    *,
    inputs: Sequence[str] = (),
    targets: Sequence[str] = (),
    recordings: Sequence[int] = (),
    progress: bool = False,
    **settings: Any,
) -> tuple[TrainingResult, Findings]:
    """Fit a model of the efforts `y` (k, n), which may be motor currents, at stamps `t` (k,).

    arm: from `read_urdf`. Signals are in the order of its joints.
    x: positions (k, n), then velocities (k, n), then any other signals for the network.
    The other arguments are those of `train`, with `features` "auto" by default. The held-out errors
    are of "network", which is the whole model, and of "physics", "mean" and "last label". If
    physics fits poorly and a network alone does better, that is returned, with no `physics`.
    """
    if settings.get("gamma") is not None:
        raise InputError("gamma cannot bound a model with a URDF: its physics is under no cap")
    settings = {"features": "auto", **settings, "progress": progress}
    x, y, t, source, labelled, outliers = checked_samples(x, y, t, recordings)
    inputs = signal_names("input", inputs, x.shape[1])
    targets = signal_names("target", targets, y.shape[1])
    check_counts(arm, len(inputs), len(targets))
    period = median_period(t)
    if period is None or len(labelled) < MIN_SAMPLES:
        raise InputError(f"training with a URDF needs {MIN_SAMPLES} samples whose stamps advance")
    _check_signals(arm, inputs, t, x, period)
    dynamics = Dynamics(RigidBody(arm.text, arm.names))
    labels = np.full_like(y, np.nan)
    labels[labelled] = y[labelled]
    common: dict[str, Any] = {"t": t, "recordings": np.bincount(source).tolist(), "inputs": inputs}
    common["targets"] = targets

    # Once without the held-out part, to judge the model, and then with all the samples.
    places = split(source[labelled])[2]
    held_out = labelled[places]
    physics, _ = fit_physics(dynamics, t, x, y, np.setdiff1d(labelled, held_out), period)
    left = labels - physics.efforts(t, x)
    errors = {
        "physics": _rms(left[held_out]),
        "mean": _rms(y[held_out] - np.delete(y[labelled], places, axis=0).mean(axis=0)),
        "last label": _rms(y[held_out] - y[labelled[places - 1]]),
    }
    scale = errors["mean"] + 1e-300
    plain = None
    if np.median((errors["physics"] / scale) ** 2) > _POOR_FIT:
        plain = train(x, labels, **common, **settings)
        settings |= _features_of(plain.network, settings)
    trial = train(x, left, **common, **settings)
    errors = {"network": trial.held_out["network"], **errors}
    physics, findings = fit_physics(dynamics, t, x, y, labelled, period)
    if plain:
        errors["no URDF"] = plain.held_out["network"]
        if np.linalg.norm(errors["no URDF"] / scale) < np.linalg.norm(errors["network"] / scale):
            errors |= {"network": errors.pop("no URDF"), "with URDF": errors["network"]}
            return replace(plain, held_out=errors, outliers=outliers), findings
    settings |= _features_of(trial.network, settings)
    result = train(x, labels - physics.efforts(t, x), **common, **settings)

    network = _shrunk(result.network, errors["physics"], errors["network"])
    network = network.replace(physics=physics, target_std=spread(y[labelled]))
    constant = [name for name in result.constant if name in inputs]
    constant += np.array(targets)[spread(y[labelled]) == 0].tolist()
    changes: dict[str, Any] = {
        "held_out": errors,
        "outliers": outliers,
        "constant": tuple(constant),
    }
    return replace(result, network=network, **changes), findings


def _features_of(network: Network, settings: dict[str, Any]) -> dict[str, Any]:
    """Return the setting that repeats this network's choice of features, if it had one."""
    if settings["features"] != "auto":
        return {}
    return {"features": "both" if network.features.has_memory else "none"}


def check_counts(arm: Arm, inputs: int, targets: int) -> None:
    """Refuse these numbers of signals unless they suit the arm."""
    joints = len(arm.names)
    if targets != joints or inputs < 2 * joints:
        raise InputError(
            f"the URDF has {joints} joint(s): {', '.join(arm.names)}. Give their positions "
            f"and then their velocities as inputs, and their efforts as targets, in that order; "
            f"there are {inputs} inputs and {targets} targets. To use other joints, name them"
        )


def _check_signals(arm: Arm, names: Sequence[str], t: Array, x: Array, period: float) -> None:
    """Refuse positions that are not in radians, and velocities that are not their rates."""
    joints, steps = len(arm.names), np.diff(t)
    is_usual = (steps >= 0) & (steps < 5 * period)
    starts = np.arange(0, len(steps), _COMPARED_OVER)
    for j in range(joints):
        q, v = x[:, j], x[:, joints + j]
        low, high = np.quantile(q, [0.02, 0.98])
        if max(-low, high) > max(-arm.lower[j], arm.upper[j]) + TURN:
            raise InputError(
                f"{names[j]!r} reaches {max(low, high, key=abs):.4g}, far outside the limits of "
                f"joint {arm.names[j]!r}: positions must be in {arm.position_units[j]}"
            )
        moved = np.add.reduceat(short_way(np.diff(q)) * is_usual, starts)
        expected = np.add.reduceat(steps * (v[1:] + v[:-1]) / 2 * is_usual, starts)
        miss = np.abs(moved - expected).sum() / (np.abs(moved).sum() + 1e-300)
        if high - low > _LEAST_TRAVEL and miss > 0.9:
            raise InputError(
                f"{names[joints + j]!r} is not the rate of {names[j]!r}: give all positions and "
                f"then all velocities, in {arm.position_units[j]}/s, with stamps in seconds"
            )


def _rms(errors: Array) -> Array:
    return np.asarray(np.sqrt(np.mean(errors**2, axis=0)))


def _shrunk(network: Network, without: Array, with_it: Array) -> Network:
    """Scale each output f down to the share c of it that should hold up in other motions.

    |r − c·f|² is least for c = r·f/|f|², and r·f follows from the held-out errors `without` and
    `with_it`. But a log often repeats one motion, and f may be far larger in another. So unless f
    explains most of r, its size is taken from inputs whose joints come from different times.
    """
    assert network.training_inputs is not None
    rows, joints, random = network.training_inputs, len(without), np.random.default_rng(0)
    signals = np.arange(rows.shape[1]) % len(network.inputs)
    groups = np.where(signals < 2 * joints, signals % joints, joints)
    orders = np.column_stack([random.permutation(len(rows)) for _ in range(joints + 1)])
    mixed = np.take_along_axis(rows, orders[:, groups], axis=0)
    size, new_size = _rms(network(rows)) ** 2, _rms(network(mixed)) ** 2
    unexplained = np.minimum(with_it / (without + 1e-300), 1.0) ** 4
    expected = size + unexplained * np.maximum(new_size - size, 0.0) + 1e-300
    shares = np.clip((size + without**2 - with_it**2) / (2 * expected), 0.0, 1.0)
    return network.replace(
        weights=[*network.weights[:-1], shares[:, None] * network.weights[-1]],
        biases=[*network.biases[:-1], shares * network.biases[-1]],
        readout=None if network.readout is None else shares[:, None] * network.readout,
    )
