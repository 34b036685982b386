"""The bounds are true and tight."""

import numpy as np
import pytest
from scipy.stats import binom, chi2

from ct_adapt import InputError, Problem, certify
from ct_adapt.sls.concentration import Loss, bounded_mean_limit, margin, uniform_margin
from ct_adapt.sls.estimates import suggest_rho, with_noise_size
from ct_adapt.sls.linalg import row_norms
from ct_adapt.sls.noise import Noise
from ct_adapt.sls.statement import rounded_up
from rigs.certificates import chains as plants
from rigs.certificates.bounds import SIZE, prior_centred_on_the_data, savings, violations


@pytest.mark.parametrize("draw", [plants.gaussian, plants.bounded, plants.gusty, plants.wind])
def test_violations_stay_within_delta(draw):
    problem = plants.declared(draw, plants.reference(*SIZE, rho=0.0))
    single, running, refused = violations(draw, problem, trials=40, fresh=3000)
    assert max(single, running) <= 40 * problem.delta
    assert not refused


def test_the_same_count_exposes_a_prior_centred_on_the_data():
    problem = plants.reference(*SIZE, rho=0.0)
    assert violations(plants.gaussian, problem, prior_centred_on_the_data, 10, fresh=3000)[0] == 10


def test_coverage_where_the_margin_has_least_slack():
    """With one noisy entry and a large mean, the loss is as wide as a Gaussian's can be."""
    problem = Problem(0.0, 1.0, 1.0, 1.0, horizon=1, dt=1, delta=0.2, noise={"std": 1.0})

    def draw(rng, problem, episodes):
        return np.column_stack([np.zeros(episodes), 10 + rng.normal(size=episodes)])

    single, running, _ = violations(draw, problem, trials=300, episodes=8, fresh=20_000)
    assert 0 < max(single, running) <= 300 * problem.delta


@pytest.mark.parametrize("count", [10, 200])
@pytest.mark.parametrize("noise", ["bounded", "any"])
def test_margins_hold_exactly_for_every_coin(count, noise):
    """Two-valued losses are the worst case of both kinds, and their chances can be summed."""
    for p in np.geomspace(1e-3, 0.99, 30):
        height, heads = (1.0 if noise == "bounded" else p**-0.5), np.arange(count + 1)
        means = height * heads / count
        bounds = [mean + margin(Noise(noise, 1.0), mean, 1.0, count, 0.05) for mean in means]
        assert binom.pmf(heads, count, p)[np.array(bounds) < p * height].sum() <= 0.05


def test_chernoffs_limit_with_no_hit_has_a_closed_form():
    assert bounded_mean_limit(0.0, 2.0, 50, 0.01) == pytest.approx(2 * (1 - 0.01 ** (1 / 50)))


@pytest.mark.parametrize("draw", [plants.gaussian, plants.bounded, plants.gusty])
def test_the_uniform_margin_covers_a_loss_built_from_the_rows(rng, draw):
    problem = plants.declared(draw, plants.reference())
    rows = draw(rng, problem, 16)
    blind_spot = Loss(np.linalg.svd(rows)[2][16:])
    assert blind_spot.mean(rows) < 1e-12
    truth = blind_spot.mean(draw(rng, problem, 5000))
    assert uniform_margin(problem.noise, blind_spot, rows, 0.0, 0.05) > truth


def test_the_joint_lipschitz_constant_lies_between_the_truth_and_the_sum(rng):
    for _ in range(20):
        loss = Loss(
            *(rng.normal(size=(rng.integers(1, 4), 3)) * 10 ** rng.normal() for _ in range(3))
        )
        units = rng.normal(size=(5000, 3))
        largest = (loss.each(units).sum(axis=1) / row_norms(units)).max()
        assert largest <= loss.lipschitz <= sum(loss.norms) * (1 + 1e-12)


def test_the_running_loss_covers_the_endless_echo_of_a_slow_loop(rng):
    problem = Problem([[0.999, 0.01], [0, 0.99]], [0, 1], 1, 1e4, horizon=2, **plants.COMMON)
    certificate = certify(problem, plants.gaussian(rng, problem, 64), "structured").certificate
    assert certificate.spectral_radius > 0.98
    (cost, end), w = certificate.responses[:2], rng.normal(size=4)
    total, z = np.linalg.norm(cost[:, 2:] @ w), end[:, 2:] @ w
    for _ in range(10_000):
        total, z = total + np.linalg.norm(cost[:, :2] @ z), end[:, :2] @ z
    assert total <= certificate.running_loss.each(w).sum() < 1.5 * total


@pytest.mark.parametrize(
    ("size", "floor"),
    [((2, 1, 10), 0.443961), ((4, 2, 20), 0.621), ((6, 3, 30), 0.778), ((12, 4, 50), 2.922)],
)
def test_the_bound_is_within_five_percent_of_the_floor(rng, size, floor):
    problem = plants.reference(*size)
    assert (
        floor
        < certify(problem, plants.gaussian(rng, problem, 256), "structured").bound
        < 1.05 * floor
    )


