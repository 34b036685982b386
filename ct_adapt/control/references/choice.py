"""The motion that a controller's settings ask for."""

from typing import TYPE_CHECKING

import numpy as np

from ct_adapt.arrays import Array
from ct_adapt.control.envelope import Envelope
from ct_adapt.control.references.motion import Motion
from ct_adapt.control.references.set_point import Limits, SetPoint
from ct_adapt.control.references.sines import SineMotion
from ct_adapt.control.references.targets import TrajectoryOrTargets
from ct_adapt.control.references.topics import TopicGoal
from ct_adapt.control.settings import ControlSettings
from ct_adapt.errors import InputError
from ct_adapt.sls.problem import Problem

if TYPE_CHECKING:
    from ct_adapt.adaptation.inverse_model import TrackingModel


def chosen_motion(
    problem: Problem,
    envelope: Envelope,
    goal: Array,
    settings: ControlSettings,
    model: "TrackingModel | None",
) -> Motion:
    """Return the motion. Where the joints declare no limit, the model's range stands in for it."""
    robot = problem.robot
    if settings.sine_amplitude:
        return SineMotion(problem, envelope, goal, settings)
    limits, joints = Limits.of(robot), len(robot.positions)
    if model and len(robot.velocities) == joints > 0:
        _fill(limits.rate[:joints], model.top_speed)
        if settings.trajectory_topic:
            low, high = model.state_range[:, :joints]
            _fill(limits.lowest[:joints], np.where(robot.is_angle[:joints], -np.inf, low))
            _fill(limits.highest[:joints], np.where(robot.is_angle[:joints], np.inf, high))
    if settings.references:
        return TopicGoal(problem, envelope, limits, goal, settings)
    if not settings.trajectory_topic:
        return SetPoint(robot, envelope, limits, goal, problem.dt)
    is_bounded = robot.is_angle | np.isfinite(limits.highest - limits.lowest)
    if not (is_bounded & np.isfinite(limits.rate))[:joints].all():
        raise InputError(
            "to follow trajectories, the controller needs a model, or else speed_limit, "
            "position_min and position_max"
        )
    return TrajectoryOrTargets(problem, envelope, limits)


def _fill(limit: Array, default: Array) -> None:
    np.copyto(limit, default, where=np.isinf(limit))
