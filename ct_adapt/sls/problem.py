"""The control problem: a linear plant, a cost over one episode, and what may disturb it."""

from collections.abc import Mapping, Sequence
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
from ct_adapt.sls.model_spread import ModelSpread
from ct_adapt.sls.noise import Noise
from ct_adapt.sls.outputs import at_rest, command_taps, companion
from ct_adapt.sls.promise_settings import PromiseSettings
from ct_adapt.sls.values import LARGEST_ENTRY, known_keys, matrix, numbers, semidefinite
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
class OutputSettings(Settings):
    """The entry that makes a problem one of outputs."""

    outputs: tuple[str, ...] = setting(
        (), "In place of `states`: names of the measured signals, whose past makes up the state."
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
_KEYS += ("outputs", "model_spread")


class Problem:
    """The plant x[k+1] = A x[k] + B u[k − delay] + w[k], and the cost of an episode of T samples,

        ℓ = √(Σ_{k<T} (x[k]ᵀQ x[k] + u[k]ᵀR u[k]) + terminal cost).

    The keywords are those of a problem file. `terminal` is a weight on x[T], by default Q, or "lqr"
    for the cost that stationary LQR would go on to pay. `robot` is a `Robot`, or a mapping of its
    settings; x and u are measured from its operating point. A problem never changes: see `replace`.

    With `outputs`, x stacks the last `order` outputs and commands (see `outputs.py`). A and B then
    need only their rows for the next outputs, and Q only its weights on the present ones. Either
    way the first `measured_size` entries of x are what the robot reports, and `states` names them.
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
        for name in ("horizon", "dt"):
            if entries.get(name) is None:
                raise InputError(f"{name} is missing")
        vars(self).update(
            vars(ProblemSettings(**{n: entries[n] for n in _SCALARS if n in entries}))
        )
        self.outputs = OutputSettings(entries.get("outputs") or ()).outputs
        if self.outputs:
            self.A, self.B = self._read_output_model(A, B)
            self.states = self.outputs
        else:
            self.A = matrix("A", A, None)
            self.B = matrix("B", B, len(self.A))
        self.state_size, self.command_size = self.B.shape
        self.measured_size = len(self.outputs) or self.state_size
        self.order = sum(self.B.shape) // (self.measured_size + self.command_size)
        self.width = (self.horizon + 1) * self.state_size  # of a row of disturbances
        self.augmented_size = self.state_size + self.delay * self.command_size
        self._check_sizes()
        self.promise = PromiseSettings.read(entries.get("promise"))
        if self.promise.limits:  # `certify` finds the weights that meet them
            Q, R = (1.0 if weight is None else weight for weight in (Q, R))
        self.Q = self._read_weight("Q", Q)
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
        spread, shape = entries.get("model_spread"), (self.measured_size, sum(self.B.shape))
        self.model_spread = None if spread is None else ModelSpread.read(spread, shape)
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
            ("states", self.states, self.measured_size),
            ("commands", self.commands, self.command_size),
        ):
            if names and len(names) != size:
                raise InputError(f"{what} names {len(names)} signals, but A and B have {size}")
            if len(set(names)) < len(names):
                raise InputError(f"{what} names a signal twice")

    def _read_output_model(self, A: Any, B: Any) -> tuple[Array, Array]:
        """Read the rows for the outputs. The other rows, if given, must only shift the past."""
        if self.states not in ((), self.outputs) or self.delay:
            raise InputError("a problem with outputs has no other states, and its delay is in A")
        a, ny = np.atleast_2d(numbers("A", A)), len(self.outputs)
        b = matrix("B", B, len(a))
        nx, nu = a.shape[-1], b.shape[1]
        if a.ndim != 2 or len(a) not in (ny, nx) or nx < ny or (nx - ny) % (ny + nu):
            raise InputError(
                f"A has shape {a.shape}; expected a row for each of the {ny} outputs, with {ny} "
                f"columns for them and {ny + nu} for each past sample of the outputs and commands"
            )
        if nx > MAX_STATES:
            raise InputError(f"A has {nx:,} columns, over the limit of {MAX_STATES}")
        whole = companion(a[:ny], b[:ny])
        for part, given in zip(whole, (a, b), strict=True):
            if not np.array_equal(part[: len(given)], given):
                raise InputError("with outputs, A and B must have one row for each of them")
            part.setflags(write=False)
        return whole

    def _read_weight(self, name: str, value: Any) -> Array:
        """Read a weight on the measured signals, or one on the whole state."""
        nx, measured = self.state_size, self.measured_size
        if measured == nx or numbers(name, value).shape == (nx, nx):
            return semidefinite(name, value, nx)
        weight = np.pad(semidefinite(name, value, measured), (0, nx - measured))
        weight.setflags(write=False)
        return weight

    def _read_robot(self, value: Any) -> Robot:
        given = value.declared() if isinstance(value, Robot) else {} if value is None else value
        settings = known_keys("robot", given, declarations(RobotSettings))
        return Robot.from_mapping(settings, self.measured_size, self.command_size)

    def _read_terminal(self, value: Any) -> Array | str | None:
        if isinstance(value, str) and value.strip().isalpha():
            if value.strip().lower() != "lqr":
                raise unknown_name("terminal cost", value, ["lqr"])
            return "lqr"
        return None if value is None else self._read_weight("terminal", value)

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
        if self.outputs:
            ny = self.measured_size
            entries |= {"A": self.A[:ny], "B": self.B[:ny], "states": ()}
            if not self.Q[ny:].any():
                entries["Q"] = self.Q[:ny, :ny]
        return entries | {
            "outputs": self.outputs or None,
            "model_spread": self.model_spread and self.model_spread.to_mapping(),
            "noise": self.noise.to_mapping(),
            "model_error": {**vars(self.model_error)},
            "robot": self.robot.declared() or None,
            "promise": {**vars(self.promise)},
        }

    def replace(self, **changes: Any) -> "Problem":
        """Return a problem with some entries changed."""
        return self.from_mapping(self.to_mapping() | changes)

    def with_plant(self, A: Array, B: Array) -> "Problem":
        """Return the problem on a plant of the same shape. It is quick, as nothing is checked."""
        other = object.__new__(Problem)
        entries = {name: value for name, value in vars(self).items() if name not in vars(Problem)}
        vars(other).update(entries, A=A, B=B, model_spread=None)  # without the cached properties
        return other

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
    def model_samples(self) -> Sequence[tuple[Array, Array]]:
        """Pairs (A, B) that fit the recording about as well; empty without a `model_spread`."""
        if self.model_spread is None:
            return ()
        pairs = [np.hsplit(rows, [-self.command_size]) for rows in self.model_spread.draws()]
        return tuple(companion(a, b) for a, b in pairs)

    @cached_property
    def load_taps(self) -> Array:
        """G (order, nx, nu): a load d on the actuators is the disturbance w[k] = Σⱼ G[j]·d[k − j].

        With plain states that is B·d[k]. With outputs it is not, since x holds the commands that
        were sent and never the load. A command that acts late is such a load too.
        """
        measured = self.measured_size
        taps = command_taps(self.A[:measured], self.B[:measured])
        return np.pad(taps, ((0, 0), (0, self.state_size - measured), (0, 0)))

    @cached_property
    def steady_effect(self) -> Array:
        """What a constant command adds to each next measured signal: B, for plain states."""
        return np.asarray(self.load_taps.sum(axis=0)[: self.measured_size])

    @cached_property
    def steady_change(self) -> Array:
        """What a command must add for the measured signals to stay put: I − A, for plain states."""
        measured = self.measured_size
        resting = at_rest(self.order, measured, self.command_size)
        return np.eye(measured) - self.A[:measured] @ resting

    @cached_property
    def input_inverse(self) -> Array:
        """The pseudo-inverse of `steady_effect`.

        A fitted model weighs each signal by its residual and each command by R, so that units do
        not matter.
        """
        if self.model_spread is None:
            return np.asarray(np.linalg.pinv(self.steady_effect), float)
        return self._weighted_inverse(np.linalg.norm(self.model_spread.rows, axis=1))

    @cached_property
    def load_inverse(self) -> Array:
        """Gives the load (nu,) that best explains a disturbance (m,), whatever the units.

        Without a fit's residuals, a signal's size is how far the commands move it in an episode.
        """
        if self.model_spread is not None:
            return self.input_inverse
        moved, reach = self.B * np.diag(self.R) ** -0.5, np.full(self.state_size, 1e-300)
        for _ in range(self.horizon):
            moved, reach = self.A @ moved, reach + np.sum(moved**2, axis=1)
        return self._weighted_inverse(np.sqrt(reach[: self.measured_size]))

    def _weighted_inverse(self, sizes: Array) -> Array:
        usual = np.diag(self.R) ** -0.5
        inverse = np.linalg.pinv(self.steady_effect * usual / sizes[:, None])
        weights = np.where(self.steady_effect.any(axis=1), 1 / sizes, 0.0)
        return np.asarray(usual[:, None] * inverse * weights)

    @cached_property
    def holding_gain(self) -> Array:
        """Gives the command that best holds a reference r, which solves B u = (I − A) r."""
        return self.input_inverse @ self.steady_change

    def holding_command(self, state: Array) -> Array:
        """Return the command (nu,) that best holds the measured signals, the offset included."""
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
        """Keep the columns for (x0, w) of a response to (z0, w).

        At first no command is pending, and no load is known.
        """
        start = response.shape[-1] - self.horizon * self.state_size
        if start == self.state_size:
            return response
        return np.delete(response, slice(self.state_size, start), axis=-1)


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _plain(entry) for name, entry in value.items() if entry is not None}
    return np.asarray(value).tolist() if isinstance(value, np.ndarray | tuple) else value
