"""What a `Predictor` holds for a forward model: forecasts that carry on from its latest inputs."""

from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ct_adapt.adaptation import track_record
from ct_adapt.adaptation.laws.base import Law
from ct_adapt.adaptation.settings import MAX_HISTORY_BYTES
from ct_adapt.adaptation.stream import Stream
from ct_adapt.arrays import Array
from ct_adapt.errors import InputError
from ct_adapt.network.rollout import Past, Rollouts, output_matrix
from ct_adapt.network.settings import MAX_HORIZON
from ct_adapt.samples.gate import TOO_LARGE

MAX_VALUES = 2**26  # in one result: 512 MiB

_MOST_IN_DOUBLE = 500  # sequences; finite differences take fewer, and a sampling planner more


class Forecaster:
    """Reads a stream and its law, and changes neither."""

    def __init__(self, stream: Stream, law: Law) -> None:
        network = law.network
        network.refuse_physics("a forecast")
        self._stream, self._law, self._units = stream, law, sum(network.sizes[:-1])
        if 8 * track_record.SAMPLES * self._units * network.sizes[-1] > MAX_HISTORY_BYTES:
            raise InputError("this forward model has too many states and units to keep track of")
        self._rollouts, self._filter = Rollouts(network), network.features.stream()
        self._record = track_record.TrackRecord(self._rollouts)
        self._scores: track_record.HorizonScores | None = None
        self._widest = stream.latest[-1].copy()  # the band before any label

    def note_input(self) -> None:
        """Add the stream's latest input to the track record, if it was kept."""
        line, record = self._stream.line, self._record
        if line.kept["count"] > record.count:
            row = self._stream.model.units[: record.newest.size]
            record.add(row, self._output(), line.clock["dt"])
            if self._scores:
                self._scores.keep_up()

    def rollout(self, x0: Array, commands: Array, dtype: Any) -> NDArray[Any]:
        """Do `Predictor.rollout`."""
        starts, batch = self._checked(x0, commands, self._rollouts.states)
        if dtype is None:
            dtype = np.float64 if len(batch) <= _MOST_IN_DOUBLE else np.float32
        if dtype not in (np.float32, np.float64, float, "float32", "float64"):
            raise InputError(f"dtype must be float32 or float64, not {dtype!r}")
        past, batch = self._past(starts, batch), batch.astype(dtype, copy=False)
        states = self._rollouts.states_of(self._output(), past, starts, batch)
        return states if commands.ndim == 3 else states[0]

    def jacobians(self, x0: Array, commands: Array) -> tuple[Array, Array]:
        """Do `Predictor.jacobians`."""
        nx, per_sequence = self._rollouts.states, int(np.prod(commands.shape[-2:]))
        starts, batch = self._checked(x0, commands, nx * (nx + per_sequence))
        past = self._past(starts, batch)
        by_state, by_command = self._rollouts.jacobians(self._output(), past, starts, batch)
        return (by_state, by_command) if commands.ndim == 3 else (by_state[0], by_command[0])

    def band(self, horizon: int) -> Array:
        """Do `Predictor.rollout_band`."""
        band = self._record.band(_checked_horizon(horizon))
        return np.tile(self._widest, (horizon, 1)) if band is None else band

    def start_scoring(self, horizon: int) -> track_record.HorizonScores:
        """Do `Predictor.score_forecasts`."""
        self._scores = track_record.HorizonScores(self._record, _checked_horizon(horizon))
        return self._scores

    def _output(self) -> Array:
        return output_matrix(*self._law.last_layer(), self._units)

    def _checked(self, x0: Array, commands: Array, per_step: int) -> tuple[Array, Array]:
        """Return `x0` (1 or N, nx) and `commands` (N, H, nu), for `per_step` values of result."""
        nx, inputs = self._rollouts.states, self._law.network.inputs
        nu = len(inputs) - nx
        if commands.ndim not in (2, 3) or commands.shape[-1] != nu:
            raise InputError(
                f"commands has shape {commands.shape}; expected (steps, {nu}) or "
                f"(sequences, steps, {nu}), for {', '.join(inputs[nx:])}"
            )
        if x0.shape not in ((nx,), (*commands.shape[:-2], nx)):
            raise InputError(
                f"x0 has shape {x0.shape}; expected ({nx},) or a row for each sequence, "
                f"for {', '.join(inputs[:nx])}"
            )
        if commands.size // nu * per_step > MAX_VALUES:
            raise InputError(f"the result would be over the limit of {MAX_VALUES:,} values")
        for name, values in (("x0", x0), ("commands", commands)):
            if not np.abs(values).max(initial=0.0) < TOO_LARGE:
                raise InputError(f"{name} holds a NaN, an infinity or a value over {TOO_LARGE:g}")
        return x0.reshape(-1, nx), commands if commands.ndim == 3 else commands[None]

    def _past(self, x0: Array, commands: Array) -> Past:
        """Return what precedes `x0`: the latest input, or what preceded that if it is `x0`."""
        stream, rollouts, features = self._stream, self._rollouts, self._filter
        line, nx, row = stream.line, rollouts.states, self._record.newest
        size, stamp = features.features.size, float(line.clock["stamp"])
        if not (features.features.has_memory and np.isfinite(stamp) and commands.size):
            return Past(np.zeros(row.size), np.zeros((0, size - nx)))
        features.state[:] = stream.model.filters[0]
        is_labelled = stream.labelled[(line.kept["count"] - 1) % (len(line.stamps) - 1)].any()
        if is_labelled or (x0 != row[:nx]).any():
            period = rollouts.network.sample_period or 1.0
            row = features(stamp + period, np.concatenate([x0[0], row[nx:size]]))
        sent = np.vstack([features.delay_line[1:], row[:size]])  # never empty
        return Past(row - rollouts.b @ row[:size], sent[:, nx:])


def _checked_horizon(horizon: int) -> int:
    if not (isinstance(horizon, Integral) and 1 <= int(horizon) <= MAX_HORIZON):
        raise InputError(f"horizon must be 1 to {MAX_HORIZON} steps, not {horizon!r}")
    return int(horizon)
