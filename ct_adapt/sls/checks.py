"""Refuse data that contradict what a certificate assumes of them.

Each test has an exact tail bound, and together they refuse valid data at most once in 10,000 times.
"""

import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike

from ct_adapt.arrays import Array
from ct_adapt.errors import InputError
from ct_adapt.sls.concentration import RADIUS_TOLERANCE
from ct_adapt.sls.linalg import operator_norm, row_norms
from ct_adapt.sls.noise import Noise
from ct_adapt.sls.problem import Problem
from ct_adapt.sls.values import numbers

FEWEST_EPISODES = 2
MAX_VALUES = 2**23  # episodes × width; a posterior carries its data

_LEVEL = 1e-5  # of each test: at most ten can refuse valid data of one kind
_SURPRISE = math.log(1 / _LEVEL)


def check_size(shape: tuple[int, ...]) -> None:
    """Refuse more disturbances than a posterior can carry."""
    if math.prod(shape) > MAX_VALUES:
        raise InputError(
            f"the disturbances have shape {shape}, over the limit of {MAX_VALUES:,} values: "
            "use fewer episodes"
        )


def episode_rows(problem: Problem, disturbances: ArrayLike) -> Array:
    """Return disturbances as rows. An episode may also be given as (horizon + 1, states)."""
    check_size(getattr(disturbances, "shape", ()))
    rows = numbers("the array of disturbances", disturbances)
    check_size(rows.shape)
    if rows.shape[1:] not in ((problem.width,), (problem.horizon + 1, problem.state_size)):
        raise InputError(
            f"the disturbances have shape {rows.shape}; expected (episodes, {problem.width}): each "
            f"row is x0 and w0 to w{problem.horizon - 1}, of {problem.state_size} values each"
        )
    if len(rows) < FEWEST_EPISODES:
        raise InputError(f"a certificate needs {FEWEST_EPISODES} episodes or more, not {len(rows)}")
    return rows.reshape(len(rows), -1)


def check_assumptions(problem: Problem, rows: Array) -> None:
    """Refuse rows that plainly are not independent draws of the declared noise."""
    for finding in _dependence(problem, rows):
        raise InputError(
            f"the episodes are not independent draws of one distribution: {finding}. Leave gaps "
            "between episodes, or take them from separate runs"
        )
    check_noise(problem, rows)


def check_noise(problem: Problem, rows: Array) -> None:
    """Refuse rows that plainly are not draws of the declared noise."""
    noise = problem.noise
    test = {"gaussian": _not_gaussian, "bounded": _not_bounded, "any": _not_within_rms}[noise.kind]
    for finding in test(problem, rows):
        raise InputError(f"the data contradict the declared noise ({noise}): {finding}")


def _not_bounded(problem: Problem, rows: Array) -> Iterator[str]:
    norms = row_norms(rows)
    if norms.max() > problem.noise.largest * RADIUS_TOLERANCE:
        yield f"episode {norms.argmax() + 1} has norm {norms.max():.6g}"


def _not_within_rms(problem: Problem, rows: Array) -> Iterator[str]:
    """Bet that ‖w‖² exceeds rms². The winnings have mean at most 1, so Markov's bound applies."""
    ratios = (row_norms(rows) / problem.noise.largest) ** 2
    stakes = (0.001, 0.01, 0.1, 0.3, 0.6, 0.95)
    winnings = max(np.log1p(stake * (ratios - 1)).sum() for stake in stakes)
    if winnings > _SURPRISE + math.log(len(stakes)):
        rms = problem.noise.largest * math.sqrt(ratios.mean())
        yield f"the root mean square norm of a whole row is {rms:.4g}"


def _not_gaussian(problem: Problem, rows: Array) -> Iterator[str]:
    """Whitened and centred, the rows are at most as spread as n − 1 standard normal ones."""
    count, width = rows.shape
    centred, freedom = rows - rows.mean(axis=0), count - 1
    white = _whitened(problem.noise, centred)
    reach = math.sqrt(2 * _SURPRISE)  # a 1-Lipschitz function of them exceeds its mean by no more
    union_reach = math.sqrt(2 * (_SURPRISE + math.log(max(count, width + problem.state_size))))

    total = float(np.linalg.norm(white))
    if total > math.sqrt(freedom * width) + reach:
        yield _too_wide(problem.noise, "overall", total / math.sqrt(freedom * width))
    sums = white.reshape(count, -1, problem.state_size).sum(axis=1) / math.sqrt(problem.horizon + 1)
    entries = np.hstack([white, sums])  # and each state's steady part: all of variance at most 1
    lengths = row_norms(entries.T)
    if lengths.max() > math.sqrt(freedom) + union_reach:
        where = _entry_name(int(lengths.argmax()), width)
        yield _too_wide(problem.noise, f"in {where}", lengths.max() / math.sqrt(freedom))
    top = operator_norm(white)
    if top > math.sqrt(freedom) + math.sqrt(width) + reach:
        yield _too_wide(problem.noise, "in their widest direction", top / math.sqrt(freedom))

    advice = "the tails are heavier than Gaussian, so declare `kind: any`"
    norms = row_norms(white)
    if norms.max() > math.sqrt(width) + union_reach:
        ratio = norms.max() / math.sqrt(width)
        yield f"episode {norms.argmax() + 1} is {ratio:.3g} times the declared size; {advice}"
    # Whatever its variance, a centred Gaussian column points uniformly over a sphere.
    scores = np.abs(entries) / np.maximum(lengths / math.sqrt(freedom), 0.01)
    if scores.max() > math.sqrt(2 * (_SURPRISE + math.log(2 * scores.size))):
        episode, column = divmod(int(scores.argmax()), scores.shape[1])
        yield (
            f"{_entry_name(column, width)} of episode {episode + 1} is {scores.max():.3g} standard "
            f"deviations from its mean; {advice}"
        )


