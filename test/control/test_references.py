"""The motions that the loop follows."""

from contextlib import suppress

import numpy as np
import pytest
from scipy.interpolate import BPoly, CubicHermiteSpline

from ct_adapt import InputError, Problem
from ct_adapt.control.references.sines import Sines
from ct_adapt.control.references.splines import Knots
from ct_adapt.control.references.trajectory import MAX_WAYPOINTS
from ct_adapt.sls.linear import velocity_lag
from rigs.robots import Bench

DT = 0.01
LIMITS = {
    "position_min": [-1.0, -0.5],
    "position_max": [1.0, 2.0],
    "speed_limit": [2.0, 3.0],
    "acceleration_limit": [6.0, 20.0],
}


def sampled(motion, times):
    return np.array([motion.at(t) for t in times])


def started(t=0.0, **settings):
    motion = Bench("arm", learns=False, **settings).loop.motion
    motion.start(t, np.array([0.0, 1.0, 0.0, 0.0]))
    return motion


def trajectory(t=0.0, **settings):
    return started(t, trajectory_topic="trajectory", **settings)


def assert_within_limits(references):
    positions = references[:, :2]
    assert (positions >= np.subtract(LIMITS["position_min"], 1e-6)).all()
    assert (positions <= np.add(LIMITS["position_max"], 1e-6)).all()
    for speeds in (np.diff(positions, axis=0) / DT, references[:, 2:]):
        assert (np.abs(speeds) <= np.multiply(LIMITS["speed_limit"], 1.01)).all()
        accelerations = np.abs(np.diff(speeds, axis=0)) / DT
        assert (accelerations <= np.multiply(LIMITS["acceleration_limit"], 1.05)).all()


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


def test_a_step_is_eased_along_a_line_without_overshoot():
    motion = started(reference=[0.5, -1.0, 0, 0])
    path = np.array([motion.advance(k * DT) for k in range(400)])
    assert path[-1] == pytest.approx([0.5, -1.0, 0, 0])
    assert path[:, 1] - 1 == pytest.approx(-4 * path[:, 0])
    assert (np.diff(path[:, 0]) >= -1e-12).all()
    assert path[1:, 2:] == pytest.approx(np.diff(path[:, :2], axis=0) / DT)


@pytest.mark.parametrize("every", [1, 4])
def test_a_smooth_stream_passes_as_it_is_and_is_extrapolated(every):
    signals = list("abcd")
    motion = started(references=signals)

    def wanted(t):
        return [1 - np.cos(2 * t), 1, 2 * np.sin(2 * t), 0]

    for k in range(12 * 10 + 1):
        if k % every == 0:
            motion.hear(signals, wanted(k * DT))
        reference = motion.advance(k * DT)
    late = 1.2 - (every - 1) * DT
    assert reference == pytest.approx(wanted(late), abs=0.005)
    assert motion.at(1.23) == pytest.approx(wanted(late + 0.03), abs=0.02)


def test_a_step_within_a_stream_is_eased():
    signals, references = list("abcd"), []
    motion = started(references=signals)
    for k in range(300):
        if k % 10 == 0:
            motion.hear(signals, [1e-4 * k + (k > 50), 1, 0, 0])
        references.append(motion.advance(k * DT)[0])
    assert references[-1] == pytest.approx(1.03, abs=0.01)
    assert np.diff(references).max() / DT < 1.0 + 0.011  # the ease, and the stream's own speed


@pytest.mark.parametrize("seed", range(6))
def test_no_stream_takes_the_reference_past_a_limit(seed):
    random, signals = np.random.default_rng(seed), list("abcd")
    motion, goal, references = started(references=signals, **LIMITS), np.zeros(4), []
    for k in range(1500):
        if k % 100 == 0:
            drift, chance = random.normal(0, 0.05, 4), random.choice([0.02, 0.3, 1])
        goal = np.clip(goal + drift + random.normal(0, 3, 4) * (random.random() < 0.01), -4, 4)
        if random.random() < chance:
            motion.hear(signals, goal.tolist())
        motion.note_time(k * DT)
        references.append(motion.advance(k * DT))
    assert np.ptp(references, axis=0)[:2].min() > 0.9
    assert_within_limits(np.array(references))


@pytest.mark.parametrize("seed", range(6))
def test_no_trajectory_takes_the_reference_past_a_limit(seed):
    random, motion = np.random.default_rng(seed), trajectory(**LIMITS)
    references, taken, drift = [], 0, random.normal(0, 0.05, 2)
    for k in range(3000):
        references.append(motion.advance(k * DT))
        if random.random() < 0.003:
            motion.stop()
        elif random.random() < 0.005 or (not motion.is_planned and random.random() < 0.5):
            motion.target(references[-1][:2] + random.normal(drift, random.choice([0.01, 2])))
        elif random.random() < 0.04:
            count = random.integers(1, 4)
            times = np.cumsum(random.uniform(0.1, 2, count)) * random.choice([1, 5])
            rates = random.normal(0, 0.5, (random.integers(3), count, 2))
            stamp = k * DT + random.uniform(-0.3, 0.5)
            with suppress(InputError):
                motion.follow(stamp, times, random.uniform(-1.1, 1.5, (count, 2)), *rates)
                taken += 1
    assert taken > 5
    assert_within_limits(np.array(references))


