"""What a controller with a model exchanges with its predictor, and says about that."""

import math
from collections.abc import Sequence

import numpy as np

from ct_adapt.adaptation.laws.closed_loop import Adaptation
from ct_adapt.arrays import Array
from ct_adapt.control.adaptive import AdaptiveFeedForward, Mode
from ct_adapt.nodes.base import ManagedNode
from ct_adapt.nodes.outputs import VectorOutput
from ct_adapt.nodes.tracking_messages import Exchange
from ct_adapt.scenarios.settings import ControllerNodeSettings


class PredictorLink:
    """Sends the feed-forward's lessons, and offers it what comes back."""

    def __init__(
        self,
        node: ManagedNode[ControllerNodeSettings],
        feedforward: AdaptiveFeedForward,
        commands: Sequence[str],
    ) -> None:
        self._node, self.feedforward = node, feedforward
        topics = ("~/sample", node.settings.adaptation_topic)
        self._exchange = Exchange(node, feedforward.model.fingerprint, topics, self._on_adaptation)
        self._correction = VectorOutput(node, "~/correction", commands)

    def publish(self, stamp_ns: int) -> None:
        """Tell the predictor of this sample. In lock-step it must answer even an empty one."""
        if lesson := self.feedforward.take_lesson():
            self._exchange.send(stamp_ns, *lesson.sample[1:], np.array([lesson.discard]))
            self._correction.publish(stamp_ns, effort=self.feedforward.correction)
        elif self._node.uses_sim_time:
            self._exchange.send(stamp_ns)

    def problems(self, reference: Array) -> list[str]:
        """Say why the feed-forward is not all that it could be."""
        feedforward, found = self.feedforward, [self._exchange.problem]
        if feedforward.mode is not Mode.ADAPTING and self._node.is_active:
            found.append(f"not adapting: {feedforward.mode.value}")
        if feedforward.is_blocked:
            found.append("not adapting: the robot does not yield")
        if not feedforward.model.covers(feedforward.in_model_turn(reference)):
            found.append("the reference is outside the model's training range")
        return found

    def values(self) -> dict[str, object]:
        """Return the entries for /diagnostics."""
        feedforward = self.feedforward
        return {
            "feed-forward": feedforward.mode.value,
            "delay": feedforward.delay,
            "pauses": feedforward.pauses,
        }

    def _on_adaptation(self, stamp_ns: int, values: Array) -> None:
        shape = self.feedforward.model.prior.shape
        if len(values) == 1 + math.prod(shape) and math.isfinite(values[0]):
            weights = values[1:].reshape(shape)
            self.feedforward.offer(Adaptation(stamp_ns / 1e9, int(values[0]), weights))
