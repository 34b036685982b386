"""Promises on fitted models and from outputs, against the true plants."""

import numpy as np
import pytest

from ct_adapt import InputError, Posterior, certify
from ct_adapt.sls.certifier import certify_recording
from ct_adapt.sls.closed_loop import ClosedLoop
from ct_adapt.sls.responses import growth
from rigs import output_plants
from rigs.certificates import chains as plants
from rigs.certificates import outputs as benchmark
from rigs.certificates import states as robots

JOINT = output_plants.PLANTS["joint"]


@pytest.fixture(scope="module")
def fitted():
    return benchmark.certified(np.random.default_rng(0), JOINT, 24_000)


def test_promises_from_outputs_are_true_and_allow_for_the_fit(fitted, tmp_path):
    ratios = list(fitted.promises.values()) / benchmark.true_quantiles(
        JOINT, benchmark.regulator(fitted)
    )
    assert fitted.promise_share == 0.99 and ratios.min() > 1 and ratios.max() < 1.4
    certificate = fitted.certificate
    certificate = type(certificate)(
        fitted.problem.replace(model_spread=None, delta=0.04),
        fitted.gains,
        certificate.rows,
        "steady",
    )
    trusting = Posterior(certificate, {}, fitted.promise_from).promises
    assert all(trusting[name] < bound for name, bound in fitted.promises.items())
    fitted.save(tmp_path / "p.npz")
    assert Posterior.load(tmp_path / "p.npz").promises == pytest.approx(fitted.promises)


def test_a_load_and_a_delay_act_as_on_the_true_plant(fitted):
    regulator = benchmark.regulator(fitted)
    peaks = ClosedLoop(fitted.problem, fitted.gains).load_peaks(np.ones(1))
    assert peaks == pytest.approx(abs(benchmark.impulses(JOINT, regulator)[..., 0]).sum(0), rel=0.1)
    late = (output_plants.delayed(JOINT, samples) for samples in range(1, 21))
    margin = [output_plants.is_stable(each, regulator) for each in late].index(False)
    assert fitted.delay_margin == margin


def test_growth_on_another_plant_is_that_of_the_running_controller(rng):
    problem = plants.reference(delay=1)
    posterior = certify(problem, plants.biased(rng, problem, 64), "structured")
    A, B, controller = 1.05 * problem.A, 1.6 * problem.B, posterior.controller()
    x, pending, sizes = np.ones(2), np.zeros(1), []
    for _ in range(600):
        x, pending = A @ x + B @ pending, controller.step(x)
        sizes.append(np.linalg.norm(x))
    seen = (max(sizes[-100:]) / max(sizes[100:200])) ** (1 / 40)
    assert growth(problem, posterior.gains, 1, (A, B)) == pytest.approx(seen, rel=0.05)


@pytest.mark.parametrize("samples", [60, 5000])
def test_a_controller_that_fails_on_a_sampled_model_is_refused(rng, samples):
    problem = robots.JOINT.problem(noise={"rms": 1.0})
    rows = np.hstack([problem.A, problem.B])
    spread = {"centre": rows, "rows": np.eye(2), "columns": [np.diag([0, 0, 0.05])]}
    with pytest.raises(InputError, match=r"unstable on \d+ of 99 models.* \d+ times as long"):
        recording = robots.record(problem, rng.normal(size=samples))
        certify_recording(problem.replace(model_spread=spread), *recording)
