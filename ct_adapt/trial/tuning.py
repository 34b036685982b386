"""Tunes a peer's one gain."""

import math
from collections.abc import Callable
from typing import NamedTuple

REFINEMENTS = 3  # each halves the grid's step, a factor of 2 at first, about the best gain
LARGEST_GAIN = 8.0  # per sample, far past what either peer can bear
HOPELESS = 5.0  # times the least error so far


class Score(NamedTuple):
    """How a gain did on the tuning motion. Both are infinite if the loop gave up."""

    tracking_rmse: float
    command_roughness: float


class Grid:
    """Gains from zero, then doubling from `first` until the error is well past its least.

    So the best gain has a worse neighbour above it, and below it unless it is zero.
    """

    def __init__(self, score: Callable[[float], Score], first: float) -> None:
        self._score = score
        self.scores = {0.0: score(0.0)}
        gain = first
        while gain <= LARGEST_GAIN:
            latest = self.scores[gain] = score(gain)
            if latest.tracking_rmse > HOPELESS * min(self.scores.values()).tracking_rmse:
                break
            gain *= 2

    def ranked(self, roughest: float = math.inf) -> list[float]:
        """Refine the grid, and return the gains that are no rougher than this, the best first."""
        for _ in range(REFINEMENTS):
            gains, best = sorted(self.scores), self._allowed(roughest)[0]
            place = gains.index(best)
            for neighbour in gains[max(place - 1, 0) : place + 2]:
                if neighbour != best:
                    between = math.sqrt(neighbour * best) or (neighbour + best) / 2
                    self.scores[between] = self._score(between)
        return self._allowed(roughest)

    def _allowed(self, roughest: float) -> list[float]:
        """Zero, which adds nothing to the shared feedback, is always allowed."""
        gains = [g for g, score in self.scores.items() if score.command_roughness <= roughest]
        return sorted({0.0, *gains}, key=lambda gain: (self.scores[gain].tracking_rmse, gain))
