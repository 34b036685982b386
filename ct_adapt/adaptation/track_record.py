"""A forward model's latest inputs and weights, and the errors of the forecasts that they made.

A forecast from a past sample uses the weights of that time and the commands that really followed.
So its errors are those that a planner would have met, and they give the band of the next forecast.
"""

import numpy as np
from numpy.typing import NDArray

from ct_adapt.arrays import Array
from ct_adapt.network.rollout import Rollouts, output_matrix
from ct_adapt.samples.steps import are_steps, whole_windows

SAMPLES = 512
METHODS = ("adapted", "frozen", "no_change")

_BAND_FORECASTS, _FEWEST_FOR_A_BAND = 150, 20
_COVERAGE = 0.9
_LARGEST = 1e100  # so that the squares of a diverging forecast still add up

Numbers = NDArray[np.intp]


class TrackRecord:
    """Keeps the last `SAMPLES` inputs. Input number n is in row n mod `SAMPLES`."""

    def __init__(self, rollouts: Rollouts) -> None:
        network = rollouts.network
        last_layer = network.weights[-1], network.biases[-1], network.readout
        self._rollouts, self.states, self.count = rollouts, rollouts.states, 0
        self._frozen = output_matrix(*last_layer, sum(network.sizes[:-1]))
        self._rows = np.zeros((SAMPLES, network.sizes[0]))
        self._outputs = np.zeros((SAMPLES, *self._frozen.shape))
        self._periods = np.zeros(SAMPLES)

    @property
    def newest(self) -> Array:
        """The first layer's latest input."""
        return self._rows[(self.count - 1) % SAMPLES]

    def add(self, row: Array, output: Array, dt: float) -> None:
        """Keep the first layer's input, `dt` seconds after the last, and the `output_matrix`."""
        place = self.count % SAMPLES
        self._rows[place], self._outputs[place], self._periods[place] = row, output, dt
        self.count += 1

    def starts(self, horizon: int, since: int = 0) -> Numbers:
        """Return the numbers, from `since` on, of the inputs that `horizon` steps have followed."""
        numbers = np.arange(max(since, self.count - SAMPLES), self.count)
        states = self._rows[numbers % SAMPLES, : self.states]
        period = self._rollouts.network.sample_period
        is_step = are_steps(states, self._periods[numbers[1:] % SAMPLES], period)
        return numbers[whole_windows(is_step, horizon)]

    def errors(self, starts: Numbers, horizon: int, method: str = "adapted") -> Array:
        """Return the errors (starts, horizon, nx) of the forecasts by one of `METHODS`."""
        rollouts, nx = self._rollouts, self.states
        rows = self._rows[(starts[:, None] + np.arange(horizon + 1)) % SAMPLES]
        errors = rows[:, :1, :nx] - rows[:, 1:, :nx]
        if method == "no_change":
            return errors
        output = self._outputs[starts % SAMPLES] if method == "adapted" else self._frozen
        deviation = np.zeros_like(rows[:, 0])
        for step in range(horizon):
            units = rollouts.network.units(rows[:, step] + deviation)[:, :-nx, None]
            predicted = (output[..., :-1] @ units)[..., 0] + output[..., -1]
            errors[:, step] = (predicted - rows[:, step + 1, :nx]).clip(-_LARGEST, _LARGEST)
            deviation = deviation @ rollouts.a.T + errors[:, step] @ rollouts.b[:, :nx].T
        return errors

    def band(self, horizon: int) -> Array | None:
        """Return what 90% of the next errors should stay within, or None with too few forecasts.

        Neighbouring forecasts err alike, the more so further ahead, so the rank has a margin.
        """
        starts = self.starts(horizon)[-_BAND_FORECASTS:]
        if len(starts) < _FEWEST_FOR_A_BAND:
            return None
        errors = np.sort(np.abs(self.errors(starts, horizon)), axis=0)
        steps = np.arange(horizon)
        ranks = np.ceil(_COVERAGE * (len(starts) + np.sqrt(steps + 1))).astype(int) - 1
        return errors[np.minimum(ranks, len(starts) - 1), steps]


class HorizonScores:
    """The RMSE at each step of the forecasts from every sample, beside two baselines."""

    def __init__(self, record: TrackRecord, horizon: int) -> None:
        self._record, self.horizon, self._next = record, horizon, record.count
        self._count, self._squares = 0, np.zeros((len(METHODS), horizon, record.states))

    def keep_up(self) -> None:
        """Score what the record is about to forget."""
        if self._record.count - self._next >= SAMPLES:
            self._score()

    def summary(self) -> tuple[int, dict[str, Array]]:
        """Return the number of forecasts so far, and by method their RMSE (horizon, nx)."""
        self._score()
        rmse = np.sqrt(self._squares / max(self._count, 1))
        return self._count, dict(zip(METHODS, rmse, strict=True))

    def _score(self) -> None:
        record = self._record
        starts = record.starts(self.horizon, self._next)
        for squares, method in zip(self._squares, METHODS, strict=True):
            squares += (record.errors(starts, self.horizon, method) ** 2).sum(axis=0)
        self._count += len(starts)
        self._next = max(self._next, record.count - self.horizon)
