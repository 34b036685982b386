"""The default law: its filter, its accuracy, odd labels, and the model that it leaves."""

from dataclasses import replace

import numpy as np
import pytest
from numba import njit

from ct_adapt import Network, Predictor
from ct_adapt.adaptation.kalman import find_gain
from rigs.adaptation import peers, recorded, simulated
from rigs.adaptation.runs import (
    Case,
    Run,
    coverage,
    kept_share,
    our_rmse,
    random_network,
    shifted_samples,
    without_statistics,
)

kalman_step = njit(lambda *arguments: find_gain(*arguments))


def rms(error):
    return np.sqrt(np.mean(error**2, axis=0))


@pytest.mark.parametrize("steps", [1.0, 5.0])
def test_the_filter_is_the_textbook_one_and_stays_within_its_prior(steps):
    random = np.random.default_rng(0)
    prior, work = random.uniform(0.1, 10.0, 5), np.zeros((2, 5))
    p, expected = np.diag(prior), np.diag(prior)
    for _ in range(100):
        g, decay = random.standard_normal(5), random.uniform(0.8, 1.0, 5)
        expected = decay[:, None] * expected * decay + np.diag((1 - decay**2) * prior)
        gain = expected @ g / (0.3 + steps * g @ expected @ g)
        expected -= np.outer(gain, g @ expected)
        kalman_step(p, prior, decay, g, 0.3, steps, work)
        assert work[0] == pytest.approx(gain, abs=1e-8)
        assert p == pytest.approx(expected, abs=1e-8)
        assert np.linalg.eigvalsh(np.diag(prior) - p).min() > -1e-9


@pytest.mark.parametrize("name", ["d = 0", "d = 10", "No labels for 2 s in every 5"])
@pytest.mark.slow
def test_it_beats_tuned_kalman_and_arx_filters(van_der_pol, name):
    def make_run(seed, **settings):
        return simulated.van_der_pol_run(van_der_pol, seed, **settings)

    (case,) = simulated.scenario_cases({name: simulated.SCENARIOS[name]}, make_run, 3, 1)
    best = min(peers.tuned_rmse(case, ("Kalman", "ARX")).values())
    assert our_rmse(case) < 0.8 * best
    assert our_rmse(case, without_statistics) < 0.9 * best


@pytest.mark.parametrize("delay", [0, 10, 50])
def test_a_perfect_network_is_left_alone(shifted, delay):
    labels = shifted.frozen + 0.1 * np.random.default_rng(0).standard_normal(shifted.frozen.shape)
    run = replace(shifted, labels=labels)
    assert rms(run.predict(delay) - labels) < 1.02 * rms(run.frozen - labels)


def test_with_nothing_to_learn_it_adds_little_of_the_labels_noise(shifted):
    noise = 0.1 * np.random.default_rng(0).standard_normal(shifted.frozen.shape)
    run = replace(shifted, labels=shifted.frozen + noise)
    assert rms((run.predict(50) - run.frozen)[100:]) < 0.005


def test_a_burst_of_novel_inputs_does_not_throw_it(three_targets):
    run, random = three_targets, np.random.default_rng(0)
    x = run.x.copy()
    x[700:730] *= 8.0
    truth = run.network(x)
    labels = truth + 0.3 * np.sin(run.t[:, None] * random.uniform(2.0, 6.0, 3))
    error = Run(run.network, run.t, x, labels, truth).predict(10) - labels
    assert rms(error[700:730]).max() < 0.5


def test_a_label_that_follows_an_input_s_rate_is_predicted(three_targets):
    run = three_targets
    x = run.x + 0.02 * np.random.default_rng(0).standard_normal(run.x.shape)
    rates = 10 * np.diff(x[:, :3], axis=0, prepend=x[:1, :3])
    labels = run.network(x) + rates
    error = Run(run.network, run.t, x, labels, labels).predict(0) - labels
    assert (rms(error[500:]) < 0.3 * rms(rates)).all()


def test_on_a_real_robot_it_beats_the_baselines_and_the_band_holds(public_data, monkeypatch):
    pytest.importorskip("torch")
    monkeypatch.setattr(recorded, "DATA", public_data)
    name = "Crazyflie, added weight"
    for case in recorded.cases({name: recorded.SHIFTED[name]}, delays=(0, 10)):
        assert our_rmse(case) < min(
            peers.tuned_rmse(case, ("Frozen", "Last label", "RLS")).values()
        )
        assert 0.85 < coverage(case) < 0.95


@pytest.mark.parametrize(("of_x", "of_y"), [(1e-6, 1e6), (1e5, 1e-8)])
@pytest.mark.parametrize("prepare", [lambda network: network, without_statistics])
def test_the_signals_units_do_not_matter(law, shifted, prepare, of_x, of_y):
    network, units = shifted.network, np.array([of_x, 1.0])
    first, *middle, last = network.weights
    rescaled = network.replace(
        weights=[first / units, *middle, last * of_y],
        biases=[*network.biases[:-1], network.biases[-1] * of_y],
        training_inputs=network.training_inputs * units,
        target_std=network.target_std * of_y,
        gamma=None,
    )
    run = Run(prepare(rescaled), shifted.t, shifted.x * units, shifted.labels * of_y, shifted.truth)
    plain = replace(shifted, network=prepare(network.replace(gamma=None)))
    errors = (run.predict(5, law=law) / of_y, plain.predict(5, law=law)) - shifted.truth
    assert rms(errors[0, 100:]) == pytest.approx(rms(errors[1, 100:]), rel=0.05)


