"""The trial on a built-in plant, the peers' tuning, and mistakes in a trial's scenario."""

import json
import math
import re
from pathlib import Path

import pytest
import yaml

from ct_adapt.cli import main
from ct_adapt.scenarios import processes
from ct_adapt.scenarios.file import load_scenario
from ct_adapt.scenarios.paths import config_folder
from ct_adapt.trial.tuning import Grid, Knob, Score

MANUAL = Path(__file__).parents[2] / "docs" / "gazebo.md"
SHORT = {"duration": 10, "settling": 5, "tuning_duration": 4, "promise_duration": 6}
SHORT_TRAINING = {"training_runs": 12, "training_duration": 6, "training_iterations": 600}


def oscillator(folder, **changes):
    """Write the manual's Van der Pol scenario, shortened, with entries of its sections changed."""
    blocks = re.findall(r"```yaml\n(.*?)```", MANUAL.read_text(encoding="utf-8"), re.DOTALL)
    content = yaml.safe_load(next(block for block in blocks if "van_der_pol" in block))
    content["/**/trial"]["ros__parameters"].update(SHORT | SHORT_TRAINING)
    for section, entries in changes.items():
        content[f"/**/{section}"]["ros__parameters"].update(entries)
    (folder / "oscillator.yaml").write_text(yaml.safe_dump(content))
    return str(folder / "oscillator.yaml")


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    pytest.importorskip("torch")
    folder = tmp_path_factory.mktemp("trained")
    assert main(["trial", oscillator(folder), "--out", str(folder)]) == 0
    return folder


def reused(trained, folder, **changes):
    """Return the exit status of a trial with the trained files."""
    files = {name: str(trained / f"{name}.npz") for name in ("model", "posterior")}
    scenario = oscillator(folder, controller=files, **changes)
    return main(["trial", scenario, "--reuse", "--out", str(folder)])


@pytest.mark.slow
def test_the_trial_runs_on_the_van_der_pol_oscillator_and_repeats_exactly(trained, tmp_path):
    summary = json.loads((trained / "summary.json").read_text())
    assert summary["tracking_rmse"]["adaptive"] < 0.3 * summary["tracking_rmse"]["frozen"]
    assert main(["verify", str(trained / "posterior.npz")]) == 0
    assert reused(trained, tmp_path) == 0
    assert json.loads((tmp_path / "summary.json").read_text()) == summary | {"bandwidth": None}


@pytest.mark.slow
def test_a_delay_that_the_loop_cannot_bear_fails_the_trial(trained, tmp_path, capsys):
    assert reused(trained, tmp_path, plant={"actuator_delay": 15}) == 1
    assert "The delay is 15 samples, and the feedback bears" in capsys.readouterr().err
    assert "15 samples" in json.loads((tmp_path / "summary.json").read_text())["failure"]


