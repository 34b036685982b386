"""CSV files as people save them: any separator, decimal commas, title lines, empty rows."""

import csv
import math
import re
from array import array
from collections.abc import Iterator

import numpy as np

from ct_adapt.arrays import Array
from ct_adapt.errors import InputError
from ct_adapt.signals.formats import refuse_other_formats
from ct_adapt.storage import PathLike, existing_file

MAX_LINE_CHARACTERS = 2**20
MAX_VALUES = 2**26  # in a table that is held in memory: 512 MiB
_SAMPLE_LINES, _SAMPLE_CHARACTERS = 200, 2**21
_BLOCK_CHARACTERS = 2**18
_BRACKETED = re.compile(r"\[[^\[\]]*\]|\([^()]*\)")
_SEPARATORS = ",;\t| "
_NUMBER = re.compile(r"[-+−]?(\d+([.,'’\u00a0\u202f]\d+)*\.?|[.,]\d+)(e[-+]?\d+)?", re.IGNORECASE)
# Might the mark in this number set thousands apart, as in 1,234 or 1.234?
_GROUPED = {
    mark: re.compile(rf"[-+]?[1-9]\d{{0,2}}(\{mark}\d{{3}})+(\{other}\d*)?")
    for mark, other in (",.", ".,")
}
_TYPOGRAPHY = str.maketrans("−", "-", "'’\u00a0\u202f ")
_WORDS = {"true": 1.0, "false": 0.0} | dict.fromkeys(
    ("na", "n/a", "#n/a", "null", "none", "-", "#num!", "#div/0!", "#value!"), math.nan
)

Row = tuple[int, list[str]]  # the line number and the cells


def is_number(cell: str) -> bool:
    """Say whether a cell is a finite number in some locale."""
    return _NUMBER.fullmatch(cell.strip()) is not None


def is_value(cell: str) -> bool:
    """Say whether a cell is a number, a truth value, or a way to write NaN or infinity."""
    word = cell.strip().lower()
    return is_number(cell) or word in _WORDS or word.lstrip("+-") in ("nan", "inf", "infinity")


class Table:
    """The rows of a CSV file. `sample` holds the first ones, with their line numbers."""

    def __init__(self, path: PathLike, kind: str) -> None:
        self.path = existing_file(path, kind)
        refuse_other_formats(self.path)
        self.characters_read = 0
        self.is_cut = False
        self.open_line = 0  # the number of a last line that has no line end
        lines, count, size = [], 0, 0
        for line in (line for _, block in self.blocks() for line in block):
            lines.append(line)
            size += len(line) + 1
            count += line.lstrip()[:1] not in ("", "#")
            if count == _SAMPLE_LINES or size > _SAMPLE_CHARACTERS:
                break
        self.separator = max(_SEPARATORS, key=lambda separator: _fit(lines, separator))
        self.is_spaced = self.separator == " "
        self.sample = list(self.split(1, lines))
        if not self.sample:
            raise InputError(f"{kind} {path} is empty")
        numbers = [cell.strip() for _, row in self.sample for cell in row if is_number(cell)]
        self._decimal_marks = {
            mark
            for mark, grouped in _GROUPED.items()
            if any(mark in number and not grouped.fullmatch(number) for number in numbers)
        }
        # Where true, float(cell) is right whenever it succeeds.
        self.is_plain = "," not in self._decimal_marks

    def rows(self) -> Iterator[Row]:
        """Yield each row that is not empty."""
        for block in self.blocks():
            yield from self.split(*block)

    def blocks(self, after_line: int = 0) -> Iterator[tuple[int, list[str]]]:
        """Yield the lines in blocks of whole rows, each with the number of its first line."""
        first, self.characters_read = 1, 0
        with self.path.open(encoding="utf-8-sig", errors="replace") as file:
            while text := file.read(_BLOCK_CHARACTERS):
                pieces, quotes, size = [text], text.count('"'), 0
                while size < MAX_LINE_CHARACTERS and (quotes % 2 or pieces[-1][-1] != "\n"):
                    if not (piece := file.readline(MAX_LINE_CHARACTERS)):
                        break
                    pieces.append(piece)
                    quotes, size = quotes + piece.count('"'), size + len(piece)
                lines = self._lines("".join(pieces), first)
                skipped = max(after_line + 1 - first, 0)
                if lines[skipped:]:
                    yield first + skipped, lines[skipped:]
                first += len(lines)

    def split(self, first_line: int, lines: list[str]) -> Iterator[Row]:
        """Yield the rows in these lines that are not empty."""
        ended = (f"{line.strip() if self.is_spaced else line}\n" for line in lines)
        reader = csv.reader(ended, delimiter=self.separator, skipinitialspace=True)
        holds_a_row = re.compile(rf"\n[-+ ]*\d[^\n]*{re.escape(self.separator)}").search
        before = line = first_line - 1
        try:
            for row in reader:
                first, line = line + 1, before + reader.line_num
                if line > first and any(map(holds_a_row, row)):
                    raise self.error(first, "a quotation mark is left open, and hides later rows")
                if row and (row[0].strip() or "".join(row).strip()):
                    yield line, row
        except csv.Error as error:
            cause = f"{error}; is a quotation mark left open?"
            raise self.error(before + reader.line_num, cause) from None

    def without_quotes(self, lines: list[str]) -> list[str]:
        """Return these lines with no quotation marks; none if any cell needs its marks."""
        text = "\n".join(lines)
        if '"' not in text:
            return lines
        pieces = text.split('"')
        quoted = "".join(pieces[1::2])
        if "\n" in quoted or self.separator in quoted or self.is_spaced:
            return []
        return "".join(pieces).split("\n")

    def plain(self, cell: str, line: int) -> str:
        """Return a number as Python writes it, with no thousands mark and a decimal point."""
        text = cell.strip().translate(_TYPOGRAPHY)
        for mark, other in (",.", ".,"):
            if _GROUPED[mark].fullmatch(text):
                if other in text or text.count(mark) > 1 or self._decimal_marks == {other}:
                    return text.replace(mark, "").replace(",", ".")
                if self._decimal_marks != {mark} and (mark == "," or self._decimal_marks):
                    raise self.error(
                        line, f"{cell!r} may or may not mean thousands; save it without separators"
                    )
        return text.replace(",", ".")

    def number(self, cell: str, line: int, column: str) -> float:
        """Return the value of a cell that is not empty; NaN for the likes of #N/A."""
        word = cell.strip().lower()
        if word in _WORDS:
            return _WORDS[word]
        text = self.plain(cell, line) if is_number(cell) else cell
        try:
            return float(text)
        except ValueError:
            raise self.error(line, f"{cell[:40]!r} in column {column} is not a number") from None

    def error(self, line: int, cause: str) -> InputError:
        """Return the error for a fault on this line."""
        return InputError(f"{self.path}, line {line}: {cause}")

    def _lines(self, text: str, first_line: int) -> list[str]:
        self.characters_read += len(text)
        lines = text.split("\n")
        if "\0" in text:
            if "\0" in text.rstrip("\0") or first_line == len(lines) == 1:
                raise InputError(f"{self.path} is not a CSV file in UTF-8: it holds zero bytes")
            self.is_cut = True
            return lines[:-1]  # a power loss leaves zeros at the end
        if len(text) >= MAX_LINE_CHARACTERS and max(map(len, lines)) >= MAX_LINE_CHARACTERS:
            raise InputError(f"{self.path} has a line over {MAX_LINE_CHARACTERS:,} characters")
        if not lines[-1]:
            return lines[:-1]
        self.open_line = first_line + len(lines) - 1
        return lines


