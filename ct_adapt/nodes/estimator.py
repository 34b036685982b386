"""The estimator node: causal derivatives of noisy signals."""

from ct_adapt.errors import InputError
from ct_adapt.estimation.estimator import Estimator
from ct_adapt.nodes.base import Health, ManagedNode
from ct_adapt.nodes.inputs import SignalInputs
from ct_adapt.nodes.outputs import VectorOutput
from ct_adapt.scenarios.settings import EstimatorNodeSettings
from ct_adapt.signals.align import Aligner
from ct_adapt.signals.messages import Reading


class EstimatorNode(ManagedNode[EstimatorNodeSettings]):
    """Publishes each signal, smoothed, as a position, and its derivative as a velocity."""

    def configure(self) -> None:
        """Build the estimator and its topics."""
        signals = self.settings.signals
        if not signals:
            raise InputError("signals is not set: name the signals to differentiate")
        self._estimator = Estimator(len(signals), self.settings)
        self._aligner = Aligner(signals)
        self._output = VectorOutput(self, "~/estimate", self.settings.names or signals)
        self.inputs = SignalInputs(self, signals, self._on_reading, self._aligner)
        self._origin_ns: int | None = None  # epoch seconds in a float would lose the nanoseconds
        self._samples = 0

    def deactivate(self) -> None:
        """Forget the signals' past, which will be stale by the next activation."""
        self._origin_ns = None

    def housekeep(self) -> bool:
        """Keep the inputs connected."""
        return self.inputs.connect()

    def health(self) -> Health:
        """Report the inputs."""
        values = {"samples": self._samples}
        return self.inputs.health(f"{self._samples} samples", values, self._estimator.dropped)

    def _on_reading(self, reading: Reading) -> None:
        for stamp_ns, values, restarted in self._aligner.push(reading) if self.is_active else ():
            if restarted or self._origin_ns is None:
                self._origin_ns = stamp_ns
                self._estimator.reset()
            smoothed, derivative = self._estimator.step((stamp_ns - self._origin_ns) / 1e9, values)
            self._output.publish(stamp_ns, position=smoothed, velocity=derivative)
            self._samples += 1
        self.acknowledge(reading.stamp_ns)
