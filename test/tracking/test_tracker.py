"""The tracker and its learner in a closed loop, around a pendulum in closed form."""

import numpy as np
import pytest

from ct_adapt import Network
from ct_adapt.adaptation.inverse_model import InverseModel
from ct_adapt.adaptation.laws.closed_loop import Learner
from ct_adapt.adaptation.settings import LearnerSettings
from ct_adapt.control.angles import short_way
from ct_adapt.control.tracking.references import SetPoint, Sines
from ct_adapt.control.tracking.tracker import Adaptation, Mode, Sample

SAFE = 0.125


def frozen(bench):
    bench.learner = None
    return bench


@pytest.mark.parametrize(("scale", "delay"), [(1.5, 0), (2.0, 1), (0.6, 3), (1.0, 5)])
def test_it_finds_the_delay_and_cuts_the_error(bench, scale, delay):
    errors = []
    for each in (frozen(bench(delay=delay)), ours := bench(delay=delay)):
        each.scale = scale
        each.run(8)
        errors.append(each.run(8).rmse)
    assert errors[1] < 0.1 * errors[0]
    assert (ours.tracker.delay, ours.tracker.pauses) == (delay, 0)


def test_it_follows_a_delay_that_changes(bench):
    each = bench(delay=1)
    each.run(10)
    each.delay = 4
    each.run(15)
    assert each.tracker.delay == 4


def test_the_correction_is_the_torque_that_the_model_lacks(bench):
    each = bench()
    each.run(15)
    ahead = [each.tracker.reference.at(each.t + (k + 2) * 0.01) for k in range(501)]
    position, velocity = np.array(ahead).T
    middle = (position[1:] + position[:-1]) / 2
    lacking = 0.5 * (0.208633 * np.diff(velocity) / 0.01 + 4.905 * np.sin(middle))
    lacking += 0.25 * np.sign(velocity[1:] + velocity[:-1])
    assert np.std(each.run(5).correction - lacking) < 0.03 * np.std(lacking)


def test_stale_predictions_fade_to_the_frozen_model_and_come_back(bench):
    each, baseline = bench(), frozen(bench())
    each.run(8)
    learner, each.learner = each.learner, None
    fading = each.run(3)
    assert each.tracker.mode is Mode.STALE
    assert np.abs(np.diff(fading.command)).max() < 0.7  # no jolt: a reversal's friction is 0.5
    baseline.run(11)
    assert each.run(3).error == pytest.approx(baseline.run(3).error, abs=1e-6)
    each.learner = learner
    each.run(2)
    assert each.run(3).rmse < 0.002


def test_the_correction_keeps_to_its_limit(bench):
    assert np.abs(bench(correction_limit=(0.4,)).run(8).correction).max() == 0.4


def test_weights_that_harm_are_bounded_and_then_left_out(bench, model):
    each, baseline = frozen(bench()), frozen(bench())
    wild = np.full(model.prior.shape, 50.0)
    run = each.run(5, before=lambda t: each.tracker.offer(Adaptation(t, 2, wild)))
    assert np.abs(run.correction).max() == pytest.approx(1.5 * model.peak[0])
    assert each.tracker.mode is Mode.HARMFUL
    assert run.error[-100:] == pytest.approx(baseline.run(5).error[-100:], abs=1e-4)


@pytest.mark.parametrize("fault", ["nan", "shape", "delay"])
def test_a_senseless_prediction_is_counted_and_not_used(bench, model, fault):
    tracker, weights = bench().tracker, np.ones(model.prior.shape)
    weights = {"nan": weights * np.nan, "shape": weights[:, 1:], "delay": weights}[fault]
    tracker.offer(Adaptation(0.0, -1 if fault == "delay" else 0, weights))
    tracker.step(0.0, np.zeros(2))
    assert (tracker.mode, tracker.dropped) == (Mode.WAITING, {"prediction not usable": 1})


def test_an_oscillation_stops_adaptation_first_and_then_the_loop(bench):
    each, modes = bench(delay=6), []
    each.scale = 0.6
    run = each.run(8, before=lambda t: modes.append(each.tracker.mode))
    assert "grow" in each.tracker.loop.stopped
    gave_up = run.command.tolist().index(SAFE)
    assert modes.index(Mode.OSCILLATING) < gave_up
    assert set(run.command[gave_up:]) == {SAFE}


def test_a_push_and_a_new_payload_are_not_taken_for_an_oscillation(bench):
    each = bench()
    each.run(6)
    each.push = 8.0
    each.run(0.1)
    each.push, each.scale = 0.0, 2.2
    each.run(5)
    assert each.run(5).rmse < 0.002
    assert each.tracker.pauses == 0