@pytest.mark.parametrize("sizes", [(1, 1), (3, 2), (2, 1, 1), (100, 8, 2), (5, 32, 70)])
@pytest.mark.parametrize("activation", ["relu", "tanh"])
@pytest.mark.parametrize("spread", [0.03, 1.0, 30.0])
def test_any_shape_of_imported_network_adapts(law, sizes, activation, spread):
    network = random_network(sizes).replace(activation=activation)
    t, x, _, _ = shifted_samples(network, 600)
    y = 1.3 * network(spread * x) + 0.5
    run = Run(network, t, spread * x, y, y)
    errors = (run.predict(0, law=law) - y, run.frozen - y)
    assert np.linalg.norm(errors[0][200:]) < 0.3 * np.linalg.norm(errors[1][200:])


def test_a_network_of_zeros_adapts(law, shifted):
    zeros = Network([np.zeros((4, 2)), np.zeros((1, 4))], [np.zeros(4), np.zeros(1)])
    for network in (zeros, zeros.with_samples(shifted.x[:1])):
        error = replace(shifted, network=network).predict(0, law=law) - shifted.truth
        assert rms(error[300:]) < 0.04


def test_labels_out_of_order_and_lost(law, shifted):
    random, count = np.random.default_rng(0), len(shifted.t)
    after = np.minimum(np.arange(count) + random.integers(0, 20, count), count - 1)
    order = np.argsort(after, kind="stable")[random.random(count) < 0.7]
    predictor = Predictor(shifted.network, law=law)
    issued = predictor.run(
        shifted.t, shifted.x, shifted.t[order], shifted.labels[order], after[order]
    )
    assert rms(issued.predicted - shifted.truth)[0] < {"ensemble": 0.08, "sta": 0.2}[law]
    assert predictor.dropped.keys() <= {"label outlier"}
    assert predictor.dropped["label outlier"] < 10


def test_without_labels_it_is_the_network(law, shifted):
    assert replace(shifted, labels=np.nan * shifted.labels).predict(0, law=law) == pytest.approx(
        shifted.frozen
    )


def test_one_target_s_outage_leaves_the_others_alone(law, three_targets):
    labels = three_targets.labels.copy()
    labels[400:700, 1] = np.nan
    error = replace(three_targets, labels=labels).predict(0, law=law) - three_targets.truth
    whole = three_targets.predict(0, law=law) - three_targets.truth
    assert (rms(error[400:700])[[0, 2]] < 1.1 * rms(whole[400:700])[[0, 2]]).all()
    frozen_error = rms(three_targets.frozen - three_targets.truth)[1]
    assert rms(error[400:700])[1] < {"ensemble": 0.5, "sta": 2.0}[law] * frozen_error
    assert rms(error[720:])[1] < 2 * rms(whole[720:])[1]


def test_the_targets_of_a_label_may_come_one_by_one(law, three_targets):
    run, rows = three_targets, np.arange(len(three_targets.t)).repeat(3)
    labels = np.where(np.tile(np.eye(3, dtype=bool), (len(run.t), 1)), run.labels[rows], np.nan)
    predictor = Predictor(run.network, law=law)
    error = predictor.run(run.t, run.x, run.t[rows], labels, rows).predicted - run.truth
    assert (rms(error[100:]) < 1.5 * rms((run.predict(0, law=law) - run.truth)[100:])).all()


def test_the_saved_model_is_ten_times_better(van_der_pol, shifted):
    later = simulated.van_der_pol_run(van_der_pol, 1).between(10.0)
    assert kept_share("ensemble", shifted, later) < 0.1


def test_the_saved_model_follows_a_plant_that_has_changed(van_der_pol):
    changing = simulated.van_der_pol_run(van_der_pol, 0, late_epsilon=0.5)
    assert kept_share("ensemble", changing, changing.between(22.0)) < 0.3


def test_it_resumes_where_it_stopped(shifted, tmp_path):
    first, second = shifted.between(0.0, 20.0), shifted.between(20.0)
    predictor = Predictor(shifted.network)
    first.replay(predictor, 10)
    predictor.adapted_network().save(tmp_path / "adapted.npz")
    saved = Network.load(tmp_path / "adapted.npz")

    def error(predictor):
        return rms(second.replay(predictor, 10).predicted - second.truth)

    assert error(Predictor(saved)) < 0.02
    assert error(Predictor(saved)) < 0.5 * error(Predictor(saved.replace(adaptation={})))


def test_many_short_sessions_add_up(shifted):
    network = shifted.network
    for start in range(0, 30, 3):
        predictor = Predictor(network)
        shifted.between(start, start + 3).replay(predictor, 0)
        network = predictor.adapted_network()
    late = shifted.between(10.0)
    assert rms(network(late.x) - late.truth) < 0.12 * rms(late.frozen - late.truth)


@pytest.mark.parametrize("delay", [0, 30])
def test_the_band_covers_nine_tenths_of_heavy_tailed_labels(shifted, delay):
    noise = 0.1 * np.random.default_rng(0).standard_t(3, shifted.truth.shape)
    run = replace(shifted, labels=shifted.truth + noise)
    assert 0.87 < coverage(Case("", delay, [], [run])) < 0.93


def test_the_band_widens_in_an_outage(law, shifted):
    labels = np.where(shifted.t[:, None] < 20.0, shifted.labels, np.nan)
    issued = replace(shifted, labels=labels).replay(Predictor(shifted.network, law=law), 0)
    assert issued.band[2100] > 5 * issued.band[1999]
    assert np.mean(np.abs(issued.predicted - shifted.truth)[2000:] < issued.band[2000:]) > 0.7
