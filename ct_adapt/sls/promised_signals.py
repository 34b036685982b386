"""The signals that get a promise, with the names, units, loads and limits that a problem gives."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ct_adapt.arrays import Array
from ct_adapt.errors import InputError, unknown_name
from ct_adapt.robot import Robot
from ct_adapt.settings import one_or_each
from ct_adapt.sls.problem import Problem


class Signals(NamedTuple):
    """The measured signals and then the commands."""

    names: list[str]
    units: list[str]  # empty where none is declared


def promised_signals(problem: Problem) -> Signals:
    """Return the problem's signals."""
    return named_signals(problem.robot, problem.states, problem.commands)


def named_signals(robot: Robot, states: Sequence[str], commands: Sequence[str]) -> Signals:
    """Return a robot's signals. Unnamed ones are x0, x1, ... and u0, ...."""
    states = list(states) or [f"x{i}" for i in range(robot.state_size)]
    commands = list(commands) or [f"u{j}" for j in range(robot.command_size)]
    names = states + [f"{name} command" if name in states else name for name in commands]
    units = list(robot.settings.units) or [""] * len(names)
    if len(units) != len(names):
        raise InputError(f"units must give one unit for each of {', '.join(names)}")
    return Signals(names, units)


def loads(problem: Problem) -> Array:
    """Return the largest load to cover on each command, (nu,)."""
    return np.array(one_or_each("load", problem.promise.load or (0.0,), problem.command_size))


def limits(problem: Problem) -> Array:
    """Return the limit of each promised signal, which is infinite where there is none."""
    names, given = promised_signals(problem).names, problem.promise.limit_by_name()
    for name in given:
        if name not in names:
            raise unknown_name("signal in limits", name, names)
    missing = [name for name in names[-problem.command_size :] if name not in given]
    if given and (missing or len(given) == problem.command_size):
        lacking = f"the command {missing[0]}" if missing else "at least one state"
        raise InputError(f"limits must also give a limit for {lacking}")
    return np.array([given.get(name, math.inf) for name in names])
