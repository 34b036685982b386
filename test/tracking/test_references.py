"""The motions that the tracker follows."""

import numpy as np
import pytest
from scipy.interpolate import CubicHermiteSpline

from ct_adapt import Problem
from ct_adapt.control.tracking.references import SetPoint, Sines
from ct_adapt.control.tracking.trajectory import MAX_WAYPOINTS, Trajectory
from ct_adapt.errors import InputError
from ct_adapt.sls.linear import velocity_lag


def sampled(motion, times):
    return np.array([motion.at(t) for t in times])


def trajectory():
    return Trajectory(np.array([0.0, 1.0]), top_speed=np.array([5.0, 5.0]), blend=0.1)


def test_sines_start_at_rest_keep_their_amplitude_and_have_the_right_velocity():
    motion, times = Sines([0.2, -1.0], [1.0, 0.5], 0.8, seed=3), np.linspace(-1, 60, 2000)
    states = sampled(motion, times)
    assert states[0].tolist() == [0.2, -1.0, 0.0, 0.0]
    assert (np.abs(states[:, :2] - [0.2, -1.0]) <= [1.0, 0.5]).all()
    rates = (sampled(motion, times + 1e-6) - sampled(motion, times - 1e-6))[:, :2] / 2e-6
    assert states[:, 2:] == pytest.approx(rates, abs=1e-6)


@pytest.mark.parametrize("share", [0.0, 0.5, 1.0])
def test_with_its_lag_a_motion_obeys_the_plants_kinematics(share):
    a, b = np.array([[1, 0.05], [0, 1]]), np.array([[share * 0.05], [1]])
    lag = velocity_lag(Problem(a, b, np.eye(2), [[1]], horizon=5, dt=0.05))
    states = sampled(Sines([0], [1], 0.5, 0, lag), np.arange(400) * 0.05)
    left = states[1:] - states[:-1] @ a.T - np.diff(states[:, 1:], axis=0) @ b.T
    assert np.abs(left).max() < 1e-4  # without the lag it is 2e-3


def test_a_set_point_is_extrapolated_only_while_it_moves():
    motion = SetPoint(np.zeros(1))
    motion.move(0.0, np.array([1.0]))
    assert motion.at(0.05) == 1.0  # a step
    for k in range(1, 7):  # a ramp, sent at half the controller's rate
        motion.move(k * 0.01, np.array([1 + k // 2 * 0.04]))
    assert sampled(motion, [0.06, 0.09]).ravel() == pytest.approx([1.12, 1.18])
    motion.move(0.1, motion.at(0.06))
    assert motion.at(0.2) == pytest.approx(1.12)


def test_a_trajectory_with_velocities_is_scipys_spline():
    motion, times = trajectory(), np.linspace(10, 13, 50)
    positions, velocities = [[1, 0], [0.5, 1], [0, 2]], [[0.5, 0], [-1, 1], [0, 0]]
    motion.follow(10.0, [11, 12.2, 13], positions, velocities)
    spline = CubicHermiteSpline([10, 11, 12.2, 13], [[0, 1], *positions], [[0, 0], *velocities])
    assert sampled(motion, times) == pytest.approx(np.hstack([spline(times), spline(times, 1)]))
    assert motion.at(99.0).tolist() == [0, 2, 0, 0]


@pytest.mark.parametrize("seed", range(5))
def test_without_velocities_it_never_overshoots(seed):
    random, motion = np.random.default_rng(seed), trajectory()
    times, positions = np.cumsum(random.uniform(0.6, 3, 12)), random.uniform(0, 1, (12, 2))
    motion.follow(0.0, times, positions)
    for i in range(11):
        piece = sampled(motion, np.linspace(*times[i : i + 2], 20))[:, :2]
        assert np.ptp(piece, axis=0) == pytest.approx(np.ptp(positions[i : i + 2], axis=0))


def test_new_waypoints_and_a_stop_join_the_motion_smoothly():
    motion = trajectory()
    motion.follow(0.0, [2.0], [[2.0, 0.0]])
    before = motion.at(1.0)
    motion.follow(1.0, [1.0, 1.001, 3.0], [[9, 9], [9, 9], [0, 0]])  # the first two are passed over
    assert motion.at(1.0) == pytest.approx(before)
    before = motion.at(2.0)
    motion.stop(2.0)
    assert motion.at(2.0) == pytest.approx(before)
    assert motion.at(2.2) == pytest.approx([*(before[:2] + 0.05 * before[2:]), 0, 0])


@pytest.mark.parametrize(
    ("times", "positions", "cause"),
    [
        ([2, 2], [[0, 0], [1, 1]], "must increase"),
        ([2], [[np.nan, 0]], "NaN"),
        ([2], [[0, 0, 0]], "shape"),
        ([0.5], [[0, 1]], "ended 0.5 s ago"),
        ([1.0], [[0, 3]], "joint 2 would reach a speed of 30"),
        ([2], [[1e308, -1e308]], "would reach"),
        (np.arange(MAX_WAYPOINTS + 1), np.zeros((MAX_WAYPOINTS + 1, 2)), "20,000 waypoints"),
    ],
)
def test_bad_waypoints_are_refused_and_change_nothing(times, positions, cause):
    motion = trajectory()
    with pytest.raises(InputError, match=cause):
        motion.follow(1.0, times, positions)
    assert motion.at(5.0).tolist() == [0, 1, 0, 0]
