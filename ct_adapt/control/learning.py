"""The inverse model, the learner and the feed-forward that suit a model file."""

from typing import Any

from ct_adapt.adaptation.inverse_model import InverseModel
from ct_adapt.adaptation.laws.closed_loop import Learner
from ct_adapt.adaptation.laws.loop_learner import LoopLearner
from ct_adapt.adaptation.settings import LawSettings, LearnerSettings
from ct_adapt.control.adaptive import AdaptiveFeedForward
from ct_adapt.control.settings import CorrectionSettings
from ct_adapt.network.model import Network
from ct_adapt.sls.problem import Problem


def inverse_model(network: Network, problem: Problem) -> InverseModel:
    """Return the inverse model that the controller and the predictor share."""
    return InverseModel(network, problem)


def learner_for(model: InverseModel, settings: LearnerSettings | None = None) -> LoopLearner[Any]:
    """Return the predictor's half of tracking."""
    if isinstance(settings, LawSettings) and settings.law == "sta":
        from ct_adapt.adaptation.laws.loop_sta import LastLayerModel, TwistingLearner

        return TwistingLearner(LastLayerModel(model), settings)
    return Learner(model, settings)


def feedforward_for(
    problem: Problem, model: InverseModel, settings: CorrectionSettings
) -> AdaptiveFeedForward:
    """Return the controller's half of tracking."""
    usual = AdaptiveFeedForward(problem, model, settings)
    if settings.law == "sta":
        from ct_adapt.control.twisting import TwistingFeedForward

        return TwistingFeedForward(problem, model, settings, usual)
    return usual
