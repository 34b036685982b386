"""Formats that are not read, and the command that converts each to CSV."""

import re
import shlex
from pathlib import Path

from ct_adapt.errors import InputError
from ct_adapt.signals.names import printable

_PANDAS = (
    "python -c 'import sys, pandas; pandas.read_{}(sys.argv[1]).to_csv(sys.argv[2])' "
    "{{file}} {{stem}}.csv"
)
_MAVLINK = "mavlogdump.py --format csv --types {0} {{file}} > {{stem}}_{0}.csv"
_OTHER_TYPES = "Run it for each message type that you need, and give the files together"

# Each format's name, its first bytes or suffixes, the command, the packages that bring it, a hint
_FORMATS: list[tuple[str, tuple[bytes | str, ...], str, str, str]] = [
    (
        "a PX4 ULog file",
        (b"ULog\x01\x12\x35",),
        "ulog2csv -o {stem}_csv {file}",
        "pyulog",
        "Then give that folder, with --time timestamp:us",
    ),
    (
        "an ArduPilot log",
        (b"\xa3\x95\x80", b"FMT, 128,"),
        _MAVLINK.format("ATT"),
        "pymavlink",
        _OTHER_TYPES,
    ),
    ("a MAVLink log", (".tlog",), _MAVLINK.format("ATTITUDE"), "pymavlink", _OTHER_TYPES),
    ("a Parquet file", (b"PAR1",), _PANDAS.format("parquet"), "pandas pyarrow", ""),
    ("a Feather file", (b"ARROW1",), _PANDAS.format("feather"), "pandas pyarrow", ""),
    ("an Excel workbook", (".xlsx",), _PANDAS.format("excel"), "pandas openpyxl", ""),
    ("compressed with gzip", (b"\x1f\x8b",), "gunzip --keep {file}", "", ""),
    ("a MATLAB file", (b"MATLAB ",), "", "", "Save its signals as CSV, with writetimetable"),
    ("an HDF5 file", (b"\x89HDF",), "", "", "Save its signals as CSV, with a time column"),
    ("a NumPy file", (b"\x93NUMPY", ".npz"), "", "", "Save it with numpy.savetxt, and a header"),
]


def refuse_other_formats(path: Path) -> None:
    """Raise InputError for a file in a known format that is neither a bag nor CSV."""
    with path.open("rb") as file:
        head = file.read(16)
    for name, marks, command, packages, hint in _FORMATS:
        if path.suffix.lower() in marks or any(
            isinstance(mark, bytes) and head.startswith(mark) for mark in marks
        ):
            sentences = [f"{path} is {name}, which is not read"]
            if packages:
                sentences.append(f"The command below converts it, after `pip install {packages}`")
            message = "".join(f"{sentence}. " for sentence in filter(None, [*sentences, hint]))
            raise InputError(f"{message.strip()}\n    {_command(command, path)}".strip())


def _command(template: str, path: Path) -> str:
    """The outputs go beside the file, under names that are not yet taken."""
    file = path.absolute()
    stem = file.with_suffix("")
    while any(Path(f"{stem}{end}").exists() for end in re.findall(r"{stem}(\S+)", template)):
        stem = Path(f"{stem}_new")
    return printable(template.format(file=shlex.quote(str(file)), stem=shlex.quote(str(stem))))
