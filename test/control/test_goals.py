"""How the goals of the trajectory action end, on a simulated arm and without ROS."""

import math

import numpy as np
import pytest

from ct_adapt import InputError
from ct_adapt.control.derived_velocities import DerivedVelocities
from ct_adapt.control.references.goals import Code, Goal, JointTolerance, Tolerances
from rigs.robots import Bench

JOINTS = ("shoulder", "elbow")
DEFAULTS = Tolerances(np.full((2, 2), math.inf), np.array([[0.1, 0.1], [math.inf] * 2]), 1.0)


@pytest.fixture
def arm():
    bench = Bench("arm", trajectory_topic="trajectory")
    bench.run(0.2)
    return bench


def begun(arm, positions=(0.4, -0.3), stamp=None, **tolerances):
    motion = arm.loop.motion
    plan = motion.planned(stamp, [1.0], [positions])
    goal = Goal(motion, plan, DEFAULTS.updated(JOINTS, **tolerances), arm.loop.robot, JOINTS)
    goal.begin()
    return goal


def outcome_of(goal, arm, seconds=3.0):
    """Return the outcome, and the seconds from the goal's stamp to it."""
    for _ in range(round(seconds / arm.dt)):
        t = arm.t
        arm.run(arm.dt)
        if outcome := goal.judge(t, arm.loop.state, arm.loop.reference):
            return outcome, t - goal.plan.stamp
    return None, seconds


def test_a_goal_succeeds_at_its_last_waypoint_and_not_before(arm):
    outcome, seconds = outcome_of(begun(arm), arm)
    assert outcome.code is Code.SUCCESSFUL
    assert seconds == pytest.approx(1.0, abs=0.011)
    assert arm.body.state[:2] == pytest.approx([0.4, -0.3], abs=0.1)


@pytest.mark.parametrize(("time", "expected"), [(0.0, 1.0), (0.3, 0.3), (-1.0, None)])
def test_a_goal_tolerance_is_given_until_the_goal_time(arm, time, expected):
    goal = begun(arm, goal=[JointTolerance("elbow", 1e-9)], time=time)
    outcome, seconds = outcome_of(goal, arm)
    if expected is None:
        assert outcome is None
    else:
        assert outcome.code is Code.GOAL_TOLERANCE_VIOLATED
        assert "the position of elbow" in outcome.text
        assert seconds == pytest.approx(1 + expected, abs=0.021)


@pytest.mark.parametrize("tolerance", [("shoulder", 0.05), ("shoulder", 0.0, 0.3)])
def test_a_blocked_arm_violates_the_path_and_then_stops_pushing(arm, tolerance):
    arm.run(1.0)
    arm.body.state[2:], arm.body.advance = 0.0, lambda *_: None
    outcome, seconds = outcome_of(begun(arm, path=[JointTolerance(*tolerance)]), arm)
    assert outcome.code is Code.PATH_TOLERANCE_VIOLATED
    assert seconds < 0.4
    assert abs(arm.run(1.5).error[-1]) < 0.01


@pytest.mark.parametrize(
    ("size", "lag", "end"), [(0.001, 1, 1.0), (0.02, 0.06, 1.23), (0.08, 1, 1.4)]
)
def test_success_waits_a_little_for_joints_that_are_catching_up(arm, size, lag, end):
    """An error of 0.02·exp(−s/0.06) changes by 0.002 over the 0.1 s up to s = 0.23."""
    goal, reference = begun(arm), np.zeros(4)
    for since in np.arange(200) / 100:
        state = np.array([size * math.exp((1 - since) / lag), 0, 0, 0])
        if goal.judge(goal.plan.stamp + since, state, reference):
            break
    assert since == pytest.approx(end, abs=0.021)


def test_no_path_tolerance_counts_before_the_stamp(arm):
    goal = begun(arm, stamp=arm.t + 0.5, path=[JointTolerance("elbow", 1e-9)])
    assert outcome_of(goal, arm)[1] == pytest.approx(0.0, abs=0.011)


@pytest.mark.parametrize("other", ["waypoints", "target", "stop", "outage"])
def test_anything_else_that_moves_the_reference_aborts_the_goal(arm, other):
    goal, motion = begun(arm), arm.loop.motion
    assert outcome_of(goal, arm, 0.3)[0] is None
    if other == "waypoints":
        motion.follow(None, [2.0], [[0.2, 0.2]])
    elif other == "target":
        motion.target([0.2, 0.2])
    elif other == "stop":
        motion.stop()
    else:
        arm.t += 0.5
    outcome, _ = outcome_of(goal, arm, 0.1)
    assert outcome.code is Code.INVALID_GOAL
    assert ("outage" if other == "outage" else "pre-empted") in outcome.text
    goal.end()
    if other in ("waypoints", "target"):
        assert arm.run(2.5).reference[-1, :2] == pytest.approx([0.2, 0.2], abs=1e-3)


def test_a_cancelled_goal_brakes_and_a_refused_one_changes_nothing(arm):
    goal = begun(arm, (0.8, 0.0))
    arm.run(0.2)
    with pytest.raises(InputError, match="outside its limits"):
        begun(arm, (50.0, 0.0))
    assert outcome_of(goal, arm, 0.1)[0] is None
    goal.end()
    path = arm.run(1.5).reference[:, 0]
    assert np.diff(path).min() == 0
    assert 0.15 < path[-1] < 0.6


def test_a_goals_tolerances_replace_keep_or_erase_the_defaults():
    given = [JointTolerance("elbow", -1.0, 0.2), JointTolerance("shoulder", 0.0)]
    tolerances = DEFAULTS.updated(JOINTS, goal=given)
    assert tolerances.goal.tolist() == [[0.1, math.inf], [math.inf, 0.2]]
    assert DEFAULTS.goal[0].tolist() == [0.1, 0.1]
    for bad in (("elbw", 0.1), ("elbow", -0.5), ("elbow", math.nan)):
        with pytest.raises(InputError, match="tolerance"):
            DEFAULTS.updated(JOINTS, path=[JointTolerance(*bad)])


def test_an_arm_without_velocities_tracks_through_lost_states_and_outliers():
    def rmse(derives):
        bench = Bench("arm", sine_amplitude=1.2)
        bench.noise, derived = np.array([1e-5, 1e-5, 1e-3, 1e-3]), DerivedVelocities(bench.loop)

        def sensor(state):
            k = round(bench.t / bench.dt)
            state[0] += 3.0 * (k % 100 == 50)
            if k % 17 == 16:
                return None
            return derived.state(bench.t, state[:2]) if derives else state

        bench.sensor = sensor
        bench.run(6.0)
        run = bench.run(4.0)
        assert not run.stopped.any()
        return run.rmse

    assert rmse(True) < 1.5 * rmse(False)
