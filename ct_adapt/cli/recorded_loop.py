"""The options that say where in a recording a control loop's signals are, and what they mean."""

import argparse
from copy import copy
from dataclasses import fields, make_dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ct_adapt.arrays import Array
from ct_adapt.cli.options import add_settings, add_signals
from ct_adapt.control.settings import ControlSettings
from ct_adapt.errors import InputError
from ct_adapt.settings import Settings, one_or_each
from ct_adapt.sls.problem import Problem
from ct_adapt.sls.values import numbers

if TYPE_CHECKING:
    from ct_adapt.signals.control_samples import ControlSamples

OPERATING_POINT = ("reference", "command_offset", "angles")


def add_loop_arguments(parser: Any, settings: tuple[str, ...], required: bool = False) -> None:
    """Add --states and --commands, and these settings of the controller node."""
    default = "" if required else " (default: those of the problem)"
    add_signals(parser, "--states", "the state signals, in the order of A" + default, required)
    add_signals(parser, "--commands", "the command signals, in the order of B" + default, required)
    chosen = [(f.name, f.type, copy(f)) for f in fields(ControlSettings) if f.name in settings]
    add_settings(parser, make_dataclass("Chosen", chosen, bases=(Settings,), frozen=True))


class RecordedLoop:
    """What the options say of a loop with this many states and commands."""

    def __init__(self, arguments: argparse.Namespace, states: int, commands: int) -> None:
        names = {entry.name for entry in fields(ControlSettings)} & set(vars(arguments))
        self.settings = ControlSettings(**{name: getattr(arguments, name) for name in names})
        self.reference = self._vector("reference", states, 0.0)
        self.lowest = self._vector("command_min", commands, -np.inf)
        self.highest = self._vector("command_max", commands, np.inf)
        self._offset = self._vector("command_offset", commands, 0.0)
        if (self.lowest >= self.highest).any():
            raise InputError("--command-min must be below --command-max")
        if any(index >= states for index in self.settings.angles):
            raise InputError(f"--angles must be indices of states, from 0 to {states - 1}")

    def baseline(self, problem: Problem) -> Array:
        """Return the command to which the controller adds its feedback."""
        return problem.holding_gain @ self.reference + self._offset

    def samples(self, path: Path, problem: Problem) -> "ControlSamples":
        """Open a recording of the problem's signals."""
        from ct_adapt.signals.control_samples import problem_samples

        return problem_samples(path, problem, self.reference, self.settings.angles)

    def _vector(self, name: str, count: int, if_empty: float) -> Array:
        option, given = "--" + name.replace("_", "-"), getattr(self.settings, name)
        values = tuple(numbers(option, given)) if given else (if_empty,)
        return np.array(one_or_each(option, values, count))


def with_signals(problem: Problem, arguments: argparse.Namespace) -> Problem:
    """Return the problem with the signals that the options name."""
    given = {name: getattr(arguments, name) for name in ("states", "commands")}
    return problem.replace(**{name: signals for name, signals in given.items() if signals})
