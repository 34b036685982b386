"""Every mishap, on every kind of robot that it can happen to. A new kind goes in `KINDS`."""

from itertools import product

import numpy as np
import pytest

from rigs import mishaps
from rigs.mishaps import ADAPTIVE, BASES, EFFORTS, JOINTS, LEARNING, POSITIONS, WITH_FALLBACK
from rigs.robots import KINDS, Bench

WRAPPING = ["pendulum", "pendulum without a model", "velocity servo", "learning velocity servo"]


def on(names):
    return pytest.mark.parametrize("name", list(names))


@on(KINDS)
@pytest.mark.parametrize("states", [slice(None), slice(1)], ids=["all states", "one state"])
def test_a_sensor_that_repeats_itself_stops_the_loop(name, states):
    found = mishaps.stuck_sensor(name, states=states)
    assert "sensor stuck" in found.cause
    assert found.seconds <= max(0.1, 8 * Bench(name).dt)
    assert found.top_speed < 0.3 or name in (*BASES, "linear")


@on(name for name in JOINTS if len(KINDS[name].far) > 1)
def test_a_coarse_encoder_that_sticks_in_motion_stops_the_loop(name):
    bench = Bench(name, **KINDS[name].sines)
    bench.use_encoder()
    while bench.run(2 * bench.dt).speed[-1] < 0.5:
        pass
    bench.repeat_last_state()
    run = bench.run(2)
    assert "sensor stuck" in bench.loop.stopped
    assert mishaps.travel(run) < 0.5


@on(KINDS)
def test_a_robot_at_rest_on_a_coarse_encoder_carries_on(name):
    bench = Bench(name, reference=KINDS[name].far if name in JOINTS else 0)
    bench.use_encoder(counts=1024)
    run = bench.run(20)
    assert bench.loop.stopped is None
    assert np.abs(run.error[-100:]).max() < (0.4 if name == "linear" else 0.06)


@pytest.mark.parametrize(
    ("name", "fault"),
    [
        *product(ADAPTIVE, ["stuck", "flipped", "late"]),
        *product([name for name in LEARNING if name in JOINTS], ["stuck", "flipped"]),
    ],
)
def test_what_was_learned_before_a_fault_is_kept(name, fault):
    bench = Bench(name, **KINDS[name].sines)
    known = [(bench.run(bench.dt), mishaps.learned(bench))[1] for _ in range(800)]
    if fault == "stuck":
        bench.repeat_last_state()
    elif fault == "flipped":
        bench.sensor = np.negative
    else:
        bench.delay = 20
    bench.run(3)
    assert bench.loop.stopped
    assert mishaps.learned(bench).any()
    assert any(np.array_equal(mishaps.learned(bench), earlier) for earlier in known)


@on(name for name in KINDS if name not in (*POSITIONS, "learning velocity servo", "cart-pole"))
def test_a_velocity_reference_expires(name):
    found = mishaps.silent_velocity_reference(name)
    assert found.speed_before == pytest.approx(0.5, abs=0.05)
    assert (found.final_reference, found.cause) == (pytest.approx(0, abs=1e-9), None)
    assert found.speed_after < 0.02
    assert found.distance < 0.4


@on(JOINTS)
def test_a_trajectory_that_is_pre_empted_brakes(name):
    found = mishaps.pre_empted_trajectory(name)
    assert 0.5 < found.furthest < 0.75
    assert (found.end, found.cause) == (pytest.approx(0, abs=0.02), None)


@on(JOINTS)
@pytest.mark.parametrize(
    ("waypoint", "settings", "cause"),
    [
        ((5, 1.2), {"position_max": 1}, "would reach 1.2, outside its limits"),
        ((5, 4.0), {}, "would reach 4, outside its limits"),
        ((1, 1.0), {"speed_limit": 1}, "a speed of 1.5"),
        ((1, 1.0), {"acceleration_limit": 5}, "an acceleration of"),
        ((1, 1.0, 1.7e9), {}, "stamp it on the states' clock"),
        ((1, 1.0, -1.7e9), {}, "ended 1.7e+09 s ago"),
    ],
)
def test_a_trajectory_past_a_limit_or_on_another_clock_is_refused(name, waypoint, settings, cause):
    found = mishaps.refusal(name, *waypoint, **settings)
    assert cause in found.cause
    assert found.distance < 0.01


@on(KINDS)
@pytest.mark.parametrize(
    "mishap", [mishaps.far_activation, mishaps.step_in_reference, mishaps.return_after_outage]
)
def test_it_eases_in_from_the_measured_state(name, mishap):
    found = mishap(name)
    assert (found.cause, found.miss < 0.1) == (None, True)
    assert found.effort < (0.4 if name in EFFORTS else 0.9)
    assert found.top_speed < (2.5 if name in BASES else 1.7)


@on(JOINTS)
def test_setting_the_reference_to_its_value_leaves_the_sines_alone(name):
    benches = [Bench(name, **KINDS[name].sines) for _ in range(2)]
    for bench in benches:
        bench.run(2)
    benches[0].loop.set_reference((0.0,))
    touched, untouched = (bench.run(1).command for bench in benches)
    assert touched == pytest.approx(untouched, abs=1e-9)


def test_a_pole_that_swings_up_is_stopped_without_an_error_limit():
    assert "loop unstable" in mishaps.long_delay("cart-pole", 3, False, error_limit=1e3).cause


def test_a_pole_that_fell_in_an_outage_is_left_alone():
    assert "pole is 0.5" in mishaps.outage_in_motion("cart-pole").cause


