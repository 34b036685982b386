"""The predictor node's job beside a tracking controller: learn that one's feed-forward."""

import time

import numpy as np

from ct_adapt.adaptation.laws.closed_loop import Sample
from ct_adapt.arrays import Array
from ct_adapt.control.lessons import Lesson, Student
from ct_adapt.network.model import Network
from ct_adapt.nodes.base import OK, WARN, Health, ManagedNode
from ct_adapt.nodes.inputs import SILENCE
from ct_adapt.nodes.tracking_messages import Exchange
from ct_adapt.scenarios.loops import loop_learner
from ct_adapt.scenarios.settings import PredictorNodeSettings


class FeedForwardJob:
    """Answers each of the controller's samples with the delay and the weights learned so far."""

    def __init__(self, node: ManagedNode[PredictorNodeSettings], network: Network) -> None:
        self._node, settings = node, node.settings
        self.start_from(network)
        topics = ("~/adaptation", settings.sample_topic)
        self._exchange = Exchange(node, self.learner.model.fingerprint, topics, self._on_sample)
        self._heard_at = -SILENCE

    def start_from(self, network: Network) -> None:
        """Begin afresh with this network."""
        self.learner = loop_learner(self._node.settings, network)
        self._student = Student(self.learner)
        self._samples = 0

    def finish(self) -> bool:
        """Say whether any sample has come."""
        return bool(self._samples)

    def housekeep(self) -> bool:
        """Say whether the controller is there."""
        return self._exchange.is_connected

    def health(self) -> Health:
        """Report what was found."""
        learner, node = self.learner, self._node
        values = {"learning": learner.learning, "samples": self._samples, **learner.found()}
        values |= {f"dropped: {reason}": count for reason, count in learner.dropped.items()}
        problem = self._exchange.problem if node.is_active else "inactive"
        if not problem and time.monotonic() - self._heard_at > SILENCE:
            problem = (
                f"nothing to learn from on {node.resolve_topic_name(node.settings.sample_topic)}"
            )
        if not problem and 0 < learner.delay == learner.longest_delay:
            problem = f"the delay may be longer than max_delay, {learner.delay} samples"
        return Health(WARN if problem else OK, problem or f"delay {learner.delay} samples", values)

    def _on_sample(self, stamp_ns: int, values: Array) -> None:
        states, commands = self.learner.model.states, self.learner.model.commands
        if self._node.is_active and len(values) == 2 * states + commands + 1:
            parts = values[:states], values[states : 2 * states], values[2 * states : -1]
            lesson = Lesson(Sample(stamp_ns / 1e9, *parts), float(values[-1]))
            if adaptation := self._student.take(lesson):
                self._exchange.send(
                    stamp_ns, np.array([adaptation.delay], float), adaptation.weights
                )
                self._samples += 1
                self._heard_at = time.monotonic()
        self._node.acknowledge(stamp_ns)
