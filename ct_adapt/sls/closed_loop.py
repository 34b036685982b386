"""The closed loop in continuous running.

Its signals are the m measured ones and then the nu commands, and w acts on the measured ones. Gains
that vary within an episode make the loop periodic, so everything here works one period at a time.
"""

import math
from collections.abc import Iterator

import numpy as np

from ct_adapt.arrays import Array
from ct_adapt.sls.linalg import row_norms, spectral_radius, square_root
from ct_adapt.sls.load_observer import load_observer
from ct_adapt.sls.problem import Problem
from ct_adapt.sls.promised_signals import loads
from ct_adapt.sls.responses import Gains

SLOWEST_DECAY = 1e-5  # per sample; a slower loop counts as unstable
_NEGLIGIBLE = 1e-9  # of an impulse response, where its sums end
_TAIL_ENERGY = 0.01  # of an impulse response, beyond `memory`
_FEWEST_STEPS, _MOST_STEPS = 8, 32  # samples of a time-invariant loop that are replayed as one
_VALUES_AT_ONCE = 2**18


class ClosedLoop:
    """x[k+1] = A x[k] + B u[k − delay] + w[k] under `gains`, with no limit on u.

    `nominal` is the problem that the controller was made for, where `problem` is another plant.
    """

    def __init__(self, problem: Problem, gains: Gains, nominal: Problem | None = None) -> None:
        self._observer = load_observer(nominal or problem, gains.feedback[0])
        self._problem, self._gains = problem, gains
        self.period = 1 if gains.is_time_invariant else problem.horizon
        self._size = problem.augmented_size + (problem.command_size if self._observer else 0)
        self._signal_count = problem.measured_size + problem.command_size
        with np.errstate(all="ignore"):
            from_start, self._repeat = self._run(np.eye(self._size), self.period)
        self._from_start = from_start.reshape(-1, self._size)
        self.decay = spectral_radius(self._repeat) ** (1 / self.period)  # per sample
        self.is_stable = self.decay < 1 - SLOWEST_DECAY

    def replay(self, w: Array) -> Array:
        """Return the signals (n, m + nu) under the disturbances w (n, m), from rest."""
        measured, steps = w.shape[1], self.period
        if steps == 1:
            steps = min(max(2 * self._size // measured, _FEWEST_STEPS), _MOST_STEPS)
        from_w, to_end = self._respond(np.eye(measured), steps)
        from_start, power = self._run(np.eye(self._size), steps)
        pieces = np.pad(w, ((0, -len(w) % steps), (0, 0))).reshape(-1, steps * measured)
        starts = np.zeros((len(pieces), self._size))
        starts[1:] = pieces[:-1] @ to_end.T
        _accumulate(starts, power)
        signals = pieces @ from_w.T + starts @ from_start.reshape(-1, self._size).T
        return np.asarray(signals.reshape(-1, self._signal_count)[: len(w)])

    def shift_allowance(self) -> Array:
        """Return the most that the problem's load and its ρ add to each signal."""
        allowance, rho = self.load_peaks(loads(self._problem)), self._problem.rho
        return allowance + rho * self.shift_peaks() if rho else allowance

    def load_peaks(self, load: Array) -> Array:
        """Return Σⱼ bⱼ·Σₖ|gᵢⱼ[k]|: the most that loads within ±b (nu,) add to each signal."""
        if not load.any():
            return np.zeros(self._signal_count)
        taps = self._problem.load_taps[:, : self._problem.measured_size] * load
        if len(taps) == 1:
            own, end = self._respond(taps[0], self.period)
        else:  # with outputs, whose promises need a time-invariant gain
            signals, end = self._run(np.zeros((self._size, len(load))), len(taps), taps)
            own = np.hstack(list(signals))
        sums = np.abs(own).sum(axis=1) + sum(np.abs(e).sum(axis=(0, 2)) for e in self._echoes(end))
        return np.asarray(sums.reshape(self.period, -1).max(axis=0))

    def shift_peaks(self) -> Array:
        """Return the most that a change of norm 1 in every episode's w adds to each signal."""
        own, end = self._respond(np.eye(self._problem.measured_size), self.period)
        energy = self._energy_by_lag(own, end)
        if self.period > 1:
            return np.asarray(np.sqrt(energy).sum(axis=0).reshape(self.period, -1).max(axis=0))
        # The lags that share an episode depend on the sample's place in its own.
        horizon = self._problem.horizon
        before = np.cumsum(np.pad(energy, ((1, 2 * horizon), (0, 0))), axis=0)
        by_place = [
            np.sqrt(np.diff(before[place::horizon], axis=0, prepend=0.0)).sum(axis=0)
            for place in range(horizon)
        ]
        return np.asarray(np.max(by_place, axis=0))

    def deviations(self, moment: Array) -> Array:
        """Return each signal's RMS under white w of this second moment (m, m)."""
        return np.sqrt(self._signal_energy(moment).sum(axis=0) / self.period)

    def memory(self, moment: Array) -> int:
        """Return the lag in samples that leaves under 1% of every signal's response energy."""
        left = np.cumsum(self._signal_energy(moment)[::-1], axis=0)[::-1]
        return self.period * max(int((left > _TAIL_ENERGY * left[0]).any(axis=1).sum()) - 1, 1)

    def _signal_energy(self, moment: Array) -> Array:
        energy = self._energy_by_lag(*self._respond(_scaled_root(moment), self.period))
        return energy.reshape(len(energy), self.period, -1).sum(axis=1)

    def _energy_by_lag(self, own: Array, end: Array) -> Array:
        """Return (lags, period × signals): the squared response to one period's inputs."""
        if end.shape[1] > len(end):
            end = _scaled_root(end @ end.T)  # as much energy, in fewer columns
        echoes = self._echoes(end)
        return np.vstack([row_norms(own)[None], *map(row_norms, echoes)]) ** 2

    def _respond(self, inputs: Array, steps: int) -> tuple[Array, Array]:
        """Return the signals of some samples and the last z, for each column of w at each one."""
        units = np.asarray(np.kron(np.eye(steps), inputs), float).reshape(steps, len(inputs), -1)
        signals, end = self._run(np.zeros((self._size, units.shape[-1])), steps, units)
        return signals.reshape(-1, units.shape[-1]), end

    def _echoes(self, start: Array) -> Iterator[Array]:
        """Yield the signals of the periods that follow `start` (nz, n), as (periods, ·, n)."""
        fading = math.log(_NEGLIGIBLE) / math.log(max(self.decay**self.period, _NEGLIGIBLE))
        periods = self._size // self.period + math.ceil(fading)
        states, power, count = start.T, self._repeat.T, start.shape[1]
        at_once = min(periods * count, _VALUES_AT_ONCE // max(self._from_start.shape))
        while len(states) < at_once:
            states, power = np.vstack([states, states @ power]), power @ power
        for done in range(0, periods * count, len(states)):
            states = states @ power if done else states
            signals = states @ self._from_start.T
            yield signals.reshape(-1, count, signals.shape[1]).transpose(0, 2, 1)

    def _run(self, start: Array, steps: int, w: Array | None = None) -> tuple[Array, Array]:
        """Step n runs from `start` (nz, n). Return the signals (steps, ·, n) and the last z."""
        nx, nz = self._problem.measured_size, self._problem.augmented_size
        feedback, history = self._gains.feedback, self._gains.history
        (A, B, _), observer = self._problem.augmented, self._observer
        z, load = start[:nz], start[nz:]
        signals = np.empty((steps, self._signal_count, start.shape[1]))
        for k in range(steps):
            command = -feedback[k % self.period] @ z
            if observer:
                command -= observer.effect @ load
            if self.period > 1:  # then the whole state is measured
                command += history[k, :, :nz] @ start
                if w is not None:
                    command += history[k, :, nz : nz + k * nx] @ w[:k].reshape(k * nx, z.shape[1])
            signals[k, :nx], signals[k, nx:] = z[:nx], command
            before, z = z, A @ z + B @ command
            if w is not None:
                z[:nx] += w[k]
            if observer:
                unexplained = observer.unexplained(np.vstack([before, command]), z[:nx])
                load = observer.updated(load, unexplained)
        return signals, np.vstack([z, load])


def _accumulate(rows: Array, step: Array) -> None:
    """Do rows[i] += step·rows[i − 1] for each i in turn, by halving the number of rows."""
    if len(rows) > 1 and np.abs(step).max() > 1e-60:  # subnormal numbers are slow
        rows[1::2] += rows[:-1:2] @ step.T
        _accumulate(rows[1::2], step @ step)
        rows[2::2] += rows[1:-1:2] @ step.T


def _scaled_root(moment: Array) -> Array:
    """Return S with SSᵀ = `moment`, as accurate in a small unit as in a large one."""
    scale = np.sqrt(np.diag(moment)) + 1e-150
    return scale[:, None] * square_root(moment / scale / scale[:, None])
