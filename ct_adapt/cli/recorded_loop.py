"""The options that say where in a recording a control loop's signals are, and what they mean."""

import argparse
from typing import Any

from ct_adapt.cli.options import add_settings, add_signals, given_settings
from ct_adapt.robot import RobotSettings
from ct_adapt.sls.problem import Problem


def add_loop_arguments(parser: Any, required: bool = False) -> None:
    """Add --states and --commands, and an option for each of the robot's settings."""
    default = "" if required else " (default: those of the problem)"
    add_signals(parser, "--states", "the state signals, in the order of A" + default, required)
    add_signals(parser, "--commands", "the command signals, in the order of B" + default, required)
    add_settings(parser, RobotSettings)


def with_options(problem: Problem, arguments: argparse.Namespace) -> Problem:
    """Return the problem with the signals and the robot's settings that the options give."""
    signals = {name: getattr(arguments, name) for name in ("states", "commands")}
    robot = problem.robot.updated(RobotSettings(**given_settings(arguments, RobotSettings)))
    return problem.replace(robot=robot, **{name: given for name, given in signals.items() if given})
