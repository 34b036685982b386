"""The closed-loop responses, the optimiser and the controller, against independent sources."""

import numpy as np
import pytest

from ct_adapt import InputError, Problem, certify
from ct_adapt.sls.linalg import stationary_cost
from ct_adapt.sls.parametrisation import Parametrisation
from ct_adapt.sls.responses import growth, respond
from ct_adapt.sls.synthesis import Synthesis
from rigs.certificates import chains as plants
from rigs.certificates.optimum import floor as computed_floor
from rigs.certificates.optimum import solve_with_cvxpy


@pytest.mark.parametrize(
    ("size", "dimension", "frobenius", "norm", "least_norm"),
    [
        ((2, 1, 10), 110, 6.564696, 4.615813, 3.674170),
        ((4, 2, 20), 1680, 13.591583, 5.296903, 3.744256),
        ((6, 3, 30), 8370, 20.614516, 5.508085, 3.746392),
        ((12, 4, 50), 61200, 60.568293, 22.812334, 20.470488),
    ],
)
def test_reference_values(size, dimension, frobenius, norm, least_norm):
    problem = plants.reference(*size, rho=1.0)
    controllers = Parametrisation(problem)
    lqr = plants.cost_matrix(problem, controllers.gains())
    assert controllers.causal.sum() == dimension
    assert np.linalg.norm(lqr) == pytest.approx(frobenius, abs=1e-6)
    assert np.linalg.norm(lqr, 2) == pytest.approx(norm, abs=1e-6)
    theta = Synthesis(controllers).fit(1e-12 * np.eye(problem.width)).theta
    found = np.linalg.norm(plants.cost_matrix(problem, controllers.gains(theta)), 2)
    assert least_norm - 1e-5 < found < 1.003 * least_norm


def test_the_first_gain_and_the_risk_of_lqr(rng):
    problem = plants.reference(rho=0.0)
    gains = Parametrisation(problem).gains()
    assert gains.feedback[0, 0] == pytest.approx([2.46824351, 1.18500524])
    risk = plants.worst_case(problem, gains, plants.gaussian(rng, problem, 200_000))
    assert risk == pytest.approx(0.123269, rel=2e-3)


@pytest.mark.parametrize(("rho", "floor"), [(0, 0.122968), (0.02, 0.210592), (0.08, 0.443961)])
def test_the_controller_is_just_above_the_floor(rng, rho, floor):
    problem = plants.reference(rho=rho)
    gains = certify(problem, plants.gaussian(rng, problem, 256), "structured").gains
    found = plants.worst_case(problem, gains, plants.gaussian(rng, problem, 200_000))
    assert 0.998 * floor < found < 1.006 * floor
    assert computed_floor(plants.reference(rho=rho)) == pytest.approx(floor, rel=1e-4)


def test_the_riccati_solution_is_that_of_python_control(rng):
    control = pytest.importorskip("control")
    for radius in (0.5, 1.0, 1.4):
        p = plants.random_plant(rng, radius)
        assert stationary_cost(p.A, p.B, p.Q, p.R) == pytest.approx(
            control.dlqr(p.A, p.B, p.Q, p.R)[1]
        )


@pytest.mark.parametrize("radius", [0.7, 1.3])
def test_the_optimum_is_that_of_cvxpy(rng, radius):
    pytest.importorskip("cvxpy")
    problem = plants.random_plant(rng, radius).replace(horizon=4)
    fit = Synthesis(Parametrisation(problem)).fit(plants.STD**2 * np.eye(problem.width))
    optimum = solve_with_cvxpy(problem, "CLARABEL")
    assert fit.lower_bound * (1 - 1e-6) <= optimum <= fit.objective * (1 + 1e-6)
    assert fit.objective < 1.003 * optimum


@pytest.mark.parametrize("delay", [0, 1, 3])
def test_coordinates_are_orthonormal_and_give_the_simulated_response(rng, delay):
    problem = plants.random_plant(rng, 1.1, delay=delay)
    controllers = Parametrisation(problem)
    theta, U = (
        rng.normal(size=controllers.causal.shape) * controllers.causal,
        controllers.directions,
    )
    np.testing.assert_allclose(U.T @ U, np.eye(U.shape[1]), atol=1e-9)
    simulated = plants.cost_matrix(problem, controllers.gains(theta))
    np.testing.assert_allclose(simulated, controllers.base + U @ theta, atol=1e-8)