@pytest.mark.parametrize("radius", [0.6, 1.0, 1.4])
def test_the_bound_is_true_and_tight_on_random_plants(rng, radius):
    for _ in range(4):
        problem = plants.random_plant(rng, radius)
        posterior = certify(problem, plants.gaussian(rng, problem, 256), "structured")
        fresh = plants.gaussian(rng, problem, 3000)
        assert 1 < posterior.bound / plants.worst_case(problem, posterior.gains, fresh) < 1.05
        assert posterior.running_bound > plants.running_worst_case(problem, posterior.gains, fresh)


def test_episodes_back_to_back_break_the_bound_but_not_the_running_bound(rng):
    problem = plants.reference(rho=0.0)
    posterior = certify(problem, plants.gaussian(rng, problem, 4096), "structured")
    monitor = posterior.monitor()
    list(plants.closed_loop(posterior, plants.gaussian(rng, problem, 2000), monitor))
    cost = monitor.status.mean_cost
    assert posterior.bound < cost < posterior.running_bound < 1.6 * cost


def test_both_bounds_cover_wrong_matrices(rng):
    problem = plants.reference(rho=0.0, model_error={"A": 0.01, "B": 0.01})
    rows = plants.biased(rng, problem, 2000)
    posterior = certify(problem, rows, "structured")
    controller, worst = posterior.controller(), 0.0
    assert posterior.parts.model_error > 0
    for _ in range(12):
        A, B = (
            m + 0.01 * (e := rng.normal(size=m.shape)) / np.linalg.norm(e, 2)
            for m in (problem.A, problem.B)
        )
        monitor, x = posterior.monitor(), np.zeros(2)
        controller.reset()
        for w in rows[:100].reshape(-1, 2):
            monitor.step(x, u := controller.step(x))
            x = A @ x + B @ u + w
        worst = max(worst, monitor.status.mean_cost)
    assert worst < posterior.running_bound


def test_a_model_error_that_can_destabilise_is_refused(rng):
    problem = plants.reference(model_error={"B": 0.9})
    with pytest.raises(InputError, match="may be unstable when repeated"):
        certify(problem, plants.gaussian(rng, problem, 64), "structured")


@pytest.mark.parametrize("draw", [plants.correlated, plants.wind, plants.biased])
def test_structure_in_the_disturbances_beats_lqr(rng, draw):
    assert savings(rng, draw, (2, 1, 10), trials=2)[0] > 0.1


def test_a_covariance_tightens_the_bound(rng):
    problem = plants.declared(plants.wind, plants.reference(rho=0.0))
    covariance = 1.05 * np.cov(plants.wind(rng, problem, 50_000).T)
    rows = plants.wind(rng, problem, 256)
    posterior = certify(problem.replace(noise={"covariance": covariance}), rows, "structured")
    truth = plants.worst_case(problem, posterior.gains, plants.wind(rng, problem, 20_000))
    assert truth < posterior.bound < 0.6 * certify(problem, rows, "structured").bound


def test_rows_that_size_the_noise_are_left_out_for_good(rng):
    problem = plants.reference(noise="any")
    rows = plants.gusty(rng, problem, 200)
    posterior = certify(problem, rows, "structured")
    assert posterior.problem.estimated == ("noise",)
    assert np.array_equal(posterior.disturbances, rows[50:])
    assert np.array_equal(certify(posterior.problem, rows, "structured").disturbances, rows[50:])


def test_an_estimated_gaussian_size_is_a_confidence_bound_charged_to_delta(rng):
    problem = plants.reference(noise="gaussian")
    rows = np.outer(rng.normal(size=8), np.eye(problem.width)[0])
    expected = np.sqrt(7 * rows[:, 0].var(ddof=1) / chi2.ppf(0.005, 7))
    assert with_noise_size(problem, rows, rows).noise.size == pytest.approx(expected)
    assert certify(
        problem, plants.gaussian(rng, problem, 64), "structured"
    ).certificate.delta == pytest.approx(0.045)


@pytest.mark.parametrize(("moved", "scale"), [(0.0, 1.0), (0.08, 1.0), (0.0, 2.0)])
def test_the_suggested_rho_is_near_the_true_distance(rng, moved, scale):
    problem = plants.reference()
    simulated, real = plants.gaussian(rng, problem, 256), plants.gaussian(rng, problem, 256)
    truth = np.hypot(moved, (scale - 1) * plants.STD * np.sqrt(22))
    assert suggest_rho(simulated, scale * real + moved / np.sqrt(22)) == pytest.approx(
        truth, abs=0.015
    )


def test_a_printed_bound_is_never_below_the_bound():
    assert [rounded_up(b) for b in (0.12341, 0.1234, 98765.4)] == [0.1235, 0.1234, 98770.0]
