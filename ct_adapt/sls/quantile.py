"""An upper confidence bound on a quantile of a signal, from independent blocks of its samples.

Let f(t) be the share of a block above t. If t is exceeded in more than a share ε of all samples,
a bet that multiplies its wealth by 1 + λ(1 − f(t)/ε) in each block has a mean of at most 1. By
Markov's inequality it reaches 1/δ with probability at most δ, whatever the tails.
"""

import math
from typing import NamedTuple

import numpy as np

from ct_adapt.arrays import Array

_STAKE = 0.9  # of the wealth, lost on a block that is above t throughout
_SHARES = (0.999, 0.995, 0.99, 0.98, 0.95, 0.9, 0.8, 0.7, 0.5)


class Promises(NamedTuple):
    """Each signal stays within ± its bound in `share` of samples. If there are none, see `lack`."""

    bounds: dict[str, float]
    share: float | None = None
    block: int = 0  # samples
    blocks: int = 0
    blocks_wanted: int = 0  # for the share that the problem asks for
    lack: str = ""


def blocks_needed(share: float, delta: float) -> int:
    """Return the fewest blocks that can support a bound on this share of samples."""
    return math.floor(math.log(1 / delta) / math.log1p(_STAKE * (1 - share) / share)) + 1


def supported_share(wanted: float, blocks: int, delta: float) -> float | None:
    """Return the wanted share, or the highest round one below it that the blocks support."""
    shares = (wanted, *(share for share in _SHARES if share < wanted))
    return next((share for share in shares if blocks >= blocks_needed(share, delta)), None)


def harmless_cluster(wanted: float, blocks: int, delta: float) -> float:
    """Return a length, in blocks, of clusters of exceedances that win the bet by chance under δ.

    With clusters of c blocks the log-wealth has a variance of s² = blocks·c·λ²(1 − ε)/ε. Taken as
    Gaussian, it reaches ln(1/δ) with probability at most δ if s² ≤ ln(1/δ)/2.
    """
    share = supported_share(wanted, blocks, delta) or _SHARES[-1]
    return math.log(1 / delta) / 2 / (blocks * _STAKE**2 * (1 - share) / share)


def quantile_bound(sizes: Array, share: float, delta: float) -> float:
    """Return a t that `share` of all samples stay within, from `sizes` (blocks, length) ≥ 0.

    It is wrong with probability at most `delta`, and infinite if the blocks are too few.
    """
    (blocks, length), allowed = sizes.shape, 1 - share
    if blocks < blocks_needed(share, delta):
        return math.inf
    flat, stake = sizes.ravel(), _STAKE * allowed / share
    count = math.ceil(allowed * flat.size) + 1  # with this many above t, the bet loses
    largest = np.argpartition(flat, -count)[-count:]
    largest = largest[np.argsort(-flat[largest])]
    wins, loses = 0, count  # numbers of samples above t
    while loses - wins > 1:
        middle = (wins + loses) // 2
        above = np.bincount(largest[:middle] // length, minlength=blocks) / length
        if np.log1p(stake * (1 - above / allowed)).sum() >= math.log(1 / delta):
            wins = middle
        else:
            loses = middle
    return float(flat[largest[wins]])
