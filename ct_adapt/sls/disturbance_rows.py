"""Files that hold episodes of disturbances as rows, as opposed to recordings."""

import re
import tokenize
from collections.abc import Sequence

import numpy as np

from ct_adapt.arrays import Array
from ct_adapt.errors import InputError
from ct_adapt.signals.bags import is_bag
from ct_adapt.signals.clocks import time_options
from ct_adapt.signals.csv_time import is_time_heading, mentions_time, named_column
from ct_adapt.signals.recording import as_paths
from ct_adapt.signals.table import Table, read_numbers
from ct_adapt.storage import PathLike, existing_file


def read_rows(
    files: PathLike | Sequence[PathLike], states: int, time: Sequence[str] = ()
) -> Array | None:
    """Return the numbers in a `.npy` or CSV file; None for a recording. `time` is as `--time`."""
    path, *others = as_paths(files)
    if others or path.is_dir() or (path.exists() and is_bag(path)):
        return None
    suffix = existing_file(path, "the file of disturbances").suffix.lower()
    if suffix == ".npz":
        raise InputError(f"{path} is an archive: save the disturbances alone, with numpy.save")
    if suffix == ".npy":
        try:  # mapped, so that its size is checked before any memory is taken
            return np.lib.format.open_memmap(path, mode="r")
        except (ValueError, OverflowError, SyntaxError, TypeError, tokenize.TokenError) as error:
            raise InputError(f"{path} is damaged or is no array of numbers: {error}") from None
    table = Table(path, "file")
    for _, row in table.sample:
        headings = [cell.strip("# ").lower() for cell in row if cell.strip()]
        if named_column(headings, time_options(time)) or any(map(is_time_heading, headings)):
            return None
        is_header = len(headings) == len(table.sample[-1][1]) > 1  # rather than a title
        if is_header and not table.is_spaced and any(map(mentions_time, row)):
            return None
        if all(re.match(r"[xw][\W_]*\d", name) for name in headings) and not _are_in_order(
            headings, states
        ):
            raise InputError(
                f"{path}: its headings are not in the order x0, w0, w1, ..., with the {states} "
                "states of each side by side; reorder the columns"
            )
    rows = read_numbers(path)
    for episode, column in np.argwhere(~np.isfinite(rows))[:1] + 1:
        raise InputError(f"{path}: episode {episode} has no finite number in column {column}")
    return rows


def _are_in_order(headings: list[str], states: int) -> bool:
    """Accept numbers that rise, such as w3 for step 3, or w3_1 and w1_3 for its state 1."""
    numbered = [(name[0] == "w", *map(int, re.findall(r"\d{1,9}", name))) for name in headings]
    for keys in (numbered, [(key[0], *key[:0:-1]) for key in numbered]):
        entries = {key[2:] for key in keys if key[0]}
        if keys == sorted(keys) and (entries <= {()} or len(entries) == states):
            return True
    return False
