"""What `identify` refuses, its sampled models, and that none of it depends on units."""

import numpy as np
import pytest
from scipy.signal import lfilter

from ct_adapt import InputError, Problem
from ct_adapt.sls.identification import identify
from ct_adapt.sls.linalg import spectral_radius
from ct_adapt.sls.linear import regulator
from ct_adapt.sls.recorded import Segment
from ct_adapt.sls.sampled_models import largest_over_models
from rigs.output_plants import PLANTS

A, B = np.array([[0.999, 0.00997], [-0.199, 0.994]]), np.array([[0.00025], [0.0499]])
MOTORS = "m1_pwm,m2_pwm,m3_pwm,m4_pwm"


def under_pid(rng, samples, dither, sines=0.0, weight=0.0):
    """Rows (position, speed, torque) of a joint at 100 Hz that has no delay."""
    x, integral, rows = np.zeros(2), 0.0, []
    goals = sines * np.sin(np.outer(np.arange(samples), [0.03, 0.07])).sum(axis=1)
    for goal, push, added in zip(goals, *rng.normal(size=(2, samples)), strict=True):
        integral += 0.01 * (goal - x[0])
        u = 20 * (goal - x[0]) - 2 * x[1] + 30 * integral + dither * added + weight
        rows.append([*x, u])
        x = A @ x + B[:, 0] * (u - weight + 0.3 * push) + rng.normal(0, 1e-5, 2)
    return np.array(rows)


def fit(rows, delay=None, **entries):
    return identify([Segment(rows[:, :2], rows[:, 2:])], delay, horizon=10, dt=0.01, **entries)


@pytest.mark.parametrize("entries", [{}, {"delay": 0}, {"outputs": ["q", "v"]}])
@pytest.mark.parametrize("sines", [0.0, 0.1])
def test_a_pid_loop_without_dither_is_refused(rng, sines, entries):
    rows = under_pid(rng, 2000, 0.0, sines)
    with pytest.raises(InputError, match=r"no dither.*random signal"):
        fit(np.vectorize(lambda value: float(f"{value:.5g}"))(rows), **entries)


def test_with_dither_it_has_no_delay(rng):
    assert fit(under_pid(rng, 3000, 0.1, 0.1)).problem.delay == 0


def test_sines_in_open_loop_need_a_given_delay(rng):
    u = np.sin(np.outer(np.arange(3000), [0.02, 0.05, 0.11])).sum(axis=1)
    x, rows = np.zeros(2), []
    for command in u:
        rows.append([*x, command])
        x = A @ x + B[:, 0] * command + rng.normal(0, 1e-4, 2)
    with pytest.raises(InputError, match="--delay"):
        fit(np.array(rows))
    np.testing.assert_allclose(fit(np.array(rows), delay=0).problem.B, B, atol=1e-4)


def test_one_dither_for_two_commands_is_refused(rng):
    rows = under_pid(rng, 1000, 0.3)
    with pytest.raises(InputError, match="no dither: u1"):
        fit(np.column_stack([rows, 2 * rows[:, 2] + rows[:, 0]]))


@pytest.mark.parametrize("entries", [{}, {"outputs": ["q", "v"]}])
def test_a_model_that_fails_on_the_second_half_is_refused(rng, entries):
    rows = under_pid(rng, 3000, 0.3)
    rows[1500:, 2] *= -3
    with pytest.raises(InputError, match=r'times the error of "no change".*ecord near'):
        fit(rows, **entries)


@pytest.mark.parametrize("name", PLANTS)
def test_a_simulation_without_noise_gives_its_plant(rng, name):
    plant, u = PLANTS[name], rng.normal(size=(1000, 1))
    gain, x = regulator(Problem(plant.A, plant.B, 1, 1, horizon=1, dt=1)), [np.zeros(len(plant.A))]
    for command in u:
        command -= gain @ x[-1]
        x.append(plant.A @ x[-1] + plant.B @ command)
    x, poles = np.array(x[:-1]), np.poly(plant.A)
    for signals, entries in ((x, {}), (x @ plant.C.T, {"outputs": ["a", "b"][: len(plant.C)]})):
        problem = identify([Segment(signals, u)], horizon=5, dt=plant.dt, **entries).problem
        np.testing.assert_allclose(np.poly(problem.A)[: len(poles)], poles, atol=1e-5)


def test_a_velocity_that_was_computed_is_no_output(rng):
    rows = under_pid(rng, 2000, 0.3)
    rows[1:, 1] = np.diff(rows[:, 0]) / 0.01
    with pytest.raises(InputError, match="follows from the other outputs"):
        fit(rows, outputs=["q", "v"])


