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
from ct_adapt.sls import fit_checks
from ct_adapt.sls.linalg import square_root
from ct_adapt.sls.model_spread import ModelSpread
from ct_adapt.sls.output_fit import fit_outputs
from ct_adapt.sls.outputs import stacked_size
from ct_adapt.sls.problem import MAX_STATES, MAX_WIDTH, Problem
from ct_adapt.sls.recorded import Segment, beside_acting, residuals, split_segments

FITTED_SHARE = 0.5
MAX_SIGNALS = 64
LONGEST_DELAY = 10  # samples; the search ends here
_LEAST_ORDER, _MOST_ORDER = 4, 16  # of the residuals' autoregression
_SAMPLES_PER_ORDER = 25  # in a typical segment
_MOST_ROUNDS = 50
_MOST_VALUES = 2**22  # of the lagged samples that are held at once
_PARTS = 20  # of the residuals, whose means scatter as their own error does

_STATES_ADVICE = (
    "A state may be missing or noisy: name only what sensors measure, with --outputs. Or record "
    f"nearer to one operating point, {fit_checks.ADD_DITHER}"
)
_OUTPUTS_ADVICE = (
    f"Record near one operating point throughout, within the limits, {fit_checks.ADD_DITHER}"
)


class Identified(NamedTuple):
    """A fitted problem. `steady_command` holds the operating point; None if zero may do so."""

    problem: Problem
    steady_command: Array | None
    unexplained: Array  # per signal: the held-out error, over that of predicting no change


class _Row(NamedTuple):
    """One state's equation, on (x, u)."""

    gains: Array
    covariance: Array
    variance: float  # of the filtered residual
    residual: Array  # gives that residual from the lagged samples, (lag, entry)


class _Fit(NamedTuple):
    """Rows of [A, B] in the signals' own units, and what else the fit puts into the problem."""

    model: Array
    spread: ModelSpread
    effects: Array  # (nu,): by how many standard errors each command moves some signal
    entries: dict[str, Any]


def identify(stretches: Sequence[Segment], delay: int | None = None, **entries: Any) -> Identified:
    """Fit the first half of the samples, and refuse a model that fails on the second.

    `entries` go into the problem: horizon and dt at least, and `outputs` if the segments hold
    outputs and no whole state. Q and R weigh each signal by its recorded variance.
    """
    nx, nu = stretches[0].states.shape[1], stretches[0].commands.shape[1]
    if nx + nu > MAX_SIGNALS:
        raise InputError(f"{nx + nu} signals are over the limit of {MAX_SIGNALS}")
    fitted, held_out = split_segments(stretches, FITTED_SHARE)
    _check_count(sum(len(segment.states) for segment in fitted), nx, nu)
    outputs = entries.get("outputs")
    names = outputs or entries.get("states") or [f"x{i}" for i in range(nx)]
    commands = entries.get("commands") or [f"u{j}" for j in range(nu)]
    centre, scale = _centre_and_scale(fitted, [*names, *commands])
    scaled, *halves = (
        [(np.hstack(segment) - centre) / scale for segment in segments]
        for segments in (fitted, *split_segments(fitted, 0.5))
    )
    fit_checks.check_dither(scaled, commands, allows_smooth=delay is not None and not outputs)
    if outputs:
        if delay:
            raise InputError("a model of outputs holds its own delay: leave out --delay")
        fit = _fit_outputs(halves, scale, names, entries["horizon"])
    else:
        fit = _fit_states(scaled, halves, scale, nx, delay)
    weights = [float(f"{weight:.4g}") for weight in scale**-2]
    problem = Problem(
        fit.model[:, :-nu],
        fit.model[:, -nu:],
        weights[:nx],
        weights[nx:],
        model_spread=fit.spread,
        **fit.entries,
        **entries,
    )
    w, _, acting = _residuals(problem, fitted)
    errors, changes, _ = _residuals(problem, held_out)
    unexplained = _rms(errors - w.mean(axis=0)) / np.maximum(_rms(changes), 1e-9 * scale[:nx])
    fit_checks.check_effect(fit.effects, commands)
    fit_checks.check_prediction(unexplained, names, _OUTPUTS_ADVICE if outputs else _STATES_ADVICE)
    spent, kept = (
        sum(max(len(y) - problem.order + 1, 0) for y, _ in part) for part in (fitted, held_out)
    )
    problem = problem.replace(leave_out=_leave_out(spent, kept))
    return Identified(problem, _steady_command(problem, w, acting), unexplained)


