"""The predictor node: a network that adapts to its labels as they come."""

from pathlib import Path
from tempfile import mkdtemp
from typing import Protocol

from ct_adapt.errors import InputError
from ct_adapt.network.model import Network
from ct_adapt.nodes.base import Health, ManagedNode
from ct_adapt.scenarios import paths
from ct_adapt.scenarios.loops import starting_network
from ct_adapt.scenarios.settings import PredictorNodeSettings
from ct_adapt.storage import refuse_overwrite


class Learning(Protocol):
    """What adapts a network."""

    learning: bool

    def adapted_network(self) -> Network:
        """Return the network with what was learned."""


class Job(Protocol):
    """What the node is for: predicting signals, or learning a controller's feed-forward."""

    @property
    def learner(self) -> Learning:
        """What adapts the network now."""

    def start_from(self, network: Network) -> None:
        """Begin afresh with this network."""

    def finish(self) -> bool:
        """Work off what is queued, and say whether anything has been learned."""

    def housekeep(self) -> bool:
        """Do slow chores, and say whether the inputs are connected."""

    def health(self) -> Health:
        """Describe how it goes."""


class PredictorNode(ManagedNode[PredictorNodeSettings]):
    """Runs its job, and freezes, resets, saves and resumes what that learns."""

    def configure(self) -> None:
        """Load the model, or the adapted one to resume from, and create topics and services."""
        self._model = starting_network(self.settings)
        self._check_save_path(self.settings)
        self._rescue: Path | None = None
        self._job = self._make_job(self._resumed(self._model))
        self.add_trigger("~/freeze", lambda: self._set_learning(False))
        self.add_trigger("~/unfreeze", lambda: self._set_learning(True))
        self.add_trigger("~/reset", self._reset)
        self.add_trigger("~/save", self._save)

    def deactivate(self) -> None:
        """Finish what is queued, and keep what was learned, if need be in a temporary folder."""
        if self._job.finish() and self.settings.save_path:
            try:
                self.get_logger().info(self._save())
            except (InputError, OSError) as error:
                self._rescue = self._rescue or Path(mkdtemp(prefix="ct_adapt_"), "adapted.npz")
                self._adapted().save(self._rescue)
                raise InputError(f"{error}; what was learned is in {self._rescue}") from None

    def retune(self, settings: PredictorNodeSettings) -> None:
        """Take on another `save_path`."""
        self._check_save_path(settings)

    def housekeep(self) -> bool:
        """Do the job's chores."""
        return self._job.housekeep()

    def health(self) -> Health:
        """Describe the job."""
        return self._job.health()

    def _make_job(self, network: Network) -> Job:
        """Import only the job that is needed: each has kernels to load."""
        if self.settings.serves_a_controller:
            from ct_adapt.nodes.feed_forward_job import FeedForwardJob

            return FeedForwardJob(self, network)
        from ct_adapt.nodes.prediction_job import PredictionJob

        return PredictionJob(self, network)

    def _resumed(self, model: Network) -> Network:
        path = paths.resolve(self.settings.save_path)
        if not (self.settings.save_path and self.settings.resume and path.exists()):
            return model
        adapted = Network.load(path)
        if not adapted.came_from(model):
            origin = self.settings.model or "this robot at this control_rate"
            raise InputError(
                f"save_path {path} was not adapted from {origin}; move it, or choose another "
                "save_path"
            )
        self.get_logger().info(f"resuming from {path}")
        return adapted.replace(robot=model.robot)  # a file of format 1 has none

    def _set_learning(self, learning: bool) -> str:
        self._job.learner.learning = learning
        return "learning" if learning else "frozen"

    def _reset(self) -> str:
        self._job.start_from(self._model)
        return f"back to {self.settings.model or 'passing commands through'}"

    def _save(self) -> str:
        if not self.settings.save_path:
            raise InputError("save_path is not set")
        path = paths.resolve(self.settings.save_path)
        self._adapted().save(path)
        return f"saved {path}"

    def _adapted(self) -> Network:
        return self._job.learner.adapted_network().replace(origin=self._model.fingerprint)

    def _check_save_path(self, settings: PredictorNodeSettings) -> None:
        if settings.save_path and settings.model:
            refuse_overwrite([paths.resolve(settings.save_path)], [paths.resolve(settings.model)])
