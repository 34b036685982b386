"""The control problem: a linear plant, a cost over one episode, and what may disturb it."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np
import yaml
from numpy.typing import ArrayLike

from ct_adapt.arrays import Array
from ct_adapt.errors import InputError, unknown_name
from ct_adapt.robot import Robot, RobotSettings
from ct_adapt.settings import Settings, declarations, setting
from ct_adapt.sls.linalg import square_root, stationary_cost
from ct_adapt.sls.noise import Noise
from ct_adapt.sls.promise_settings import PromiseSettings
from ct_adapt.sls.values import LARGEST_ENTRY, known_keys, matrix, semidefinite
from ct_adapt.storage import PathLike, atomic_path, read_yaml

MAX_WIDTH = 3000  # of a row, (horizon + 1)·states, and of an episode's commands
MAX_STATES = 200  # delayed commands included

UNSTABILISABLE = "no controller can stabilise this A and B: an unstable mode is out of B's reach"


@dataclass(frozen=True)
class ProblemSettings(Settings):
    """The entries of a problem that are not matrices."""

    horizon: int | None = setting(
        None, "Length T of an episode. Needed.", unit="samples", minimum=1, maximum=1000
    )
    dt: float | None = setting(None, "Sample period of A and B. Needed.", unit="s", above=0)
    delta: float = setting(0.05, "Chance that a bound is wrong.", minimum=1e-15, maximum=0.5)
    rho: float = setting(
        0.0, "Wasserstein-1 radius of the shifts to cover.", minimum=0, maximum=LARGEST_ENTRY
    )
    delay: int = setting(0, "Actuator delay.", unit="samples", minimum=0, maximum=100)
    states: tuple[str, ...] = setting((), "Names of the state signals, in the order of A.")
    commands: tuple[str, ...] = setting((), "Names of the command signals, in the order of B.")
    leave_out: float = setting(
        0.0,
        "Share of the data, from its start, that served for estimates. No bound uses it.",
        minimum=0,
        maximum=0.9,
    )
    estimated: tuple[str, ...] = setting(
        (),
        "Entries that were estimated from data. Reports label them.",
        choices=("A", "B", "delay", "model_error", "noise", "rho"),
    )


@dataclass(frozen=True)
class ModelError(Settings):
    """How far the true matrices may lie from A and B, in operator norm."""

    A: float = setting(0.0, "Bound on ‖true A − A‖.", minimum=0, maximum=LARGEST_ENTRY)
    B: float = setting(0.0, "Bound on ‖true B − B‖.", minimum=0, maximum=LARGEST_ENTRY)

    def __bool__(self) -> bool:
        return bool(self.A or self.B)


_SCALARS = tuple(entry.name for entry in fields(ProblemSettings))
_KEYS = ("A", "B", "Q", "R", "terminal", "noise", "model_error", "robot", "promise", *_SCALARS)


class Problem:
    """The plant x[k+1] = A x[k] + B u[k − delay] + w[k], and the cost of an episode of T samples,

        ℓ = √(Σ_{k<T} (x[k]ᵀQ x[k] + u[k]ᵀR u[k]) + terminal cost).

    The keywords are those of a problem file. `terminal` is a weight on x[T], by default Q, or "lqr"
    for the cost that stationary LQR would go on to pay. `robot` is a `Robot`, or a mapping of its
    settings; x and u are measured from its operating point. A problem never changes: see `replace`.
    """

    horizon: int
    dt: float
    delta: float
    rho: float
    delay: int
    states: tuple[str, ...]
    commands: tuple[str, ...]
    leave_out: float
    estimated: tuple[str, ...]

    def __init__(
        self,
        A: ArrayLike | None = None,
        B: ArrayLike | None = None,
        Q: ArrayLike | None = None,
        R: ArrayLike | None = None,
        **entries: Any,
    ) -> None:
        entries = known_keys("problem", entries, _KEYS[4:])
        self.A = matrix("A", A, None)
        self.state_size = len(self.A)
        self.B = matrix("B", B, self.state_size)
        self.command_size = self.B.shape[1]
        for name in ("horizon", "dt"):
            if entries.get(name) is None:
                raise InputError(f"{name} is missing")
        vars(self).update(
            vars(ProblemSettings(**{n: entries[n] for n in _SCALARS if n in entries}))
        )
        self.width = (self.horizon + 1) * self.state_size  # of a row of disturbances
        self.augmented_size = self.state_size + self.delay * self.command_size
        self._check_sizes()
        self.promise = PromiseSettings.read(entries.get("promise"))
        if self.promise.limits:  # `certify` finds the weights that meet them
            Q, R = (1.0 if weight is None else weight for weight in (Q, R))
        self.Q = semidefinite("Q", Q, self.state_size)
        self.R = semidefinite("R", R, self.command_size)
        if not self.Q.any():
            raise InputError("Q is zero, so no state has a cost")
        if np.linalg.eigvalsh(self.R)[0] <= 1e-14 * self.R.max():
            raise InputError("R must be positive definite: give every command some cost")
        self.terminal = self._read_terminal(entries.get("terminal"))
        self.noise = Noise.read(entries.get("noise"), self.width)
        errors = entries.get("model_error")
        errors = vars(errors) if isinstance(errors, ModelError) else errors
        self.model_error = ModelError(
            **known_keys("model_error", {} if errors is None else errors, "AB")
        )
        self.robot = self._read_robot(entries.get("robot"))
        self._is_built = True

    def __setattr__(self, name: str, value: Any) -> None:
        if "_is_built" in vars(self):  # a certificate made for it would no longer hold
            raise AttributeError(f"a Problem cannot be changed: use replace({name}=...)")
        super().__setattr__(name, value)

    def _check_sizes(self) -> None:
        for what, size, limit in (
            ("states + delay × commands", self.augmented_size, MAX_STATES),
            ("(horizon + 1) × states", self.width, MAX_WIDTH),
            (
                "(horizon + 1) × (states + delay × commands)",
                (self.horizon + 1) * self.augmented_size,
                2 * MAX_WIDTH,
            ),
            ("horizon × commands", self.horizon * self.command_size, MAX_WIDTH),
            ("the number of commands", self.command_size, MAX_STATES),
        ):
            if size > limit:
                raise InputError(f"{what} is {size:,}, over the limit of {limit:,}")
        for what, names, size in (
            ("states", self.states, self.state_size),
            ("commands", self.commands, self.command_size),
        ):
            if names and len(names) != size:
                raise InputError(f"{what} names {len(names)} signals, but A and B have {size}")
            if len(set(names)) < len(names):
                raise InputError(f"{what} names a signal twice")

    def _read_robot(self, value: Any) -> Robot:
        given = value.declared() if isinstance(value, Robot) else {} if value is None else value
        settings = known_keys("robot", given, declarations(RobotSettings))
        return Robot.from_mapping(settings, self.state_size, self.command_size)

    def _read_terminal(self, value: Any) -> Array | str | None:
        if isinstance(value, str) and value.strip().isalpha():
            if value.strip().lower() != "lqr":
                raise unknown_name("terminal cost", value, ["lqr"])
            return "lqr"
        return None if value is None else semidefinite("terminal", value, self.state_size)

    @classmethod
    def from_mapping(cls, values: Mapping[str, Any]) -> "Problem":
        """Build a problem from the entries of a problem file."""
        return cls(**known_keys("problem", values, _KEYS))

    @classmethod
    def load(cls, path: PathLike) -> "Problem":
        """Read a problem file."""
        content = read_yaml(path, "problem file")
        try:
            return cls.from_mapping(content)
        except InputError as error:
            raise InputError(f"problem file {path}: {error}") from None

    def to_mapping(self) -> dict[str, Any]:
        """Return what `from_mapping` reads, with matrices as arrays."""
        entries = {name: getattr(self, name) for name in _KEYS}
        return entries | {
            "noise": self.noise.to_mapping(),
            "model_error": {**vars(self.model_error)},
            "robot": self.robot.declared() or None,
            "promise": {**vars(self.promise)},
        }

    def replace(self, **changes: Any) -> "Problem":
        """Return a problem with some entries changed."""
        return self.from_mapping(self.to_mapping() | changes)

    def with_estimates(self, **changes: Any) -> "Problem":
        """Return a problem with some entries changed, and labelled as estimates."""
        return self.replace(estimated=tuple(dict.fromkeys([*self.estimated, *changes])), **changes)

    def save(self, path: PathLike, comment: str = "") -> None:
        """Write a problem file, under a comment."""
        heading = "".join(f"# {line}\n" for line in comment.splitlines())
        text = yaml.safe_dump(_plain(self.to_mapping()), default_flow_style=None, sort_keys=False)
        with atomic_path(path) as scratch:
            scratch.write_text(heading + text, encoding="utf-8")

    @cached_property
    def augmented(self) -> tuple[Array, Array, Array]:
        """A, B and Q of the state z = (x, u[k − delay], ..., u[k − 1]), which has no delay."""
        nx, nu, nz = self.state_size, self.command_size, self.augmented_size
        step = np.eye(nz, nz + nu, nu)  # (z, u) → next z: pending commands move up
        step[:nx] = 0.0
        step[:nx, : nx + nu] = np.hstack([self.A, self.B])
        return step[:, :nz].copy(), step[:, nz:].copy(), np.pad(self.Q, (0, nz - nx))

    @cached_property
    def terminal_weight(self) -> Array:
        """The weight on z[T]."""
        if isinstance(self.terminal, str):
            try:
                return stationary_cost(*self.augmented, self.R)
            except np.linalg.LinAlgError:
                raise InputError(UNSTABILISABLE) from None
        weight = self.Q if self.terminal is None else self.terminal
        return np.pad(weight, (0, self.augmented_size - self.state_size))

    @cached_property
    def input_inverse(self) -> Array:
        """The pseudo-inverse of B."""
        return np.asarray(np.linalg.pinv(self.B), float)

    @cached_property
    def holding_gain(self) -> Array:
        """Gives the command that best holds a reference r, which solves B u = (I − A) r."""
        return self.input_inverse @ (np.eye(self.state_size) - self.A)

    def holding_command(self, state: Array) -> Array:
        """Return the command (nu,) that best holds a state (nx,), the robot's offset included."""
        return self.holding_gain @ self.robot.linearised(state) + self.robot.command_offset

    @cached_property
    def _roots(self) -> tuple[Array, ...]:
        return tuple(square_root(weight) for weight in (self.Q, self.terminal_weight, self.R))

    def weigh(self, states: Array, commands: Array) -> Array:
        """Return columns whose norms are the costs ℓ of z (T + 1, nz, n) and u (T, nu, n)."""
        state_root, terminal_root, command_root = self._roots
        parts = (
            state_root @ states[:-1, : self.state_size],
            terminal_root @ states[-1],
            command_root @ commands,
        )
        return np.concatenate([part.reshape(-1, states.shape[-1]) for part in parts])

    def disturbances(self, states: Array, acting: Array) -> Array:
        """Return w (n, nx) from n + 1 consecutive states and the n commands that acted on them."""
        return states[1:] - states[:-1] @ self.A.T - acting @ self.B.T

    def row_columns(self, response: Array) -> Array:
        """Keep the columns for (x0, w) of a response to (z0, w): no command is pending at first."""
        if not self.delay:
            return response
        return np.delete(response, slice(self.state_size, self.augmented_size), axis=-1)


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _plain(entry) for name, entry in value.items() if entry is not None}
    return np.asarray(value).tolist() if isinstance(value, np.ndarray | tuple) else value
