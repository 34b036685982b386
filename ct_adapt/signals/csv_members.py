"""Long tables, which have a row for each joint, sensor or frame: the columns that say which."""

import re
from collections.abc import Sequence
from itertools import pairwise

from ct_adapt.signals.table import is_value

# A column of text under one of these headings names a member, however the rows are sorted.
_MEMBER = re.compile(
    r"name|child_frame_id|(joint|topic|signal|variable|field|interface|sensor|body|link|motor|axis"
    r"|channel)([ _]?(name|id))?"
)
_IDENTIFIER = re.compile(r"(\w+[ _])?(id|name|index)|type|source|instance|frame|key|robot|device")


def member_columns(
    paths: dict[int, str], rows: Sequence[list[str]], times_ns: Sequence[int]
) -> list[int]:
    """Return those of the columns in `paths` that say whose values each of the first rows holds.

    A column such as a mode, which merely describes a row, neither takes its values in turn nor
    tells apart the rows of one time.
    """
    texts: list[int] = []
    numbers: list[int] = []
    for column, path in paths.items():
        heading = path.lower().rpartition("/")[2]
        filled = [(t, row[column].strip()) for t, row in zip(times_ns, rows, strict=True)]
        filled = [(time_ns, cell) for time_ns, cell in filled if cell]
        cells = [cell for _, cell in filled]
        distinct = set(cells)
        count = len(distinct)
        is_text = not all(map(is_value, distinct)) and not any(map(_is_fraction, distinct))
        is_text = is_text and 2 * sum(map(is_value, distinct)) < count
        if not (is_text or all(map(str.isdecimal, distinct))) or heading == "frame_id":
            continue
        is_declared = bool(_MEMBER.fullmatch(heading))
        is_member_id = is_declared and heading.endswith("id") and count > 0  # such as joint_id
        is_identifier = is_declared or bool(_IDENTIFIER.fullmatch(heading))
        ties = [a[1] != b[1] for a, b in pairwise(filled) if a[0] == b[0]]
        splits_ties = 4 * len(ties) >= len(cells) and all(ties)
        changes = sum(a != b for a, b in pairwise(cells))
        alternates = 1 < count < changes / 2
        repeats = [a == b for a, b in zip(cells, cells[count:], strict=False)]
        takes_turns = alternates and min(sum(repeats), changes) > 0.8 * len(repeats)
        if is_text:
            if (
                (is_declared and (count < len(cells) or splits_ties))
                or takes_turns
                or (alternates and (is_identifier or splits_ties))
            ):
                texts.append(column)
        elif is_member_id or (is_identifier and (takes_turns or (alternates and splits_ties))):
            numbers.insert(0, column)
        elif takes_turns and splits_ties:
            numbers.append(column)
    if any(len({row[column] for row in rows}) > 1 for column in texts):
        return texts
    return numbers[:1] or texts


def _is_fraction(cell: str) -> bool:
    return "." in cell and is_value(cell)
