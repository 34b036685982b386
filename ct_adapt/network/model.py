"""The feed-forward network: evaluation, Lipschitz bound, and its file."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from functools import cached_property
from types import MappingProxyType
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ct_adapt.arrays import Array, finite_array
from ct_adapt.errors import InputError, unknown_name
from ct_adapt.network import kernels, lineage
from ct_adapt.network.features import Features
from ct_adapt.network.physics.model import Physics
from ct_adapt.network.settings import ACTIVATIONS, LARGEST_SLOPES, MAX_TRAINING_INPUTS, check_size
from ct_adapt.robot import Robot
from ct_adapt.robot.rigid_body import RigidBody
from ct_adapt.storage import PathLike, load_archive, save_archive

FORMAT_VERSION = 2

_CODES = {name: getattr(kernels, name.upper()) for name in ACTIVATIONS}
_FINGERPRINT = re.compile("[0-9a-f]{64}")
_METADATA = ("activation", "inputs", "targets", "gamma", "sample_period", "origin", "is_forward")
_OPTIONAL_ARRAYS = ("readout", "training_inputs", "target_std")
_FIELDS: tuple[str, ...] = ("weights", "biases", "features", "adaptation", "robot", "body")
_FIELDS += ("physics", *_METADATA, *_OPTIONAL_ARRAYS)


class Network:
    """An immutable multi-layer perceptron with a linear last layer, in the signals' own units.

        h₀ = x,   hᵢ = φ(Wᵢ·hᵢ₋₁ + bᵢ),   y = W_L·h_L₋₁ + b_L + R·[h₀; …; h_L₋₁]

    weights, biases: Wᵢ of shape (out, in), and bᵢ.
    activation: "relu", "tanh", "elu", "silu" or "softsign", or one of them for each hidden layer.
    inputs, targets: names of the raw signals; x0, x1, … and y0, y1, … if not given.
    gamma: the Lipschitz bound that it was trained under, if any.
    features: how x is made from the raw signals; by default it is those signals.
    readout: R, where adaptation leaves what it learned.
    training_inputs: a sample of the x that it was trained on, one per row.
    target_std, sample_period: of the training data; the period is in seconds.
    adaptation: an update law's state, kept with the model so that the law can resume.
    robot: the robot that it models, if one was declared.
    body: that robot's URDF and joints, for the laws that take its physics as their prior.
    is_forward: whether its inputs are states and then commands, and its targets are those states
        one sample later.
    physics: an arm's efforts, which are added to y. They take stamps: see `predict_series`.
    origin: of an adapted model, the `fingerprint` of the model that it started from.
    """

    def __init__(
        self,
        weights: Sequence[ArrayLike],
        biases: Sequence[ArrayLike],
        activation: str | Sequence[str] = "relu",
        inputs: Sequence[str] = (),
        targets: Sequence[str] = (),
        *,
        gamma: float | None = None,
        features: Features | None = None,
        readout: ArrayLike | None = None,
        training_inputs: ArrayLike | None = None,
        target_std: ArrayLike | None = None,
        sample_period: float | None = None,
        adaptation: Mapping[str, NDArray[Any]] | None = None,
        robot: Robot | None = None,
        body: RigidBody | None = None,
        physics: Physics | None = None,
        origin: str | None = None,
        is_forward: bool = False,
    ) -> None:
        self.weights, self.biases = _layers(weights, biases)
        self.sizes = (self.weights[0].shape[1], *(len(bias) for bias in self.biases))
        width, outputs = self.sizes[0], self.sizes[-1]
        self.activations = _activations(activation, len(self.weights) - 1)
        kinds = set(self.activations) or {"relu"}
        self.activation = kinds.pop() if len(kinds) == 1 else self.activations
        self.features = Features(width) if features is None else features
        if self.features.width != width:
            raise InputError(
                f"the first layer takes {width} values, but the features give {self.features.width}"
            )
        self.inputs = signal_names("input", inputs, self.features.size)
        self.targets = signal_names("target", targets, outputs)
        self.gamma = _positive("gamma", gamma)
        self.sample_period = _positive("sample_period", sample_period)
        self.readout = _optional("readout", readout, (outputs, sum(self.sizes[:-1])))
        self.target_std = _optional("target_std", target_std, (outputs,))
        if self.target_std is not None and (self.target_std < 0).any():
            raise InputError("target_std must not be negative")
        self.training_inputs = _optional("training_inputs", training_inputs, (None, width))
        if self.training_inputs is not None:
            if len(self.training_inputs) == 0:
                raise InputError("training_inputs has no rows")
            self.training_inputs = _read_only(spread_sample(self.training_inputs))
        self.adaptation = MappingProxyType(
            {name: _read_only(np.array(state)) for name, state in (adaptation or {}).items()}
        )
        if not (robot is None or isinstance(robot, Robot)):
            raise InputError(f"robot must be a Robot, not a {type(robot).__name__}")
        if not (body is None or isinstance(body, RigidBody)):
            raise InputError(f"body must be a RigidBody, not a {type(body).__name__}")
        if not (origin is None or (isinstance(origin, str) and _FINGERPRINT.fullmatch(origin))):
            raise InputError("origin must be another model's fingerprint")
        if is_forward and (len(self.inputs) <= outputs or any(self.features.delays[:outputs])):
            raise InputError(
                "a forward model's inputs are its states, undelayed, and then commands"
            )
        self.is_forward = bool(is_forward)
        if not (physics is None or isinstance(physics, Physics)):
            raise InputError(f"physics must be a Physics, not a {type(physics).__name__}")
        if physics and not physics.joints == outputs <= self.features.size / 2:
            raise InputError("the physics needs a position, a velocity and a target for each joint")
        self.robot, self.body, self.physics, self.origin = robot, body, physics, origin
        self._packed = self.packed()

    def __setattr__(self, name: str, value: Any) -> None:
        if hasattr(self, "_packed"):
            raise AttributeError(f"a Network is immutable; use replace({name}=...)")
        super().__setattr__(name, value)

    def __reduce__(self) -> tuple[Any, ...]:
        return _from_fields, (self._fields(),)

    def __repr__(self) -> str:
        shape = "-".join(map(str, self.sizes))
        return f"Network({shape}, {self.activation}, inputs={self.inputs}, targets={self.targets})"

    def describe(self) -> str:
        """Return the shape, the features and the Lipschitz bound, in words."""
        kinds = "/".join(dict.fromkeys(self.activations)) or "linear"
        parts = [f"{'-'.join(map(str, self.sizes))} {kinds} network"]
        if self.physics:
            parts[0] += f" on the physics of {self.physics.joints} joint(s)"
        if self.features.smoothing:
            times = " and ".join(f"{time:.3g} s" for time in self.features.smoothing)
            parts.append(f"inputs also smoothed over {times}")
        if self.features.difference:
            parts.append(f"differences over {self.features.difference:.3g} s")
        return ", ".join([*parts, f"Lipschitz bound {self.lipschitz_bound():.4g}"])

    def __call__(self, x: ArrayLike) -> Array:
        """Return y for the first layer's input `x`: one row, or many."""
        self.refuse_physics("a call on single rows")
        return self._last_units(x, self.sizes[-1])

    def refuse_physics(self, use: str) -> None:
        """Raise InputError if this `use` of the layers alone would leave out an arm's physics."""
        if self.physics:
            raise InputError(
                f"{use} would leave out the physics of a model trained with a URDF; "
                "use a Predictor or predict_series"
            )

    def units(self, x: ArrayLike) -> Array:
        """Return [x, every hidden activation, y] for the first layer's input: one row, or many."""
        return self._last_units(x, sum(self.sizes))

    def predict_series(self, t: ArrayLike, x: ArrayLike) -> Array:
        """Return y (n, targets) for raw signals `x` (n, inputs) at stamps `t` (n,), in seconds."""
        y = self._last_units(self.features.compute(t, x), self.sizes[-1])
        return y + self.physics.efforts(t, x) if self.physics else y

    def packed(self) -> tuple[kernels.Layout, Array]:
        """Return fresh copies of the layout and the parameters that the kernels take."""
        codes = [*(_CODES[name] for name in self.activations), kernels.LINEAR]
        layout = np.column_stack([self.sizes[:-1], self.sizes[1:], codes]).astype(np.int64)
        parts = [part for layer in zip(self.weights, self.biases, strict=True) for part in layer]
        parts += [] if self.readout is None else [self.readout]
        return layout, np.concatenate([part.ravel() for part in parts])

    def lipschitz_bound(
        self, last_weight: Array | None = None, readout: Array | None = None
    ) -> float:
        """Return a bound on ‖y(x) − y(x′)‖ / ‖x − x′‖, for x the first layer's input.

        It is ∏‖Wᵢ‖₂ times each activation's largest slope, and with a read-out also the gain
        through each of its blocks. An update law passes the parts that it has changed.
        """
        last_weight = self.weights[-1] if last_weight is None else last_weight
        readout = self.readout if readout is None else readout
        if readout is None:
            return float(self._gains[-1] * np.linalg.norm(last_weight, 2))
        blocks = np.split(readout, np.cumsum(self.sizes[:-2]).astype(int), axis=1)
        blocks[-1] = blocks[-1] + last_weight
        return float(self._gains @ [np.linalg.norm(block, 2) for block in blocks])

    @cached_property
    def _gains(self) -> Array:
        """Bounds on the gain from the input to itself and to each hidden layer."""
        gains = [
            LARGEST_SLOPES[activation] * float(np.linalg.norm(weight, 2))
            for activation, weight in zip(self.activations, self.weights[:-1], strict=True)
        ]
        return np.cumprod([1.0, *gains], dtype=np.float64)

    def replace(self, **changes: Any) -> "Network":
        """Return a copy with these of the constructor's arguments changed."""
        for name in changes:
            if name not in _FIELDS:
                raise unknown_name("field", name, _FIELDS)
        return Network(**{**self._fields(), **changes})

    def with_samples(self, x: ArrayLike, t: ArrayLike | None = None) -> "Network":
        """Return a copy that takes the raw signals `x` (n, inputs) for its training inputs.

        A model with features needs their stamps `t` (n,), in seconds.
        """
        x = finite_array("x", x, (None, self.features.size))
        if len(x) == 0 or (t is None and self.features.has_memory):
            raise InputError("x must have rows, and a model with features needs their stamps t")
        rows = spread_sample(x if t is None else self.features.compute(t, x))
        return self.replace(
            training_inputs=rows,
            target_std=self(rows).std(axis=0),
            sample_period=None if t is None else median_period(np.asarray(t, dtype=float)),
        )

    @cached_property
    def fingerprint(self) -> str:
        """A digest of all that the model holds, learned state included, but not of `origin`."""
        return lineage.fingerprint(self)

    def came_from(self, model: "Network") -> bool:
        """Return True if this is `model`, or is known to have been adapted from it.

        Without an `origin`, as in format 1, the weights and the learned state must show that.
        """
        if model.fingerprint in (self.fingerprint, self.origin):
            return True
        return self.origin is None and lineage.contents_show_origin(self, model)

    def arrays(self) -> dict[str, NDArray[Any]]:
        """Return every array, by its name in the file."""
        arrays = {name: getattr(self, name) for name in _OPTIONAL_ARRAYS}
        arrays = {name: array for name, array in arrays.items() if array is not None}
        arrays |= {f"weight_{i}": weight for i, weight in enumerate(self.weights)}
        arrays |= {f"bias_{i}": bias for i, bias in enumerate(self.biases)}
        if self.physics:
            arrays |= {f"physics_{name}": part for name, part in self.physics.arrays.items()}
        return arrays | {f"adaptation_{name}": state for name, state in self.adaptation.items()}

    def save(self, path: PathLike) -> None:
        """Write the model to a `.npz` file, atomically."""
        metadata = {name: getattr(self, name) for name in _METADATA}
        metadata["features"] = asdict(self.features)
        metadata["robot"] = None if self.robot is None else self.robot.to_mapping()
        if self.body is not None:
            metadata["body"] = self.body.to_mapping()
        save_archive(path, "model", FORMAT_VERSION, metadata, self.arrays())

    @classmethod
    def load(cls, path: PathLike) -> "Network":
        """Read a model. One that is damaged, edited or over the size limits is refused."""
        metadata, arrays = load_archive(path, "model", FORMAT_VERSION)
        if metadata["format_version"] == 1:
            metadata |= {"robot": None, "origin": None}
        layers = range(sum(name.startswith("weight_") for name in arrays))
        try:
            metadata.setdefault("is_forward", False)
            fields = {name: metadata[name] for name in _METADATA}
            fields |= {name: arrays.get(name) for name in _OPTIONAL_ARRAYS}
            if metadata["robot"] is not None:
                fields["robot"] = Robot.from_mapping(metadata["robot"])
            if "body" in metadata:
                fields["body"] = RigidBody.from_mapping(metadata["body"])
            if physics := _with_prefix("physics_", arrays):
                fields["physics"] = Physics(physics)
            return cls(
                [arrays[f"weight_{i}"] for i in layers],
                [arrays[f"bias_{i}"] for i in layers],
                features=Features(**metadata["features"]),
                adaptation=_with_prefix("adaptation_", arrays),
                **fields,
            )
        except InputError as error:
            raise InputError(f"model {path}: {error}") from None
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(f"model {path} has a missing or malformed part: {error}") from None

    def _fields(self) -> dict[str, Any]:
        fields = {name: getattr(self, name) for name in _FIELDS}
        return {**fields, "adaptation": dict(self.adaptation)}

    def _last_units(self, x: ArrayLike, count: int) -> Array:
        try:
            rows = np.array(x, dtype=np.float64, order="C")
        except (TypeError, ValueError, OverflowError):
            raise InputError("x must hold only numbers, in rows of equal length") from None
        width = self.sizes[0]
        if rows.shape[-1:] != (width,):
            hint = "; for raw signals use predict_series" if width != len(self.inputs) else ""
            raise InputError(f"x has shape {rows.shape}; expected rows of {width} values{hint}")
        kept = np.empty((*rows.shape[:-1], count))
        kernels.forward_rows(*self._packed, rows.reshape(-1, width), kept.reshape(-1, count))
        return kept