def _fit(lines: list[str], separator: str) -> tuple[int, int]:
    """Score a separator by the numbers that it sets free, and then by the fewest other cells."""
    lines = [_BRACKETED.sub("0", line) for line in lines[-40:]]  # a vector is one cell
    cells = [cell.strip('" ') for line in lines for cell in line.split(separator)]
    # A comma in 0,5;hip;0,2 sets no number free if it leaves a surer separator inside a cell.
    numbers = sum(map(is_number, cells)) - sum(";" in cell or "\t" in cell for cell in cells) // 2
    return numbers, (numbers - sum(map(bool, cells)) if numbers > 0 else 0)


def read_numbers(path: PathLike) -> Array:
    """Return the rows of a CSV file of numbers as an (n, k) array. A header is optional."""
    table = Table(path, "file")
    values, width, first_column = array("d"), 0, 0
    for line, row in table.rows():
        while not row[-1].strip():
            row.pop()
        if row[0].lstrip().startswith("#") and row[0].strip().lower() not in _WORDS:
            continue
        if not values and _is_heading(row):
            first_column = int(not row[0].strip())  # pandas writes its index under no heading
            continue
        if not values and not row[0].strip():
            first_column = next(column for column, cell in enumerate(row) if cell.strip())
        width = width or len(row)
        if len(row) != width:
            raise table.error(line, f"it has {len(row)} cells, and the rows above it {width}")
        values.extend(table.number(row[c], line, str(c + 1)) for c in range(first_column, width))
        if len(values) > MAX_VALUES:
            raise InputError(f"{path} is over the limit of {MAX_VALUES:,} values")
    if not values:
        raise InputError(f"{path} holds no rows of numbers")
    return np.array(values).reshape(-1, width - first_column)


def _is_heading(row: list[str]) -> bool:
    cells = [cell.strip().lower() for cell in row if cell.strip()]
    if len(cells) > 2 and cells == [str(column) for column in range(len(cells))]:
        return True  # the headings that pandas gives an array
    words = [cell for cell in cells if not is_value(cell)]
    return 2 * len(words) >= len(cells)
