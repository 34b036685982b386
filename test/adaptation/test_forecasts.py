"""Forward models in a predictor: rollouts, Jacobians, bands and adaptation."""

import copy
import pickle
from itertools import pairwise

import numpy as np
import pytest

from ct_adapt import InputError, Network, Predictor
from ct_adapt.network.features import Features
from ct_adapt.network.settings import ACTIVATIONS

DT, NX, NU = 0.1, 3, 2
PLAIN = Features(NX + NU)
DELAYED = Features(NX + NU, delays=(0, 0, 0, 3, 0))
FILTERED = Features(NX + NU, smoothing=(0.3, 1.0), difference=DT, delays=(0, 0, 0, 1, 2))
A, B = np.array([[0.9, 0.1], [-0.1, 0.8]]), np.array([0.2, 0.3])


def random_model(features=PLAIN, activation="relu", hidden=(9, 6)):
    random, sizes = np.random.default_rng(0), (features.width, *hidden, NX)
    return Network(
        [random.normal(0, n**-0.5, (m, n)) for n, m in pairwise(sizes)],
        [random.normal(0, 0.3, m) for m in sizes[1:]],
        activation,
        features=features,
        readout=random.normal(0, 0.1, (NX, sum(sizes[:-1]))),
        sample_period=DT,
        is_forward=True,
    )


def warmed(network, samples=12, law="ensemble"):
    """Return a predictor that has learned from some noise, and the next state."""
    predictor, rows = Predictor(network, law), np.random.default_rng(1).normal(0, 0.5, (13, 5))
    for k in range(samples):
        predictor.predict(k * DT, rows[k])
        predictor.update(k * DT, rows[k + 1, :NX])
    return predictor, rows[samples, :NX]


def stepped(predictor, t, x, commands):
    """Forecast by calling `predict` on a copy."""
    twin, states = copy.copy(predictor), [x]
    for step, command in enumerate(commands):
        states.append(twin.predict(t + step * DT, [*states[-1], *command]))
    return np.array(states[1:])


def commands(*shape):
    return np.random.default_rng(2).normal(0, 0.5, (*shape, NU))


@pytest.mark.parametrize("samples", [0, 1, 12])
@pytest.mark.parametrize("features", [PLAIN, DELAYED, FILTERED])
def test_a_rollout_is_what_predict_would_give_and_changes_nothing(features, samples):
    predictor, x = warmed(random_model(features), samples)
    before, batch = predictor.adapted_network().fingerprint, commands(29, 7)
    expected = [stepped(predictor, samples * DT, x, sequence) for sequence in batch[[0, 13, 28]]]
    np.testing.assert_allclose(predictor.rollout(x, batch)[[0, 13, 28]], expected, atol=1e-12)
    np.testing.assert_allclose(predictor.rollout(x, batch[0]), expected[0], atol=1e-12)
    predictor.jacobians(x, batch), predictor.rollout_band(7)
    assert np.array_equal(stepped(predictor, samples * DT, x, batch[0]), expected[0])
    assert predictor.adapted_network().fingerprint == before


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_each_activation_in_both_precisions(activation):
    predictor, batch = Predictor(random_model(activation=activation), "frozen"), commands(501, 3)
    batch *= np.geomspace(1e-3, 100, len(batch))[:, None, None]
    x = starts = np.random.default_rng(3).normal(size=(len(batch), NX))
    double, single = predictor.rollout(starts, batch, float), predictor.rollout(starts, batch)
    assert (double.dtype, single.dtype) == (np.float64, np.float32)
    for step in range(3):
        x = predictor.network(np.column_stack([x, batch[:, step]]))
        np.testing.assert_allclose(double[:, step], x, rtol=1e-11, atol=1e-12)
        np.testing.assert_allclose(single[:, step], x, rtol=1e-4, atol=2e-5)


