"""The predictor node: a network that adapts to its labels as they come."""

from collections import Counter, deque

import numpy as np
from std_msgs.msg import Bool, Float64

from ct_adapt.adaptation.predictor import Predictor
from ct_adapt.adaptation.settings import LawSettings
from ct_adapt.errors import InputError
from ct_adapt.network.model import Network
from ct_adapt.nodes.base import OK, WARN, Health, ManagedNode
from ct_adapt.nodes.inputs import SignalInputs
from ct_adapt.nodes.outputs import VectorOutput
from ct_adapt.scenarios import paths
from ct_adapt.scenarios.settings import PredictorNodeSettings
from ct_adapt.scenarios.wiring import chosen_signals, needed_file
from ct_adapt.signals.messages import Reading
from ct_adapt.signals.prediction import Prediction, PredictionStream, Score
from ct_adapt.storage import refuse_overwrite

RECENT_SCORES = 200  # behind the errors in /diagnostics


class PredictorNode(ManagedNode[PredictorNodeSettings]):
    """Publishes predictions before their labels are seen, and errors once they have been."""

    def configure(self) -> None:
        """Load the model, or the adapted one to resume from, and create topics and services."""
        settings = self.settings
        self._model = model = Network.load(needed_file("model", settings.model))
        self._inputs = chosen_signals("inputs", settings.inputs, model.inputs, len(model.inputs))
        self._targets = chosen_signals(
            "targets", settings.targets, model.targets, len(model.targets)
        )
        if settings.derivatives:
            chosen_signals("derivatives", settings.derivatives, (), len(self._inputs))
        self._check_save_path(settings)
        self._start_from(self._resumed(model))
        signals = (*self._inputs, *self._targets, *settings.derivatives)
        self._queue: deque[Reading] = deque(maxlen=settings.queue_size)
        self.inputs = SignalInputs(self, signals, self._on_reading, self._stream)
        self._prediction, self._frozen, self._band, self._error = (
            VectorOutput(self, f"~/{topic}", model.targets)
            for topic in ("prediction", "frozen", "band", "error")
        )
        self._lipschitz_bound = self.add_publisher(Float64, "~/lipschitz_bound")
        self._out_of_range = self.add_publisher(Bool, "~/out_of_range")
        self.add_trigger("~/freeze", lambda: self._set_learning(False))
        self.add_trigger("~/unfreeze", lambda: self._set_learning(True))
        self.add_trigger("~/reset", self._reset)
        self.add_trigger("~/save", self._save)
        if settings.rate:
            timer = self.create_timer(1 / settings.rate, self._work_off_queue)
            self.on_release.callback(self.destroy_timer, timer)

    def deactivate(self) -> None:
        """Finish what is queued, and keep what was learned."""
        self._work_off_queue()
        if self.settings.save_path and self._scores:
            self.get_logger().info(self._save())

    def retune(self, settings: PredictorNodeSettings) -> None:
        """Take on another `save_path`."""
        self._check_save_path(settings)

    def housekeep(self) -> bool:
        """Keep the inputs connected, and publish what changes slowly."""
        if self.is_active and self._lipschitz_bound.get_subscription_count():
            self._lipschitz_bound.publish(Float64(data=float(self._predictor.lipschitz_bound)))
        if self.is_active and self._out_of_range.get_subscription_count():
            self._out_of_range.publish(Bool(data=self._left_range))
        self._is_out_of_range, self._left_range = self._left_range, False
        return self.inputs.connect()

    def health(self) -> Health:
        """Report the recent errors beside their baselines."""
        values: dict[str, object] = {
            "law": self.settings.law,
            "learning": self._predictor.learning,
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

    def _resumed(self, model: Network) -> Network:
        path = paths.resolve(self.settings.save_path)
        if not (self.settings.save_path and self.settings.resume and path.exists()):
            return model
        adapted = Network.load(path)
        is_same_network = (adapted.inputs, adapted.targets) == (
            model.inputs,
            model.targets,
        ) and all(map(np.array_equal, adapted.weights[:-1], model.weights[:-1]))
        if not is_same_network or adapted.sizes != model.sizes:
            raise InputError(f"save_path {path} holds another model; move it, or choose another")
        self.get_logger().info(f"resuming from {path}")
        return adapted

    def _start_from(self, network: Network) -> None:
        settings = self.settings
        self._predictor = Predictor(network, **settings.subset(LawSettings))
        self._stream = PredictionStream(
            self._predictor, self._inputs, self._targets, settings.derivatives, settings.label_delay
        )
        self._scores: deque[Score] = deque(maxlen=RECENT_SCORES)
        self._samples = 0
        self._left_range: bool = False  # since the latest housekeeping
        self._is_out_of_range = False

    def _on_reading(self, reading: Reading) -> None:
        if self.is_active and self.settings.rate:
            if len(self._queue) == self._queue.maxlen:
                self.inputs.dropped["lost or overrun"] += 1
            self._queue.append(reading)
        elif self.is_active:
            self._process(reading)
        self.acknowledge(reading.stamp_ns)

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
                self._scores.append(event)

    def _set_learning(self, learning: bool) -> str:
        self._predictor.learning = learning
        return "learning" if learning else "frozen"

    def _reset(self) -> str:
        self._start_from(self._model)
        self.inputs.stream = self._stream
        return f"back to {self.settings.model}"

    def _save(self) -> str:
        if not self.settings.save_path:
            raise InputError("save_path is not set")
        path = paths.resolve(self.settings.save_path)
        self._predictor.adapted_network().save(path)
        return f"saved {path}"

    def _check_save_path(self, settings: PredictorNodeSettings) -> None:
        if settings.save_path:
            refuse_overwrite([paths.resolve(settings.save_path)], [paths.resolve(settings.model)])
