"""Which column of a CSV recording holds which signal."""

import re
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from ct_adapt.errors import InputError
from ct_adapt.signals.csv_members import member_columns
from ct_adapt.signals.names import canonical, loosely, slashed
from ct_adapt.signals.table import is_value

_JOINT_NAME = re.compile(r"(|.*/)(?:name|joint_names)/(\d+)")
_LAST_INDEX = re.compile(r"(.*)(?<!points)/(\d+)((?:/\D[^/]*)*)")
_ARRAY_ITEM = re.compile(r"[^/]+/\d+/$")


def is_rostopic(headings: list[str]) -> bool:
    """Say whether these are the headings of `rostopic echo -p`."""
    return any(heading.lower().startswith("field.") for heading in headings)


def field_paths(headings: list[str]) -> list[str]:
    """Return the headings as paths: header/stamp for .header.stamp and field.header.stamp."""
    if is_rostopic(headings):
        return [slashed(heading.lower().removeprefix("field.")) for heading in headings]
    return list(map(slashed, headings))


class Columns:
    """The signals under a table's headings, given its first `rows` and their times.

    As in a message, a column may belong to a member that each row names in `key_columns`: with
    name0 for position0, or with the column `joint` of a long table for all the others.

    `rostopic echo -p` names no topic. There a signal is known by the end of its name.
    """

    def __init__(
        self,
        path: Path,
        headings: list[str],
        rows: Sequence[list[str]],
        times_ns: Sequence[int],
        time_columns: Collection[int],
    ) -> None:
        self._path, self._headings = path, headings
        self.is_rostopic = is_rostopic(headings)
        self._paths = field_paths(headings)
        self._indexed = list(map(_with_indices, self._paths))
        self._joints: dict[str, dict[str, int]] = {}  # by topic and index: the column of its name
        others = {}
        for column, indexed in enumerate(self._indexed):
            joint = _JOINT_NAME.fullmatch(indexed.lower())
            if joint and (self.is_rostopic or not any(is_value(row[column]) for row in rows)):
                self._joints.setdefault(joint[1], {})[joint[2]] = column
            elif column not in time_columns:
                others[column] = self._paths[column]
        self.member_columns = member_columns(others, rows, times_ns)
        joint_columns = [column for topic in self._joints.values() for column in topic.values()]
        self.key_columns = self.member_columns + joint_columns

    def key(self, row: list[str]) -> tuple[str, ...]:
        """Return the cells that decide which signals a row holds."""
        return tuple([row[column] for column in self.key_columns])

    def names(self, column: int, rows: Sequence[list[str]]) -> list[str]:
        """Return the names under which a column is listed, given a row of each key."""
        if "/header/" in f"/{self._paths[column].lower()}" or column in self.key_columns:
            return []
        own = self._paths[column] if self.is_rostopic else self._headings[column]
        filled = [row for row in rows if row[column].strip()]
        names = [self.member_name(column, row) or own for row in filled]
        if not (filled or self.member_columns):  # `rows` may then be only the first ones
            names = [self.member_name(column, row) or own for row in rows]
        is_in_an_array = self._indexed[column] != self._paths[column] or "[" in own
        if len({self.member_name(column, row) for row in rows} - {""}) < 2 and not is_in_an_array:
            names = [own]
        return list(filter(None, names))

    def member_name(self, column: int, row: list[str]) -> str:
        """Return a column's name by its member in this row, such as hip/position; "" if none."""
        path, indexed = self._paths[column], self._indexed[column]
        item = _LAST_INDEX.fullmatch(indexed)
        for topic, columns in self._joints.items():
            if item and item[2] in columns and indexed.lower().startswith(topic):
                joint = canonical(row[columns[item[2]]])
                return f"{indexed[: len(topic)]}{joint}/{item[1][len(topic) :]}{item[3]}"
        members, scope = [], ""
        for key in self.member_columns:
            start, _, heading = self._paths[key].rpartition("/")
            cell = canonical(row[key].strip('" '))
            if cell and (not start or path.startswith(f"{start}/")):
                members.append(f"{heading}_{cell}" if cell.isdecimal() else cell)
                scope = max(scope, f"{start}/" if start else "", key=len)
        if not members:
            return ""
        # The same short names as in a bag: wheel/rotation/x, not transforms0/transform/rotation/x
        field = path[len(scope) :].removeprefix("transform/")
        start = _ARRAY_ITEM.sub("", _with_indices(scope))
        return start + "/".join(members if field.lower() == "value" else [*members, field])

    def find(self, signals: Iterable[str], row: list[str]) -> dict[str, int]:
        """Return the column of each signal that this row can hold."""
        spellings: list[dict[str, list[int]]] = [{}, {}, {}]
        endings: dict[str, int] = {}
        for column, heading in enumerate(self._headings):
            member_name = self.member_name(column, row)
            for name in filter(None, (heading, member_name)):
                for known, spelling in zip(spellings, _spellings(name), strict=True):
                    known.setdefault(spelling, []).append(column)
            if self.is_rostopic:
                for name in (member_name, self._paths[column], self._indexed[column]):
                    endings[name.lower()] = column
        found, topics = {}, set()
        for signal in signals:
            tries = zip(spellings, _spellings(signal), strict=True)
            columns = next((known[spelling] for known, spelling in tries if spelling in known), [])
            if len(set(columns)) > 1:
                raise InputError(f"{self._path} has {len(columns)} columns named {signal!r}")
            parts = canonical(signal).lower().split("/")
            start = next((i for i in range(len(parts)) if "/".join(parts[i:]) in endings), None)
            if columns:
                found[signal] = columns[0]
            elif start is not None and parts[-1]:
                found[signal] = endings["/".join(parts[start:])]
                topics.add("/".join(parts[:start]))
        if len(topics - {""}) > 1:
            names = " and ".join(sorted(topics - {""}))
            raise InputError(f"{self._path} holds one topic, but the signals are on {names}")
        return found


def _with_indices(path: str) -> str:
    """A digit at the end of a field may be an index: position0 and position_0 are position/0."""
    return re.sub(r"(?<=[^\d/_])_?(\d+)(?=/|$)", r"/\1", path)


def _spellings(name: str) -> tuple[str, str, str]:
    """From the strictest to the loosest."""
    return name.strip(), canonical(name), loosely(name)