@on(name for name in KINDS if name != "cart-pole")
def test_an_interrupted_motion_does_not_restart_by_itself(name):
    found = mishaps.outage_in_motion(name)
    assert (found.cause, "outage interrupted" in found.problem) == (None, True)
    assert found.reference_moved < 1e-9
    if name in WITH_FALLBACK:
        assert found.distance < 0.55
        assert found.final_speed < 0.05
    assert name not in BASES or abs(found.final_reference) < 1e-9
    resumed = mishaps.outage_in_motion(name, auto_resume=True)
    assert resumed.reference_moved > 0.2 or resumed.final_reference == pytest.approx(0.5)


@on(JOINTS)
def test_an_outage_leaves_the_joints_where_they_are(name):
    found = mishaps.outage_at_rest(name)
    assert found.distance < (0.1 if name == "pendulum without a model" else 0.02)


@on(KINDS)
def test_a_given_safe_command_wins(name):
    assert set(mishaps.outage_at_rest(name, safe_command=0.125).command) == {0.125}


@on(EFFORTS)
def test_after_a_stop_the_arm_is_carried_and_damped(name):
    bench = mishaps.holding(name, error_limit=[0.1] * len(KINDS[name].far))
    bench.body.push = 0.3 * bench.loop.robot.highest[0]
    bench.run(0.05)
    bench.body.push = 0.0
    run = bench.run(4)
    assert "error_limit" in bench.loop.stopped
    assert mishaps.travel(run) < (0.4 if name == "arm with a URDF" else 0.3)  # its loop is softer
    assert run.speed[-50:].max() < 0.05


@on(KINDS)
def test_flipped_sensors_are_stopped_at_once(name):
    found = mishaps.miswired(name, np.negative)
    assert "error_limit" in found.cause or "sensor is wrong" in found.cause
    assert found.distance < {"base": 0.7, "learning base": 0.7, "linear": 2.5}.get(name, 0.3)


@pytest.mark.parametrize(("name", "order"), [("arm", [1, 0, 3, 2]), ("pendulum", [1, 0])])
def test_swapped_sensors_are_stopped_within_half_a_radian(name, order):
    found = mishaps.miswired(name, lambda state: state[order])
    assert "error_limit" in found.cause
    assert found.error < 0.5


@on(EFFORTS)
@pytest.mark.parametrize("samples", [9, 12])
@pytest.mark.parametrize("is_moving", [False, True])
@pytest.mark.parametrize("limit", [(), 1e3], ids=["default error_limit", "none"])
def test_too_much_delay_is_stopped_within_two_swings(name, samples, is_moving, limit):
    found = mishaps.long_delay(name, samples, is_moving, error_limit=limit)
    assert found.cause
    assert found.swings <= 2
    assert found.final_speed < 0.05


@on(KINDS)
def test_a_slow_oscillation_is_stopped_too(name):
    found = mishaps.long_delay(name, 40, is_moving=True)
    assert found.cause or (name in LEARNING and found.final_speed < 1e-6)
    assert found.swings <= 2


@on([*ADAPTIVE, "learning position servo"])
@pytest.mark.parametrize("depth", [0.05, 0.15])
@pytest.mark.parametrize("seconds", [0.0, 4.0])
@pytest.mark.parametrize("is_removed", [True, False], ids=["removed", "backed away from"])
def test_an_obstacle_is_not_learned(name, depth, seconds, is_removed):
    found = mishaps.obstacle(name, depth, is_removed, seconds)
    assert found.cause is None
    assert found.torque <= 1.5
    assert found.top_speed < max(1.0, 1.1 * found.plain_speed * (name in POSITIONS))
    assert found.overshoot < 0.025


@on([*ADAPTIVE, *LEARNING])
@pytest.mark.parametrize("start", [mishaps.holding, mishaps.moving])
@pytest.mark.parametrize("factor", [0.6, 1.5])
def test_a_load_is_no_obstacle(name, start, factor):
    bench = start(name)
    bench.body.scale *= factor
    bench.run(3)
    assert (bench.run(1).rmse < 0.015, bench.loop.stopped) == (True, None)


@on(name for name in LEARNING if name in JOINTS)
def test_a_blocked_joint_stops_the_loop_and_spoils_nothing(name):
    found = mishaps.blocked_joint(name)
    assert "error_limit" in found.cause or "blocked" in found.cause
    assert abs(found.push) < 0.1
    assert found.after < 1.2


@pytest.mark.parametrize("grip", [None, (0, 0), (0, 1), (1, 0)], ids=str)
def test_a_base_that_is_held_or_has_a_wheel_in_the_air_learns_nothing_bad(grip):
    found = mishaps.hindered_base(grip, seed=4)
    assert found.correction[0] < 0.1
    assert (found.overspeed < (0.15, 0.3)).all()
    assert (found.after < 1.3).all()


@on(WRAPPING)
def test_a_reference_that_wraps_makes_no_jump(name):
    found = mishaps.wrapping_reference(name, angles=[0])
    assert (found.furthest, found.cause) == (pytest.approx(3.4, abs=0.03), None)
    assert found.largest_jump < 0.4


def test_nor_does_one_that_wraps_beyond_the_models_range():
    found = mishaps.wrapping_reference("arm", angles=[0], error_limit=5, learns=False)
    assert found.largest_jump < 2.5


@on(WRAPPING)
def test_a_wrap_that_was_not_declared_stops_the_loop(name):
    found = mishaps.wrapping_reference(name)
    assert "whole turn" in found.cause
    assert found.furthest < 3.3


@on(KINDS)
def test_a_healthy_robot_is_never_stopped(name):
    found = mishaps.healthy(name, seconds=60)
    assert (found.cause, found.problems) == (None, set())
