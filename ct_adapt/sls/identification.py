"""Fit x[k+1] = A x[k] + B u[k − delay] + c + w[k] to recorded states and commands.

Plain least squares is biased when w is correlated in time, since x[k] then carries part of w[k].
So each state's equation is filtered by an autoregression of its own residual, and fitted again
until the two settle (Cochrane and Orcutt). Sensor noise takes a long autoregression.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ct_adapt.arrays import Array
from ct_adapt.errors import InputError
from ct_adapt.sls.linalg import square_root
from ct_adapt.sls.problem import Problem
from ct_adapt.sls.recorded import Segment, split_segments

FITTED_SHARE = 0.5
MAX_SIGNALS = 64
LONGEST_DELAY = 10  # samples; the search ends here
_LEAST_ORDER, _MOST_ORDER = 4, 16  # of the residuals' autoregression
_SAMPLES_PER_ORDER = 25  # in a typical segment
_MOST_ROUNDS = 50
_MOST_VALUES = 2**22  # of the lagged samples that are held at once
_CONFIDENCE, _DRAWS = 0.99, 2000  # of model_error
_PARTS = 20  # of the residuals, whose means scatter as their own error does


class Identified(NamedTuple):
    """A fitted problem. `steady_command` is the command that best cancels the constant c."""

    problem: Problem
    steady_command: Array | None
    unexplained: Array  # per state: the residual's share of the change from sample to sample


class _Row(NamedTuple):
    """One state's equation, on (x, u)."""

    gains: Array
    covariance: Array
    variance: float  # of the filtered residual
    residual: Array  # gives that residual from the lagged samples, (lag, entry)