def _whitened(noise: Noise, centred: Array) -> Array:
    if noise.covariance is None:
        return centred / noise.largest
    values, vectors = np.linalg.eigh(noise.covariance)
    return centred @ (vectors / np.sqrt(np.maximum(values, 1e-10 * values[-1]))) @ vectors.T


def _entry_name(column: int, width: int) -> str:
    return f"column {column + 1}" if column < width else f"the mean of state {column - width + 1}"


def _too_wide(noise: Noise, where: str, ratio: float) -> str:
    measured = f"{ratio * noise.size:.4g}, " if noise.size else ""
    return f"{where} their standard deviation is {measured}{ratio:.3g} times the declared one"


def _dependence(problem: Problem, rows: Array) -> Iterator[str]:
    """Test for likeness between neighbours, and for drift.

    Swapping two independent episodes changes nothing, so every term summed below is as likely
    to be negative as positive, whatever the distribution.
    """
    count = len(rows)
    yield from _copies(problem, rows)
    steps = rows.reshape(count, -1, problem.state_size)
    # Each state in its own size, so that units have no say; nor have rounding errors.
    steps = steps / (steps.std(axis=(0, 1)) + 1e-9 * row_norms(rows).max() + 1e-100)
    norms = row_norms(steps.reshape(count, -1))
    ordered = np.sort(norms)
    ranks = np.searchsorted(ordered, norms) + np.searchsorted(ordered, norms, "right")
    ranks = ranks.reshape(count, 1, 1)  # features are (episodes, tests, entries)
    steps = steps - steps.mean(axis=0)
    means = steps.mean(axis=1, keepdims=True)
    for what, earlier, later in (
        ("neighbours are alike in size", ranks, ranks),
        ("neighbours are alike in their means", means, means),
        ("each starts like the end of the one before", steps[:, [-1, -1]], steps[:, :2]),
    ):
        middle = np.arange(1, count - 1, 2)  # swap these, and hold their neighbours fixed
        one, other = middle[: len(middle) // 2], middle[len(middle) // 2 :][: len(middle) // 2]
        terms = (earlier[one - 1] - earlier[other - 1]) * (later[one] - later[other])
        terms += (earlier[one] - earlier[other]) * (later[one + 1] - later[other + 1])
        yield from _lopsided(what, terms.sum(axis=-1))
    half = count // 2
    for what, feature in (("size", ranks), ("mean", means)):
        change = feature[count - half :] - feature[:half]
        yield from _lopsided(f"their {what} drifts from the first half to the second", change[:, 0])


def _copies(problem: Problem, rows: Array) -> Iterator[str]:
    """Gaussian rows never repeat. Others may, but not many of them after one and the same lag.

    At a given lag, the chances that each new value recurs add up to at most 1. So m of them do
    with probability at most eᵐ⁻¹/mᵐ (Chernoff), and there are fewer lags than rows.
    """
    marks = rows @ np.sin(np.arange(1, rows.shape[1] + 1))
    marks = (marks / (np.abs(marks).max() or 1.0)).round(12)  # whatever the order of summation
    order = np.argsort(marks, kind="stable")
    is_copy = np.diff(marks[order]) == 0
    if problem.noise.kind == "gaussian" and len(rows) / 2 <= is_copy.sum() < len(rows) - 1:
        yield "half of them or more are copies of others"
    is_first_copy = is_copy & ~np.r_[False, is_copy[:-1]]
    at_lag = np.bincount(np.diff(order)[is_first_copy], minlength=1)
    most = int(at_lag.max())
    if most and most * (math.log(most) - 1) + 1 > _SURPRISE + math.log(len(rows)):
        yield f"{most:,} of them have copies {at_lag.argmax():,} episodes later"


def _lopsided(what: str, terms: Array) -> Iterator[str]:
    """Under random signs, P(|Σd| > z√Σd²) ≤ 2·exp(−z²/2) in each column (Hoeffding)."""
    score = np.max(np.abs(terms.sum(axis=0)) / (row_norms(terms.T.astype(float)) + 1e-300))
    if score > math.sqrt(2 * (_SURPRISE + math.log(2 * terms.shape[1]))):
        yield f"{what}, by {score:.3g} standard errors"
