import math

import numpy as np
import pytest

from ct_adapt import InputError, Posterior, Problem, certify
from ct_adapt.control.loop import ControlLoop
from ct_adapt.control.settings import ControlSettings
from ct_adapt.scenarios.paths import config_folder

SAFE, DT = 0.0123, 0.1


@pytest.fixture(scope="module")
def posterior():
    return Posterior.load(config_folder() / "lti.npz")


def make_loop(posterior, limit=5.0, **settings):
    limits = {"command_min": -limit, "command_max": limit, "safe_command": SAFE}
    return ControlLoop(posterior, ControlSettings(**{**limits, **settings}))


def drive(
    loop, steps, delay=0, push=lambda k: 0.0, sense=lambda k, x: x, start=(0, 0), seed=0, goal=None
):
    """Close the loop on the paper's plant until it stops; return the states and the commands."""
    problem, random = loop.posterior.problem, np.random.default_rng(seed)
    states, commands = [np.array(start, float)], [0.0] * (delay + 1)
    for k in range(steps):
        reference = np.array([goal(k), 0.0]) if goal else None
        command = loop.step(k * DT, sense(k, states[-1].copy()), reference)
        commands.append(commands[-1] if command is None else command[0])
        if loop.stopped:
            break
        noise = random.normal(0, 0.02, 2) + push(k)
        states.append(problem.A @ states[-1] + problem.B[:, 0] * commands[-1 - delay] + noise)
    return np.array(states), np.array(commands[delay + 1 :])


@pytest.mark.parametrize("limit", [0.5, 5.0, 1e3])
@pytest.mark.parametrize("extra_delay", [1, 2, 5])
def test_delay_past_the_margin_ends_in_the_safe_command(posterior, limit, extra_delay):
    loop = make_loop(posterior, limit)
    _, commands = drive(loop, 600, delay=posterior.delay_margin + extra_delay)
    assert "grow" in loop.stopped
    assert commands[-1] == loop.step(1e3, np.zeros(2))[0] == SAFE
    loop.engage()
    assert loop.step(1e3 + DT, np.zeros(2)) == 0


