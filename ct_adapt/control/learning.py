"""The inverse model, the learner and the feed-forward that suit a model file."""

from typing import Any, cast

from ct_adapt.adaptation.arm.learner import ArmLearner
from ct_adapt.adaptation.arm.model import ArmModel
from ct_adapt.adaptation.inverse_model import InverseModel, TrackingModel
from ct_adapt.adaptation.laws.closed_loop import Learner
from ct_adapt.adaptation.laws.loop_learner import LoopLearner
from ct_adapt.adaptation.settings import LawSettings, LearnerSettings
from ct_adapt.control.adaptive import AdaptiveFeedForward
from ct_adapt.control.arm.feedforward import ArmFeedForward
from ct_adapt.control.learned import LearnedFeedForward
from ct_adapt.control.settings import CorrectionSettings
from ct_adapt.network.model import Network
from ct_adapt.sls.problem import Problem


def inverse_model(network: Network, problem: Problem) -> TrackingModel:
    """Return the inverse model that the controller and the predictor share."""
    return ArmModel(network, problem) if network.body else InverseModel(network, problem)


def learner_for(model: TrackingModel, settings: LearnerSettings | None = None) -> LoopLearner[Any]:
    """Return the predictor's half of tracking."""
    if isinstance(settings, LawSettings) and settings.law == "sta":
        from ct_adapt.adaptation.laws.loop_sta import LastLayerModel, TwistingLearner

        return TwistingLearner(LastLayerModel(model), settings)
    if isinstance(model, ArmModel):
        return ArmLearner(model, settings)
    return Learner(cast(InverseModel, model), settings)


def feedforward_for(
    problem: Problem, model: TrackingModel, settings: CorrectionSettings
) -> LearnedFeedForward[Any]:
    """Return the controller's half of tracking."""
    usual: LearnedFeedForward[Any]
    if isinstance(model, ArmModel):
        usual = ArmFeedForward(problem, model, settings)
    else:
        usual = AdaptiveFeedForward(problem, cast(InverseModel, model), settings)
    if settings.law == "sta":
        from ct_adapt.control.twisting import TwistingFeedForward

        return TwistingFeedForward(problem, model, settings, usual)
    return usual
