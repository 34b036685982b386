"""The PAC-Bayes method of Herceg and Antunes."""

import numpy as np
import pytest
from scipy.linalg import block_diag, null_space
from scipy.stats import norm

from ct_adapt import InputError, certify
from ct_adapt.sls.paper import divergence, unit_weights
from ct_adapt.sls.paper_fit import PaperObjective
from ct_adapt.sls.parametrisation import Parametrisation
from rigs.certificates import chains as plants
from rigs.certificates import paper


def test_the_coordinates_are_the_papers_null_space_about_the_least_norm_response():
    problem = plants.reference(horizon=3)
    shift = np.eye(4, k=-1)
    F = np.hstack([np.eye(8) - np.kron(shift, problem.A), -np.kron(shift[:, :3], problem.B)])
    controllers = Parametrisation(unit_weights(problem))
    for column in range(8):
        causal = np.r_[np.arange(8) // 2, np.arange(3)] >= column // 2
        least = np.zeros(11)
        least[causal] = np.linalg.pinv(F[:, causal])[:, column]
        np.testing.assert_allclose(controllers.base[:, column], least, atol=1e-12)
        ours, basis = (
            controllers.directions[causal][:, controllers.causal[:, column]],
            null_space(F[:, causal]),
        )
        np.testing.assert_allclose(ours @ ours.T, basis @ basis.T, atol=1e-12)
    weights = np.sqrt(block_diag(*[problem.Q] * 4, *[problem.R] * 3))
    weighed = Parametrisation(problem, unit_weights(problem))
    np.testing.assert_allclose(weighed.base, weights @ controllers.base, atol=1e-12)


def test_the_divergence_is_its_integral():
    x, step = np.linspace(-12, 12, 20001, retstep=True)
    one = np.sum(norm.pdf(x, 0.7, 0.4) * (norm.logpdf(x, 0.7, 0.4) - norm.logpdf(x))) * step
    assert divergence(3 * 0.7**2, 0.4, 3) == pytest.approx(3 * one)


@pytest.mark.parametrize(
    "noise", [{"std": 0.02}, {"radius": 0.2}, {"covariance": np.linspace(4e-4, 9e-4, 8)}]
)
def test_the_gradient_matches_finite_differences(rng, noise):
    problem = plants.reference(horizon=3, noise=noise)
    objective = PaperObjective(problem, plants.gaussian(rng, problem, 20))
    point = 0.3 * rng.normal(size=objective.dimension + 1)
    steps = 1e-6 * np.eye(len(point))
    slopes = [(objective(point + h)[0] - objective(point - h)[0]) / 2e-6 for h in steps]
    np.testing.assert_allclose(objective(point)[1], slopes, atol=1e-7)


@pytest.mark.parametrize(
    ("episodes", "rho", "bound", "kl", "shifted"),
    [(256, 0.0, 0.180, 4.3, 0.483), (256, 0.08, 0.546, 119, 0.348), (4096, 0.0, 0.145, 42, 0.411)],
)
def test_reference_values_and_only_the_robust_bound_survives_the_shift(
    episodes, rho, bound, kl, shifted
):
    result = paper.measure(episodes, rho, seed=1)
    assert result["bound"] == pytest.approx(bound, rel=0.05)
    assert result["kl"] == pytest.approx(kl, rel=0.3)
    assert result["shifted"] == pytest.approx(shifted, rel=0.05)
    assert result["risk"] < result["bound"]
    assert (result["mean shifted"] < result["bound"]) == (rho > 0)


def test_bounded_noise_gets_true_bounds(rng):
    problem = plants.declared(plants.bounded, plants.reference())
    posterior = certify(problem, plants.bounded(rng, problem, 64), method="paper")
    fresh = plants.bounded(rng, problem, 5000)
    assert plants.worst_case(problem, posterior.gains, fresh) < posterior.bound
    assert plants.running_worst_case(problem, posterior.gains, fresh) < posterior.running_bound


def test_a_large_problem_is_refused_at_once(rng):
    problem = plants.reference(12, 4, 50)
    with pytest.raises(InputError, match="use the default method"):
        certify(problem, plants.gaussian(rng, problem, 8), method="paper")
