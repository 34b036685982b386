import numpy as np
import pytest

from ct_adapt import certify
from ct_adapt.cli import main
from rigs.certificates import chains as plants


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def posterior():
    """The structured certificate of the paper's example."""
    problem = plants.reference()
    return certify(problem, plants.gaussian(np.random.default_rng(7), problem, 256), "structured")


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    """Run `ct-adapt` in a scratch folder. Return its output, or its message if it is to fail."""
    monkeypatch.chdir(tmp_path)

    def run(line, fails=False):
        status = main(line.split())
        out, error = capsys.readouterr()
        assert status == int(fails), error
        return error if fails else out

    return run