def test_a_reference_that_keeps_moving_does_not_hide_growth(posterior):
    loop = make_loop(posterior)

    def retune(k, x):
        loop.set_reference((0.5 * (k // 10 % 2), 0.0))
        return x

    drive(loop, 600, delay=posterior.delay_margin + 2, sense=retune)
    assert "grow" in loop.stopped


def test_a_force_that_overwhelms_the_motor_is_growth(posterior):
    loop = make_loop(posterior, 0.1)
    drive(loop, 300, push=lambda k: np.array([0, 0.15]))
    assert loop.stopped == "the state keeps growing"


@pytest.mark.parametrize(
    "situation",
    [
        {},
        {"start": (30, 0)},
        {"push": lambda k: np.array([0, 0.8]) * (k > 105)},
        {"push": lambda k: np.array([3.0, 0]) * (k % 170 == 50)},
        {"push": lambda k: np.array([0, math.sin(k / 20)])},
        {"goal": lambda k: 10 * (k // 10 % 2)},
        {"goal": lambda k: min(3 ** (k // 20 - 2), 20)},
        {"goal": lambda k: 10 * min(k / 200, 1) ** 2 * math.sin(k / 7)},
    ],
    ids=[
        "noise",
        "far start",
        "steady force",
        "kicks",
        "slow swell",
        "steps",
        "longer steps",
        "sine",
    ],
)
def test_a_stable_loop_is_never_stopped(posterior, situation):
    loop = make_loop(posterior)
    drive(loop, 3000, **situation)
    assert loop.stopped is None


def test_noise_that_saturates_a_weak_motor_both_ways_is_not_growth(posterior):
    loop = make_loop(posterior, 0.1)
    drive(loop, 3000)
    assert loop.saturated_samples > 100
    assert loop.stopped is None


def test_saturation_and_a_shift_void_the_certificate(posterior):
    calm, limited, shifted = make_loop(posterior), make_loop(posterior, 0.1), make_loop(posterior)
    drive(calm, 500)
    drive(limited, 8, start=(1, 0))
    drive(shifted, 1000, push=lambda k: 0.1)
    assert calm.objection is None
    assert "saturat" in limited.objection
    assert shifted.objection is not None


@pytest.mark.parametrize("wild", [math.nan, math.inf, 1e300, 1e3])
def test_a_wild_state_is_skipped_and_counted(posterior, wild):
    loop = make_loop(posterior)
    _, commands = drive(loop, 100, sense=lambda k, x: x + wild * (k == 50) if k == 50 else x)
    assert np.abs(commands).max() < 1
    assert (loop.dropped.total(), loop.gaps) == (1, 1)


@pytest.mark.parametrize("lowest", [-math.pi, 0.0])
def test_an_angle_that_wraps_gives_the_same_commands(posterior, lowest):
    def wrapped(_, x):
        return np.array([(x[0] - lowest) % (2 * math.pi) + lowest, x[1]])

    start = (lowest + 2 * math.pi - 0.01, 0)
    _, plain = drive(make_loop(posterior, reference=start), 200, start=start)
    states, commands = drive(make_loop(posterior, reference=start), 200, start=start, sense=wrapped)
    assert states[:, 0].max() > lowest + 2 * math.pi
    np.testing.assert_allclose(commands, plain, atol=1e-9)


def test_a_reference_that_wraps_first_and_a_declared_angle_go_the_short_way(posterior):
    moving, declared, x = make_loop(posterior), make_loop(posterior, angles=[0]), np.array([3.1, 0])
    moving.step(-DT, x, np.array([3.08, 0]))
    moving.step(0.0, x, np.array([3.12, 0]))
    assert 0 < moving.step(DT, x, np.array([-3.12, 0])) < 1
    assert 0 < declared.step(0.0, x, np.array([-3.12, 0])) < 1


def test_a_set_point_sent_from_minus_pi_to_pi_is_gone_to(posterior):
    loop, x = make_loop(posterior), np.array([-3.1, 0])
    loop.step(0.0, x, x)
    assert loop.step(DT, x, -x) == 5


@pytest.mark.parametrize("limit", [5.0, 6.25])
def test_a_speed_that_the_command_changes_by_a_turn_is_no_angle(posterior, limit):
    for seed in range(20):
        states, _ = drive(make_loop(posterior, limit), 200, start=(-20, 0.02), seed=seed)
        assert np.abs(states[-1]).max() < 0.3


def test_a_speed_whose_one_count_looked_like_a_wrap_is_no_angle_for_long(posterior):
    loop, counts = make_loop(posterior), [0, 0, 1, 0, -1, -1, 0, 0, 1, 1]
    commands = [loop.step(k * DT, np.array([0, 6.2 * count])) for k, count in enumerate(counts)]
    assert commands[-1] == -5


@pytest.mark.parametrize("outage", [30, 100, 500])
def test_it_comes_back_from_wherever_an_outage_left_the_plant(posterior, outage):
    problem = posterior.problem
    for seed in range(15):
        loop, random, x, u = make_loop(posterior), np.random.default_rng(seed), np.zeros(2), 0.0
        for k in range(outage + 300):
            command = None if 50 <= k < 50 + outage else loop.step(k * DT, x)
            u = u * (k < 70) if command is None else command[0]  # held until the plant's timeout
            x = problem.A @ x + problem.B[:, 0] * u + random.normal(0, 0.02, 2)
        assert loop.stopped is None
        assert np.abs(x).max() < 0.3


def test_a_clock_that_jumps_back_resets_the_history(posterior):
    loop, x = make_loop(posterior), np.array([0.1, 0.2])
    drive(loop, 15)
    assert loop.step(0.0, x) == pytest.approx(posterior.controller().step(x))


def test_jitter_and_lost_states_are_not_a_wrong_rate(posterior):
    loop, random = make_loop(posterior), np.random.default_rng(0)
    times = (np.arange(1000) + random.uniform(-0.2, 0.2, 1000))[random.random(1000) > 0.05] * DT
    assert all(loop.step(t, np.zeros(2)) == 0 for t in times)
    assert loop.rate_error < 0.05
    assert loop.gaps == (np.diff(times) > 1.5 * DT).sum() > 20


def test_a_lost_state_does_not_make_it_forget_the_commands_on_their_way():
    random, a, b = np.random.default_rng(0), [[1, DT], [0, 1]], [[0.05], [1]]
    noise = {"kind": "gaussian", "std": 0.02}
    problem = Problem(
        a, b, np.eye(2), [[1]], horizon=10, dt=DT, delay=6, terminal="lqr", noise=noise
    )
    loop = make_loop(certify(problem, random.normal(0, 0.02, (100, problem.width))))
    states, _ = drive(loop, 600, delay=6, sense=lambda k, x: x + math.nan if k % 5 == 4 else x)
    assert loop.stopped is None
    assert np.abs(states).max() < 1


def test_faster_states_need_their_decimation(posterior):
    told, untold = make_loop(posterior, decimation=5), make_loop(posterior)
    answers = [[loop.step(k * DT / 5, np.zeros(2)) for k in range(50)] for loop in (told, untold)]
    assert [k for k, u in enumerate(answers[0]) if u is not None] == list(range(0, 50, 5))
    assert told.objection is None
    assert [u for u in answers[1] if u is not None][-1] == SAFE
    assert untold.objection == "states arrive every 0.02 s, not every 0.1 s"


def test_the_error_limit_stops_at_once(posterior):
    assert make_loop(posterior, error_limit=[1, 9]).step(0.0, np.array([1.1, 0])) == SAFE


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"safe_command": 9}, "must lie between"),
        ({"command_min": 6}, "must be below"),
        ({"reference": [1, 2, 3]}, "reference must have 1 or 2 values"),
        ({"angles": [2]}, "from 0 to 1"),
    ],
)
def test_settings_must_fit_the_posterior(posterior, settings, cause):
    with pytest.raises(InputError, match=cause):
        make_loop(posterior, **settings)
