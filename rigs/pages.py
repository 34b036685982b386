"""Runs the commands on a page of the manual, as written."""

import os
import re
import subprocess
import sys
from pathlib import Path

DOCS = Path(__file__).resolve().parents[1] / "docs"


def blocks(page, language):
    """Return the code blocks in one language of a page, such as "guides/bag.md"."""
    text = (DOCS / page).read_text(encoding="utf-8")
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


def run_commands(page, folder, language="bash", only=slice(None)):
    """Run a page's commands in a folder, except those of `ros2`, and return what they print."""
    script = re.sub(r"(?m)^ros2 (.*\\\n)*.*", "", "".join(blocks(page, language)[only]))
    path = os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()])
    result = subprocess.run(
        ["bash", "-eo", "pipefail", "-c", script],
        cwd=folder,
        env={**os.environ, "PATH": path},
        capture_output=True,
        text=True,
        timeout=900,
    )
    assert result.returncode == 0, result.stderr
    return result.stdout
