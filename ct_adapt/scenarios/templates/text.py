"""Writes a ROS 2 parameters file with comments, which rcl and PyYAML read alike."""

import json
import re
import textwrap
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

WIDTH = 100

# Text that needs no quotes. rcl would take these words for booleans or numbers.
_PLAIN = re.compile(
    r"(?!(y|n|yes|no|on|off|true|false|null|nan|inf|infinity)$)[a-z/][a-z0-9_./·]*", re.IGNORECASE
)


class Files(NamedTuple):
    """texts: by file name. assumed: what a user should check, in sentences."""

    texts: dict[str, str]
    assumed: list[str]


class Noted(NamedTuple):
    """A value, with the comment that stands above it."""

    value: Any
    comment: str


def parameters_file(header: str, sections: Mapping[str, Mapping[str, Any]]) -> str:
    """Return the file. A section is named after its node, or "" for all. None is left out."""
    lines = [f"# {line}".rstrip() for line in header.splitlines()]
    for node, values in sections.items():
        lines += ["", f"/**/{node}".rstrip("/") + ":", "  ros__parameters:"]
        for key, given in values.items():
            value, comment = given if isinstance(given, Noted) else (given, "")
            if value is not None:
                lines += [f"    # {line}" for line in textwrap.wrap(comment, WIDTH - 6)]
                lines += _entry(key, value, "    ")
    return "\n".join(lines) + "\n"


def rounded(values: Any, digits: int = 2) -> Any:
    """Return a number, or an array of them, with this many significant digits."""
    return np.vectorize(lambda value: float(f"{value:.{digits}g}"))(values)


def _entry(key: str, value: Any, indent: str) -> list[str]:
    if isinstance(value, Mapping):
        inner = (line for item in value.items() for line in _entry(*item, indent + "  "))
        return [f"{indent}{key}:", *inner]
    value = np.asarray(value).tolist()
    if not isinstance(value, list):
        return [f"{indent}{key}: {_scalar(value)}"]
    items = [_scalar(item) for item in value]
    line = f"{indent}{key}: [{', '.join(items)}]"
    if len(line) <= WIDTH:
        return [line]
    count = max((WIDTH - len(indent)) // (max(map(len, items)) + 3), 1)  # on each line
    rows = (", ".join(items[i : i + count]) for i in range(0, len(items), count))
    return [f"{indent}{key}:", f"{indent}  [" + f",\n{indent}   ".join(rows) + "]"]


def _scalar(value: Any) -> str:
    if isinstance(value, float):  # YAML takes 1e-05 for text
        return re.sub(r"^(-?\d+)(?=e|$)", r"\1.0", f"{value + 0.0:.12g}")
    if isinstance(value, str) and _PLAIN.fullmatch(value):
        return value
    return json.dumps(value, ensure_ascii=False)
