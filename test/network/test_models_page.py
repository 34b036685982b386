"""The commands and examples of docs/models.md run as they are written."""

import re
from pathlib import Path

import numpy as np
import pytest

from ct_adapt import Network

torch = pytest.importorskip("torch")
torchscript = pytest.importorskip("rigs.torchscript")
pytest.importorskip("onnx")

PAGE = (Path(__file__).parents[2] / "docs" / "models.md").read_text(encoding="utf-8")
DATA = Path(__file__).parent / "data"
COMMANDS = re.findall(r"^ct-adapt (.*)", PAGE, re.MULTILINE)


def test_python_examples(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)), names)
    assert Network.load("torque.npz")([0.5, 1.0]) == pytest.approx(np.sin(1.5), abs=0.1)
    assert names["same"](names["x"]) == pytest.approx(names["network"](names["x"]))


def test_training_command(command, public_data):
    Path("crazypad_normal.csv").symlink_to(public_data / "recordings" / "crazypad_normal.csv")
    assert command(COMMANDS[0])[0] == 0
    assert Network.load("az.npz").targets == ("az",)


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_import_and_export_commands(command):
    Path("policy.onnx").symlink_to(DATA / "rsl_rl_6.onnx")
    Path("model_999.pt").symlink_to(DATA / "rsl_rl_6.pt")
    torchscript.script(torch.nn.Linear(3, 2)).save("exported.pt")
    assert [command(line)[0] for line in COMMANDS[1:]] == [0] * 6
