"""The controller's half of the law `sta`."""

from ct_adapt.adaptation.inverse_model import TrackingModel
from ct_adapt.adaptation.laws.loop_sta import LastLayerModel
from ct_adapt.arrays import Array
from ct_adapt.control.adaptive import AdaptiveFeedForward
from ct_adapt.control.feedforward import FeedForward
from ct_adapt.control.references.motion import Motion
from ct_adapt.control.settings import CorrectionSettings
from ct_adapt.sls.problem import Problem


class TwistingFeedForward(AdaptiveFeedForward):
    """The network with its adapted last layer, under the usual low-pass filter and watches.

    `usual` is the model's own feed-forward. It only scales the feedback for the pose.
    """

    def __init__(
        self,
        problem: Problem,
        model: TrackingModel,
        settings: CorrectionSettings,
        usual: FeedForward,
    ) -> None:
        super().__init__(problem, LastLayerModel(model), settings)  # type: ignore[arg-type]
        self._usual = usual

    def command(self, t: float, motion: Motion, reference: Array, state: Array) -> Array:
        """Return f₀ plus the last layer's change."""
        self._usual.command(t, motion, reference, state)
        return super().command(t, motion, reference, state)

    def scheduled(self, feedback: Array) -> Array:
        """Scale the feedback as the model's own feed-forward does."""
        return self._usual.scheduled(feedback)

    def unscheduled(self, feedback: Array) -> Array:
        """Undo `scheduled`."""
        return self._usual.unscheduled(feedback)
