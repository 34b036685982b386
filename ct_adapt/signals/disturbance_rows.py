"""Files that hold episodes of disturbances as rows, as opposed to recordings."""

import tokenize
from pathlib import Path

import numpy as np

from ct_adapt.arrays import Array
from ct_adapt.errors import InputError
from ct_adapt.signals.bags import is_bag
from ct_adapt.signals.csv_time import time_column
from ct_adapt.signals.table import Table, read_numbers
from ct_adapt.storage import existing_file


def read_rows(path: Path) -> Array | None:
    """Return the numbers in a `.npy` or CSV file; None for a bag, or a CSV file with a time."""
    if path.exists() and is_bag(path):
        return None
    suffix = existing_file(path, "the file of disturbances").suffix.lower()
    if suffix == ".npz":
        raise InputError(f"{path} is an archive: save the disturbances alone, with numpy.save")
    if suffix == ".npy":
        try:  # mapped, so that its size is checked before any memory is taken
            return np.lib.format.open_memmap(path, mode="r")
        except (ValueError, OverflowError, SyntaxError, TypeError, tokenize.TokenError) as error:
            raise InputError(f"{path} is damaged or is no array of numbers: {error}") from None
    for _, row in Table(path, "file").sample:
        if time_column([cell.strip("# ") for cell in row]) is not None:
            return None
    return read_numbers(path)
