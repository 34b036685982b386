"""What the controller tells the learner, and how the learner takes back what a fault taught it."""

from collections import deque
from typing import Any, NamedTuple

from ct_adapt.adaptation.laws.loop_learner import Adaptation, LoopLearner, Sample
from ct_adapt.arrays import Array

CHECKPOINTS = 40  # one in each response time


class Lesson(NamedTuple):
    """A sample. If `discard` is above 0, it and the last `discard` seconds must teach nothing."""

    sample: Sample
    discard: float = 0.0


class _Checkpoint(NamedTuple):
    learned: dict[str, Array]
    adaptation: Adaptation


class Student:
    """A learner that keeps checkpoints, since a fault is noticed only after it has begun."""

    def __init__(self, learner: LoopLearner[Any]) -> None:
        self.learner = learner
        self._checkpoints: deque[_Checkpoint] = deque(maxlen=CHECKPOINTS)
        self._since_checkpoint = 0

    def take(self, lesson: Lesson) -> Adaptation | None:
        """Learn, or go back to the last checkpoint before the fault. Return what is now known."""
        sample, learner, checkpoints = lesson.sample, self.learner, self._checkpoints
        if lesson.discard > 0:
            return self._rewind(sample.t, lesson.discard)
        adaptation = learner.update(sample)
        self._since_checkpoint += 1
        if adaptation and (not checkpoints or self._since_checkpoint >= learner.model.response):
            checkpoints.append(_Checkpoint(learner.snapshot(), adaptation))
            self._since_checkpoint = 0
        return adaptation

    def _rewind(self, t: float, seconds: float) -> Adaptation | None:
        checkpoints = self._checkpoints
        if not checkpoints:
            return None
        while len(checkpoints) > 1 and 0 <= t - checkpoints[-1].adaptation.t < seconds:
            checkpoints.pop()
            self._since_checkpoint = 1
        if self._since_checkpoint and self.learner.learning:
            self.learner.go_back(checkpoints[-1].learned, checkpoints[-1].adaptation.delay)
            self._since_checkpoint = 0
        return checkpoints[-1].adaptation._replace(t=t)