def test_sines_and_the_ease_of_their_centre_share_the_limits():
    motion = started(sine_amplitude=[0.4, 0.5], reference=[0.5, 0.2, 0, 0], **LIMITS)
    references = [motion.advance(k * DT) for k in range(600)]
    motion.set_goal(np.array([-0.5, 1.4, 0, 0]))
    references += [motion.advance(k * DT) for k in range(600, 1500)]
    assert np.mean(references[-400:], axis=0)[:2] == pytest.approx([-0.5, 1.4], abs=0.15)
    assert_within_limits(np.array(references))


@pytest.mark.parametrize("derivatives", [2, 3], ids=["cubic", "quintic"])
@pytest.mark.parametrize("seed", range(4))
def test_the_extremes_of_pieces_are_those_of_scipys_spline(seed, derivatives):
    random = np.random.default_rng(seed)
    knots = Knots(np.cumsum(random.uniform(0.2, 1, 4)), *random.normal(size=(3, 4, 3)))
    spline = BPoly.from_derivatives(knots.times, np.stack(knots[1 : 1 + derivatives], axis=1))
    knots = knots if derivatives == 3 else knots.cubic()
    times = np.linspace(*knots.times[[0, -1]], 20_000)
    tops = [np.abs(spline(times, order)).max(axis=0) for order in (1, 2)]
    expected = [spline(times).min(axis=0), spline(times).max(axis=0), *tops]
    assert np.array(knots.spline().extremes()) == pytest.approx(np.array(expected), rel=1e-3)


def test_a_trajectory_with_velocities_is_scipys_spline():
    motion, times = trajectory(10.0), np.linspace(10, 13, 50)
    positions, velocities = [[1, 0], [0.5, 1], [0, 2]], [[0.5, 0], [-1, 1], [0, 0]]
    motion.follow(None, [1, 2.2, 3], positions, velocities)
    spline = CubicHermiteSpline([10, 11, 12.2, 13], [[0, 1], *positions], [[0, 0], *velocities])
    assert sampled(motion, times)[:, :2] == pytest.approx(spline(times))
    assert sampled(motion, times)[:, 2:] == pytest.approx(spline(times, 1), abs=0.02)  # their lag
    assert motion.at(99.0).tolist() == [0, 2, 0, 0]


def test_a_trajectory_with_accelerations_is_scipys_quintic_spline():
    motion, times = trajectory(10.0), np.linspace(10, 13, 50)
    points = np.array([[[1, 0], [0.5, 0], [-1, 2]], [[0, 2], [0, 0], [0.5, 0]]])
    motion.follow(None, [1.5, 3], *points.swapaxes(0, 1))
    spline = BPoly.from_derivatives([10, 11.5, 13], [[[0, 1], [0, 0], [0, 0]], *points])
    assert sampled(motion, times)[:, :2] == pytest.approx(spline(times))


def trapezoid(speed, acceleration, distance=0.9, start=(0.0, 1.0)):
    """Return the first joint's fastest move, with waypoints 0.1 s apart, as MoveIt times it."""
    ramp, end = speed / acceleration, speed / acceleration + distance / speed
    times = np.append(np.arange(0, end, 0.1), end)
    corners = np.maximum(times[:, None] - [0, ramp, end - ramp], 0)
    values = [corners**2 / 2, corners, 1.0 * (times[:, None] >= [0, ramp, end - ramp])]
    moves = [np.outer(acceleration * each @ [1, -1, -1], [1, 0]) for each in values]
    return times, moves[0] + start, *moves[1:]


def test_a_planners_path_is_kept_from_its_first_waypoint_though_it_starts_a_little_off():
    motion, waypoints = trajectory(), trapezoid(1.0, 3.0, start=(0.002, 0.998))
    motion.follow(None, *waypoints)
    assert motion.at(0.0)[:2].tolist() == [0, 1]
    assert sampled(motion, waypoints[0])[:, :2] == pytest.approx(waypoints[1], abs=0.0021)
    assert motion.at(9.0)[:2] == pytest.approx([0.902, 0.998])


@pytest.mark.parametrize("distance", [0.7, 0.8, 0.9, 1.0])
def test_a_plan_that_rides_on_the_limits_is_slowed_and_one_past_them_is_refused(distance):
    motion = trajectory(**LIMITS)
    with pytest.raises(InputError, match="would reach a"):
        motion.follow(None, *trapezoid(2.0, 6.5, distance))
    motion.follow(None, *trapezoid(2.0, 6.0, distance))
    assert motion.plan.slowdown > 1
    references = sampled(motion, np.arange(0, 2, DT))
    assert references[-1, 0] == pytest.approx(distance)
    assert_within_limits(references)


def test_a_trajectory_that_was_slow_to_read_starts_late_but_not_after_an_outage():
    for gap, moves in ((0.4, True), (2.0, False)):
        motion = trajectory()
        motion.follow(None, [1.0], [[1.0, 1.0]])
        motion.resume(gap, motion.at(0.0), may_restart=False)
        assert motion.at(gap + 0.5)[0] == pytest.approx(0.5 * moves)