@pytest.mark.parametrize("hidden", [(), (1,), (5, 1, 7)])
def test_any_shape_rolls_out(hidden):
    predictor, x = warmed(random_model(DELAYED, hidden=hidden))
    expected = stepped(predictor, 12 * DT, x, commands(5))
    np.testing.assert_allclose(predictor.rollout(x, commands(5)), expected, atol=1e-12)


def test_a_rollout_from_the_latest_input_takes_its_place():
    predictor, x = warmed(random_model(FILTERED))
    expected = predictor.rollout(x, commands(6))
    predictor.predict(12 * DT, [*x, 0.4, -0.7])
    np.testing.assert_allclose(predictor.rollout(x, commands(6)), expected, atol=1e-12)


def test_a_new_run_has_no_commands_on_their_way():
    predictor, x = warmed(random_model(DELAYED), law="frozen")
    predictor.restart()
    fresh = Predictor(predictor.network, "frozen")
    assert np.array_equal(predictor.rollout(x, commands(6)), fresh.rollout(x, commands(6)))


@pytest.mark.parametrize("activation", ["relu", "silu"])
def test_jacobians_agree_with_autograd(activation):
    torch = pytest.importorskip("torch")
    from ct_adapt.network.exchange import to_torch

    predictor, x = warmed(random_model(activation=activation))
    module = to_torch(predictor.adapted_network(), torch.float64)

    def roll(state, sequence):
        return torch.stack([state := module(torch.cat([state, command])) for command in sequence])

    expected = torch.autograd.functional.jacobian(roll, tuple(map(torch.tensor, (x, commands(5)))))
    for ours, theirs in zip(predictor.jacobians(x, commands(5)), expected, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-12)


@pytest.mark.parametrize("samples", [0, 12])
def test_jacobians_with_features_agree_with_finite_differences(samples):
    predictor, x = warmed(random_model(FILTERED, "tanh"), samples)
    batch, dx, du = commands(2, 6), np.array([1.0, -2.0, 0.5]), commands(8, 6)[-1]
    ahead, behind = (predictor.rollout(x + h * dx, batch + h * du) for h in (1e-6, -1e-6))
    by_state, by_command = predictor.jacobians(x, batch)
    expected = (ahead - behind) / 2e-6
    np.testing.assert_allclose(by_state @ dx + np.tensordot(by_command, du), expected, atol=1e-7)


@pytest.mark.parametrize(
    ("x0", "sequence", "cause"),
    [
        (np.zeros(2), commands(4), r"x0 has shape \(2,\)"),
        (np.zeros((3, 3)), commands(2, 4), "x0 has shape"),
        (np.zeros(3), np.zeros((4, 3)), "commands has shape"),
        (np.zeros(3), np.zeros(2), "commands has shape"),
        ([0, np.nan, 0], commands(4), "x0 holds a NaN"),
        (np.zeros(3), [[0, 1e300]], "commands holds"),
        (np.zeros(3), [["a", "b"]], "real numbers"),
        (np.zeros(3), np.broadcast_to(0.0, (10**6, 10**3, 2)), "over the limit"),
    ],
)
def test_bad_arguments_are_refused(x0, sequence, cause):
    predictor = Predictor(random_model(), "frozen")
    for call in (predictor.rollout, predictor.jacobians):
        with pytest.raises(InputError, match=cause):
            call(x0, sequence)


def test_nothing_in_gives_nothing_out_and_other_models_cannot_roll_out():
    predictor, x = warmed(random_model(FILTERED))
    assert predictor.rollout(x, commands(0, 4)).shape == (0, 4, NX)
    assert predictor.rollout(x, commands(0)).shape == (0, NX)
    with pytest.raises(InputError, match="horizon must be"):
        predictor.rollout_band(0)
    with pytest.raises(InputError, match="dtype must be"):
        predictor.rollout(x, commands(4), int)
    with pytest.raises(InputError, match="only a forward model"):
        Predictor(random_model().replace(is_forward=False), "frozen").rollout(x, commands(4))


