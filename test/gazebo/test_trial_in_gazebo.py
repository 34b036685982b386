"""Short trials from end to end, the shipped files, and corners of the sweep."""

import json
from dataclasses import replace

import pytest
import yaml

from ct_adapt import Posterior, certify
from ct_adapt.cli import main
from ct_adapt.scenarios import processes
from ct_adapt.scenarios.file import load_scenario
from ct_adapt.scenarios.paths import config_folder
from ct_adapt.sls.recorded_promise import RecordedPromise
from ct_adapt.trial.black_box import BlackBox
from rigs import pages
from rigs.trials import shipped_runner, sweep_cell

pytestmark = pytest.mark.usefixtures("gazebo")

PEERS = ["frozen", "integral", "observer", "observer_unlimited", "paper"]


def edited(source, target, **sections):
    content = yaml.safe_load(source.read_bytes())
    for section, entries in sections.items():
        key = next(key for key in content if key.endswith(section))
        content[key]["ros__parameters"].update(entries)
    target.write_text(yaml.safe_dump(content))
    return str(target)


@pytest.mark.slow
def test_the_pendulums_trial_meets_its_targets_and_keeps_its_promise(tmp_path):
    short = {"duration": 14, "settling": 5, "tuning_duration": 4, "promise_duration": 40}
    scenario = edited(config_folder() / "pendulum.yaml", tmp_path / "short.yaml", trial=short)
    assert main(["trial", scenario, "--reuse", "--out", str(tmp_path)]) == 0

    summary = json.loads((tmp_path / "summary.json").read_text())
    error, roughness = summary["tracking_rmse"], summary["command_roughness"]
    assert list(error) == list(roughness) == [*PEERS, "adaptive"]
    assert error["adaptive"] <= 0.5 * min(error[name] for name in PEERS)
    assert error["observer_unlimited"] < error["observer"] < error["frozen"]
    assert error["paper"] < 0.5 * error["frozen"]
    assert max(roughness["integral"], roughness["observer"]) <= 1.25 * roughness["adaptive"]
    assert summary["delay_found"] == 2
    assert Posterior.load(tmp_path / "paper_posterior.npz").candidate == "pac-bayes"

    promise = RecordedPromise.load(tmp_path / "trial_promise.npz")
    for name, bound in promise.promises.items():
        assert 1 < bound / summary["promise"]["measured_quantile"][name] < 2

    frozen, adaptive = summary["change"]["frozen"], summary["change"]["adaptive"]
    assert not frozen["alarm_before"] and frozen["alarm_time"] > 7
    assert 7 < adaptive["left_radius_time"] < adaptive["returned_time"]
    report = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert f"{adaptive['returned_time']:.1f} s" in report
    assert f'"answer">Tracking error {1e3 * error["adaptive"]:.2g} mrad, from' in report


@pytest.fixture
def my_arm(tmp_path):
    """The guide's files, with a short trial."""
    pytest.importorskip("pinocchio")
    (tmp_path / "config").symlink_to(config_folder())
    pages.run_commands("guides/arm.md", tmp_path, only=slice(1))
    short = {"duration": 7, "settling": 4, "tuning_duration": 3, "promise_duration": 1}
    trial = tmp_path / "my_arm" / "trial.yaml"
    edited(trial, trial, trial=short | {"training_duration": 2, "change": {}, "horizon": 3})
    return trial.parent


def test_the_guide_leads_from_a_urdf_to_files_that_launch(my_arm):
    printed = pages.run_commands("guides/arm.md", my_arm.parent, only=slice(1, None))
    summary = json.loads((my_arm / "summary.json").read_text())
    error = summary["tracking_rmse"]
    assert list(error) == [*PEERS, "composite", "composite_unlimited", "adaptive"]
    assert max(error["adaptive"], error["composite_unlimited"]) < 0.1 * error["frozen"]
    assert error["paper"] < error["frozen"]
    assert "composite_unlimited" not in summary["gain_at_edge"]
    assert summary["delay_found"] == 2 and summary["delay_margin"] >= 1
    payload = load_scenario(str(my_arm / "trial.yaml")).of_kind("plant")[0].settings.payload
    assert summary["found"]["payload_mass"] == pytest.approx(payload, rel=0.3)
    assert "No promise: the recording is too short" in printed
    for node in processes.robot(load_scenario(str(my_arm / "robot.yaml")), "").nodes:
        assert Posterior.load(node.settings.posterior).candidate == "steady"


