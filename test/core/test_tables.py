"""The command that writes the benchmarks' tables into the docs."""

import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).resolve().parents[2] / "benchmarks" / "tables.py"
PAGE = """Text.
<!-- measured: squares 3 -->
| old |
|---|

| not measured |

<!-- measured: absent -->
| kept |

<!-- measured: squares 3 -->

End.
"""


@pytest.fixture
def rewrite(tmp_path):
    for folder in ("benchmarks", "docs"):
        (tmp_path / folder).mkdir()
    (tmp_path / "benchmarks/tables.py").write_bytes(SCRIPT.read_bytes())
    page = tmp_path / "docs/page.md"
    page.write_text(PAGE)

    def run(benchmark):
        (tmp_path / "squares.py").write_text(f"import sys\nn = int(sys.argv[1])\n{benchmark}")
        words = [sys.executable, tmp_path / "benchmarks/tables.py", "squares"]
        return subprocess.run(words, capture_output=True, text=True), page.read_text()

    return run


def test_each_marker_takes_its_own_table(rewrite):
    _, page = rewrite(r"print(f'Title\n| {n} |\n|---|\n\n| {n * n} |')")
    assert page == PAGE.replace("| old |", "| 3 |").replace("-->\n\nEnd", "-->\n| 9 |\n\nEnd")


@pytest.mark.parametrize("benchmark", ["print('| 1 |')", r"print('| 1 |\n\n| 2 |'); sys.exit(1)"])
def test_a_benchmark_that_fails_or_lacks_a_table_changes_nothing(rewrite, benchmark):
    result, page = rewrite(benchmark)
    assert result.returncode == 1 and "squares" in result.stderr
    assert page == PAGE
