"""The header of a CSV recording: which rows it is, and one name for each number in a row."""

import re
from collections import Counter
from collections.abc import Sequence
from statistics import mode

from ct_adapt.errors import InputError
from ct_adapt.signals.clocks import TimeOption
from ct_adapt.signals.csv_time import is_time_heading, named_column
from ct_adapt.signals.table import Row, Table, is_number, is_value

_COMMENT_MARK = re.compile(r"^\s*(#+|%(?!time)|//)\s*")
_VECTOR = re.compile(r"\s*(?:array\((?:'\w', *)?(\[.*\])[^\]]*\)|([\[(].*[\])]))\s*", re.DOTALL)
_VECTOR_ITEM = re.compile(r"'([^']*)'|\"([^\"]*)\"|(?:np\.\w+)|([^\s,;\[\]()]+)")
_SERIAL_NUMBER = re.compile(r"[0-9A-F:]*")
_ROWS_IN_A_NAME = 3  # of a header of several rows, unless the columns need more


class Header:
    """The `headings` of a table, which end on `last_line`, and its first rows as `sample`.

    A cell that holds a vector, such as "[1, 2]" under p, counts as the columns p[0] and p[1].
    """

    def __init__(self, table: Table, time: Sequence[TimeOption]) -> None:
        self.notices: list[str] = []
        position, headings = _find_header(table, time)
        self.last_line, headings = _with_other_rows(table.sample, position, headings)
        self.width = len(headings)  # in cells
        rows = [
            (line, (row + [""] * self.width)[: self.width])
            for line, row in table.sample
            if line > self.last_line
        ]
        headings = _with_groups(headings, [row for _, row in rows])
        self.vector_lengths: dict[int, int] = {}
        for column, heading in enumerate(headings):
            lengths = {len(items) for _, row in rows if (items := _vector_items(row[column]))}
            if len(lengths) == 1 and not any(is_number(row[column]) for _, row in rows):
                self.vector_lengths[column] = lengths.pop()
            elif len(lengths) > 1:
                self.notices.append(f"{table.path}: {heading} is left out: its length changes")
        self.headings = list(headings)
        for column, length in reversed(self.vector_lengths.items()):
            self.headings[column : column + 1] = (f"{headings[column]}[{k}]" for k in range(length))
        self.sample = [(line, self.spread_vectors(row)) for line, row in rows]

    def spread_vectors(self, row: list[str]) -> list[str]:
        """Give each item of a row's vectors a cell of its own, in place."""
        for column, length in reversed(self.vector_lengths.items()):
            items = _vector_items(row[column])
            if items is None:
                items = [row[column]] * length
            elif items and len(items) != length:  # text, which is refused where it is used
                items = [f"a vector of {len(items)} among those of {length}"] * length
            row[column : column + 1] = items or [""] * length
        return row


def _vector_items(cell: str) -> list[str] | None:
    """Return the items of a list, tuple or array as Python prints it; None for any other cell."""
    vector = _VECTOR.fullmatch(cell)
    if not vector:
        return None
    items = list(filter(None, map("".join, _VECTOR_ITEM.findall(vector[1] or vector[2]))))
    is_vector = "'" in cell or '"' in cell or all(map(is_value, items))
    return items if is_vector else None


def _find_header(table: Table, time: Sequence[TimeOption]) -> tuple[int, list[str]]:
    """The header is the fullest row that names a time, or else that holds no number."""
    counts = [sum(map(is_number, row)) for _, row in table.sample]
    widths = [len(row) for _, row in table.sample if is_number(row[0]) or is_number(row[-1])]
    width = mode(widths) if widths else 0
    candidates = []
    for position, (_, row) in enumerate(table.sample):
        headings = _headings(row, table.separator, width)
        is_chosen = named_column(headings, time) is not None
        names_a_time = is_chosen or any(map(is_time_heading, headings))
        if names_a_time or not (counts[position] or any(map(_vector_items, row))):
            fits = table.separator != " " or len(headings) == width
            is_above_numbers = any(counts[position + 1 : position + 2])
            rank = fits, is_chosen, names_a_time, sum(map(bool, headings)), is_above_numbers
            candidates.append((rank, -position, headings))
    rank, back, headings = max(candidates, default=((False,) * 5, 0, []))
    if not (rank[2] or any(counts)):
        raise InputError(f"{table.path} is neither a bag nor a CSV file of numbers")
    if not (rank[2] or (headings and any(counts[1 - back :]) and 2 * rank[3] >= width)):
        raise InputError(
            f"{table.path} has no header: add a first line that names the columns, with t for "
            "the time (`ros2 topic echo --csv` writes none; a bag needs none)"
        )
    if width and not rank[0]:
        raise table.error(
            table.sample[-back][0],
            f"the header has {len(headings)} words, and the rows have {width} cells. Between "
            "spaces, each column needs a name of one word",
        )
    return -back, headings


