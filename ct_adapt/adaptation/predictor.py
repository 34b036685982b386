"""The predictor: a network that keeps learning from the labels of its own inputs."""

from collections import Counter
from contextlib import suppress
from copy import deepcopy
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from ct_adapt.adaptation import engine, look_ahead
from ct_adapt.adaptation import stream as streams
from ct_adapt.adaptation.forecaster import Forecaster
from ct_adapt.adaptation.ranges import typical_inputs
from ct_adapt.adaptation.settings import MAX_HISTORY_BYTES, LawSettings
from ct_adapt.adaptation.track_record import HorizonScores
from ct_adapt.arrays import Array
from ct_adapt.errors import InputError
from ct_adapt.jit.state import Handle
from ct_adapt.network.model import Network

_ARRAY, _FLOAT = np.ndarray, np.dtype(np.float64)


class Predictions(NamedTuple):
    """A row for each input: (n, m) each, and `out_of_range` (n,)."""

    predicted: Array
    frozen: Array
    band: Array
    out_of_range: NDArray[np.bool_]


class Predictor:
    """Predicts a network's targets, and adapts as their labels come.

    The settings are those of `LawSettings`. A sample that a sensor could have sent (a
    NaN, a wild value, a stale stamp) raises nothing: it is not learned from, and is counted in
    `dropped`. A wrong shape raises InputError and changes nothing.
    """

    def __init__(self, network: Network, law: str = LawSettings.law, **settings: Any) -> None:
        if not isinstance(network, Network):
            raise InputError(
                f"a Predictor takes a Network, not a {type(network).__name__}; "
                "see Network.load and ct_adapt.network.exchange"
            )
        self.network = network
        self.settings = LawSettings.from_mapping({"law": law, **settings})
        longest = MAX_HISTORY_BYTES // _bytes_per_input(network)
        if self.settings.history > longest:
            raise InputError(
                f"history must be at most {longest} for this network, "
                f"to stay under {MAX_HISTORY_BYTES >> 20} MiB"
            )
        self._start()

    def _start(self) -> None:
        typical, is_forward = typical_inputs(self.network), self.network.is_forward
        laws = engine.FORWARD_LAWS if is_forward else engine.LAWS
        self._law = laws[self.settings.law](self.network, typical, self.settings)
        history, with_rates = self.settings.history, self._law.takes_rates
        self._stream = streams.new_stream(self.network, typical, history, with_rates)
        self._guard = look_ahead.LookAheadGuard(self._stream)
        self._forecaster = Forecaster(self._stream, self._law) if is_forward else None
        self._connect()

    def _connect(self) -> None:
        """Compile or load the kernels, and name the arrays that each call touches."""
        stream = self._stream
        self._handle = handle = Handle((stream, self._law.state))
        self._address, self._newest = handle.address, float(stream.line.clock["stamp"])
        self._predict = handle.bind(engine.predict, 0.0)
        self._update = handle.bind(engine.update, 0.0)
        self._restart = handle.bind(engine.restart)
        rows, flags = stream.latest, np.zeros(0, np.bool_)
        self._run = handle.bind(engine.run, rows, rows, stream.dropped, stream.issued, flags)
        self._x, self._x_dot, self._y = stream.x, stream.x_dot, stream.y
        self._x_shape, self._y_shape = stream.x.shape, stream.y.shape
        self._predicted, self._frozen, self._band = stream.latest

    def predict(self, t: float, x: ArrayLike, x_dot: ArrayLike | None = None) -> Array:
        """Return the targets (m,) for the raw signals `x` (n,) at `t` seconds.

        `x_dot` (n,) is their derivative, which only `sta` uses, and can do without. A NaN or a
        wild `x` gets the previous prediction, with `out_of_range` set.

        The input is kept for its label, so it must be a real one: `rollout` looks ahead.
        """
        if not isinstance(t, float):
            t = _seconds(t)
        if type(x) is not _ARRAY or x.dtype is not _FLOAT or x.shape != self._x_shape:
            x = _shaped("x", x, self._x_shape)
        if x_dot is not None:
            self._x_dot[:] = _shaped("x_dot", x_dot, self._x_shape)
        self._x[...] = x
        if t - self._newest > 1e-9:  # stamps count nanoseconds
            self._predict(self._address, t)
            self._newest = t
        else:
            self._guard.check(t)
            self._predict(self._address, t)
            self._newest = float(self._stream.line.clock["stamp"])
        if self._forecaster:
            self._forecaster.note_input()
        return self._predicted.copy()

    def update(self, t: float, y: ArrayLike) -> None:
        """Take the label `y` (m,) of the input at `t`: late, out of order, or NaN in part."""
        if not isinstance(t, float):
            t = _seconds(t)
        if type(y) is not _ARRAY or y.dtype is not _FLOAT or y.shape != self._y_shape:
            y = _shaped("y", y, self._y_shape)
        self._y[...] = y
        self._update(self._address, t)

    def run(
        self,
        t: ArrayLike,
        x: ArrayLike,
        label_t: ArrayLike,
        y: ArrayLike,
        label_after: ArrayLike,
        x_dot: ArrayLike | None = None,
    ) -> Predictions:
        """Call `predict` for each row of `x` (n, inputs), and `update` for each of `y` (j, m).

        Label i, stamped `label_t[i]`, comes right after the prediction of row `label_after[i]`.
        Those row numbers must not fall; -1 is before the first row.
        """
        count, labels = _numbers("t", t).size, _numbers("label_t", label_t).size
        stream = self._stream
        columns = [_shaped("t", t, (count,)), _shaped("x", x, (count, stream.x.size))]
        columns += [] if x_dot is None else [_shaped("x_dot", x_dot, (count, stream.x.size))]
        rows = _shaped("label_t", label_t, (labels,)), _shaped("y", y, (labels, stream.y.size))
        after = _shaped("label_after", label_after, (labels,))
        if not (np.diff(after, prepend=-1, append=count - 1) >= 0).all() or (after % 1).any():
            raise InputError(f"label_after must be row numbers from -1 to {count - 1}, in order")
        kept, out_of_range = np.empty((count, *stream.latest.shape)), np.empty(count, np.bool_)
        inputs, known = (np.ascontiguousarray(np.column_stack(parts)) for parts in (columns, rows))
        after = after.astype(np.int64)
        if count and inputs[0, 0] - self._newest <= 1e-9:
            self._guard.check(inputs[0, 0])
        if self._forecaster and count:  # it notes each input before the labels that follow it
            ends = np.searchsorted(after, np.arange(count + 1)).tolist()
            for k, (start, end) in enumerate(pairwise([0, *ends])):
                row, due = slice(k, k + 1), slice(start, end)
                before = after[due] - k
                self._run(
                    self._address, inputs[row], known[due], before, kept[row], out_of_range[row]
                )
                self._forecaster.note_input()
        else:
            self._run(self._address, inputs, known, after, kept, out_of_range)
        self._newest = float(stream.line.clock["stamp"])
        return Predictions(kept[:, 0], kept[:, 1], kept[:, 2], out_of_range)

    def rollout(
        self, x0: ArrayLike, commands: ArrayLike, dtype: DTypeLike | None = None
    ) -> NDArray[Any]:
        """Return a forward model's states after each of `commands`. Nothing changes.

        x0: the states now, (nx,), or a row for each sequence.
        commands: (H, nu), which gives (H, nx), or (N, H, nu), which gives (N, H, nx). The first is
            sent now, and one follows each sample period.
        dtype: of the work and the result. By default it is float64, but float32, which is twice
            as fast, for more than 500 sequences.

        Commands that are still on their way are those of the latest calls of `predict`. `x0` is
        taken to follow the latest input, unless it is that input, whose label has not come.
        """
        forecaster = self._forward_model()
        return forecaster.rollout(_numbers("x0", x0), _numbers("commands", commands), dtype)

    def rollout_band(self, horizon: int) -> Array:
        """Return the half-widths (horizon, nx) about a rollout within which 90% of states fall.

        They come from the errors of forecasts from the latest inputs, along the real commands.
        """
        return self._forward_model().band(horizon)

    def jacobians(self, x0: ArrayLike, commands: ArrayLike) -> tuple[Array, Array]:
        """Return the derivatives of `rollout`: by `x0` (H, nx, nx), by `commands` (H, nx, H, nu).

        For N sequences, each has N as its first axis.
        """
        return self._forward_model().jacobians(_numbers("x0", x0), _numbers("commands", commands))

    def score_forecasts(self, horizon: int) -> HorizonScores:
        """Begin to score a forecast from each input from now on, until `reset` or the next call."""
        return self._forward_model().start_scoring(horizon)

    @property
    def frozen_prediction(self) -> Array:
        """What the network as loaded gave for the latest input, (m,)."""
        return self._frozen.copy()

    @property
    def band(self) -> Array:
        """The half-width (m,) about the latest prediction within which 90% of labels fall."""
        return self._band.copy()

    @property
    def out_of_range(self) -> bool:
        """Whether the latest input was refused, or lay outside the model's training inputs."""
        return bool(self._stream.status["out_of_range"])

    @property
    def lipschitz_bound(self) -> float:
        """The Lipschitz bound of `adapted_network()`."""
        return self._law.lipschitz_bound()

    @property
    def last_layer(self) -> tuple[Array, Array]:
        """Copies of the weights and the bias of the last layer of `adapted_network()`."""
        weight, bias, _ = self._law.last_layer()
        return np.array(weight), np.array(bias)

    @property
    def learning(self) -> bool:
        """Whether labels change the law. While they do not, they still set the band."""
        return bool(self._stream.status["learning"])

    @learning.setter
    def learning(self, value: bool) -> None:
        if not isinstance(value, bool | np.bool_):
            raise InputError(f"learning must be True or False, not {value!r}")
        self._stream.status["learning"] = value

    @property
    def dropped(self) -> Counter[str]:
        """How many inputs and labels were not learned from, by reason."""
        counts = self._stream.dropped.tolist()
        by_reason = {reason: counts[i] for i, reason in streams.REASONS.items()}
        return +Counter(by_reason | {look_ahead.REASON: self._guard.closed})

    def restart(self) -> None:
        """Begin a new run: clear filters and the inputs that await labels; keep what is learned."""
        self._restart(self._address)

    def reset(self) -> None:
        """Go back to the model as loaded. `learning` stays as it is."""
        learning = self.learning
        self._start()
        self.learning = learning

    def adapted_network(self) -> Network:
        """Return the model with what has been learned. A Predictor made from it resumes."""
        return self._law.adapted_network()

    def __repr__(self) -> str:
        return f"Predictor({self.network!r}, law={self.settings.law!r})"

    def __copy__(self) -> "Predictor":
        return deepcopy(self)

    def __getstate__(self) -> tuple[Any, ...]:
        return self.network, self.settings, self._stream, self._law, self._guard, self._forecaster

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.network, self.settings, self._stream, self._law, self._guard, self._forecaster = state
        self._connect()

    def _forward_model(self) -> Forecaster:
        if self._forecaster is None:
            raise InputError(
                "only a forward model can look ahead: train one with --states and --commands, or "
                "mark yours with network.replace(is_forward=True)"
            )
        return self._forecaster


