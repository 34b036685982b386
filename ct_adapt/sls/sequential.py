"""Tests that may be looked at after every episode, for ever, at one chance of a false alarm."""

import math

import numpy as np

from ct_adapt.arrays import Array
from ct_adapt.sls.concentration import (
    bounded_mean_limit,
    covered_cap,
    gaussian_projection_limit,
    margin,
)
from ct_adapt.sls.linalg import row_norms
from ct_adapt.sls.noise import Noise

_STAKES = np.array([0.02, 0.05, 0.1, 0.2, 0.4, 0.7, 0.99])
_SHARES = _STAKES / _STAKES.sum()  # of each bet: a shift that high stakes win on is the urgent one
_MEMORY = 0.9  # per episode, of the direction in which a shift is looked for
_EPISODES_PER_DIRECTION = 3
_MOST_VALUES = 2**19  # of the data that a new direction is tried on, within one sample period


def unspent(turns: int) -> float:
    """Return what is left of a budget of 1, which is spread over endless turns, after this many."""
    return math.log(2) / math.log(turns + 2)


class SequentialTest:
    """Tests that statistics f ≥ 0 have conditional means of at most 1, from any episode on.

    Each episode opens a bet with its part of a budget of 1, and every open bet is multiplied by
    1 + λ(f − 1). With the unspent budget, the mean wealth is a supermartingale that starts at 1.
    By Ville's inequality it ever reaches 1/α with probability at most α, whatever the tails.
    """

    def __init__(self, statistics: int, alpha: float) -> None:
        self._threshold = 1 / alpha
        self.wealth = np.zeros((statistics, len(_STAKES)))
        self._episodes = 0

    def rejects(self, ratios: Array) -> bool:
        """Take one episode's statistics, and return whether the evidence is now enough."""
        t = self._episodes = self._episodes + 1
        self.wealth += _SHARES * (unspent(t - 1) - unspent(t))
        self.wealth *= 1 + _STAKES * (ratios[:, None] - 1)
        return bool(self.wealth.sum() / len(self.wealth) + unspent(t) >= self._threshold)


def _split(rows: Array) -> list[Array]:
    """Return the rows that shape a statistic, and those that bound its mean."""
    return np.split(rows, [min(max(len(rows) // 8, 2), len(rows) - 1)])


class Growth:
    """The statistic (‖w‖ − c)₊, for a c that nearly all rows exceed.

    It is 1-Lipschitz, so within `radius` of the rows' distribution its mean is at most theirs plus
    `radius`. That limit is wrong with probability `alpha`. Without c, growth would be a smaller
    share of it, and take longer to show. If the noise's size is only a guess, the statistic
    `is_capped` where the same limit holds for any tails, as in `Certificate.cap`.
    """

    def __init__(
        self, noise: Noise, rows: Array, radius: float, alpha: float, is_capped: bool = False
    ) -> None:
        first, rest = _split(row_norms(rows))
        self._least = float(first.min())
        mean = float((rest - self._least).clip(0.0).mean())
        confidence = margin(noise, mean, noise.largest, len(rest), alpha)
        self._limit = mean + confidence + radius
        self._cap = covered_cap(confidence, len(rest), alpha) if is_capped else math.inf

    def ratio(self, norm: float) -> float:
        """Take an episode's ‖w‖, and return its statistic over the limit."""
        return min(max(norm - self._least, 0.0), self._cap) / self._limit


class MeanShift:
    """The statistic clip(vᵀ(w − c), 0, cap), for the direction v in which earlier w left c.

    It is 1-Lipschitz, so within `radius` of the rows' distribution its mean is at most theirs plus
    `radius`. All the limits on their mean together are wrong with probability `alpha`.

    Gaussian noise has one limit for every v. Other tails get a cap, so that rare disturbances
    that the rows lack count for little, and a limit for each v in turn. c and the cap then come
    from rows of their own.
    """

    def __init__(self, noise: Noise, rows: Array, radius: float, alpha: float) -> None:
        self._radius, self._alpha = radius, alpha
        self._rows = None
        if noise.kind == "gaussian":
            self._centre, self._cap = rows.mean(axis=0), math.inf
            self._limit = gaussian_projection_limit(noise, rows, alpha) + radius
        else:
            first, rest = _split(rows)
            self._centre = first.mean(axis=0)
            self._rows = rest[: _MOST_VALUES // rows.shape[1]] - self._centre
            scatter = float(np.median(row_norms(first - self._centre)))
            self._cap = self._limit = 2 * radius + scatter / 2 or noise.largest
        self.reset()

    def reset(self) -> None:
        """Forget the direction."""
        self._recent, self._direction = np.zeros((2, len(self._centre)))
        self._episodes = 0

    def ratio(self, w: Array) -> float:
        """Take an episode's disturbances, and return their statistic over its limit."""
        offset = w - self._centre
        ratio = min(max(float(self._direction @ offset), 0.0), self._cap) / self._limit
        self._recent = _MEMORY * self._recent + offset
        turn, wait = divmod(self._episodes, _EPISODES_PER_DIRECTION)
        self._episodes += 1
        if self._rows is None or not wait:
            self._direction = self._recent / (math.sqrt(self._recent @ self._recent) or 1.0)
        if self._rows is not None and not wait:
            mean = float((self._rows @ self._direction).clip(0.0, self._cap).mean())
            alpha = self._alpha * (unspent(turn) - unspent(turn + 1))
            self._limit = bounded_mean_limit(mean, self._cap, len(self._rows), alpha) + self._radius
        return ratio