def _headings(row: list[str], separator: str, width: int) -> list[str]:
    """Take off a comment mark. `numpy.savetxt` also lets the header have another separator."""
    is_comment = bool(_COMMENT_MARK.match(row[0]))
    cells = [cell.strip() for cell in (_COMMENT_MARK.sub("", row[0]), *row[1:])]
    if is_comment and not cells[0] and (separator == " " or len(cells) == width + 1):
        cells = cells[1:]
    if separator == " " and len(cells) != width and any(cell[:1] in "([" for cell in cells):
        words = re.split(r" (?![(\[])", " ".join(cells))  # a unit stays with its name
        cells = words if len(words) == width else cells
    if is_comment and (len(cells) != width or separator == " "):
        text = separator.join(cells).strip()
        splits = (re.split(pattern, text) for pattern in (r"\s*[,;\t]\s*", r"\s+"))
        cells = next((split for split in splits if len(split) == width > 1), cells)
    return cells


def _with_other_rows(
    sample: list[Row], position: int, headings: list[str]
) -> tuple[int, list[str]]:
    """Where one row cannot tell the columns apart, join those around it: cart/Position/X."""
    first = last = position
    width = len(headings)

    def is_in_stack(other: int, edge: int) -> bool:
        return (
            0 <= other < len(sample)
            and abs(sample[other][0] - sample[edge][0]) == 1
            and any(sample[other][1][1:])
            and len(sample[other][1]) <= width + 1
        )

    while is_in_stack(first - 1, first):
        first -= 1
    while is_in_stack(last + 1, last) and not any(map(is_value, sample[last + 1][1])):
        last += 1
    levels = [
        headings if k == position else [c.strip() for c in sample[k][1]] + [""] * width
        for k in range(first, last + 1)
    ]
    count = _count_names(_joined(levels, headings))
    if count <= _count_names(headings):
        return sample[position][0], headings
    for level in sorted(levels, key=lambda level: not _are_serial_numbers(level)):
        others = [other for other in levels if other is not level]
        is_spare = _are_serial_numbers(level) or len(levels) > _ROWS_IN_A_NAME
        if is_spare and level is not headings and _count_names(_joined(others, headings)) == count:
            levels = others
    return sample[last][0], _joined(levels, headings)


def _count_names(headings: list[str]) -> int:
    return len(set(headings[1:]) - {""})  # the first column may be an index with no name


def _are_serial_numbers(cells: list[str]) -> bool:
    return all(map(_SERIAL_NUMBER.fullmatch, cells[2:]))  # the first two may label the row


def _joined(levels: list[list[str]], headings: list[str]) -> list[str]:
    joined, above = [], [""] * len(levels)
    for column, heading in enumerate(headings):
        cells = [level[column] for level in levels]
        top = next((k for k, cell in enumerate(cells) if cell), None)
        above = cells if top is None else above[:top] + cells[top:]  # merged cells span columns
        if is_time_heading(heading):
            joined.append(heading)
            above = [""] * len(levels)
        else:
            joined.append("/".join(filter(None, above)))
    return joined


def _with_groups(headings: list[str], rows: list[list[str]]) -> list[str]:
    """Name a repeated heading after the empty column that leads its group: linear/x, angular/x."""
    counts, group, named = Counter(headings), "", []
    for column, heading in enumerate(headings):
        if heading and not any(row[column].strip() for row in rows):
            group = heading
        is_repeated = counts[heading] > 1 or (heading == "w" and counts["z"] > 1)
        is_in_group = group and heading and is_repeated and not is_time_heading(heading)
        named.append(f"{group}/{heading}" if is_in_group and heading != group else heading)
    return named
