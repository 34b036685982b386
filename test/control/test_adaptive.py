"""The adaptive feed-forward and its learner in a closed loop, around a pendulum in closed form."""

import numpy as np
import pytest

from ct_adapt import InputError, Network, certify
from ct_adapt.adaptation.inverse_model import InverseModel
from ct_adapt.adaptation.laws.closed_loop import Adaptation
from ct_adapt.control.adaptive import Mode
from ct_adapt.control.loop import ControlLoop
from ct_adapt.control.settings import ControlSettings
from ct_adapt.trial.controllers import Controller
from rigs.robots import Bench, model_of, posterior_of

SAFE = 0.125


@pytest.fixture
def model():
    return model_of("pendulum_model", "pendulum_posterior")


def bench(delay=2, **settings):
    each = Bench("pendulum", **{"sine_amplitude": 1.5, "sine_seed": 11, **settings})
    each.delay = delay
    return each


def frozen(each):
    each.controller = Controller(each.loop)
    return each


@pytest.mark.parametrize(("scale", "delay"), [(1.5, 0), (2.0, 1), (0.6, 3), (1.0, 5)])
def test_it_finds_the_delay_and_cuts_the_error(scale, delay):
    errors = []
    for each in (frozen(bench(delay=delay)), ours := bench(delay=delay)):
        each.body.scale = scale
        each.run(8)
        errors.append(each.run(8).rmse)
    assert errors[1] < 0.1 * errors[0]
    assert (ours.loop.adaptive.delay, ours.loop.adaptive.pauses) == (delay, 0)


def test_it_follows_a_delay_that_changes():
    each = bench(delay=1)
    each.run(10)
    each.delay = 4
    each.run(15)
    assert each.loop.adaptive.delay == 4


def test_the_correction_is_the_torque_that_the_model_lacks():
    each = bench()
    each.run(15)
    ahead = [each.loop.motion.at(each.t + (k + 2) * 0.01) for k in range(501)]
    position, velocity = np.array(ahead).T
    middle = (position[1:] + position[:-1]) / 2
    lacking = 0.5 * (0.208633 * np.diff(velocity) / 0.01 + 4.905 * np.sin(middle))
    lacking += 0.25 * np.sign(velocity[1:] + velocity[:-1])
    corrections = []
    each.run(5.01, lambda t: corrections.append(each.loop.adaptive.correction[0]))
    assert np.std(corrections[1:] - lacking) < 0.03 * np.std(lacking)


def test_stale_predictions_fade_to_the_frozen_model_and_come_back():
    each, baseline = bench(), frozen(bench())
    each.run(8)
    adaptive, each.controller = each.controller, Controller(each.loop)
    fading = each.run(3)
    assert each.loop.adaptive.mode is Mode.STALE
    assert np.abs(np.diff(fading.command[:, 0])).max() < 0.7
    baseline.run(11)
    assert each.run(3).error == pytest.approx(baseline.run(3).error, abs=1e-6)
    each.controller = adaptive
    each.run(2)
    assert each.run(3).rmse < 0.002


def test_the_correction_keeps_to_its_limit():
    each, corrections = bench(correction_limit=0.4), []
    each.run(8, lambda t: corrections.append(each.loop.adaptive.correction[0]))
    assert np.abs(corrections).max() == 0.4


def test_weights_that_harm_are_bounded_and_then_left_out(model):
    each, baseline, corrections = frozen(bench(error_limit=9)), frozen(bench()), []
    wild = np.full(model.prior.shape, 50.0)

    def offer(t):
        each.loop.adaptive.offer(Adaptation(t, 2, wild))
        corrections.append(each.loop.adaptive.correction[0])

    run = each.run(5, offer)
    assert 1 < np.abs(corrections).max() <= 1.5 * model.peak[0]
    assert each.loop.adaptive.mode is Mode.HARMFUL
    assert run.error[-100:] == pytest.approx(baseline.run(5).error[-100:], abs=1e-4)


@pytest.mark.parametrize("fault", ["nan", "shape", "delay"])
def test_a_senseless_prediction_is_counted_and_not_used(model, fault):
    loop, weights = bench().loop, np.ones(model.prior.shape)
    weights = {"nan": weights * np.nan, "shape": weights[:, 1:], "delay": weights}[fault]
    loop.adaptive.offer(Adaptation(0.0, -1 if fault == "delay" else 0, weights))
    loop.step(0.0, np.zeros(2))
    assert loop.adaptive.mode is Mode.WAITING
    assert loop.adaptive.dropped == {"prediction not usable": 1}


