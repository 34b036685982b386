"""Servos and a base learn to follow their commands in Gazebo."""

import json
import os
import signal
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pytest
import yaml

from ct_adapt.cli import main
from ct_adapt.errors import InputError
from ct_adapt.scenarios.file import load_scenario
from ct_adapt.trial.rig import open_rig
from ct_adapt.trial.servos import ServoRunner
from ct_adapt.trial.settings import Setup
from rigs.arms import SIX_JOINTS

pytestmark = pytest.mark.usefixtures("gazebo")


@contextmanager
def runner_of(scenario):
    setup = Setup(load_scenario(scenario))
    with open_rig(setup.real, setup.controller.states, setup.controller.command_names) as rig:
        yield ServoRunner(setup, rig)


@pytest.mark.slow
def test_init_s_trial_of_a_velocity_servo_runs_from_end_to_end(tmp_path):
    words = ["--command", "velocity", "--joints", "lift", "--rate", "50", "--out", str(tmp_path)]
    assert main(["init", str(SIX_JOINTS), *words]) == 0
    content = yaml.safe_load((tmp_path / "trial.yaml").read_bytes())
    short = {"duration": 12, "settling": 7, "tuning_duration": 4, "promise_duration": 8}
    content["/**/trial"]["ros__parameters"].update(short, change={})
    content["/**/plant"]["ros__parameters"]["physics_step"] = 0.01
    (tmp_path / "trial.yaml").write_text(yaml.safe_dump(content))
    assert main(["trial", str(tmp_path / "trial.yaml")]) == 0
    error = json.loads((tmp_path / "summary.json").read_text())["tracking_rmse"]
    assert list(error) == ["direct", "lead_pi", "adaptive"]
    assert max(error["adaptive"], error["lead_pi"]) < 0.2 * error["direct"]
    assert not (tmp_path / "learned.npz").exists()  # the real robot learns for itself


@pytest.mark.parametrize(("scenario", "share"), [("servo_arm", 0.1), ("base", 0.35)])
@pytest.mark.slow
def test_the_shipped_robots_follow_better_within_seconds(scenario, share):
    with runner_of(scenario) as runner:
        world = runner.setup.real
        direct, ours = (
            runner.run(runner.controller(name, world, 0), world, 15.0)
            for name in ("direct", "adaptive")
        )
        assert ours.tracking_rmse < share * direct.tracking_rmse

        declared = runner.setup.controller
        other = "position_joints" if scenario == "base" else "velocity_joints"
        for wrong, cause in [({"control_rate": 100.0}, "1/dt"), ({"robot_type": other}, "takes")]:
            runner.setup.controller = replace(declared, **wrong)
            with pytest.raises(InputError, match=cause):
                ServoRunner(runner.setup, runner.rig)


@pytest.mark.parametrize(("scenario", "most"), [("servo_arm", 0.004), ("base", 0.03)])
def test_the_shipped_scenarios_learn_under_ros2_launch(ros, launch, scenario, most):
    """Direct commands are off by over 0.04 on either robot."""
    process = launch("gazebo", config=scenario, namespace=ros.namespace, domain_id=ros.domain)
    errors = ros.listen("controller/error")
    ros.wait(lambda: errors and ros.seconds(errors[-1]) > 11)
    os.killpg(process.pid, signal.SIGINT)
    assert process.wait(60) == 0
    last = [error.position for error in errors if 7 < ros.seconds(error) <= 11]
    assert 0 < np.sqrt(np.mean(np.square(last))) < most