@pytest.mark.parametrize("delay", [0, 2])
@pytest.mark.parametrize("terminal", [None, 3.0])
def test_the_running_controller_pays_what_the_responses_say(rng, delay, terminal):
    problem = plants.random_plant(rng, 1.1, delay=delay, terminal=terminal)
    posterior, T = certify(problem, plants.biased(rng, problem, 200), "structured"), problem.horizon
    w = plants.gaussian(rng, problem, 3)[:, problem.state_size :]
    x, u = map(np.array, zip(*plants.closed_loop(posterior, w), strict=True))
    stages = np.einsum("ki,ij,kj->k", x, problem.Q, x) + np.einsum("ki,ij,kj->k", u, problem.R, u)
    end = x[2 * T] @ (problem.Q @ x[2 * T] if terminal is None else terminal * x[2 * T])
    second_episode = np.concatenate([x[T], u[T - delay : T].ravel(), w[1]])
    owed = np.linalg.norm(respond(problem, posterior.gains).cost @ second_episode)
    assert np.sqrt(stages[T : 2 * T].sum() + end) == pytest.approx(owed)


def test_a_limit_on_the_command_is_not_taken_for_a_disturbance(posterior):
    problem, (feedback, history) = posterior.problem, posterior.gains
    controller, start = posterior.controller(), np.array([1.0, 0.0])
    applied = controller.step(start).clip(-0.2, 0.2)
    controller.record_applied(applied)
    x = problem.A @ start + problem.B @ applied
    assert controller.step(x) == pytest.approx(history[1, :, :2] @ start - feedback[1] @ x)


@pytest.mark.parametrize("bad", [[np.nan, 0], [1.0], [1, 2, 3], "ab", None, [np.inf, 0], [[1, 2]]])
def test_a_bad_state_leaves_the_controller_as_it_was(posterior, bad):
    one, other = posterior.controller(), posterior.controller()
    assert one.step([1, 0]) == other.step(np.array([1.0, 0.0]))
    with pytest.raises(InputError, match="the state"):
        one.step(bad)
    assert one.step([0.5, 0.1]) == other.step([0.5, 0.1])


@pytest.mark.parametrize(("R", "delay"), [(0.01, 0), (10.0, 0), (10.0, 2)])
def test_the_delay_margin_is_where_a_simulation_turns_unstable(rng, R, delay):
    problem = plants.reference(rho=0.0, delay=delay, terminal="lqr").replace(R=R)
    posterior = certify(problem, plants.gaussian(rng, problem, 64), "structured")
    for extra, is_stable in ((posterior.delay_margin, True), (posterior.delay_margin + 1, False)):
        controller, x = posterior.controller(), np.ones(2)
        pending = [np.zeros(1)] * (delay + extra)
        for _ in range(1500):
            pending.append(controller.step(x))
            x = problem.A @ x + problem.B @ pending.pop(0)
        assert (np.linalg.norm(x) < 1) == is_stable


def test_one_unmodelled_sample_of_delay_makes_lqr_grow():
    problem = plants.reference()
    assert growth(problem, Parametrisation(problem).gains(), 1) == pytest.approx(1.9, abs=0.06)


def test_a_short_horizon_on_an_unstable_plant_is_made_stable_when_repeated(rng):
    problem = Problem(1.5, 1.0, 1.0, 100.0, horizon=2, **plants.COMMON)
    assert growth(problem, Parametrisation(problem).gains(), 0) > 2
    posterior = certify(problem, plants.gaussian(rng, problem, 64), "structured")
    states = [x for x, _ in plants.closed_loop(posterior, plants.gaussian(rng, problem, 500))]
    assert np.abs(states).max() < 1


def test_a_plant_that_cannot_be_stabilised_is_refused(rng):
    problem = Problem([[1.1, 0], [0, 0.5]], [0, 1], 1, 1, horizon=5, **plants.COMMON)
    with pytest.raises(InputError, match="no controller can stabilise"):
        certify(problem, plants.gaussian(rng, problem, 64), "structured")
