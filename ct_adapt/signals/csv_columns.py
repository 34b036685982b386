"""Which column of a CSV recording holds which signal."""

import re
from collections.abc import Iterable
from pathlib import Path

from ct_adapt.errors import InputError
from ct_adapt.signals.names import canonical

_STAMP = re.compile(r"(|.*/)header/stamp(?:/(sec|secs|nanosec|nsec|nsecs))?")
_JOINT_NAME = re.compile(r"(?:name|joint_names)/(\d+)")


class Columns:
    """The headings of a table.

    `rostopic echo -p` names no topic and numbers the joints, as in `field.position0`. There a
    signal is known by the end of its name, and its joint is looked up in each row.
    """

    def __init__(self, path: Path, headings: list[str]) -> None:
        self._path = path
        self._headings = headings
        self.is_rostopic = any(heading.lower().startswith("field.") for heading in headings)
        self._paths = [canonical(heading) for heading in headings]
        self._joints: dict[str, int] = {}  # index: the column of that joint's name
        if self.is_rostopic:
            self._paths = [h.lower().removeprefix("field.").replace(".", "/") for h in headings]
            matches = [_JOINT_NAME.fullmatch(_with_indices(path)) for path in self._paths]
            self._joints = {match[1]: column for column, match in enumerate(matches) if match}
        self.joint_columns = list(self._joints.values())
        # For each topic, the columns whose times add up to its stamp, and their units in ns.
        self.stamps: dict[str, list[tuple[int, int | None]]] = {}
        for column, path_ in enumerate(self._paths):
            if stamp := _STAMP.fullmatch(path_.lower()):
                is_in_ns = (stamp[2] or "s").startswith("n") or self.is_rostopic
                self.stamps.setdefault(stamp[1], []).append((column, 1 if is_in_ns else None))

    def name(self, column: int, row: list[str]) -> str | None:
        """Return the name under which a column is listed; None for a part of a header."""
        if "/header/" in f"/{self._paths[column].lower()}":
            return None
        if self.is_rostopic:
            return self._endings(column, row)[0]
        return self._headings[column] or None

    def topic(self, column: int) -> str | None:
        """Return the key in `stamps` of a column's topic, if it has stamps."""
        path = self._paths[column].lower()
        return max(
            (topic for topic in self.stamps if path.startswith(topic)), key=len, default=None
        )

    def find(self, signals: Iterable[str], row: list[str]) -> dict[str, int]:
        """Return the column of each signal that this row can hold."""
        spellings: list[dict[str, list[int]]] = [{}, {}, {}]
        for column, heading in enumerate(self._headings):
            for known, spelling in zip(spellings, _spellings(heading), strict=True):
                known.setdefault(spelling, []).append(column)
        endings = {
            ending.lower(): column
            for column in range(len(self._headings) if self.is_rostopic else 0)
            for ending in self._endings(column, row)
        }
        found, topics = {}, set()
        for signal in signals:
            tries = zip(spellings, _spellings(signal), strict=True)
            columns = next((known[spelling] for known, spelling in tries if spelling in known), [])
            if len(columns) > 1:
                raise InputError(f"{self._path} has {len(columns)} columns named {signal!r}")
            parts = canonical(signal).lower().split("/")
            start = next((i for i in range(len(parts)) if "/".join(parts[i:]) in endings), None)
            if columns:
                found[signal] = columns[0]
            elif start is not None:
                found[signal] = endings["/".join(parts[start:])]
                topics.add("/".join(parts[:start]))
        if len(topics - {""}) > 1:
            names = " and ".join(sorted(topics - {""}))
            raise InputError(f"{self._path} holds one topic, but the signals are on {names}")
        return found

    def _endings(self, column: int, row: list[str]) -> list[str]:
        """A digit at the end of a field may be an index or a part of its name."""
        path = self._paths[column]
        indexed = _with_indices(path)
        field, _, index = indexed.rpartition("/")
        if index in self._joints:
            joint = canonical(row[self._joints[index]])
            return [f"{joint}/{field}", path, indexed]
        return [path, indexed]


def _with_indices(path: str) -> str:
    return re.sub(r"(?<=[^\d/])(\d+)(?=/|$)", r"/\1", path)


def _spellings(name: str) -> tuple[str, str, str]:
    """From the strictest to the loosest."""
    return name.strip(), canonical(name), canonical(name).lower()