def test_an_oscillation_stops_adaptation_first_and_then_the_loop():
    each, modes = bench(delay=6, safe_command=SAFE, error_limit=99), []
    each.body.scale = 0.6
    run = each.run(8, before=lambda t: modes.append(each.loop.adaptive.mode))
    assert "loop unstable" in each.loop.stopped
    assert modes.index(Mode.OSCILLATING) < run.stopped.argmax()
    assert set(run.command[run.stopped, 0]) == {SAFE}


def test_a_push_and_a_new_payload_are_not_taken_for_an_oscillation():
    each = bench()
    each.run(6)
    each.body.push = 8.0
    each.run(0.1)
    each.body.push, each.body.scale = 0.0, 2.2
    each.run(5)
    assert each.run(5).rmse < 0.002
    assert each.loop.adaptive.pauses == 0


def test_loud_sensor_noise_is_not_taken_for_an_oscillation():
    each = bench()
    each.noise *= 12
    each.run(15)
    assert each.loop.adaptive.pauses == 0


def test_it_recovers_after_the_joint_was_held():
    each = bench(error_limit=9)
    each.run(10)
    each.body.friction = 100.0
    each.run(3)
    each.body.friction = 0.25
    each.run(3)
    assert each.run(5).rmse < 0.002


def test_steps_of_a_set_point_end_with_no_offset():
    each, errors = bench(sine_amplitude=()), []
    for goal in [0.8, -0.5, 0.0] * 2:
        each.loop.set_reference((goal, 0.0))
        errors.append(each.run(3).error[-1])
    assert np.abs(errors).max() < 0.01  # frozen is left 0.09 away
    assert each.loop.adaptive.pauses == 0


def test_a_long_standstill_does_no_harm():
    each = bench(start=(0.5, 0), sine_amplitude=(), trajectory_topic="trajectory")
    assert np.abs(each.run(60).error[1000:]).max() < 0.01
    each.loop.motion.follow(None, [1.5, 3, 4.5], [[1.0], [-0.5], [0.5]])
    assert each.run(5).rmse < 0.01


def test_outliers_and_lost_samples_do_little_harm():
    each, random = bench(), np.random.default_rng(1)

    def sensor(state):
        chance = random.random()
        return state + (np.nan if chance < 0.05 else 1e6 if chance < 0.06 else 0.0)

    each.sensor = sensor
    each.run(10)
    assert each.run(10).rmse < 0.003
    assert each.loop.intake.dropped.keys() == {"not finite", "outlier"}


@pytest.mark.parametrize("seed", range(8))
def test_it_beats_frozen_on_random_robots_and_motions(seed):
    random = np.random.default_rng(seed)
    scale, friction, noise, amplitude, frequency = np.exp(
        random.uniform(*np.log([[0.6, 0.05, 0.1, 0.05, 0.1], [2.5, 1.0, 4.0, 1.5, 1.0]]))
    )
    delay, errors = int(random.integers(4)), []
    sines = {"sine_amplitude": amplitude, "sine_frequency": frequency, "sine_seed": seed}
    for each in (frozen(bench(delay, error_limit=9, **sines)), bench(delay, **sines)):
        each.body.scale, each.body.friction, each.noise = scale, friction, noise * each.noise
        errors.append(each.run(15).rmse)
    assert errors[1] < 0.7 * errors[0]


def test_a_posterior_that_cancels_loads_itself_is_refused(model):
    shipped = posterior_of("pendulum_posterior")
    problem = shipped.problem.replace(promise={"load_time": 1.0})
    with pytest.raises(InputError, match="load_time"):
        ControlLoop(certify(problem, shipped.disturbances), ControlSettings(), model)


def test_a_preview_steers_to_the_reference_and_teaches_nothing():
    loop = bench().loop
    assert loop.preview(0.0, np.array([0.1, 0.0]))[0] < -1
    assert loop.adaptive.take_lesson() is None


def test_a_saved_learner_resumes_even_with_another_max_delay(model, tmp_path):
    first = bench()
    cold = first.run(3).rmse
    first.run(12)
    first.controller.student.learner.adapted_network().save(tmp_path / "adapted.npz")
    problem = posterior_of("pendulum_posterior").problem
    adapted = InverseModel(Network.load(tmp_path / "adapted.npz"), problem)
    assert adapted.fingerprint == model.fingerprint
    second = bench(model=adapted, max_delay=5)
    assert second.controller.student.learner.delay == 2
    assert second.run(3).rmse < 0.5 * cold