@pytest.mark.parametrize("source", ["targets", "single waypoints", "MoveIt Servo"])
def test_a_stream_is_followed_closely_with_its_own_velocity_and_then_held(source):
    motion = trajectory()

    def wanted(t):
        return np.stack([1 - np.cos(2 * t), 1 + 0 * t], axis=-1)

    for k in range(101):
        t, window = k * DT, np.arange(-0.1, 0.09, 0.02)
        if k % 2 == 0 and source == "targets":
            motion.target(wanted(t))
        elif k % 2 == 0 and source == "single waypoints":
            motion.hear(None, [0.02], [wanted(t)])
        elif k % 2 == 0:
            motion.hear(t - 0.1, window + 0.1, wanted(np.maximum(t + window - 0.08, 0)))
        reference = motion.advance(t)
    assert not motion.is_planned
    assert reference == pytest.approx([*wanted(0.99), 2 * np.sin(2), 0], abs=0.06, rel=0)
    assert reference[0] == pytest.approx(wanted(0.99)[0], abs=0.003)
    for k in range(101, 300):
        reference = motion.advance(k * DT)
    assert reference == pytest.approx([*wanted(1.0), 0, 0], abs=1e-6)


def test_a_far_target_is_eased_and_an_outage_ends_the_move():
    motion = trajectory()
    motion.target([2.0, 1.0])
    path = np.array([motion.advance(k * DT) for k in range(1, 100)])
    assert 0.2 < path[:, 2].max() <= 1.0
    motion.resume(5.0, np.array([0.3, 1, 0, 0]), may_restart=True)
    assert motion.advance(9.0).tolist() == [0.3, 1, 0, 0]


def test_a_trajectory_stamped_in_the_future_starts_at_its_stamp():
    motion = trajectory()
    motion.follow(None, [2.0], [[1.0, 1.0]])
    before = sampled(motion, np.linspace(0, 5, 50))
    motion.advance(1.0)
    motion.follow(5.0, [1.0], [[0.0, 0.0]])
    assert sampled(motion, np.linspace(0, 5, 50))[10:-1] == pytest.approx(before[10:-1], abs=1e-3)
    assert sampled(motion, [5.5, 6.0])[:, :2].ravel() == pytest.approx([0.5, 0.5, 0, 0])


def test_a_joint_that_wraps_takes_the_short_way_to_its_first_waypoint():
    motion = trajectory(angles=[1])
    motion.follow(None, [2.0, 4.0], [[0, -4.0], [0, -3.0]])
    assert sampled(motion, [2, 4])[:, 1] == pytest.approx(2 * np.pi + np.array([-4, -3]))


@pytest.mark.parametrize("seed", range(5))
def test_without_velocities_it_never_overshoots(seed):
    random, motion = np.random.default_rng(seed), trajectory()
    times, positions = np.cumsum(random.uniform(0.6, 3, 12)), random.uniform(0, 1, (12, 2))
    motion.follow(0.0, times, positions)
    for i in range(11):
        piece = sampled(motion, np.linspace(*times[i : i + 2], 20))[:, :2]
        assert np.ptp(piece, axis=0) == pytest.approx(np.ptp(positions[i : i + 2], axis=0))


def test_new_waypoints_and_a_stop_join_the_motion_smoothly():
    motion = trajectory(acceleration_limit=4)
    motion.follow(None, [2.0], [[2.0, 0.0]])
    before = motion.advance(1.0)
    motion.follow(None, [0.0, 0.001, 4.0], [[2, 2], [2, 2], [0, 0]])  # two are passed over
    assert motion.at(1.0) == pytest.approx(before, abs=0.01)
    before = motion.advance(3.0)
    motion.stop()
    assert motion.at(3.0) == pytest.approx(before, abs=0.01)
    braking = before[2:] * np.abs(before[2:]) / (2 * 4)
    assert motion.at(4.0) == pytest.approx([*(before[:2] + braking), 0, 0], abs=1e-3)


@pytest.mark.parametrize(
    ("times", "positions", "cause"),
    [
        ([2, 2], [[0, 0], [1, 1]], "must increase"),
        ([2], [[np.nan, 0]], "NaN"),
        ([2], [[0, 0, 0]], "shape"),
        ([0.5], [[0, 1]], "ended 0.5 s ago"),
        ([1.0], [[0, 3]], "joint 2 would reach a speed of 23.4, over 14.8"),
        ([2], [[1e308, -1e308]], "would reach"),
        (np.arange(MAX_WAYPOINTS + 1), np.zeros((MAX_WAYPOINTS + 1, 2)), "20,000 waypoints"),
    ],
)
def test_bad_waypoints_are_refused_and_change_nothing(times, positions, cause):
    motion = trajectory(1.0)
    with pytest.raises(InputError, match=cause):
        motion.follow(0.0, times, positions)
    assert motion.at(5.0).tolist() == [0, 1, 0, 0]
