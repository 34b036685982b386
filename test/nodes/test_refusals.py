"""A node that cannot start says why, once, and exits."""

import pytest

from ct_adapt.scenarios.paths import config_folder
from ct_adapt.scenarios.processes import REFUSED

MODEL, POSTERIOR = (str(config_folder() / name) for name in ("van_der_pol.npz", "lti.npz"))
STATES = ["state/x0/position", "state/x1/position"]


@pytest.mark.parametrize(
    ("kind", "parameters", "cause"),
    [
        ("plant", {"epsilom": 1.0}, "did you mean 'epsilon'"),
        ("plant", {"system": "lti", "A": [1, 2, 3], "B": [1]}, "A must be square"),
        ("estimator", {}, "signals is not set"),
        ("estimator", {"signals": ["velL"]}, "needs a topic"),
        ("predictor", {"model": "absent.npz"}, "absent.npz not found"),
        ("predictor", {"model": POSTERIOR}, "holds a posterior, not a model"),
        ("predictor", {"model": MODEL, "inputs": ["a/data"]}, "inputs must name 2 signals"),
        (
            "predictor",
            {"model": MODEL, "inputs": ["state/theta/position", "state/z/position"]},
            "must keep the file's order",
        ),
        ("controller", {"posterior": POSTERIOR, "states": STATES[:1]}, "must name 2 signals"),
        (
            "controller",
            {"posterior": POSTERIOR, "states": STATES, "autostart": True},
            "without command_min, and command_max, and safe_command or a robot_type",
        ),
    ],
)
def test_a_mistake_gives_one_message(ros, kind, parameters, cause):
    process = ros.start(kind, wait=False, **parameters)
    assert process.wait(120) == REFUSED
    assert cause in process.output
    assert len(process.output.splitlines()) == 1 + ("still starting" in process.output)


@pytest.mark.parametrize(("kind", "setting"), [("predictor", "model"), ("controller", "posterior")])
def test_a_damaged_file_is_refused(ros, tmp_path, kind, setting):
    with open(MODEL if kind == "predictor" else POSTERIOR, "rb") as file:
        content = bytearray(file.read())
    content[len(content) // 2] ^= 0xFF
    (tmp_path / "damaged.npz").write_bytes(content)
    process = ros.start(kind, wait=False, **{setting: str(tmp_path / "damaged.npz")})
    assert process.wait(120) == REFUSED
    assert "damaged" in process.output