def linear_run(gain, samples=700):
    """Return the nominal model of a linear plant, and rows [x, u] of one whose B is scaled."""
    random, x, u, rows = np.random.default_rng(4), np.zeros(2), 0.0, []
    for _ in range(samples):
        u = random.normal() if random.random() < 0.2 else u
        rows.append([*x, u])
        x = A @ x + gain * B * u + random.normal(0, 0.01, 2)
    model = Network([np.column_stack([A, B])], [np.zeros(2)], sample_period=DT, is_forward=True)
    return model.with_samples(rows, DT * np.arange(samples)), np.array(rows)


def forecast_errors(predictor, rows, measured=None):
    """Return the errors and bands of 8-step forecasts from each sample."""
    errors, bands, measured = [], [], rows if measured is None else measured
    for k in range(len(rows) - 8):
        errors.append(predictor.rollout(rows[k, :2], rows[k : k + 8, 2:]) - rows[k + 1 : k + 9, :2])
        bands.append(predictor.rollout_band(8) if k % 10 == 0 else bands[-1])
        predictor.predict(k * DT, measured[k])
        predictor.update(k * DT, measured[k + 1, :2])
    return np.array(errors), np.array(bands)


def rms(values, axis=None):
    return np.sqrt(np.mean(np.square(values), axis=axis))


def test_forecasts_reach_the_noise_floor_and_the_band_holds_nine_in_ten():
    model, rows = linear_run(0.5)
    errors, bands = forecast_errors(Predictor(model), rows)
    floor = rms(forecast_errors(Predictor(linear_run(1.0)[0], "frozen"), linear_run(1.0)[1])[0])
    assert rms(errors[200:]) < 1.2 * floor
    assert 0.85 < (np.abs(errors) <= bands)[200:].mean() < 0.95


def test_spikes_are_not_learned_from():
    model, rows = linear_run(0.5)
    spiked, predictor = rows.copy(), Predictor(model)
    spiked[100::50, 0] += 2 * rows[:, 0].std()
    clean = rms(forecast_errors(Predictor(model), rows)[0][200:])
    assert rms(forecast_errors(predictor, rows, spiked)[0][200:]) < 1.05 * clean
    assert predictor.dropped == {"label outlier": 24}


@pytest.mark.parametrize("law", ["ensemble", "sta"])
def test_scores_are_those_of_the_rollouts_that_a_planner_would_have_made(law):
    model, rows = linear_run(0.5)
    errors, predictor = forecast_errors(Predictor(model, law), rows)[0], Predictor(model, law)
    scores, t = predictor.score_forecasts(8), DT * np.arange(len(rows))
    predictor.run(t, rows, t[:-1], rows[1:, :2], np.arange(len(rows) - 1))
    count, rmse = scores.summary()
    assert count == len(errors)
    if law == "ensemble":  # sta moves its weights as it predicts, too
        np.testing.assert_allclose(rmse["adapted"], rms(errors, axis=0), rtol=1e-9)
    frozen = forecast_errors(Predictor(model, "frozen"), rows)[0]
    np.testing.assert_allclose(rmse["frozen"], rms(frozen, axis=0), rtol=1e-9)
    np.testing.assert_allclose(rmse["no_change"][-1], rms(rows[8:, :2] - rows[:-8, :2], axis=0))


def test_a_saved_or_pickled_predictor_forecasts_alike_and_goes_on_learning(tmp_path):
    model, rows = linear_run(0.5, 300)
    predictor = Predictor(model)
    forecast_errors(predictor, rows)
    predictor.adapted_network().save(tmp_path / "adapted.npz")
    resumed = Predictor(Network.load(tmp_path / "adapted.npz"))
    assert resumed.network.came_from(model)
    expected = predictor.rollout(rows[9, :2], rows[:20, 2:])
    for twin in (resumed, pickle.loads(pickle.dumps(predictor))):
        np.testing.assert_allclose(twin.rollout(rows[9, :2], rows[:20, 2:]), expected, atol=1e-12)
    predictor.restart()
    going_on, again = (rms(forecast_errors(p, rows)[0]) for p in (predictor, resumed))
    assert again == pytest.approx(going_on, rel=0.05)
