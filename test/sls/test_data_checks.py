"""Data that contradict the certificate's assumptions are refused, and valid data are not."""

import numpy as np
import pytest

from ct_adapt import InputError, certify
from ct_adapt.sls.checks import check_assumptions
from rigs.certificates import chains as plants

PROBLEM = plants.reference()


@pytest.mark.parametrize(
    "draw",
    [plants.gaussian, plants.bounded, plants.gusty, plants.correlated, plants.wind, plants.biased],
)
def test_valid_data_pass(rng, draw):
    problem = plants.declared(draw, PROBLEM)
    for episodes in [2, 3, 4, 5, 17, 256] * 100 + [20_000]:
        check_assumptions(problem, draw(rng, problem, episodes))


@pytest.mark.parametrize("noise", ["gaussian", "bounded", "any"])
@pytest.mark.parametrize("value", [0.0, 0.01])
def test_constant_disturbances_are_certified(noise, value):
    posterior = certify(PROBLEM.replace(noise=noise), np.full((64, 22), value))
    assert posterior.bound >= plants.worst_case(PROBLEM, posterior.gains, np.full((1, 22), value))
    assert posterior.monitor().status.certified


@pytest.mark.parametrize("values", [2, 30, 300])
def test_noise_that_takes_few_values_is_not_taken_for_copies(rng, values):
    problem, atoms = PROBLEM.replace(noise={"rms": 1.0}), plants.gaussian(rng, PROBLEM, values)
    for _ in range(50):
        check_assumptions(problem, rng.choice(atoms, 256))


@pytest.mark.parametrize("method", ["structured", "paper"])
@pytest.mark.parametrize("draw", [plants.gaussian, plants.bounded, plants.gusty])
def test_two_episodes_give_a_true_bound_and_a_monitor(rng, draw, method):
    problem = plants.declared(draw, PROBLEM)
    posterior = certify(problem, draw(rng, problem, 2), method)
    assert posterior.bound > plants.worst_case(problem, posterior.gains, draw(rng, problem, 2000))
    monitor = posterior.monitor()
    list(plants.closed_loop(posterior, draw(rng, problem, 30)[:, 2:], monitor))
    assert monitor.status.certified and monitor.status.episodes == 29


def one_gust(rng, rows):
    rows[100] += 0.045
    return rows


def drifting(rng, rows):
    return 0.9 * rows + np.linspace(0, 0.015, len(rows))[:, None]


def cut_from_one_slow_process(rng, rows):
    w = rows.reshape(-1, 2)
    for k in range(1, len(w)):
        w[k] = 0.97 * w[k - 1] + 0.05 * w[k]
    return rows


@pytest.mark.parametrize(
    ("noise", "spoil", "figure"),
    [
        ({"std": 0.015}, None, r"standard deviation is 0\.0[12]\d+, 1\.3\d times"),
        ({"covariance": [4e-4] * 21 + [1e-4]}, None, r"column 22 .* times the declared"),
        ({"radius": 0.1}, None, r"episode \d+ has norm 0\.1\d"),
        ({"rms": 0.07}, None, r"root mean square norm of a whole row is 0\.09"),
        ({"std": 0.02}, one_gust, "episode 101 .* declare `kind: any`"),
        ({"std": 0.02}, lambda rng, rows: 0.0115 * rng.standard_t(3, rows.shape), "contradict"),
        ({"std": 0.02}, lambda rng, rows: np.tile(rows[:32], (8, 1)), "copies"),
        (
            {"rms": 1.0},
            lambda rng, rows: np.vstack([rows, rows[:40]]),
            "40 of them have copies 256",
        ),
        ({"radius": 1.0}, lambda rng, rows: np.repeat(rows[:20], 2, 0), "20 of them have copies 1"),
        ({"rms": 1.0}, drifting, "not independent .* standard errors"),
        ({"rms": 1.0}, cut_from_one_slow_process, "not independent .* standard errors"),
    ],
)
def test_contradicting_data_are_refused_with_the_figure(rng, noise, spoil, figure):
    rows = plants.gaussian(rng, PROBLEM, 256)
    with pytest.raises(InputError, match=figure):
        certify(PROBLEM.replace(noise=noise), spoil(rng, rows) if spoil else rows)


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        (np.zeros((50, 20)), r"expected \(episodes, 22\)"),
        (np.zeros(22), r"expected \(episodes, 22\)"),
        (np.zeros((1, 22)), "2 episodes or more"),
        (np.zeros((0, 22)), "empty"),
        (np.full((50, 22), np.nan), "NaN"),
        (np.full((50, 22), 1e300), "beyond the limit"),
        (np.zeros((50, 22), complex), "real numbers"),
        ([[0.0] * 22, [0.0]], "equal length"),
        ("w.npy", "only numbers"),
        (None, "missing"),
        (np.broadcast_to(0.0, (10**9, 22)), "over the limit"),
    ],
)
def test_malformed_disturbances_get_one_message(rows, cause):
    with pytest.raises(InputError, match=cause):
        certify(PROBLEM, rows)


def test_other_forms_of_the_same_rows_give_the_same_bound_and_are_not_changed(rng):
    rows = plants.gaussian(rng, PROBLEM, 32)
    before, bound = rows.copy(), certify(PROBLEM, rows).bound
    for form in (rows.tolist(), rows.reshape(32, 11, 2), np.asfortranarray(rows)):
        assert certify(PROBLEM, form).bound == pytest.approx(bound)
    assert rows.flags.writeable and np.array_equal(rows, before)