def _bytes_per_input(network: Network) -> int:
    """Return the most that any law keeps of an input that waits for its label."""
    per_target = 80 if network.physics else 37
    return 8 * (max(136, 2 * network.sizes[-2]) + per_target * network.sizes[-1])


def _seconds(t: Any) -> float:
    with suppress(InputError):
        return float(_shaped("t", t, ()))
    raise InputError(f"t must be one number of seconds, not {t!r}")


def _numbers(name: str, value: ArrayLike) -> Array:
    """Return `value` as floats, with NaN for what is masked."""
    try:
        array = np.asarray(value)
    except (TypeError, ValueError, RuntimeError) as error:  # such as a tensor that needs detaching
        raise InputError(f"{name} must hold only real numbers: {error}") from None
    if array.dtype.kind not in "biuf":
        raise InputError(f"{name} must hold only real numbers, in rows of equal length")
    array = array.astype(np.float64, copy=False)
    return np.where(value.mask, np.nan, array) if isinstance(value, np.ma.MaskedArray) else array


def _shaped(name: str, value: ArrayLike, shape: tuple[int, ...]) -> Array:
    """Return an array of this shape. A last axis of one may be left out, and [] is no rows."""
    array = _numbers(name, value)
    if shape in (array.shape, (*array.shape, 1)) or (array.size == 0 and shape[:1] == (0,)):
        return array.reshape(shape)
    raise InputError(f"{name} has shape {array.shape}; expected {shape}")
