"""The robot that a loop controls: the posterior's, with the controller's settings laid over it."""

import re
from collections.abc import Sequence
from dataclasses import replace

from ct_adapt.control.settings import ControlSettings
from ct_adapt.errors import InputError
from ct_adapt.robot import EffortJoints, Joints, RobotSettings
from ct_adapt.sls.problem import Problem


def with_settings(problem: Problem, settings: ControlSettings) -> Problem:
    """Return the problem with the robot that both declare.

    A stored operating point stays, since the settings' `reference` is only the state to hold.
    Where no `robot_type` is given, the states' names or the motion may say that these are joints.
    """
    stored = problem.robot.settings
    given = RobotSettings(**settings.subset(RobotSettings))
    given = replace(given, reference=stored.reference or given.reference)
    follows_path = bool(settings.sine_amplitude or settings.trajectory_topic)
    if problem.outputs:
        return _with_outputs(problem, given, follows_path)
    if not (given.robot_type or stored.robot_type) and (
        follows_path or _are_joint_states(settings.states or problem.states, problem.command_size)
    ):
        given = replace(given, robot_type=Joints.robot_type)
    robot = problem.robot.updated(given)
    if follows_path and not isinstance(robot, Joints):
        raise InputError(f"sines and trajectories need joints, not a {robot.robot_type} robot")
    return problem.replace(robot=robot)


def _with_outputs(problem: Problem, given: RobotSettings, follows_path: bool) -> Problem:
    """Refuse what needs a model on positions and velocities."""
    robot = problem.robot.updated(given)
    if follows_path:
        raise InputError("sines and trajectories need a problem with states, and this has outputs")
    if isinstance(robot, EffortJoints) and robot.safe_command is None:
        raise InputError(
            "the fallback of effort_joints needs a problem with states, and this has outputs: "
            "give a safe_command"
        )
    return problem.replace(robot=robot)


def _are_joint_states(signals: Sequence[str], joints: int) -> bool:
    """Return True for JointState's positions of this many joints, and then their velocities."""
    velocities = [re.sub(r"/position$", "/velocity", signal) for signal in signals[:joints]]
    return len(signals) == 2 * joints and list(signals[joints:]) == velocities