def spread_sample(rows: Array) -> Array:
    """Return at most MAX_TRAINING_INPUTS of the rows, in order, and the same ones every time."""
    if len(rows) <= MAX_TRAINING_INPUTS:
        return rows
    # Golden-ratio steps cover the rows evenly, and fall in step with no periodic motion.
    places = np.arange(MAX_TRAINING_INPUTS) * (5**0.5 - 1) / 2 % 1
    edges = np.linspace(0, len(rows), MAX_TRAINING_INPUTS + 1).astype(int)
    return rows[edges[:-1] + (places * np.diff(edges)).astype(int)]


def median_period(stamps: Array) -> float | None:
    """Return the usual time between stamps, or None if they never advance."""
    periods = np.diff(stamps)
    return float(np.median(periods[periods > 0])) if (periods > 0).any() else None


def _with_prefix(prefix: str, arrays: Mapping[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
    return {name.removeprefix(prefix): arrays[name] for name in arrays if name.startswith(prefix)}


def _from_fields(fields: dict[str, Any]) -> Network:
    return Network(**fields)


def _read_only(array: NDArray[Any]) -> NDArray[Any]:
    array.setflags(write=False)
    return array


def _layers(
    weights: Sequence[ArrayLike], biases: Sequence[ArrayLike]
) -> tuple[tuple[Array, ...], tuple[Array, ...]]:
    if len(weights) == 0 or len(weights) != len(biases):
        raise InputError(
            f"a network needs a bias for each of one or more layers, not {len(biases)} "
            f"for {len(weights)}"
        )
    matrices: list[Array] = []
    vectors: list[Array] = []
    for i, (weight, bias) in enumerate(zip(weights, biases, strict=True)):
        columns = len(matrices[-1]) if matrices else None
        matrices.append(_read_only(finite_array(f"weights[{i}]", weight, (None, columns))))
        vectors.append(_read_only(finite_array(f"biases[{i}]", bias, (len(matrices[-1]),))))
        check_size([matrices[0].shape[1], *map(len, matrices)])
    return tuple(matrices), tuple(vectors)


def _activations(activation: str | Sequence[str], hidden_layers: int) -> tuple[str, ...]:
    given = [activation] if isinstance(activation, str) else list(activation)
    for name in given:
        if str(name).lower() not in ACTIVATIONS:
            raise unknown_name("activation", name, ACTIVATIONS)
    if len(given) not in (1, hidden_layers):
        raise InputError(f"{len(given)} activations were given for {hidden_layers} hidden layers")
    return tuple(name.lower() for name in (given * hidden_layers if len(given) == 1 else given))


def signal_names(kind: str, names: Sequence[str], count: int) -> tuple[str, ...]:
    """Return `count` distinct names of this `kind`, "input" or "target", or default ones."""
    names = (names,) if isinstance(names, str) else tuple(names)
    if not all(isinstance(name, str) and name for name in names):
        raise InputError(f"each {kind} name must be text, and not empty")
    if len(names) not in (0, count):
        raise InputError(f"the network has {count} {kind}s, but {len(names)} names were given")
    if len(set(names)) < len(names):
        raise InputError(f"the {kind} {max(names, key=names.count)!r} is named twice")
    letter = "x" if kind == "input" else "y"
    return names or tuple(f"{letter}{i}" for i in range(count))


def _positive(name: str, value: float | None) -> float | None:
    if value is None:
        return None
    if finite_array(name, value, ()) <= 0:
        raise InputError(f"{name} must be positive, not {value}")
    return float(value)


def _optional(name: str, value: ArrayLike | None, shape: tuple[int | None, ...]) -> Array | None:
    return None if value is None else _read_only(finite_array(name, value, shape))
