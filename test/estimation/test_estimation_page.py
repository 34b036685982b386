"""The example of docs/estimation.md runs as it is written."""

import re
from pathlib import Path

import numpy as np
import pytest

PAGE = (Path(__file__).parents[2] / "docs" / "estimation.md").read_text(encoding="utf-8")


def test_example():
    names = {}
    exec(re.search(r"```python\n(.*?)```", PAGE, re.DOTALL)[1], names)
    assert names["rate"] == pytest.approx(3 * np.cos(30.0), abs=0.4)
    assert names["estimator"].noise == pytest.approx(0.01, rel=0.2)
