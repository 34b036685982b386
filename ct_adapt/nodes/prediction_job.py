"""The predictor node's usual job: predict signals from signals."""

from collections import Counter, deque

import numpy as np
from std_msgs.msg import Bool, Float64

from ct_adapt.adaptation.prediction import Prediction, PredictionStream, Score
from ct_adapt.adaptation.predictor import Predictor
from ct_adapt.adaptation.settings import LawSettings
from ct_adapt.network.model import Network
from ct_adapt.nodes.base import OK, WARN, Health, ManagedNode
from ct_adapt.nodes.inputs import SignalInputs
from ct_adapt.nodes.link import LOST
from ct_adapt.nodes.outputs import VectorOutput
from ct_adapt.scenarios.settings import PredictorNodeSettings
from ct_adapt.scenarios.wiring import chosen_signals, inputs_and_targets
from ct_adapt.signals.messages import Reading

RECENT_SCORES = 200  # behind the errors in /diagnostics


class PredictionJob:
    """Publishes predictions before their labels are seen, and errors once they have been."""

    def __init__(self, node: ManagedNode[PredictorNodeSettings], model: Network) -> None:
        self._node, settings = node, node.settings
        self._inputs, self._targets = inputs_and_targets(settings, model)
        if settings.derivatives:
            chosen_signals("derivatives", settings.derivatives, (), len(self._inputs))
        signals = (*self._inputs, *self._targets, *settings.derivatives)
        self._queue: deque[Reading] = deque(maxlen=settings.queue_size)
        self.inputs = SignalInputs(node, signals, self._on_reading)
        self._left_range = False  # since the latest housekeeping
        self._is_out_of_range = False
        self.start_from(model)
        self._prediction, self._frozen, self._band, self._error = (
            VectorOutput(node, f"~/{topic}", model.targets)
            for topic in ("prediction", "frozen", "band", "error")
        )
        scored = [f"{target}/{part}" for part in Score._fields[1:] for target in model.targets]
        self._score = VectorOutput(node, "~/score", scored)
        self._lipschitz_bound = node.add_publisher(Float64, "~/lipschitz_bound")
        self._out_of_range = node.add_publisher(Bool, "~/out_of_range")
        if settings.rate:
            timer = node.create_timer(1 / settings.rate, self._work_off_queue)
            node.on_release.callback(node.destroy_timer, timer)

    def start_from(self, network: Network) -> None:
        """Begin afresh with this network."""
        settings = self._node.settings
        self.learner = Predictor(network, **settings.subset(LawSettings))
        self.inputs.stream = self._stream = PredictionStream(
            self.learner, self._inputs, self._targets, settings.derivatives, settings.label_delay
        )
        self._scores: deque[Score] = deque(maxlen=RECENT_SCORES)
        self._samples = 0

    def finish(self) -> bool:
        """Work off what is queued, and return True if any label has come."""
        self._work_off_queue()
        return bool(self._scores)

    def housekeep(self) -> bool:
        """Keep the inputs connected, and publish what changes slowly."""
        is_active = self._node.is_active
        if is_active and self._lipschitz_bound.get_subscription_count():
            self._lipschitz_bound.publish(Float64(data=float(self.learner.lipschitz_bound)))
        if is_active and self._out_of_range.get_subscription_count():
            self._out_of_range.publish(Bool(data=self._left_range))
        self._is_out_of_range, self._left_range = self._left_range, False
        return self.inputs.connect()

    def health(self) -> Health:
        """Report the recent errors beside their baselines."""
        values: dict[str, object] = {
            "law": self._node.settings.law,
            "learning": self.learner.learning,
            "samples": self._samples,
            "out of range": self._is_out_of_range,
        }
        summary = "no label yet"
        if self._scores:
            _, labels, *predictions = zip(*self._scores, strict=True)
            errors = np.sqrt(np.mean((np.array(predictions) - labels) ** 2, axis=(1, 2)))
            values.update(zip(("rmse", "frozen rmse", "last label rmse"), errors, strict=True))
            summary = f"error {errors[0]:.2g} (frozen {errors[1]:.2g})"
        health = self.inputs.health(summary, values, Counter())
        if health.level == OK and self._is_out_of_range:
            return Health(WARN, f"{summary}, outside the training range", health.values)
        return health

    def _on_reading(self, reading: Reading) -> None:
        node = self._node
        if node.is_active and node.settings.rate:
            if len(self._queue) == self._queue.maxlen:
                self.inputs.dropped[LOST] += 1
            self._queue.append(reading)
        elif node.is_active:
            self._process(reading)
        node.acknowledge(reading.stamp_ns)

    def _work_off_queue(self) -> None:
        while self._queue:
            self._process(self._queue.popleft())

    def _process(self, reading: Reading) -> None:
        for event in self._stream.push(reading):
            if isinstance(event, Prediction):
                self._prediction.publish(event.stamp_ns, position=event.predicted)
                self._frozen.publish(event.stamp_ns, position=event.frozen)
                self._band.publish(event.stamp_ns, position=event.band)
                self._left_range |= bool(event.out_of_range)
                self._samples += 1
            else:
                self._error.publish(event.stamp_ns, position=event.predicted - event.label)
                if self._score.publisher.get_subscription_count():
                    self._score.publish(event.stamp_ns, position=np.concatenate(event[1:]))
                self._scores.append(event)
