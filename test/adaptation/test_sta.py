"""The super-twisting law against the paper's equations, and a short version of its cases."""

from dataclasses import replace

import numpy as np
import pytest
from numba import njit

from ct_adapt import Network, Predictor
from ct_adapt.adaptation.laws.spectral import norm_bound
from ct_adapt.adaptation.laws.sta import implicit_step
from rigs.adaptation import paper
from rigs.adaptation.runs import Run, random_network, shifted_samples
from rigs.adaptation.simulated import paper_network


@pytest.mark.filterwarnings("ignore:.*torch.jit.script")
def test_the_explicit_step_is_the_paper_s_law_on_torch():
    torch = pytest.importorskip("torch")
    from rigs.adaptation.on_torch import torch_sta

    network = random_network((3, 16, 16, 2))
    predictor = Predictor(network, law="sta", **paper.PAPER)
    for k, (t, x, x_dot, y) in enumerate(zip(*shifted_samples(network, 40), strict=True)):
        predicted = predictor.predict(t, x, x_dot)
        if k == 2:  # the first two labels find the period and start the law
            on_torch = torch_sta(predictor.adapted_network(), torch.float64)
        if k >= 2:
            assert predicted == pytest.approx(on_torch(t, x, x_dot, y).numpy(), abs=1e-9)
        predictor.update(t, y)


def test_the_implicit_step_solves_its_equation():
    step, random = njit(lambda *arguments: implicit_step(*arguments)), np.random.default_rng(0)
    for error, a, b in 10 ** random.uniform(-4, 2, (300, 3)):
        error *= random.choice([-1, 1])
        change, sign = step(error, a, b)
        new = error + change
        assert new == pytest.approx(error - (a * abs(new) ** 0.5 + b) * sign, abs=1e-7)
        assert abs(sign) <= 1.0 if new == 0.0 else sign == np.sign(new)


def test_the_norm_bound_is_a_bound_and_is_close():
    bound, random = njit(lambda *arguments: norm_bound(*arguments)), np.random.default_rng(0)
    for rows, columns in random.integers(1, 9, (200, 2)):
        matrix = random.standard_normal((rows, columns))
        norm = np.linalg.norm(matrix, 2)
        cap = norm * random.uniform(0.9, 2.0)
        found = bound(matrix, cap, 1.2 * max(cap, norm), np.zeros((2, rows, rows)))
        assert norm * (1 - 1e-12) <= found <= max(cap, 1.02 * norm)


def test_case_one_holds_for_ten_minutes(van_der_pol):
    error = paper.run_case(van_der_pol, duration=600.0).error
    assert paper.rmse(error[:3000]) == pytest.approx(0.060, rel=0.1)
    assert paper.rmse(error[-6000:]) < 0.065


@pytest.mark.slow
def test_spectral_normalisation_bounds_case_two(tmp_path):
    pytest.importorskip("torch")
    results = {
        name: paper.run_case(paper_network(0, gamma), wobble, with_perturbation=True)
        for name, (gamma, wobble) in paper.CASES.items()
    }
    bounded, free = results["II.a"], results["II.b"]
    assert paper.rmse(bounded.error) == pytest.approx(0.058, rel=0.1)
    assert paper.rmse(free.error) > paper.rmse(bounded.error)
    assert (bounded.perturbation <= bounded.rate_error).all()
    assert (free.perturbation > free.rate_error).any()
    paper.draw_figures(tmp_path, results)
    assert len(list(tmp_path.glob("*.png"))) == 6


def test_the_implicit_step_does_not_chatter(van_der_pol):
    explicit = paper.run_case(van_der_pol).error
    implicit = paper.run_case(van_der_pol, settings={"k1": 50, "k2": 1}).error
    assert paper.chatter(implicit) < 0.05 * paper.chatter(explicit)
    assert paper.rmse(paper.run_case(van_der_pol, settings={}).error) < 0.005


@pytest.mark.parametrize("settings", [{}, paper.PAPER, {"k1": 1e4, "k2": 1e6}])
def test_gamma_is_kept_on_every_step(three_targets, settings):
    weights = [weight / np.linalg.norm(weight, 2) for weight in three_targets.network.weights]
    predictor = Predictor(
        three_targets.network.replace(weights=weights, gamma=1), law="sta", **settings
    )
    for t, x, y in zip(three_targets.t, three_targets.x, 3 * three_targets.labels, strict=True):
        predictor.predict(t, x)
        predictor.update(t, y)
        assert predictor.lipschitz_bound <= 1 + 1e-9
    assert predictor.adapted_network().gamma == 1
    assert not np.allclose(predictor.adapted_network().weights[-1], weights[-1])


def test_the_cap_does_not_grow_with_each_save(shifted):
    network = shifted.network.replace(gamma=None)
    first = np.linalg.norm(network.weights[-1])
    for _ in range(4):
        predictor = Predictor(network, law="sta", k1=500, k2=1e4)
        replace(shifted, labels=30 * shifted.labels).replay(predictor, 0)
        network = predictor.adapted_network()
    assert first < np.linalg.norm(network.weights[-1]) <= 3 * first * (1 + 1e-9)


def test_with_dead_units_the_bias_takes_the_whole_update(shifted):
    dead = Network([np.zeros((4, 2)), np.ones((1, 4))], [-np.ones(4), np.zeros(1)])
    predictor = Predictor(dead, law="sta", k1=50, k2=49)
    run = Run(dead, shifted.t, shifted.x, shifted.truth, shifted.truth)
    assert paper.rmse(run.replay(predictor, 0).predicted - run.truth) < 0.005
    assert np.array_equal(predictor.adapted_network().weights[-1], dead.weights[-1])
