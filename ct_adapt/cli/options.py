"""Options and output that several verbs share."""

import argparse
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ct_adapt.settings import declarations
from ct_adapt.signals.names import printable

if TYPE_CHECKING:
    from ct_adapt.signals.source import Recording


def comma_list(text: str) -> list[str]:
    """Split an option's value at its commas."""
    return [item.strip() for item in text.split(",") if item.strip()]


def add_recording(
    parser: argparse.ArgumentParser,
    name: str = "recording",
    description: str = "a bag, a CSV file, or the files or folder of one run",
    metavar: str = "RECORDING",
) -> None:
    """Add an argument that names a recording's files. Its value is a list of paths.

    A positional argument takes one file or more, and brings `--time` with it. An option such as
    `--robot` is repeated for each file, and is an empty list if absent.
    """
    if name.startswith("-"):
        parser.add_argument(
            name, type=Path, action="append", default=[], metavar=metavar, help=description
        )
        return
    parser.add_argument(name, type=Path, nargs="+", metavar=metavar, help=description)
    add_time(parser)


def add_time(parser: argparse.ArgumentParser) -> None:
    """Add `--time`, for a verb whose only recording is an option. Its value is a list."""
    parser.add_argument(
        "--time",
        action="append",
        default=[],
        metavar="COLUMN[:s|ms|us|ns]",
        help="the column or message field that holds the time, and its unit; repeat it for files "
        "that differ (default: the recording's own stamps)",
    )


def given_recording(arguments: argparse.Namespace, name: str = "recording") -> "Recording":
    """Open the recording of an argument that `add_recording` added, such as "robot"."""
    from ct_adapt.signals.recording import open_recording

    return open_recording(getattr(arguments, name), arguments.time)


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


def print_table(title: str, headings: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
    """Print rows that each hold a signal's name, and then a number for each heading."""
    width = max(len(printable(row[0])) for row in rows)
    print(f"{title}:\n{'':<{width}}" + "".join(f"{heading.lower():>16}" for heading in headings))
    for name, *numbers in rows:
        print(f"{printable(name):<{width}}" + "".join(f"{number:>16.4g}" for number in numbers))


def print_notes(notes: Iterable[str]) -> None:
    """Tell the user what they should know about their data, apart from the results."""
    for note in notes:
        print(f"note: {note}", file=sys.stderr)
