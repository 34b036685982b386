"""A short trial from end to end, the arm's shipped files, and corners of the sweep."""

import json
from dataclasses import replace

import pytest
import yaml

from benchmarks.tracking_sweep import cell
from ct_adapt.cli import main
from ct_adapt.scenarios.file import load_scenario
from ct_adapt.scenarios.paths import config_folder
from ct_adapt.trial.efforts import EffortRunner
from ct_adapt.trial.rig import open_rig
from ct_adapt.trial.settings import Setup

pytestmark = pytest.mark.usefixtures("gazebo")

CONTROLLERS = ["frozen", "integral", "observer", "observer_unlimited", "adaptive"]
SHORT = {"duration": 14, "settling": 5, "tuning_duration": 5, "promise_duration": 30}
SHORT_TRAINING = {"training_runs": 9, "training_duration": 6, "training_iterations": 400}


def test_a_short_trial_meets_the_targets_and_repeats_exactly(tmp_path):
    pytest.importorskip("torch")
    content = yaml.safe_load((config_folder() / "pendulum.yaml").read_bytes())
    content["/**/trial"]["ros__parameters"].update(SHORT | SHORT_TRAINING)
    (scenario := tmp_path / "short.yaml").write_text(yaml.safe_dump(content))
    for out in ("first", "second"):
        assert main(["trial", str(scenario), "--out", str(tmp_path / out)]) == 0
    for name in ("summary.json", "report.html"):
        assert (tmp_path / "first" / name).read_bytes() == (tmp_path / "second" / name).read_bytes()

    summary = json.loads((tmp_path / "first" / "summary.json").read_text())
    error, roughness = summary["tracking_rmse"], summary["command_roughness"]
    assert list(error) == list(roughness) == CONTROLLERS
    assert error["adaptive"] <= 0.2 * error["frozen"]
    assert error["adaptive"] <= 0.5 * min(error["integral"], error["observer"])
    assert error["adaptive"] <= error["observer_unlimited"] < error["observer"] < error["frozen"]
    assert max(roughness["integral"], roughness["observer"]) <= 1.25 * roughness["adaptive"]
    assert summary["delay_found"] == 2
    frozen, adaptive = summary["change"]["frozen"], summary["change"]["adaptive"]
    assert not frozen["alarm_before"] and frozen["alarm_time"] > 7
    assert 7 < adaptive["left_radius_time"] < adaptive["returned_time"]
    assert f"{adaptive['returned_time']:.1f} s" in (tmp_path / "first" / "report.html").read_text(
        encoding="utf-8"
    )


@pytest.fixture(scope="module")
def arm():
    setup = Setup(load_scenario("arm"))
    setup.settings = replace(setup.settings, settling=7.0)
    with open_rig(setup.real, setup.controller.states) as rig:
        yield EffortRunner(setup, rig, *setup.stored())


def test_on_the_arm_adaptation_beats_an_observer_of_any_roughness(arm):
    world = arm.setup.real
    ours, observer = (
        arm.run(arm.controller(name, world, 5, gain), world, 15.0)
        for name, gain in (("adaptive", {}), ("observer", {"gain": 1.7}))
    )
    assert ours.tracking_rmse < observer.tracking_rmse < 0.02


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
def test_corners_of_the_sweep(arm, inertia, noise, delay):
    ours, frozen = cell(arm, inertia, noise, delay, seed=1, duration=14.0)
    assert ours.tracking_rmse < 0.5 * frozen.tracking_rmse < 1
