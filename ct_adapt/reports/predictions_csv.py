"""The table of predictions: t, and then the label, the prediction and the frozen one per target."""

import csv
import re
from collections.abc import Sequence
from typing import Any, TextIO

import numpy as np

from ct_adapt.adaptation.replay import Block
from ct_adapt.signals.stamps import SECOND

_FORMULA = re.compile(r"\s*[=+\-@]")  # a spreadsheet would run a cell that starts so


class PredictionsWriter:
    """Writes blocks as CSV rows: `t` is the stamp to the nanosecond, and values have 14 digits."""

    def __init__(self, file: TextIO, targets: Sequence[str]) -> None:
        self._file = file
        names = [f"'{name}" if _FORMULA.match(name) else name for name in targets]
        headings = [name + end for name in names for end in ("", "_predicted", "_frozen")]
        has_separator = any(re.search(r"[;\t\r]", name) for name in names)
        quoting: Any = csv.QUOTE_ALL if has_separator else csv.QUOTE_MINIMAL
        csv.writer(file, lineterminator="\n", quoting=quoting).writerow(["t", *headings])
        # Python formats up to 14 digits in floating point, three times as fast as more.
        self._row = "%s%d.%09d" + ",%.14g" * len(headings) + "\n"

    def write(self, block: Block) -> None:
        """Append a row for each sample."""
        values = np.stack([block.label, block.predicted, block.frozen], axis=2)
        signs = np.where(block.stamp_ns < 0, "-", "")
        columns = [
            signs,
            *np.divmod(np.abs(block.stamp_ns), SECOND),
            *values.reshape(len(signs), -1).T,
        ]
        rows = zip(*(column.tolist() for column in columns), strict=True)
        self._file.write("".join(map(self._row.__mod__, rows)))
