"""What the learners of a closed loop share: their samples, the clock, and their saved state."""

import math
from abc import ABC, abstractmethod
from collections import Counter
from typing import Generic, NamedTuple, TypeVar

from ct_adapt.adaptation.inverse_model import TrackingModel
from ct_adapt.adaptation.saved_state import with_state
from ct_adapt.adaptation.settings import LearnerSettings
from ct_adapt.arrays import Array
from ct_adapt.network.model import Network
from ct_adapt.samples.clock import Clock, Drop
from ct_adapt.samples.gate import TOO_LARGE
from ct_adapt.samples.wrap import TURN, detect_wrap

LONGEST_BRIDGE = 3  # lost samples in a row; see `python -m benchmarks.adaptation.closed_loop`

Model = TypeVar("Model", bound=TrackingModel)


class Sample(NamedTuple):
    """One step at t seconds: the reference and the error (nx,), and the command sent (nu,)."""

    t: float
    reference: Array
    error: Array
    command: Array


class Adaptation(NamedTuple):
    """What was learned up to t seconds: the delay in samples, and θ, shaped as the prior."""

    t: float
    delay: int
    weights: Array


class LoopLearner(ABC, Generic[Model]):
    """Finds the delay, and the correction θ to a model, from the controller's samples.

    Across a few lost samples, the robot is taken to have held its command and moved evenly.
    """

    def __init__(self, model: Model, settings: LearnerSettings | None = None) -> None:
        self.model, self.delay = model, model.delay
        self.learning, self.longest_bridge = True, LONGEST_BRIDGE
        self.dropped: Counter[str] = Counter()
        self._delays = (settings or LearnerSettings()).max_delay + 1
        self._owner = f"tracking_{model.fingerprint}"

    @property
    def longest_delay(self) -> int:
        """The longest delay that is tried, in samples."""
        return self._delays - 1

    @abstractmethod
    def reset(self) -> None:
        """Go back to the model as loaded, with what it had learned before it was saved."""

    def restart(self) -> None:
        """Forget the recent samples, and keep what was learned."""
        self._clock = Clock.with_period(self.model.dt)
        self._last: Sample | None = None

    def update(self, sample: Sample) -> Adaptation | None:
        """Learn from the controller's next sample, and return what is known by its time.

        A late sample is answered, and not learned from. One that is repeated, or not finite, gets
        None.
        """
        _, reference, error, command = sample
        is_finite = math.hypot(*reference.tolist(), *error.tolist(), *command.tolist()) < TOO_LARGE
        if drop := self._clock.advance(sample.t) if is_finite else Drop.NOT_FINITE:
            self.dropped[drop.text] += 1
            if drop is not Drop.LATE_MESSAGE:
                return None
        else:
            if self._last is not None and self._clock.dt >= 1.5 * self.model.dt:
                self._bridge_gap(self._last, sample)
            self._follow(sample)
        return Adaptation(sample.t, self.delay, self._weights_found())

    def adapted_network(self) -> Network:
        """Return the model with what was learned; a `Learner` of it carries on from here."""
        return with_state(self.model.network, self._owner, self._learned())

    def snapshot(self) -> dict[str, Array]:
        """Return a copy of what has been learned."""
        return {name: values.copy() for name, values in self._learned().items()}

    def go_back(self, snapshot: dict[str, Array], delay: int) -> None:
        """Forget all that came after this snapshot, at which `delay` had been found."""
        for name, values in self._learned().items():
            values[:] = snapshot[name]
        self.delay = delay
        self.restart()

    def found(self) -> dict[str, object]:
        """Return what was learned that has a physical meaning, as plain values."""
        return {"delay": self.delay}

    @abstractmethod
    def _learned(self) -> dict[str, Array]:
        """Return the arrays that hold what was learned, by their names in a saved model."""

    @abstractmethod
    def _weights_found(self) -> Array:
        """Return a copy of θ at the delay that was found."""

    @abstractmethod
    def _take(self, last: Sample | None, sample: Sample) -> None:
        """Take in the sample that is one period after the last, or else the first of a run."""

    def _bridge_gap(self, last: Sample, sample: Sample) -> None:
        """Fill in the samples that were lost between these two, or else start afresh."""
        periods, change = self._clock.dt / self.model.dt, sample.reference - last.reference
        ends = zip(last.reference.tolist(), sample.reference.tolist(), strict=True)
        may_have_wrapped = any(detect_wrap(*pair, 0.0, TURN / 4) for pair in ends)
        if periods >= self.longest_bridge + 1.5 or may_have_wrapped:
            self.dropped["clock jump before it" if self._clock.jumped else "gap before it"] += 1
            self._last = None
            return
        steps = int(periods + 0.5)
        for share in (k / steps for k in range(1, steps)):
            error = last.error + share * (sample.error - last.error)
            self._follow(last._replace(reference=last.reference + share * change, error=error))

    def _follow(self, sample: Sample) -> None:
        last, self._last = self._last, sample
        self._take(last, sample)
