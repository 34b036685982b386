"""Options and output that several verbs share."""

import argparse
import sys
from collections.abc import Iterable
from typing import Any

from ct_adapt.settings import declarations


def comma_list(text: str) -> list[str]:
    """Split an option's value at its commas."""
    return [item.strip() for item in text.split(",") if item.strip()]


def add_signals(parser: Any, flag: str, description: str, required: bool = False) -> None:
    """Add an option that names signals. It may be repeated, and is an empty list if absent."""
    parser.add_argument(
        flag,
        type=comma_list,
        action="extend",
        default=[],
        required=required,
        metavar="A,B",
        help=description,
    )


def add_settings(parser: Any, group: type) -> None:
    """Add an option for each setting of a group, to a parser or a group of its arguments."""
    for name, setting in declarations(group).items():
        default = ",".join(map(str, setting.default)) if setting.is_list else setting.default
        notes = [setting.unit, setting.allowed, f"default {default}" * (default not in ("", None))]
        text = f"{setting.description} ({'; '.join(filter(None, notes))})".removesuffix(" ()")
        parser.add_argument(
            f"--{name.replace('_', '-')}",
            type=comma_list if setting.is_list else str,
            default=setting.default,
            help=text.replace("%", "%%"),
        )


def given_settings(arguments: argparse.Namespace, group: type) -> dict[str, Any]:
    """Return the checked values of the options that `add_settings` added."""
    return group(**{name: getattr(arguments, name) for name in declarations(group)}).subset(group)


def print_notes(notes: Iterable[str]) -> None:
    """Tell the user what they should know about their data, apart from the results."""
    for note in notes:
        print(f"note: {note}", file=sys.stderr)
