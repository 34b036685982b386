"""The monitor's verdicts."""

import numpy as np
import pytest

from ct_adapt import InputError, certify
from ct_adapt.sls.sequential import Growth, MeanShift, SequentialTest
from ct_adapt.sls.verdict import Reason
from rigs.certificates import alarms as benchmark
from rigs.certificates import chains as plants


def reasons(posterior, monitor, w):
    return [monitor.status.reason for _ in plants.closed_loop(posterior, w, monitor)]


def calm(rng, episodes):
    return plants.STD * rng.normal(size=(episodes, 20))


def test_the_sequential_test_keeps_its_level_on_fair_coins(rng):
    alarms = 0
    for tosses in 2.0 * rng.integers(0, 2, (200, 150, 1)):
        test = SequentialTest(1, 0.2)
        alarms += any(map(test.rejects, tosses))
    assert 0 < alarms <= 0.2 * 200


@pytest.mark.parametrize("draw", [plants.biased, plants.bounded, plants.gusty])
def test_the_mean_shift_is_within_its_limit_at_exactly_the_radius(rng, draw):
    problem = plants.declared(draw, plants.reference())
    statistic = MeanShift(problem.noise, draw(rng, problem, 256), 0.08, 0.01)
    ratios = [statistic.ratio(w) for w in draw(rng, problem, 1000) + 0.08 * np.eye(22)[3]]
    assert 0.5 < np.mean(ratios) < 1


@pytest.mark.parametrize("draw", [plants.biased, plants.bounded, plants.gusty])
def test_growth_is_within_its_limit_at_exactly_the_radius(rng, draw):
    problem = plants.declared(draw, plants.reference())
    statistic = Growth(problem.noise, draw(rng, problem, 256), 0.08, 0.01)
    norms = np.linalg.norm(draw(rng, problem, 1000), axis=1) + 0.08
    assert 0.7 < np.mean([statistic.ratio(norm) for norm in norms]) < 1


@pytest.mark.parametrize(
    ("draw", "rho"), [(plants.gaussian, 0), (plants.gusty, 0), (plants.gaussian, 0.08)]
)
def test_no_false_alarm_in_a_thousand_episodes(rng, draw, rho):
    assert benchmark.false_alarms(rng, draw, rho, benchmark.costliest_mean, runs=3) == 0


@pytest.mark.parametrize("draw", [plants.gaussian, plants.bounded, plants.gusty])
@pytest.mark.parametrize("shift", [benchmark.random_mean, benchmark.larger_noise])
def test_twice_rho_is_caught_within_fifty_episodes(rng, draw, shift):
    assert benchmark.median_delay(rng, draw, shift, 2, 0, runs=3) <= 50


def test_an_alarm_stands_until_the_disturbances_are_back(posterior, rng):
    monitor, w = posterior.monitor(), calm(rng, 120)
    w[:60] += 0.24 * np.resize([1, -1, -1, 1], 20) / np.sqrt(20)
    seen = reasons(posterior, monitor, w[:60])
    assert seen[-400:] == ["shift beyond rho"] * 400
    assert monitor.status.shift_estimate == pytest.approx(0.24, abs=0.03)
    monitor.new_run()
    seen = reasons(posterior, monitor, w[60:])
    assert seen[50] == "shift beyond rho" and seen[-1] == ""


def test_reset_ends_an_alarm(posterior, rng):
    monitor = posterior.monitor()
    first = reasons(posterior, monitor, w := calm(rng, 30) + 0.1)
    assert not monitor.status.certified
    monitor.reset()
    assert reasons(posterior, monitor, w) == first


def test_saturation_and_missed_samples_void_their_episode_and_wait_for_a_clean_one(posterior):
    monitor, seen = posterior.monitor(), []
    for k in range(60):
        if k == 35:
            monitor.interrupt()
        monitor.step([0, 0], [0], saturated=k == 3)
        seen.append(monitor.status.reason)
        assert not monitor.status.has_alarm
    assert seen == [""] * 3 + ["saturation"] * 17 + [""] * 15 + ["missed samples"] * 10 + [""] * 15


def test_a_loop_that_pays_more_than_the_controller_could_is_not_certified(posterior, rng):
    problem, monitor, x = posterior.problem, posterior.monitor(), np.zeros(2)
    for w in calm(rng, 30).reshape(-1, 2):
        monitor.step(x, [0.0])
        x = problem.A @ x + w
    assert monitor.status.reason == "cost above the bound; promise broken for x0"
    assert monitor.status.has_alarm


def test_reasons_are_typed_and_an_interruption_is_no_alarm_whatever_its_text(posterior, rng):
    monitor = posterior.monitor()
    monitor.interrupt("no shift beyond rho; only a pause")
    assert monitor.status.reasons == (Reason.MISSED,)
    assert not monitor.status.has_alarm
    reasons(posterior, monitor, calm(rng, 30) + 0.1)
    monitor.interrupt("a pause")
    alarm, pause = monitor.status.reasons
    assert monitor.status.has_alarm and alarm in (Reason.SHIFT, Reason.COST)
    assert (pause, monitor.status.reason) == (Reason.MISSED, f"{alarm}; a pause")


def test_delay_is_not_taken_for_a_disturbance(rng):
    problem = plants.reference(delay=2, rho=0.0)
    posterior = certify(problem, plants.gaussian(rng, problem, 256))
    monitor = posterior.monitor()
    assert set(reasons(posterior, monitor, calm(rng, 300))) == {""}
    assert monitor.status.shift_estimate < 0.03


def test_bad_input_is_refused(posterior):
    with pytest.raises(InputError, match="alpha must be"):
        posterior.monitor(alpha=0)
    with pytest.raises(InputError, match="NaN"):
        posterior.monitor().step([np.nan, 0], [0])
