"""Cut signals into blocks that are long enough to count as independent.

Let f be the share of a block of L samples in which a signal is among its largest 10%, or 1%. For
that p, τ(L) = L·Var(f)/(p(1 − p)) is the length of the clusters that such samples come in, as far
as blocks of L show them. It levels off once blocks are independent, and under a periodic motion it
falls again. L is long enough if τ is not clearly larger for longer blocks, or if even the longest
clusters are too short to sway the bet of `quantile.py`. This checks an assumption, and does not
prove it.
"""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ct_adapt.arrays import Array
from ct_adapt.sls.quantile import harmless_cluster

_LARGE = np.array([0.9, 0.99])  # the quantiles above which a sample counts as large
_FEWEST_BLOCKS = 6  # to take a variance over
_SURE = 2.33  # standard deviations of an estimate of τ, which chance exceeds once in 100


def cut(stretches: Sequence[Array], block: int, skipped: int = 0) -> Array:
    """Return (signals, blocks, block) of stretches (n, signals), less each one's first blocks."""
    kept = np.vstack([each[skipped * block : len(each) // block * block] for each in stretches])
    return kept.T.reshape(kept.shape[1], len(kept) // block, block)


def independent_block(
    stretches: Sequence[Array], share: float, delta: float, shortest: int, step: int = 1
) -> int:
    """Return a multiple of `step`, from `shortest` up, that is long enough for every signal."""
    sizes = np.abs(np.vstack(stretches))
    lengths = [step * math.ceil(shortest / step)]
    while (longer := step * math.ceil(1.25 * lengths[-1] / step)) * _FEWEST_BLOCKS <= len(sizes):
        lengths.append(longer)
    if len(lengths) == 1:
        return lengths[0]
    # Rounding errors do not make a sample of a constant signal large.
    levels = (1 + 1e-9) * np.quantile(sizes, _LARGE, axis=0).T
    counts = np.cumsum(sizes[:, :, None] > levels, axis=0, dtype=np.int32)
    tau = np.array([_spread(counts, length) for length in lengths])
    # The cube root of an estimated variance is nearly Gaussian (Wilson and Hilferty).
    scatter = 2 / 9 / (len(sizes) // np.array(lengths)[:, None] - 1)
    sure_peak = (tau / (1 - scatter + _SURE * np.sqrt(scatter)) ** 3).max(axis=0)
    harmless = [[n * harmless_cluster(share, len(sizes) // n, delta)] for n in lengths]
    return lengths[(np.maximum(tau, harmless) >= sure_peak).argmax(axis=0).max()]


def _spread(counts: NDArray[np.int32], length: int) -> Array:
    """Return each τ(length), from the running counts (n, signals, levels) of large samples."""
    per_block = np.diff(counts[length - 1 :: length], axis=0, prepend=0)
    return np.asarray(per_block.var(axis=0, ddof=1) / (length * _LARGE * (1 - _LARGE))).ravel()
