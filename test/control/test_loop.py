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
        if goal:
            loop.set_reference((goal(k), 0.0))
        command = loop.step(k * DT, sense(k, states[-1].copy()))
        commands.append(commands[-1] if command is None else command[0])
        if loop.stopped:
            break
        noise = random.normal(0, 0.02, 2) + push(k)
        states.append(problem.A @ states[-1] + problem.B[:, 0] * commands[-1 - delay] + noise)
    return np.array(states), np.array(commands[delay + 1 :])


@pytest.mark.parametrize("limit", [0.5, 5.0, 1e3])
@pytest.mark.parametrize("extra_delay", [1, 2, 5])
def test_delay_past_the_margin_ends_in_the_safe_command(posterior, limit, extra_delay):
    loop = make_loop(posterior, limit, error_limit=1e6)
    _, commands = drive(loop, 600, delay=posterior.delay_margin + extra_delay)
    assert "loop unstable" in loop.stopped
    assert commands[-1] == loop.step(1e3, np.zeros(2))[0] == SAFE
    loop.engage()
    assert loop.step(1e3 + DT, np.zeros(2)) == 0


def test_a_reference_that_keeps_moving_does_not_hide_growth(posterior):
    loop = make_loop(posterior, error_limit=1e6)

    def retune(k, x):
        loop.set_reference((0.5 * (k // 10 % 2), 0.0))
        return x

    drive(loop, 600, delay=posterior.delay_margin + 2, sense=retune)
    assert "loop unstable" in loop.stopped


def test_a_force_that_overwhelms_the_motor_is_growth(posterior):
    loop = make_loop(posterior, 0.1, error_limit=1e6)
    drive(loop, 300, push=lambda k: np.array([0, 0.15]))
    assert loop.stopped == "loop unstable: the error doubled three times"


@pytest.mark.parametrize(
    "situation",
    [
        {},
        {"start": (30, 0)},
        {"push": lambda k: np.array([0, 0.8]) * (k > 105)},
        {"push": lambda k: np.array([1.5, 0]) * (k % 170 == 50)},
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
    drive(limited, 8, start=(0, 0.5))
    drive(shifted, 1000, push=lambda k: 0.1)
    assert calm.objection is None
    assert "saturat" in limited.objection
    assert shifted.objection is not None


@pytest.mark.parametrize("wild", [math.nan, math.inf, 1e300, 1e3])
def test_a_wild_state_is_skipped_and_counted(posterior, wild):
    loop = make_loop(posterior)
    _, commands = drive(loop, 100, sense=lambda k, x: x + wild * (k == 50) if k == 50 else x)
    assert np.abs(commands).max() < 1
    assert (loop.intake.dropped.total(), loop.gaps) == (1, 1)


@pytest.mark.parametrize("lowest", [-math.pi, 0.0])
def test_an_angle_that_wraps_gives_the_same_commands(posterior, lowest):
    def wrapped(_, x):
        return np.array([(x[0] - lowest) % (2 * math.pi) + lowest, x[1]])

    start = (lowest + 2 * math.pi - 0.01, 0)
    _, plain = drive(make_loop(posterior, reference=start), 200, start=start)
    declared, undeclared = (make_loop(posterior, reference=start, angles=a) for a in ([0], []))
    states, commands = drive(declared, 200, start=start, sense=wrapped)
    drive(undeclared, 200, start=start, sense=wrapped)
    assert undeclared.stopped.startswith("state 0 jumped by a whole turn")
    assert states[:, 0].max() > lowest + 2 * math.pi
    np.testing.assert_allclose(commands, plain, atol=1e-9)


@pytest.mark.parametrize(("angles", "direction"), [([0], 1), ([], -1)])
def test_only_a_declared_angle_goes_the_short_way(posterior, angles, direction):
    loop = make_loop(posterior, reference=(-3.0, 0), angles=angles)
    assert direction * loop.step(0.0, np.array([3.0, 0])) > 0


def test_a_speed_that_reads_zero_or_a_turn_is_no_angle(posterior):
    loop = make_loop(posterior, robot_type="linear", error_limit=100)
    commands = [loop.step(k * DT, np.array([0, 6.283 * (k > 3)])) for k in range(7)]
    assert (commands[4], loop.error[1]) == (-5, 6.283)


def test_an_unstable_plant_is_eased_along_its_equilibria():
    a = np.eye(4) + 0.02 * np.array([[0, 0, 1, 0], [0, 0, 0, 1], [0, -2, 0, 0], [0, 23.5, 0, 0]])
    b, random = 0.02 * np.array([[0], [0], [1], [-2]]), np.random.default_rng(0)
    noise = {"kind": "gaussian", "std": 1e-3}
    cart_pole = Problem(a, b, 1, 0.1, horizon=20, dt=0.02, terminal="lqr", noise=noise)
    loop = make_loop(certify(cart_pole, random.normal(0, 1e-3, (50, cart_pole.width))), 20)
    x = np.array([2.0, 0.1, 0, 0])
    for k in range(1500):
        x = a @ x + b @ loop.step(k * 0.02, x)
        assert abs(loop.reference[1]) < 1e-9
    assert (np.abs(x).max() < 0.01, loop.saturated_samples) == (True, 0)


def test_the_stored_operating_point_is_held_unless_another_is_given(posterior):
    robot = {"reference": [2, 0], "command_offset": 1.5, "command_min": -3, "command_max": 3}
    problem = posterior.problem.replace(robot=robot)
    stored, x = certify(problem, posterior.disturbances), np.array([2.0, 0])
    assert ControlLoop(stored, ControlSettings()).step(0.0, x) == pytest.approx([1.5])
    moved = ControlLoop(stored, ControlSettings(reference=(1, 0)))
    assert moved.preview(0.0, x - [1, 0]) == pytest.approx([1.5])


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"safe_command": ()}, "without safe_command or a robot_type"),
        ({"command_min": ()}, "without command_min"),
    ],
)
def test_it_is_not_ready_without_limits_and_a_way_to_stop(posterior, settings, cause):
    with pytest.raises(InputError, match=cause):
        make_loop(posterior, **settings).check_ready()


@pytest.mark.parametrize("outage", [30, 100])
def test_it_comes_back_from_wherever_an_outage_left_the_plant(posterior, outage):
    problem = posterior.problem
    for seed in range(5):
        loop, random, x, u = make_loop(posterior), np.random.default_rng(seed), np.zeros(2), 0.0
        for k in range(outage + 400):
            command = None if 50 <= k < 50 + outage else loop.step(k * DT, x)
            u = u * (k < 55) if command is None else command[0]  # held until the plant's timeout
            x = problem.A @ x + problem.B[:, 0] * u + random.normal(0, 0.02, 2)
        assert loop.stopped is None
        assert np.abs(x).max() < 0.3


def test_a_late_state_is_dropped_and_a_clock_that_jumps_back_resets_the_history(posterior):
    loop, x = make_loop(posterior), np.zeros(2)
    drive(loop, 45)
    assert loop.step(0.0, x) is None
    assert loop.step(DT, x) == 0
    assert "the clock jumped back" in loop.objection


def test_jitter_and_lost_states_are_not_a_wrong_rate(posterior):
    loop, random = make_loop(posterior), np.random.default_rng(0)
    times = (np.arange(1000) + random.uniform(-0.2, 0.2, 1000))[random.random(1000) > 0.05] * DT
    assert all(loop.step(t, np.zeros(2)) == 0 for t in times)
    assert loop.intake.rate_error < 0.05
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


def test_the_error_limit_skips_one_state_and_stops_at_the_second(posterior):
    loop = make_loop(posterior, error_limit=[0.1, 9])
    commands = [loop.step(k * DT, np.array([x, 0])) for k, x in enumerate([0, 0.11, 0, 0.11, 0.12])]
    assert commands == [0, None, 0, None, SAFE]
    assert loop.stopped == "state 0 is 0.12 from its reference, beyond its error_limit of 0.1"


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"safe_command": 9}, "must lie between"),
        ({"command_min": 6}, "must be below"),
        ({"reference": [1, 2, 3]}, "reference must have 1 or 2 values"),
        ({"angles": [2]}, "from 0 to 1"),
        ({"speed_limit": 1}, "set robot_type"),
        ({"robot_type": "joints", "position_max": 1, "reference": [2, 0]}, "outside its limits"),
        ({"sine_amplitude": 1, "position_max": 0.5}, "past its limits"),
        ({"sine_amplitude": 1, "speed_limit": 0.5}, "lower sine_amplitude"),
        ({"trajectory_topic": "path"}, "needs a model, or else speed_limit"),
        ({"trajectory_topic": "path", "robot_type": "linear"}, "need joints"),
    ],
)
def test_settings_must_fit_the_posterior(posterior, settings, cause):
    with pytest.raises(InputError, match=cause):
        make_loop(posterior, **settings)