def test_the_model_is_saved_before_the_comparison(tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    pytest.importorskip("torch")
    monkeypatch.setattr(Grid, "ranked", interrupt)
    scenario = oscillator(tmp_path, trial={"training_runs": 2, "training_iterations": 200})
    assert main(["trial", scenario, "--out", str(tmp_path)]) == 130
    assert {path.name for path in tmp_path.glob("*.npz")} == {"model.npz", "posterior.npz"}


def test_motors_too_weak_for_the_motion_are_named(tmp_path, capsys):
    pytest.importorskip("torch")
    weak = {"command_min": [-0.5], "command_max": [0.5]}
    scenario = oscillator(tmp_path, controller=weak, trial={"training_iterations": 50})
    assert main(["trial", scenario, "--out", str(tmp_path / "out")]) == 1
    assert "check command_min, command_max" in capsys.readouterr().err


@pytest.mark.parametrize("first", [1e-3, 0.3, 40.0])
def test_the_grid_brackets_the_best_gain_and_finds_the_limit_of_roughness(first):
    def score(gains):
        gain = gains["gain"]
        return Score(1 + math.log(gain / 0.3) ** 2, gain) if gain < 2 else Score(math.inf, math.inf)

    grid = Grid(score, {"gain": Knob(first, lowest=1e-6)})
    best = grid.ranked()[0]
    assert best["gain"] == pytest.approx(0.3, rel=0.1) and not grid.is_at_edge(best)
    assert 0.1 / 1.2 < grid.ranked(roughest=0.1)[0]["gain"] <= 0.1
    assert grid.ranked(roughest=0.0)[0] == best  # none is that smooth


def test_the_grid_tunes_two_knobs_and_runs_no_gains_twice():
    runs = []

    def score(gains):
        runs.append(tuple(gains.values()))
        x, y = math.log(gains["x"] / 5), math.log(gains["y"] / 0.02)
        return Score(1 + x * x + y * y + 0.5 * x * y, 0.0)

    best = Grid(score, {"x": Knob(1.0), "y": Knob(1.0)}).ranked()[0]
    assert best == pytest.approx({"x": 5, "y": 0.02}, rel=0.3)
    assert len(set(runs)) == len(runs) < 40


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"trial": {"durration": 3}}, "did you mean 'duration'"),
        ({"trial": {"duration": 4}}, "longer than settling"),
        ({"trial": {"duration": 1e9}}, "duration must be 6 to 5000 s"),
        ({"trial": {"bandwidth": 500}}, "at most 1/dt"),
        ({"trial": {"nominal": [1]}}, "nominal must hold"),
        ({"trial": {"nominal": {"dt": 0.1}}}, "plant setting in nominal 'dt'"),
        ({"trial": {"change": {"epsilon": -1}}}, "epsilon must be"),
        ({"trial": {"randomised": {"epsilon": 2}}}, "[lowest, highest]"),
        ({"trial": {"randomised": {"actuator_delay": [0, 2]}}}, "real-valued"),
        ({"controller": {"sine_amplitude": []}}, "needs the controller's sine_amplitude"),
        ({"controller": {"sine_amplitude": [1, 2]}}, "sine_amplitude must have 1 value"),
        ({"controller": {"safe_command": [99]}}, "safe_command must lie between"),
        ({"controller": {"command_min": [50]}}, "command_min must be below"),
        ({"controller": {"states": ["state/zz/position"]}}, "did you mean 'state/z/position'"),
        ({"controller": {"states": ["state/z/position", "state/theta/position"]}}, "positions"),
        ({"controller": {"references": ["a/b", "a/c"]}}, "keep one"),
    ],
)
def test_a_mistake_is_named_before_any_training(tmp_path, capsys, monkeypatch, changes, cause):
    monkeypatch.delattr("ct_adapt.trial.black_box.BlackBox.train")
    assert main(["trial", oscillator(tmp_path, **changes), "--out", str(tmp_path / "out")]) == 1
    assert cause in capsys.readouterr().err
    assert not list(tmp_path.glob("out/*"))


def test_a_trial_needs_its_section_and_spares_the_scenarios_own_files(tmp_path, capsys):
    assert main(["trial", "lti", "--out", str(tmp_path)]) == 1
    assert "trial section" in capsys.readouterr().err
    (tmp_path / "model.npz").write_bytes((config_folder() / "pendulum_model.npz").read_bytes())
    scenario = oscillator(tmp_path, controller={"model": "model.npz"})
    assert main(["trial", scenario, "--out", str(tmp_path)]) == 1
    assert "would write over" in capsys.readouterr().err
    assert main(["trial", scenario, "--out", str(tmp_path), "--reuse"]) == 1
    assert "posterior is not set" in capsys.readouterr().err


def test_without_gazebo_the_trial_says_how_to_get_it(tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("CT_ADAPT_GAZEBO_PYTHON", str(tmp_path / "absent"))
    assert main(["trial", "pendulum", "--out", str(tmp_path)]) == 1
    assert "make gazebo" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["tracking.md", "gazebo.md"])
def test_the_manuals_robot_file_is_valid(tmp_path, name):
    page = MANUAL.with_name(name).read_text(encoding="utf-8")
    (tmp_path / "robot.yaml").write_text(re.findall(r"```yaml\n(.*?)```", page, re.DOTALL)[-1])
    plan = processes.robot(load_scenario(str(tmp_path / "robot.yaml")), "")
    assert len(plan.nodes) == 2
    assert all(node.settings.model and node.settings.posterior for node in plan.nodes)
