"""Tunes a peer's gains, by a search on a geometric grid that grows until it holds the best."""

import math
from collections.abc import Callable, Iterator, Mapping
from types import MappingProxyType
from typing import NamedTuple

STEPS = (1.0, 0.5, 0.25)  # of the search, as powers of each knob's factor

Gains = Mapping[str, float]
NO_GAINS: Gains = MappingProxyType({})
_Place = tuple[float, ...]  # each knob's value is first·factor^place


class Knob(NamedTuple):
    """A positive gain. The search starts at `first`, moves by `factor`, and keeps to the bounds."""

    first: float
    factor: float = 2.0
    lowest: float = 1e-9
    highest: float = 1e9


class Peer(NamedTuple):
    """A controller to compare with. If it `is_limited`, so is the roughness of its commands.

    tuned_as: another peer with the same controller, whose tuning runs this one shares.
    """

    knobs: Mapping[str, Knob] = MappingProxyType({})
    is_limited: bool = True
    note: str = ""
    tuned_as: str = ""


class Score(NamedTuple):
    """How some gains did on the tuning motion. Both are infinite if the loop gave up."""

    tracking_rmse: float
    command_roughness: float


class Grid:
    """The scores of the gains that were tried. Each is run once."""

    def __init__(self, score: Callable[[Gains], Score], knobs: Mapping[str, Knob]) -> None:
        self._score, self._knobs = score, knobs
        self._scores: dict[_Place, Score] = {}

    @property
    def tried(self) -> list[tuple[Gains, Score]]:
        """The gains in ascending order, each with its score."""
        return [(self._gains(place), score) for place, score in sorted(self._scores.items())]

    def ranked(self, roughest: float = math.inf) -> list[Gains]:
        """Search, and return the gains that are no rougher than this, the best first.

        The best has a worse or too rough neighbour on each side of each knob, but for a knob's
        bound. If no gains are smooth enough, the limit is dropped.
        """

        def rank(place: _Place) -> tuple[float, ...]:
            if place not in self._scores:
                self._scores[place] = self._score(self._gains(place))
            error, roughness = self._scores[place]
            # Among loops that give up, lower gains are the way out.
            return max(roughness, roughest), error, sum(place)

        best = min(self._scores or [(0.0,) * len(self._knobs)], key=rank)
        rank(best)
        # With several knobs, the finest step would cost more runs than it is worth.
        for step in STEPS if len(self._knobs) == 1 else STEPS[:-1]:
            while better := next(
                (each for each in self._around(best, step) if _is_better(rank(each), rank(best))),
                None,
            ):
                best = better
        if self._scores[best].command_roughness > roughest:
            return self.ranked()
        allowed = [p for p, score in self._scores.items() if score.command_roughness <= roughest]
        return [self._gains(place) for place in sorted(allowed, key=rank)]

    def is_at_edge(self, gains: Gains) -> bool:
        """Return True if some knob was tried at no higher value than this, or at no lower one."""
        return any(
            value in (min(values), max(values))
            for name, value in gains.items()
            if (values := [tried[name] for tried, _ in self.tried])
        )

    def _gains(self, place: _Place) -> Gains:
        knobs = zip(self._knobs.items(), place, strict=True)
        return {name: knob.first * knob.factor**power for (name, knob), power in knobs}

    def _around(self, place: _Place, step: float) -> Iterator[_Place]:
        for i, knob in enumerate(self._knobs.values()):
            for power in (place[i] + step, place[i] - step):
                if knob.lowest <= knob.first * knob.factor**power <= knob.highest:
                    yield (*place[:i], power, *place[i + 1 :])


def _is_better(rank: tuple[float, ...], other: tuple[float, ...]) -> bool:
    """A gain that changes nothing is no reason to move, unless the loop gives up."""
    return rank < other if math.isinf(other[1]) else rank[:2] < other[:2]
