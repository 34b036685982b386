"""The commands and examples of the pages on signals, run as written."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from ct_adapt.signals.bags import open_bag

DOCS = Path(__file__).resolve().parents[2] / "docs"


def blocks(page, language):
    text = (DOCS / page).read_text(encoding="utf-8")
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


@pytest.fixture
def shell(public_data, tmp_path, monkeypatch):
    """Return a function that runs a page's commands, in a folder that holds the public files."""
    pytest.importorskip("torch")
    for path in [*public_data.glob("bags/*.bag"), *public_data.glob("recordings/*.csv")]:
        (tmp_path / path.name).symlink_to(path.resolve())
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)

    def run(page):
        script = re.sub(r"(?m)^ros2 .*", "", "".join(blocks(page, "bash")))
        command = ["bash", "-eo", "pipefail", "-c", script]
        result = subprocess.run(command, capture_output=True, text=True, timeout=900)
        assert result.returncode == 0, result.stderr
        return result.stdout

    return run


def table(path):
    return np.loadtxt(path, delimiter=",", skiprows=1)


def rmse(rows, column):
    return np.sqrt(np.nanmean((rows[:, column] - rows[:, 1]) ** 2))


def test_the_tutorial_works_word_for_word(shell):
    pytest.importorskip("rclpy")
    output = shell("tutorial.md")
    assert blocks("tutorial.md", "text")[0] in output
    offline, late = table("replay/predictions.csv"), table("replay_late/predictions.csv")
    assert len(offline) == 3952
    assert rmse(offline, 2) == pytest.approx(rmse(offline, 3), rel=0.25)
    assert rmse(late, 2) < np.sqrt(np.nanmean((late[11:, 1] - late[:-11, 1]) ** 2)) / 2
    messages = open_bag("live/bag").messages(["/replay/predictor/prediction"])
    live = [message.position[0] for _, _, message in messages]
    assert len(live) >= 299
    np.testing.assert_allclose(live, offline[: len(live), 2], atol=1e-9)
    assert Path("live/report.html").exists() and not Path("yaw_adapted.npz").exists()
    assert open_bag("husky_ros2").counts == open_bag("husky_outdoors.bag").counts


def test_adapting_beats_the_frozen_network_on_the_cut_propeller(shell, capsys):
    shell("replay.md")
    rows = table("cut/predictions.csv")
    last_label = np.r_[rows[0, 3], rows[:-1, 1]]
    errors = [rmse(np.column_stack([rows, last_label]), column) for column in (2, 3, 4)]
    assert len(rows) == 4831 and errors[0] < min(errors[1:])
    report = Path("cut/report.html").read_text(encoding="utf-8")
    assert all(f">{error:.4g}<" in report for error in errors)

    exec(blocks("replay.md", "python")[0], {})
    exec(blocks("signals.md", "python")[0], {})
    assert capsys.readouterr().out.endswith("(3952,) (3952, 2)\n")