def test_loud_sensor_noise_is_not_taken_for_an_oscillation(bench):
    each = bench()
    each.noise = 12.0
    each.run(15)
    assert each.tracker.pauses == 0


def test_it_recovers_after_the_joint_was_held(bench):
    each = bench()
    each.run(10)
    each.friction = 100.0
    each.run(3)
    each.friction = 0.25
    each.run(3)
    assert each.run(5).rmse < 0.002


def test_steps_of_a_set_point_end_with_no_offset(bench):
    each, goals = bench(), [0.0, 0.8, -0.5]
    motion = each.tracker.reference = SetPoint(np.zeros(2))
    run = each.run(18, before=lambda t: motion.move(t, np.array([goals[int(t / 2) % 3], 0.0])))
    assert np.abs(run.error[990::200]).max() < 0.025  # frozen is left 0.09 away
    assert each.tracker.pauses == 0


def test_a_set_point_that_wraps_gives_no_jolt(bench):
    each = bench()
    each.q = 3.0
    motion = each.tracker.reference = SetPoint(np.zeros(2), each.tracker.loop.angles.shorten)

    def wrapped(state):
        return np.array([short_way(state[0]), state[1]])

    def swing(t):
        motion.move(t, wrapped([3 + 0.4 * np.sin(t), 0.4 * np.cos(t)]))

    each.run(8, wrapped, swing)
    assert np.abs(np.diff(each.run(7, wrapped, swing).command)).max() < 0.7


def test_a_long_standstill_does_no_harm(bench):
    each = bench()
    motion, each.tracker.reference = each.tracker.reference, SetPoint(np.array([0.5, 0.0]))
    each.q = 0.5
    assert np.abs(each.run(120).error[1000:]).max() < 0.005
    motion.restart(each.t, np.array([0.5]))
    each.tracker.reference = motion
    assert each.run(5).rmse < 0.01


def test_outliers_and_lost_samples_do_little_harm(bench):
    each, random = bench(), np.random.default_rng(1)

    def sensor(state):
        chance = random.random()
        return state + (np.nan if chance < 0.05 else 1e6 if chance < 0.06 else 0.0)

    each.run(10, sensor)
    assert each.run(10, sensor).rmse < 0.003
    assert each.tracker.loop.dropped.keys() == {"not finite", "outlier"}


@pytest.mark.parametrize("seed", range(8))
def test_it_beats_frozen_on_random_robots_and_motions(bench, seed):
    random = np.random.default_rng(seed)
    scale, friction, noise, amplitude, frequency = np.exp(
        random.uniform(*np.log([[0.6, 0.05, 0.1, 0.05, 0.1], [2.5, 1.0, 4.0, 1.5, 1.0]]))
    )
    delay, errors = int(random.integers(4)), []
    for each in (frozen(bench(delay=delay)), bench(delay=delay)):
        each.scale, each.friction, each.noise = scale, friction, noise
        each.tracker.reference = Sines([0.0], [amplitude], frequency, seed)
        errors.append(each.run(15).rmse)
    assert errors[1] < 0.7 * errors[0]


def test_a_preview_teaches_nothing(bench):
    tracker = bench().tracker
    assert tracker.preview(0.0, np.array([0.1, 0.0]))[0] < 0
    assert tracker.sample is None


def test_a_saved_learner_resumes_even_with_another_max_delay(bench, model, posterior, tmp_path):
    first = bench()
    cold = first.run(3).rmse
    first.run(12)
    first.learner.adapted_network().save(tmp_path / "adapted.npz")
    adapted = InverseModel(Network.load(tmp_path / "adapted.npz"), posterior.problem)
    assert adapted.fingerprint == model.fingerprint
    second = bench(adapted, max_delay=5)
    assert second.learner.delay == 2
    assert second.run(3).rmse < 0.5 * cold


def test_the_learner_drops_bad_samples_and_can_be_frozen(model):
    learner, random = Learner(model, LearnerSettings(2)), np.random.default_rng(0)

    def update(t, command=1.0):
        reference = random.normal(0, 0.01, 2)
        return learner.update(Sample(t, reference, np.zeros(2), np.array([command])))

    learned = [update(k * 0.01) for k in range(20)][-1].weights
    assert learned.any()
    assert update(0.19) is update(0.2, np.nan) is update(np.inf) is None
    assert update(-5.0).weights.tolist() == learned.tolist()
    learner.learning = False
    assert [update(k * 0.01) for k in range(20)][-1].weights.tolist() == learned.tolist()
    assert sum(learner.dropped.values()) == 5