def _fit_states(
    scaled: Sequence[Array],
    halves: Sequence[Sequence[Array]],
    scale: Array,
    nx: int,
    delay: int | None,
) -> _Fit:
    estimated = ["A", "B"]
    if delay is None:
        estimated.append("delay")
        delay = _find_delay(scaled, nx)
    typical_length = sum(len(each) ** 2 for each in scaled) // sum(map(len, scaled))
    order = min(max(typical_length // _SAMPLES_PER_ORDER, _LEAST_ORDER), _MOST_ORDER)
    moments, count = _lagged_moments(scaled, nx, delay, delay, order)
    rows = [_fit_row(moments, count, state, nx) for state in range(nx)]
    gains, deviations = np.array([row.gains for row in rows]), np.sqrt([r.variance for r in rows])
    whitened = np.array([row.residual.ravel() for row in rows]) / deviations[:, None]
    correlation = whitened @ moments.reshape(whitened.shape[1], -1) @ whitened.T
    np.fill_diagonal(correlation, 1.0)  # also where the residuals are only rounding errors
    covariances = np.array([row.covariance for row in rows])
    effects = np.abs(gains) / np.sqrt(np.maximum(np.diagonal(covariances, 0, 1, 2), 1e-300))
    roots = np.array([np.linalg.qr(square_root(each), mode="r") for each in covariances])
    roots *= np.where(np.diagonal(roots, 0, 1, 2) < 0, -1.0, 1.0)[..., None]
    roots *= _widening(halves, nx, delay, order, covariances) / deviations[:, None, None]
    model = gains * scale[:nx, None] / scale
    noise_root = (deviations * scale[:nx])[:, None] * square_root(correlation)
    spread = ModelSpread.rounded(model, noise_root, roots / scale)
    return _Fit(
        model, spread, effects[:, nx:].max(axis=0), {"delay": delay, "estimated": estimated}
    )


def _widening(
    halves: Sequence[Sequence[Array]], nx: int, delay: int, order: int, covariances: Array
) -> float:
    """Return κ ≥ 1: how much further apart the fits of the halves lie than chance explains."""
    fits = []
    for half in halves:
        try:
            moments, count = _lagged_moments(half, nx, delay, delay, order)
            fits.append(np.array([_fit_row(moments, count, i, nx).gains for i in range(nx)]))
        except InputError:
            raise InputError(
                "each of the first two quarters of the recording must give a fit by itself, to "
                f"show the model's error: record for longer, {fit_checks.ADD_DITHER} throughout"
            ) from None
    apart = fits[0] - fits[1]
    squared = np.einsum("ij,ijk,ik", apart, np.linalg.pinv(covariances, hermitian=True), apart)
    return math.sqrt(max(1.0, squared / (4 * apart.size)))


def _fit_outputs(
    halves: Sequence[Sequence[Array]], scale: Array, names: Sequence[str], horizon: int
) -> _Fit:
    ny, nu = len(names), len(scale) - len(names)
    fit = fit_outputs(halves, names, min(MAX_STATES, MAX_WIDTH // (horizon + 1)))

    def per_unit(rows: Array) -> Array:
        order = rows.shape[-1] // len(scale)
        state = np.concatenate([scale[:ny], np.resize(scale, stacked_size(order, ny, nu) - ny)])
        return rows / np.concatenate([state, scale[ny:]])

    size = scale[:ny, None]
    spread = ModelSpread.rounded(
        size * per_unit(fit.centre), size * fit.rows, per_unit(fit.columns)
    )
    return _Fit(size * per_unit(fit.model), spread, fit.effects, {"estimated": ["A", "B"]})


def _leave_out(spent: int, kept: int) -> float:
    """Return a share that covers the fitted samples, of those that have their whole history."""
    if spent <= math.ceil(FITTED_SHARE * (spent + kept)):
        return FITTED_SHARE
    if spent > 8 * kept:
        raise InputError("the second half of the recording has too many breaks: record with fewer")
    return math.ceil(1000 * spent / (spent + kept)) / 1000


def _residuals(problem: Problem, segments: Sequence[Segment]) -> tuple[Array, Array, Array]:
    """Return, for each step, w and the change of the measured signals, and the acting command."""
    m, order = problem.measured_size, problem.order
    samples = [beside_acting(each, problem.delay) for each in segments]
    if sum(max(len(each) - order, 0) for each in samples) < _PARTS:
        raise InputError(
            "half of the recording has too few samples in a row: record with fewer breaks"
        )
    return (
        np.vstack([residuals(problem, each) for each in samples]),
        np.vstack([np.diff(each[order - 1 :, :m], axis=0) for each in samples]),
        np.vstack([each[order - 1 : -1, m:] for each in samples]),
    )


def _rms(values: Array) -> Array:
    return np.asarray(np.sqrt(np.mean(values**2, axis=0)))


def fit_simulation(segments: Sequence[Segment]) -> tuple[Array, Array, Array]:
    """Return A, B and c from all samples of a simulator's true states, which have no delay.

    They carry no sensor noise either, so the residuals get no autoregression.
    """
    nx, nu = segments[0].states.shape[1], segments[0].commands.shape[1]
    centre, scale = _centre_and_scale(segments, range(nx + nu))
    scaled = [(np.hstack(segment) - centre) / scale for segment in segments]
    moments, count = _lagged_moments(scaled, nx, delay=0, longest=0, order=0)
    gains = np.array([_fit_row(moments, count, state, nx).gains for state in range(nx)])
    model = gains * scale[:nx, None] / scale
    w = np.vstack([x[1:] - np.hstack([x, u])[:-1] @ model.T for x, u in segments])
    return model[:, :nx], model[:, nx:], w.mean(axis=0)


def fewest_samples(states: int, commands: int) -> int:
    """Return how many steps from one state to the next a fit needs."""
    return 10 * (2 * states + commands + _LEAST_ORDER)


def _centre_and_scale(segments: Sequence[Segment], names: Sequence[Any]) -> tuple[Array, Array]:
    """Return the mean and the standard deviation of the rows (x, u)."""
    samples = np.vstack([np.hstack(segment) for segment in segments])
    centre, scale = samples.mean(axis=0), samples.std(axis=0)
    for name, mean, size in zip(names, centre, scale, strict=True):
        if size <= 1e-12 * abs(mean):
            raise InputError(f"{name} never changes in the first half, which the fit uses")
    return centre, scale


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


def _steady_command(problem: Problem, w: Array, acting: Array) -> Array | None:
    """Return the command that holds the operating point, unless chance may explain it.

    That is the recorded mean ū, plus the δ that best cancels the drift m = mean(w) + Bū which ū
    leaves there. δ minimises ‖(m + Bδ)/σ‖² + δᵀΣ⁻¹δ, where σ is the scatter of m and Σ the
    commands' covariance. So they keep their means along any direction of which little is known.
    """
    effect, usual = problem.steady_effect, np.atleast_2d(np.cov(acting.T))
    w, acting = (np.array([p.mean(axis=0) for p in np.array_split(v, _PARTS)]) for v in (w, acting))
    drifts = w + acting @ effect.T
    least = 1e-9 * np.abs(effect) @ np.sqrt(np.diag(usual))
    weights = np.maximum(drifts.std(axis=0, ddof=1), least) ** -2
    information = effect.T * weights @ effect + np.linalg.inv(usual)
    commands = acting - drifts @ np.linalg.solve(information, effect.T * weights).T
    mean, error = commands.mean(axis=0), commands.std(axis=0, ddof=1) / math.sqrt(_PARTS)
    return mean if (np.abs(mean) > 4 * error).any() else None
