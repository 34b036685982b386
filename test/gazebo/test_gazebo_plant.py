"""Gazebo's worlds against mechanics, and the bridge's Gazebo side."""

import json
import subprocess
from pathlib import Path

import numpy as np
import pytest
import yaml
from scipy.integrate import solve_ivp

from ct_adapt.plants.base import JointLimits
from ct_adapt.plants.gazebo_install import gazebo_environment, gazebo_python
from ct_adapt.plants.gazebo_world import WORLDS, GazeboSettings
from ct_adapt.scenarios.paths import config_folder

PENDULUM = (WORLDS / "pendulum.sdf").read_text()


def motion(gazebo, samples, effort, **settings):
    gazebo.reset(GazeboSettings(**settings))
    states = []
    for _ in range(samples):
        gazebo.advance(np.array(effort))
        states.append(np.concatenate(gazebo.measure()))
    return np.array(states)


@pytest.mark.parametrize(("scale", "payload", "viscous"), [(1, 0, 0), (1.5, 0.4, 0.2)])
def test_the_pendulum_obeys_its_equation(gazebo, scale, payload, viscous):
    inertia, gravity = scale * 0.208633 + payload / 4, 9.81 * (scale + payload) / 2

    def rate(_, x):
        return x[1], (1.0 - (0.05 + viscous) * x[1] - gravity * np.sin(x[0])) / inertia

    exact = solve_ivp(rate, (0, 2), [1.0, 0.0], t_eval=np.arange(1, 201) / 100, rtol=1e-9).y.T
    changes = {"inertia_scale": scale, "payload": payload, "viscous_friction": viscous}
    found = motion(gazebo, 200, [1.0], start=1.0, **changes)
    assert found[:, 0] == pytest.approx(exact[:, 0], abs=0.006)


def test_the_arm_rests_under_its_gravity_torques(gazebo):
    elbow = 9.81 * (0.175 + 0.4 * 0.35) * np.sin(0.6 + 0.5)
    shoulder = 9.81 * (2.5 * 0.28 + 1.4 * 0.4) * np.sin(0.6) + elbow
    found = motion(gazebo, 50, [shoulder, elbow], world="arm", start=(0.6, 0.5))
    assert found[-1] == pytest.approx([0.6, 0.5, 0, 0], abs=1e-6)


def test_dry_friction_holds_the_joint_up_to_its_size(gazebo):
    assert abs(motion(gazebo, 20, [0.24], coulomb_friction=0.25)[-1, 0]) < 1e-6
    assert motion(gazebo, 1, [0.35], coulomb_friction=0.25)[0, 1] == pytest.approx(
        0.1 * 0.01 / 0.208633, rel=0.01
    )


def test_stribeck_friction_acts_only_at_low_speed(gazebo):
    free, held = (motion(gazebo, 20, [0.2], stribeck_friction=size) for size in (0.0, 0.25))
    assert held[-1, 0] < 0.2 * free[-1, 0]
    free, held = (motion(gazebo, 20, [9.0], stribeck_friction=size) for size in (0.0, 0.25))
    assert held[-1, 0] == pytest.approx(free[-1, 0], rel=0.005)


def test_runs_repeat_exactly_and_a_payload_leaves_the_motion_unbroken(gazebo):
    settings = {"world": "arm", "start": 1.0, "coulomb_friction": 0.1}
    plain = motion(gazebo, 40, [1.0, 0.5], **settings)
    loaded = motion(gazebo, 40, [1.0, 0.5], payload=1e-9, payload_time=0.2, **settings)
    heavy = motion(gazebo, 40, [1.0, 0.5], payload=1.0, payload_time=0.2, **settings)
    assert heavy[:20].tolist() == plain[:20].tolist()
    assert loaded == pytest.approx(plain, abs=1e-6)
    assert np.abs(heavy[-1] - plain[-1]).max() > 0.1


def test_the_declared_limits_are_told(gazebo, tmp_path):
    limit = "<limit><lower>-1</lower><upper>1e16</upper><velocity>-1</velocity><effort>7</effort>"
    (tmp_path / "world.sdf").write_text(PENDULUM.replace("</axis>", f"{limit}</limit></axis>"))
    gazebo.reset(GazeboSettings(world=str(tmp_path / "world.sdf")))
    assert gazebo.limits == {"pivot": JointLimits(lower=-1, effort=7)}
    gazebo.reset(GazeboSettings(world="arm"))
    assert gazebo.limits == {"shoulder": JointLimits(), "elbow": JointLimits()}


@pytest.mark.usefixtures("gazebo")
@pytest.mark.parametrize("world", ["pendulum", "arm"])
def test_the_bridge_names_the_topics_and_types_of_the_running_world(world):
    bridges = yaml.safe_load((config_folder() / f"{world}_bridge.yaml").read_text())
    clock, state, *efforts = bridges
    probe = [gazebo_python(), Path(__file__).with_name("bridge_probe.py"), WORLDS.parent]
    topics = [bridge["gz_topic_name"] for bridge in (state, *efforts)]
    command = [*probe, WORLDS / f"{world}.sdf", *topics]
    output = subprocess.check_output(command, env=gazebo_environment(), timeout=120)
    found = json.loads(output.splitlines()[-1])
    for bridge in (clock, state):
        assert found["types"][bridge["gz_topic_name"]] == [bridge["gz_type_name"]]
        assert bridge["direction"] == "GZ_TO_ROS"
    assert {(e["gz_type_name"], e["direction"]) for e in efforts} == {
        ("gz.msgs.Double", "ROS_TO_GZ")
    }
    assert found["listened_to"] == [True] * len(found["positions"])
    assert all(abs(position) > 1e-3 for position in found["positions"].values())
