"""Episodes of disturbances, reconstructed from recorded states and commands.

Each starts at x0 = 0, the reference. The recorded state tells of the controller that was running
and not of the disturbances, and `running_bound` covers the starts that a running loop meets.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ct_adapt.arrays import Array
from ct_adapt.errors import InputError
from ct_adapt.sls.checks import FEWEST_EPISODES, MAX_VALUES
from ct_adapt.sls.linalg import row_norms
from ct_adapt.sls.outputs import predictions, stacked
from ct_adapt.sls.problem import Problem

_GAP_MARGIN = 1.5  # on the lag at which a correlation sinks into its own noise
_SAMPLES_LOOKED_AT = 2**18  # to find the gap, and copies
_ROUNDING = 1e-10  # of a state's largest value
_FEWEST_SPENT = 16  # rows that are left out, if there are the samples for them
_COPY_LENGTH = 32  # samples; so many in a row do not recur by chance, except at a standstill


class Segment(NamedTuple):
    """Consecutive samples: states (n, nx), and the commands (n, nu) sent in answer to them."""

    states: Array
    commands: Array


def with_history(problem: Problem, segments: Sequence[Segment]) -> list[Segment]:
    """Turn segments of the problem's measured signals into segments of its state."""
    order = problem.order
    return [Segment(stacked(y, u, order), u[order - 1 :]) for y, u in segments if len(y) >= order]


def beside_acting(segment: Segment, delay: int) -> Array:
    """Return rows (y, u), of each sample beside the command that acts on it."""
    measured = segment.states[delay:]
    return np.hstack([measured, segment.commands[: len(measured)]])


def residuals(problem: Problem, samples: Array) -> Array:
    """Return w (n, m) of the measured signals, from rows as `beside_acting` gives them."""
    m = problem.measured_size
    return samples[problem.order :, :m] - predictions(problem.A[:m], problem.B[:m], samples[:-1])


def without_copies(segments: Sequence[Segment]) -> list[Segment]:
    """Leave out the segments that mostly repeat earlier ones, as those of a looped bag do.

    A copy is no new evidence, and would carry what a fit has seen into the certificate.
    """
    if len(segments) == 1:
        return list(segments)
    kept, seen = [], set[int]()
    for segment in segments:
        passages = _passages(segment)
        if len(passages & seen) <= max(len(passages) / 2, _COPY_LENGTH):
            kept.append(segment)
            seen |= passages
    return kept


def _passages(segment: Segment) -> set[int]:
    """Return a hash of each `_COPY_LENGTH` consecutive samples, among the first ones."""
    samples = np.hstack([part[:_SAMPLES_LOOKED_AT] for part in segment])
    hashes = [hash(sample.tobytes()) for sample in samples]
    starts = range(len(hashes) - _COPY_LENGTH + 1)
    return {hash(tuple(hashes[start : start + _COPY_LENGTH])) for start in starts}


def split_segments(
    segments: Sequence[Segment], share: float
) -> tuple[list[Segment], list[Segment]]:
    """Return the first `share` of the samples, and the rest."""
    left = math.ceil(share * sum(len(segment.states) for segment in segments))
    first, rest = [], []
    for states, commands in segments:
        if left > 0:
            first.append(Segment(states[:left], commands[:left]))
        if left < len(states):
            rest.append(Segment(states[left:], commands[left:]))
        left = max(left - len(states), 0)
    return first, rest


def split_recording(
    problem: Problem, segments: Sequence[Segment], gap: int | None = None
) -> tuple[Array, Array, int]:
    """Return the rows that the problem leaves out, those to certify on, and the gap between rows.

    The gap is in samples. By default it is found from the part that is left out.
    """
    spent, kept = split_segments(segments, problem.leave_out)
    if gap is None:
        gap = find_gap(problem, spent)
    samples = sum(len(segment.states) for segment in kept)
    gap = max(gap, math.ceil(samples / (MAX_VALUES // problem.width)) - problem.horizon)
    rows = cut_episodes(problem, kept, gap)
    if len(rows) < FEWEST_EPISODES:
        raise InputError(
            f"the recording gives {len(rows)} episodes to certify on, and {FEWEST_EPISODES} are "
            f"needed: {samples:,} samples are left, in {len(kept):,} unbroken stretches, for "
            f"episodes of {problem.horizon} with gaps of {gap:,}. Record for longer"
        )
    if spent:  # a gap follows these too
        spent[-1] = Segment(*(part[: max(len(part) - gap, 0)] for part in spent[-1]))
    # They only serve for estimates, which need enough rows more than independent ones.
    period = sum(len(segment.states) for segment in spent) // _FEWEST_SPENT
    return cut_episodes(problem, spent, min(gap, max(period - problem.horizon, 0))), rows, gap


def cut_episodes(problem: Problem, segments: Sequence[Segment], gap: int) -> Array:
    """Return rows (0, w0, ..., w(T-1)), `gap` samples apart."""
    rows = [np.empty((0, problem.width - problem.state_size))]
    for segment in segments:
        w = _disturbances(problem, segment)
        if len(w) >= problem.horizon:
            windows = sliding_window_view(w.ravel(), rows[0].shape[1])
            rows.append(windows[:: (problem.horizon + gap) * problem.state_size])
    return np.pad(np.vstack(rows), ((0, 0), (problem.state_size, 0)))


def find_gap(problem: Problem, segments: Sequence[Segment]) -> int:
    """Return how many samples must lie between episodes for them to look independent.

    Three things must have lost their correlation: the disturbances at the episodes' facing ends,
    the episodes' means, and their sizes.
    """
    horizon = problem.horizon
    pieces = [_disturbances(problem, segment) for segment in segments]
    w = np.vstack([np.empty((0, problem.state_size)), *pieces])[:_SAMPLES_LOOKED_AT]
    if len(w) < 4 * horizon + 2:
        return horizon
    # Each column in its own size, so that units have no say; nor have rounding errors.
    sizes, states = (
        w.std(axis=0),
        np.vstack([each.states[:_SAMPLES_LOOKED_AT] for each in segments]),
    )
    is_disturbed = sizes > _ROUNDING * np.abs(states).max(axis=0)
    w = w[:, is_disturbed] / sizes[is_disturbed]
    if not w.size:
        return 0
    sums = np.cumsum(np.column_stack([w, row_norms(w)]), axis=0)
    lags = np.arange(len(w) // 2)
    likeness = np.maximum(
        _autocorrelation(w)[lags + 1],
        _autocorrelation(sums[horizon:] - sums[:-horizon])[lags + horizon],
    )
    is_lost = likeness < 2 * math.sqrt(horizon / len(w))
    return math.ceil(_GAP_MARGIN * (is_lost.argmax() if is_lost.any() else len(lags)))


def _disturbances(problem: Problem, segment: Segment) -> Array:
    states = segment.states[problem.delay :]
    return problem.disturbances(states, segment.commands[: max(len(states) - 1, 0)])


def _autocorrelation(series: Array) -> Array:
    """Return, for each lag, the strongest correlation of a column with its own past."""
    spectrum = np.fft.rfft(series - series.mean(axis=0), 2 * len(series), axis=0)
    products = np.fft.irfft(np.abs(spectrum) ** 2, axis=0)[: len(series)]
    # A column that is constant but for rounding errors has no say.
    return (np.abs(products) / (products[0] + 1e-9 * products[0].max() + 1e-300)).max(axis=1)
