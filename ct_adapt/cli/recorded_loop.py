"""The options that say where in a recording a control loop's signals are, and what they mean."""

import argparse
from collections.abc import Sequence
from typing import Any

from ct_adapt.cli.options import add_settings, add_signals, given_settings
from ct_adapt.errors import InputError
from ct_adapt.robot import RobotSettings
from ct_adapt.sls.problem import Problem


def add_loop_arguments(parser: Any, required: bool = False) -> None:
    """Add --states, --outputs and --commands, and an option for each of the robot's settings."""
    default = "" if required else " (default: those of the problem)"
    add_signals(parser, "--states", "the state signals, in the order of A" + default)
    add_signals(
        parser, "--outputs", "in place of --states: the signals that sensors measure" + default
    )
    add_signals(parser, "--commands", "the command signals, in the order of B" + default, required)
    add_settings(parser, RobotSettings)


def measured_signals(arguments: argparse.Namespace) -> Sequence[str]:
    """Return the signals of --states or --outputs, or none."""
    if arguments.states and arguments.outputs:
        raise InputError("give --states or --outputs, not both")
    return arguments.states or arguments.outputs or ()


def with_options(problem: Problem, arguments: argparse.Namespace) -> Problem:
    """Return the problem with the signals and the robot's settings that the options give."""
    if arguments.outputs and not problem.outputs:
        raise InputError("the problem has states and no outputs: give --states, or run identify")
    measured = measured_signals(arguments)
    if measured and problem.outputs and len(measured) != len(problem.outputs):
        raise InputError(f"the problem has {len(problem.outputs)} outputs, not {len(measured)}")
    signals = {"outputs" if problem.outputs else "states": measured, "commands": arguments.commands}
    robot = problem.robot.updated(RobotSettings(**given_settings(arguments, RobotSettings)))
    return problem.replace(robot=robot, **{name: given for name, given in signals.items() if given})
