"""The arm of a URDF and the wheeled base, against mechanics."""

from contextlib import closing

import numpy as np
import pytest
from scipy.integrate import solve_ivp

from ct_adapt.errors import InputError
from ct_adapt.plants.gazebo_arm import GazeboArm, GazeboArmSettings
from ct_adapt.plants.gazebo_base import GazeboBase, GazeboBaseSettings
from ct_adapt.robot.urdf import read_urdf
from ct_adapt.robot.urdf.sizes import sizes_of
from rigs.arms import SIX_JOINTS, random_tree

ARM, START = read_urdf(SIX_JOINTS), (0.3, 0.9, 0.6, -0.4, 0.5, 0.2)


def arm_settings(**values):
    return GazeboArmSettings(**{"urdf": str(SIX_JOINTS), "start": START, "armature": 0.1} | values)


@pytest.fixture(scope="module")
def arm(gazebo):
    with closing(GazeboArm(arm_settings())) as plant:
        yield plant


@pytest.fixture(scope="module")
def base(gazebo):
    with closing(GazeboBase(GazeboBaseSettings())) as plant:
        yield plant


def motion(plant, settings, commands):
    """Return the positions and the velocities after each command."""
    plant.reset(settings)
    measurements = []
    for command in commands:
        plant.advance(np.array(command, float))
        measurements.append(plant.measure())
    return map(np.array, zip(*measurements, strict=True))


@pytest.mark.parametrize("seed", [None, 3])
def test_the_arm_moves_as_pinocchio_says(arm, tmp_path, seed):
    pin = pytest.importorskip("pinocchio")
    text = SIX_JOINTS.read_text() if seed is None else random_tree(seed)
    (tmp_path / "arm.urdf").write_text(text)
    model = pin.buildModelFromXML(text)
    data, n = model.createData(), model.nv
    model.armature[:], start, efforts = 0.1, np.linspace(-0.5, 0.9, n), np.linspace(2, -1, n)

    def rate(_, x):
        return np.r_[x[n:], pin.aba(model, data, x[:n], x[n:], efforts - 0.5 * x[n:])]

    exact = solve_ivp(rate, (0, 0.2), np.r_[start, np.zeros(n)], rtol=1e-8).y[:n, -1]
    values = {"urdf": str(tmp_path / "arm.urdf"), "joints": list(model.names)[1:]}
    settings = arm_settings(**values, start=start.tolist(), viscous_friction=0.5)
    position, _ = motion(arm, settings, [efforts] * 20)
    assert position[-1] == pytest.approx(exact, abs=0.02 * np.abs(exact - start).max())


def test_a_payload_weighs_from_its_time_on(arm):
    loaded = ARM.carrying(1.5).weight(START)
    position, _ = motion(arm, arm_settings(payload=1.5), [loaded] * 10)
    assert position[-1] == pytest.approx(START, abs=1e-8)
    settings = arm_settings(payload=1.5, payload_time=0.1, gravity_compensated=True)
    position, _ = motion(arm, settings, np.zeros((20, 6)))
    assert position[9] == pytest.approx(START, abs=1e-8)
    assert np.abs(position[-1] - START).max() > 0.01


def test_dry_friction_holds_up_to_its_size_and_motors_saturate(arm):
    def speed(effort):
        settings = arm_settings(joints=["wrist_3"], start=0.0, coulomb_friction=1.0)
        return list(motion(arm, settings, [[effort]] * 10))[1][-1, 0]

    wrist = read_urdf(SIX_JOINTS, ["wrist_3"])
    inertia = wrist.mass_matrix([0.0])[0, 0] + 0.1
    assert abs(speed(0.9)) < 1e-4
    assert speed(3.0) == pytest.approx(2.0 * 0.1 / inertia, rel=0.05)
    assert speed(100.0) == pytest.approx(14.0 * 0.1 / inertia, rel=0.05)


def test_a_position_servo_lags_and_sags_as_declared(arm):
    settings = arm_settings(command="position", servo_lag=0.05, servo_sag=0.02)
    targets = START + 0.01 * np.arange(1, 101)[:, None] * np.eye(6)[0]
    position, _ = motion(arm, settings, targets)
    assert targets[-1, 0] - position[-1, 0] == pytest.approx(0.05 - 0.005, rel=0.05)
    sizes = sizes_of(ARM)
    stiffness = (sizes.weight + 10 * (sizes.inertia + 0.1)) / 0.02
    sag = -ARM.weight(START)[1] / stiffness[1]
    assert position[-1, 1] - START[1] == pytest.approx(sag, rel=0.1)


def test_a_velocity_servo_rests_at_zero_and_reaches_its_speed(arm):
    position, _ = motion(arm, arm_settings(command="velocity"), np.zeros((10, 6)))
    assert position[-1] == pytest.approx(START, abs=1e-8)
    _, velocity = motion(arm, arm_settings(command="velocity"), np.full((60, 6), 0.3))
    assert velocity[-1] == pytest.approx(0.3, rel=0.05)


def test_a_start_outside_the_limits_is_refused():
    with pytest.raises(InputError, match="joint 'lift' at 3, outside"):
        arm_settings(start=3.0)


def test_the_base_slips_more_on_grass_and_stops_at_zero(base):
    settings = GazeboBaseSettings(dt=0.02, ground="grass", ground_time=1.5)
    _, speeds = motion(base, settings, [[0.5, 1.0]] * 150 + [[0, 0]] * 75)
    asphalt, grass = speeds[74] / (0.5, 1.0), speeds[149] / (0.5, 1.0)
    assert (asphalt < 1).all()
    assert (grass < 0.9 * asphalt).all()
    assert grass[1] < grass[0]  # a skid-steer base turns by slipping
    assert np.abs(speeds[-1]).max() < 1e-3
