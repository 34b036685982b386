from itertools import pairwise

import numpy as np
import pytest

from ct_adapt import Network
from ct_adapt.cli import main


@pytest.fixture
def random_network():
    def make(sizes=(3, 5, 4, 2), activation="relu", readout=False, seed=0, **fields):
        random = np.random.default_rng(seed)
        return Network(
            [random.normal(size=(rows, columns)) for columns, rows in pairwise(sizes)],
            [random.normal(size=rows) for rows in sizes[1:]],
            activation,
            readout=random.normal(size=(sizes[-1], sum(sizes[:-1]))) if readout else None,
            **fields,
        )

    return make


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    """Run `ct-adapt` in an empty folder, and return its status and all that it printed."""
    monkeypatch.chdir(tmp_path)

    def run(line, *arguments):
        status = main([*line.split(), *map(str, arguments)])
        return status, "".join(capsys.readouterr())

    return run