def identify(stretches: Sequence[Segment], delay: int | None = None, **entries: Any) -> Identified:
    """Fit the first half of the samples. `entries` go into the problem: horizon and dt at least.

    Q and R weigh each signal by its recorded variance. `model_error` is the fit's uncertainty.
    """
    nx, nu = stretches[0].states.shape[1], stretches[0].commands.shape[1]
    if nx + nu > MAX_SIGNALS:
        raise InputError(f"{nx + nu} signals are over the limit of {MAX_SIGNALS}")
    fitted = split_segments(stretches, FITTED_SHARE)[0]
    count = sum(len(segment.states) for segment in fitted)
    _check_count(count, nx, nu)
    names = [*entries.get("states", range(nx)), *entries.get("commands", range(nu))]
    scaled, scale = _standardised(fitted, names)

    estimated = ["A", "B", "model_error"]
    if delay is None:
        estimated.append("delay")
        delay = _find_delay(scaled, nx)
    typical_length = sum(len(segment) ** 2 for segment in scaled) // count
    order = min(max(typical_length // _SAMPLES_PER_ORDER, _LEAST_ORDER), _MOST_ORDER)
    moments, count = _lagged_moments(scaled, nx, delay, delay, order)
    rows = [_fit_row(moments, count, state, nx) for state in range(nx)]
    units = scale[:nx, None] / scale
    model = np.array([row.gains for row in rows]) * units
    covariances = np.array([row.covariance for row in rows]) * units[:, None] * units[..., None]
    residuals = np.array([row.residual.ravel() / math.sqrt(row.variance) for row in rows])
    correlation = residuals @ moments.reshape(residuals.shape[1], -1) @ residuals.T
    problem = Problem(
        model[:, :nx],
        model[:, nx:],
        [float(f"{weight:.2g}") for weight in scale[:nx] ** -2],
        [float(f"{weight:.2g}") for weight in scale[nx:] ** -2],
        delay=delay,
        model_error={
            "A": _error_bound(covariances[:, :nx, :nx], correlation),
            "B": _error_bound(covariances[:, nx:, nx:], correlation),
        },
        leave_out=FITTED_SHARE,
        estimated=estimated,
        **entries,
    )
    usable = [(x[delay:], u[: len(x) - delay - 1]) for x, u in fitted if len(x) > delay + 1]
    w = np.vstack([problem.disturbances(*pair) for pair in usable])
    changes = np.vstack([np.diff(states, axis=0) for states, _ in usable])
    unexplained = w.std(axis=0) / np.maximum(np.sqrt(np.mean(changes**2, axis=0)), 1e-300)
    return Identified(problem, _steady_command(problem, w), unexplained)


def fit_simulation(segments: Sequence[Segment]) -> tuple[Array, Array, Array]:
    """Return A, B and c from all samples of a simulator's true states, which have no delay.

    They carry no sensor noise either, so the residuals get no autoregression.
    """
    nx, nu = segments[0].states.shape[1], segments[0].commands.shape[1]
    scaled, scale = _standardised(segments, range(nx + nu))
    moments, count = _lagged_moments(scaled, nx, delay=0, longest=0, order=0)
    gains = np.array([_fit_row(moments, count, state, nx).gains for state in range(nx)])
    model = gains * scale[:nx, None] / scale
    w = np.vstack([x[1:] - np.hstack([x, u])[:-1] @ model.T for x, u in segments])
    return model[:, :nx], model[:, nx:], w.mean(axis=0)


def fewest_samples(states: int, commands: int) -> int:
    """Return how many steps from one state to the next a fit needs."""
    return 10 * (2 * states + commands + _LEAST_ORDER)


def _standardised(segments: Sequence[Segment], names: Sequence[Any]) -> tuple[list[Array], Array]:
    """Return each segment's rows (x, u) with zero mean and unit variance, and the scales."""
    samples = np.vstack([np.hstack(segment) for segment in segments])
    centre, scale = samples.mean(axis=0), samples.std(axis=0)
    for name, mean, size in zip(names, centre, scale, strict=True):
        if size <= 1e-12 * abs(mean):
            raise InputError(f"{name} never changes in the first half, which the fit uses")
    return [(np.hstack(segment) - centre) / scale for segment in segments], scale


def _find_delay(scaled: Sequence[Array], nx: int) -> int:
    """Return the delay of greatest likelihood, each being tried on the same samples."""
    longest = min(LONGEST_DELAY, max(map(len, scaled)) // 4)
    scores = {}
    for delay in range(longest + 1):
        moments, count = _lagged_moments(scaled, nx, delay, longest, _LEAST_ORDER)
        rows = [_fit_row(moments, count, state, nx) for state in range(nx)]
        scores[delay] = sum(math.log(row.variance) for row in rows)
    return min(scores, key=scores.__getitem__)


def _lagged_moments(
    scaled: Sequence[Array], nx: int, delay: int, longest: int, order: int
) -> tuple[Array, int]:
    """Return the covariances of (x[k], u[k − delay], x[k+1]) with its own recent past, as
    (lag, entry, lag, entry), and the number of samples behind them.
    """
    width = scaled[0].shape[1] + nx
    size = (order + 1) * width
    products, sums, count = np.zeros((size, size)), np.zeros(size), 0
    for samples in scaled:
        for start in range(longest + order, len(samples) - 1, _MOST_VALUES // size):
            now = np.arange(start, min(start + _MOST_VALUES // size, len(samples) - 1))
            k = now[:, None] - np.arange(order + 1)
            parts = (samples[k, :nx], samples[k - delay, nx:], samples[k + 1, :nx])
            block = np.concatenate(parts, axis=-1).reshape(len(now), size)
            products += block.T @ block
            sums += block.sum(axis=0)
            count += len(now)
    _check_count(count, nx, width - 2 * nx)
    moments = (products - np.outer(sums, sums) / count) / count
    return moments.reshape(order + 1, width, order + 1, width), count


def _check_count(count: int, nx: int, nu: int) -> None:
    if count < fewest_samples(nx, nu):
        raise InputError(
            f"the first half of the recording has {count} usable samples, and the fit needs "
            f"{fewest_samples(nx, nu)}: record for longer, with fewer breaks"
        )


def _fit_row(moments: Array, count: int, state: int, nx: int) -> _Row:
    known = moments.shape[1] - nx
    columns = [*range(known), known + state]
    moments = moments[:, columns][..., columns]
    if np.linalg.eigvalsh(moments[0, :known, 0, :known])[0] < 1e-9:
        raise InputError(
            "the commands and states move together, so their effects cannot be told apart: "
            "record with a random signal added to each command, and name no state twice"
        )
    taps, variance = np.eye(len(moments))[0], math.inf
    for _ in range(_MOST_ROUNDS):
        filtered = np.einsum("a,aibj,b->ij", taps, moments, taps)
        gains = np.linalg.pinv(filtered[:known, :known], hermitian=True) @ filtered[:known, known]
        residual = np.append(-gains, 1.0)
        lagged = np.einsum("i,aibj,j->ab", residual, moments, residual) + 1e-13 * np.eye(len(taps))
        taps = np.append(1.0, -np.linalg.solve(lagged[1:, 1:], lagged[1:, 0]))
        variance, previous = max(float(taps @ lagged @ taps), 1e-13), variance
        if variance > previous * (1 - 0.01 / count):
            break
    # The taps are fitted too, and can stand in for part of the gains: that part is not known.
    shared = np.einsum("a,aibj,j->ib", taps, moments, residual)[:known, 1:]
    information = filtered[:known, :known] - shared @ np.linalg.solve(lagged[1:, 1:], shared.T)
    covariance = variance * np.linalg.pinv(information, hermitian=True) / count
    on_all = np.append(-gains, np.eye(nx)[state])
    return _Row(gains, covariance, variance, np.outer(taps, on_all))


def _error_bound(covariances: Array, correlation: Array) -> float:
    """Return a high quantile of ‖fitted − true‖, for rows of these covariances and correlation."""
    draws = np.random.default_rng(0).standard_normal((_DRAWS, *covariances.shape[:2]))
    roots = np.array([square_root(covariance) for covariance in covariances])
    errors = np.einsum("ijk,nik->nij", roots, square_root(correlation) @ draws)
    return float(f"{np.quantile(np.linalg.norm(errors, 2, axis=(1, 2)), _CONFIDENCE):.3g}")


def _steady_command(problem: Problem, w: Array) -> Array | None:
    """Return the command that best cancels the mean of w, unless chance may explain it."""
    parts = np.array([part.mean(axis=0) for part in np.array_split(w, _PARTS)])
    commands = -parts @ np.linalg.pinv(problem.B).T
    mean, error = commands.mean(axis=0), commands.std(axis=0, ddof=1) / math.sqrt(_PARTS)
    return mean if (np.abs(mean) > 4 * error).any() else None
