"""Evaluation, the Lipschitz bound and the features."""

import numpy as np
import pytest
from scipy.signal import lfilter
from scipy.special import expit

from ct_adapt import InputError, Network
from ct_adapt.network import kernels
from ct_adapt.network.features import Features

X = np.random.default_rng(1).standard_normal((200, 3))
ACTIVATIONS = {
    "relu": lambda a: np.maximum(a, 0),
    "tanh": np.tanh,
    "elu": lambda a: np.where(a > 0, a, np.expm1(a)),
    "silu": lambda a: a * expit(a),
    "softsign": lambda a: a / (1 + np.abs(a)),
}

each_network = pytest.mark.parametrize(
    ("activation", "readout"), [(a, r) for a in ACTIVATIONS for r in (False, True)]
)


@each_network
def test_computes_its_equation(random_network, activation, readout):
    network, units = random_network(activation=activation, readout=readout), [X]
    for weight, bias in zip(network.weights[:-1], network.biases, strict=False):
        units.append(ACTIVATIONS[activation](units[-1] @ weight.T + bias))
    expected = units[-1] @ network.weights[-1].T + network.biases[-1]
    expected += np.hstack(units) @ network.readout.T if readout else 0
    assert network.units(X) == pytest.approx(np.hstack([*units, expected]))
    assert network(X[0]) == pytest.approx(expected[0])


@each_network
def test_directional_derivative_is_the_finite_difference(random_network, activation, readout):
    network = random_network(activation=activation, readout=readout)
    for x, direction in zip(X[:20], X[20:], strict=False):
        units, rates = np.r_[x, np.zeros(11)], np.r_[direction, np.zeros(11)]
        kernels.forward_with_rates(*network.packed(), units, rates)
        assert units == pytest.approx(network.units(x))
        expected = (network(x + 1e-6 * direction) - network(x - 1e-6 * direction)) / 2e-6
        assert rates[-2:] == pytest.approx(expected, abs=1e-6)


@each_network
def test_lipschitz_bound_holds(random_network, activation, readout):
    for seed in range(10):
        network = random_network(activation=activation, readout=readout, seed=seed)
        steps = 1e-3 * X[::-1]
        slopes = np.linalg.norm(network(X + steps) - network(X), axis=1)
        assert (slopes <= network.lipschitz_bound() * np.linalg.norm(steps, axis=1)).all()


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_lipschitz_bound_of_one_unit_is_its_largest_slope(activation):
    unit, a = Network([[[1.0]]] * 2, [[0.0]] * 2, activation), np.arange(-4, 4, 1e-4)
    steepest = (np.diff(ACTIVATIONS[activation](a)) / np.diff(a)).max()
    assert steepest - 1e-9 <= unit.lipschitz_bound() < steepest + 2e-4


@pytest.mark.parametrize(("a", "h", "slope"), [(0, 0, 0.5), (-1e4, 0, 0), (1e300, 1e300, 1)])
def test_silu_is_finite_at_zero_and_far_out(a, h, slope):
    units, rates = np.array([a, 0.0, 0.0]), np.array([1.0, 0.0, 0.0])
    kernels.forward_with_rates(*Network([[[1]]] * 2, [[0]] * 2, "silu").packed(), units, rates)
    assert (units[-1], rates[-1]) == (h, slope)


def test_lipschitz_bound_of_a_line_is_its_slope():
    assert Network([[[3.0, 4.0]]], [[1.0]]).lipschitz_bound() == pytest.approx(5.0)
    assert Network([[[3.0]]], [[1.0]], readout=[[-1.0]]).lipschitz_bound() == pytest.approx(2.0)


def test_features_are_the_exponential_average_and_the_difference():
    x, decay = 0.1 * X, np.exp(-0.01 / 0.05)
    rows = Features(3, (0.05,), 0.01).compute(np.arange(200) / 100, x)
    smoothed = x[0] + lfilter([1 - decay], [1, -decay], x - x[0], axis=0)
    assert rows == pytest.approx(np.hstack([x, smoothed, np.diff(x, axis=0, prepend=x[:1])]))


def test_difference_is_the_slope_at_uneven_stamps():
    t = np.cumsum(np.random.default_rng(0).choice([1e-6, 0.0, 0.004, 0.01, 0.05], 300))
    assert Features(1, (), 0.01).compute(t, 2 * t[:, None])[50:, 1] == pytest.approx(0.02)


def test_features_pass_over_a_wrap_a_wild_value_and_a_restart():
    features, t = Features(1, (0.05,), 0.01, (100.0,)), np.arange(400) / 100
    wrapped = (5 * t + np.pi) % (2 * np.pi) - np.pi
    assert features.compute(t, wrapped[:, None])[1:, 2] == pytest.approx(0.05)
    assert features.compute(t[:3], [[1.0], [1e9], [2.0]])[2].tolist() == [2.0, 2.0, 0.0]
    assert features.compute([5.0, 6.0, 0.0], [[1.0], [3.0], [2.0]])[2].tolist() == [2.0, 2.0, 0.0]


def test_the_predictor_computes_the_same_features(random_network):
    from ct_adapt import Predictor

    network = random_network((9, 5, 2), readout=True, features=Features(3, (0.05,), 0.01))
    t, predictor = np.cumsum(np.abs(X[:, 0])) / 100, Predictor(network, law="frozen")
    live = [predictor.predict(stamp, x) for stamp, x in zip(t, 0.1 * X, strict=True)]
    assert np.array(live) == pytest.approx(network.predict_series(t, 0.1 * X))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"biases": [np.zeros(5), np.zeros(3), np.zeros(2)]}, r"biases\[1\] has shape \(3,\)"),
        ({"weights": [np.full((5, 3), np.nan)] * 3}, "NaN"),
        ({"weights": [np.zeros((5000, 1))], "biases": [np.zeros(5000)]}, "1 to 4096"),
        ({"weights": [[[1.0]]] * 65, "biases": [[0.0]] * 65}, "limit of 64 layers"),
        ({"activation": "rellu"}, "did you mean 'relu'"),
        ({"inputs": ["a", "b"]}, "3 inputs, but 2 names"),
        ({"targets": ["a", "a"]}, "'a' is named twice"),
        ({"features": Features(3, (), 0.1)}, "the features give 6"),
        ({"robot": {"robot_type": "linear"}}, "must be a Robot"),
        ({"origin": "model.npz"}, "another model's fingerprint"),
        ({"gama": 1.0}, "did you mean 'gamma'"),
    ],
)
def test_mistakes_are_named(random_network, changes, message):
    with pytest.raises(InputError, match=message):
        random_network().replace(**changes)


def test_is_immutable(random_network):
    network = random_network()
    with pytest.raises(AttributeError, match="immutable"):
        network.gamma = 1.0
    with pytest.raises(ValueError, match="read-only"):
        network.weights[0][0, 0] = 1.0