@pytest.mark.parametrize("entries", [{}, {"outputs": ["q", "v"]}])
def test_a_change_of_units_only_scales_the_results(rng, entries):
    rows, factors = under_pid(rng, 3000, 0.3, weight=2.0), np.array([180 / np.pi, 30 / np.pi, 1e3])
    (one, held, shares), (other, other_held, other_shares) = (
        fit(each, **entries) for each in (rows, rows * factors)
    )
    assert held == pytest.approx([2.0], abs=0.05)
    assert (other_held / 1e3, other_shares) == (pytest.approx(held), pytest.approx(shares))
    assert (one.delay, one.order) == (other.delay, other.order)
    state = np.r_[factors[:2], np.tile(factors, one.order - 1)]
    for (a, b), (other_a, other_b) in zip(one.model_samples, other.model_samples, strict=True):
        np.testing.assert_allclose(other_a * state / state[:, None], a, rtol=1e-4, atol=1e-5)
        np.testing.assert_allclose(other_b * 1e3 / state[:, None], b, rtol=1e-4, atol=1e-8)
    gain = regulator(one)
    np.testing.assert_allclose(regulator(other) * state / 1e3, gain, atol=1e-3 * abs(gain).max())
    np.testing.assert_allclose(other.holding_gain * factors[:2] / 1e3, one.holding_gain, 1e-4)


@pytest.mark.parametrize("entries", [{}, {"outputs": ["y"]}])
def test_sampled_models_scatter_as_repeated_fits_do(rng, entries):
    def fitted():
        u, w = rng.normal(size=(2, 1000, 1))
        y = lfilter([0, 1], [1, -0.8], 0.5 * u + 0.3 * w, axis=0)
        return identify([Segment(y, u)], 0, horizon=5, dt=0.1, **entries).problem

    problems = [fitted() for _ in range(25)]
    repeated = np.std([problem.model_spread.centre[0, [0, -1]] for problem in problems], axis=0)
    drawn = [np.std([(a[0, 0], b[0, 0]) for a, b in p.model_samples], axis=0) for p in problems]
    assert np.median(drawn, axis=0) == pytest.approx(repeated, rel=0.35)


def test_halves_that_disagree_widen_the_samples(rng):
    rows = under_pid(rng, 4000, 0.6)
    alike = np.std([b[1] for _, b in fit(rows).problem.model_samples])
    rows[:1000, 2] *= 1.5
    assert np.std([b[1] for _, b in fit(rows).problem.model_samples]) > 2 * alike


def test_a_problem_file_gives_the_same_samples(rng, tmp_path):
    problem = fit(under_pid(rng, 2000, 0.3), outputs=["q", "v"]).problem
    problem.save(tmp_path / "p.yaml")
    loaded = Problem.load(tmp_path / "p.yaml")
    assert len(loaded.model_samples) == 99 and loaded.states == loaded.outputs == ("q", "v")
    np.testing.assert_array_equal(loaded.model_samples[-1][0], problem.model_samples[-1][0])
    np.testing.assert_array_equal(loaded.Q, problem.Q)
    with pytest.raises(InputError, match="model_spread does not fit"):
        problem.replace(A=problem.A[:2, :5], B=problem.B[:2])


def test_the_largest_promise_is_taken_and_an_unstable_sample_is_refused():
    spread = {"centre": [[0.5, 1.0]], "rows": [[1.0]], "columns": [np.diag([0.1, 0.0])]}
    problem = Problem(0.5, 1, 1, 1, horizon=5, dt=0.1, model_spread=spread)
    poles = np.array([a[0, 0] for a, _ in problem.model_samples])

    def peak_gain(gain):
        def promises(a, b):
            pole = spectral_radius(a - b * gain)
            return np.array([1 / (1 - pole) if pole < 1 else np.inf])

        return promises

    assert largest_over_models(problem, peak_gain(0.0)) == pytest.approx(1 / (1 - poles.max()))
    assert largest_over_models(problem.replace(model_spread=None), peak_gain(0.0)) == 2
    with pytest.raises(InputError, match=f"unstable on {(poles >= 0.6).sum()} of 99"):
        largest_over_models(problem, peak_gain(-0.4))


def test_the_crazyflie_hovers_at_what_it_flew_with(command, public_data):
    recording = public_data / "recordings/crazypad_normal.csv"
    command(f"identify {recording} --states vx,vy,vz --commands {MOTORS} --out p.yaml")
    flown = np.loadtxt(recording, delimiter=",", skiprows=1, usecols=range(2, 6)).mean(axis=0)
    assert Problem.load("p.yaml").robot.command_offset == pytest.approx(flown, rel=0.035)