def test_an_arm_that_cannot_lift_its_payload_fails_and_leaves_no_model(my_arm, capsys):
    trial = my_arm / "trial.yaml"
    assert main(["trial", edited(trial, trial, plant={"payload": 60.0})]) == 1
    assert "With its payload of 60 kg" in capsys.readouterr().err
    assert "gave up" in json.loads((my_arm / "summary.json").read_text())["failure"]
    assert "The trial failed" in (my_arm / "report.html").read_text(encoding="utf-8")
    assert not list(my_arm.glob("*.npz"))


@pytest.mark.slow
def test_a_useless_model_fails_the_trial(tmp_path, capsys):
    pytest.importorskip("torch")
    hasty = {"training_iterations": 1, "training_runs": 2, "training_duration": 5}
    scenario = edited(config_folder() / "arm.yaml", tmp_path / "hasty.yaml", trial=hasty)
    assert main(["trial", scenario, "--out", str(tmp_path)]) == 1
    assert "the model is useless" in capsys.readouterr().err
    assert not list(tmp_path.glob("*.npz"))


@pytest.mark.parametrize("name", ["pendulum", "arm"])
def test_the_shipped_feedback_is_what_certify_returns(name):
    shipped = Posterior.load(config_folder() / f"{name}_posterior.npz")
    again = certify(shipped.problem, shipped.disturbances)
    for ours, theirs in zip(again.gains, shipped.gains, strict=True):
        assert ours == pytest.approx(theirs, abs=1e-6)


@pytest.fixture(scope="module")
def arm():
    with shipped_runner("arm") as runner:
        runner.setup.settings = replace(runner.setup.settings, settling=7.0)
        yield runner


def test_the_identified_inertia_lies_between_those_of_the_poses(arm):
    """By the closed form, M⁻¹ begins (3.6, −8.7) when straight and (2.2, −2.2) when bent."""
    problem = BlackBox(arm.setup, arm.rig).design()
    push = problem.B[2:] / problem.dt
    assert push == pytest.approx(push.T, rel=0.02)
    assert 2.4 < push[0, 0] < 3.4 and -7 < push[0, 1] < -3


def test_the_arm_holds_a_bent_pose(arm, monkeypatch):
    bent = replace(arm.setup.controller, sine_amplitude=(), reference=(1.5, 1.5, 0, 0))
    monkeypatch.setattr(arm.setup, "controller", bent)
    world = replace(arm.setup.real, inertia_scale=1.0)
    assert arm.run(arm.controller("adaptive", world, 0), world, 9.0).tracking_rmse < 0.02


def test_a_payload_alarms_the_frozen_arm_and_the_adaptive_one_recovers(arm):
    world, rho = arm.setup.before_change, arm.setup.settings.rho
    frozen, ours = (
        arm.run(arm.controller(name, world, 0), world, 16.0, arm.setup.changed(world))
        for name in ("frozen", "adaptive")
    )
    assert frozen.first_alarm(0.0) > 8
    left, returned = ours.excursion(8.0, rho)
    assert 8 < left < returned < 14


@pytest.mark.parametrize(("inertia", "noise", "delay"), [(0.6, 4.0, 3), (2.0, 0.25, 0)])
@pytest.mark.slow
def test_corners_of_the_sweep(arm, inertia, noise, delay):
    ours, frozen = sweep_cell(arm, inertia, noise, delay, seed=1, duration=12.0)
    assert ours.tracking_rmse < 0.5 * frozen.tracking_rmse < 1
