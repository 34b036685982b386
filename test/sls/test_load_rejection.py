"""The load observer, in the controller that runs and in all that is certified of it."""

import numpy as np
import pytest

from ct_adapt import InputError, Posterior, certify
from ct_adapt.control.loop import ControlLoop
from ct_adapt.control.settings import ControlSettings
from ct_adapt.sls.certifier import certify_recording
from ct_adapt.sls.closed_loop import ClosedLoop
from ct_adapt.sls.responses import growth
from rigs import output_plants
from rigs.certificates import chains as plants
from rigs.certificates import outputs


def certified(rng, **changes):
    problem = plants.reference(rho=0.0, promise={"load_time": 1.0}, terminal="lqr", **changes)
    return certify(problem.replace(R=1.0), plants.gaussian(rng, problem, 256))


def run(step, A, B, delay, samples, load=0.0, start=0.0):
    x, sent, states = np.full(len(A), start), [np.zeros(1)] * delay, []
    for _ in range(samples):
        sent.append(step(x))
        x = A @ x + B @ (sent.pop(0) + load)
        states.append(x)
    return np.array(states)


@pytest.mark.parametrize("delay", [0, 2])
def test_a_steady_load_leaves_no_error_even_on_a_heavier_plant(rng, tmp_path, delay):
    certified(rng, delay=delay).save(tmp_path / "p.npz")
    posterior = Posterior.load(tmp_path / "p.npz")
    problem = posterior.problem
    states = run(posterior.controller().step, problem.A, problem.B / 1.3, delay, 600, load=0.3)
    assert np.abs(states[:, 0]).max() > 0.1 and np.abs(states[-50:]).max() < 1e-6


def test_the_control_loop_cancels_a_load_across_lost_samples(rng):
    posterior = certified(rng)
    limits = {"command_min": (-5.0,), "command_max": (5.0,), "safe_command": (0.0,)}
    loop, problem = ControlLoop(posterior, ControlSettings(**limits)), posterior.problem
    x, errors = np.zeros(2), []
    for k in range(400):
        if k != 350:
            u = loop.step(problem.dt * k, x + rng.normal(0, 1e-6, 2))
        x = problem.A @ x + problem.B @ (u + 0.1)
        errors.append(abs(x[0]))
    assert loop.gaps == 1 and max(errors[300:]) < 1e-3 < 0.02 < max(errors)


def test_from_outputs_the_load_is_cancelled_on_the_true_plant(rng):
    plant = output_plants.PLANTS["joint"]
    problem, recording = outputs.identified(rng, plant, 12_000)
    posterior = certify_recording(problem.replace(promise={"load_time": 0.5}), *recording)
    controller = posterior.controller()
    y = run(lambda x: controller.step(plant.C @ x), plant.A, plant.B, 0, 1000, load=1.0)[:, 0]
    assert abs(y[-1]) < 1e-4 * y.max() and posterior.promises


@pytest.mark.parametrize("delay", [0, 2])
def test_the_certificate_is_of_the_controller_that_runs(rng, delay):
    posterior = certified(rng, delay=delay)
    problem, w = posterior.problem, rng.normal(size=(30, 2))
    signals = np.array([np.r_[x, u] for x, u in plants.closed_loop(posterior, w)])
    assert ClosedLoop(problem, posterior.gains).replay(w) == pytest.approx(signals, abs=1e-9)
    responses = posterior.certificate.responses
    start = np.zeros(len(responses.end))
    for episode, seen in zip(w.reshape(3, -1), signals.reshape(3, 10, 3), strict=True):
        assert responses.states @ np.r_[start, episode] == pytest.approx(seen[:, :2].ravel())
        start = responses.end @ np.r_[start, episode]


def test_the_delay_margin_and_other_plants_include_the_observer(rng):
    posterior = certified(rng, delay=1)
    problem, edge = posterior.problem, 1 + posterior.delay_margin
    ends = [
        np.abs(
            run(posterior.controller().step, problem.A, problem.B, delay, 3000, start=1.0)[-50:]
        ).max()
        for delay in (edge, edge + 1)
    ]
    assert ends[0] < 1 < ends[1]
    other = problem.replace(A=1.02 * problem.A, B=0.7 * problem.B)
    decay = ClosedLoop(other, posterior.gains, problem).decay
    assert growth(problem, posterior.gains, 1, (other.A, other.B)) == pytest.approx(decay**10)


def test_saturation_does_not_wind_the_estimate_up(rng):
    posterior = certified(rng)
    controller, problem = posterior.controller(), posterior.problem

    def clipped(x):
        controller.record_applied(u := controller.step(x).clip(-0.05, 0.05))
        return u

    run(clipped, problem.A, problem.B, 0, 300, load=0.3)
    assert controller.load == pytest.approx([0.3])


def test_other_methods_are_refused(rng):
    problem = plants.reference(promise={"load_time": 1.0})
    with pytest.raises(InputError, match="load_time needs the method steady"):
        certify(problem, plants.gaussian(rng, problem, 64), "structured")


def test_the_load_estimate_of_a_typed_model_does_not_depend_on_units(rng):
    problem = plants.reference(4, 2, rho=0.0, noise=None, promise={"load_time": 1.0})
    problem = problem.replace(B=problem.B + 0.05 * np.roll(problem.B, 2, axis=0))
    rows, found = plants.gaussian(rng, problem, 400), []
    for of_x, of_u in ((np.ones(4), np.ones(2)), (np.array([1e3, 1, 0.1, 60]), np.array([1, 50]))):
        scaled = problem.replace(
            A=of_x[:, None] * problem.A / of_x,
            B=of_x[:, None] * problem.B / of_u,
            Q=np.diag(problem.Q) / of_x**2,
            R=np.diag(problem.R) / of_u**2,
        )
        promises = certify(scaled, rows * np.tile(of_x, 11)).promises
        found.append(list(promises.values()) / np.r_[of_x, of_u])
    assert found[1] == pytest.approx(found[0], rel=1e-6)
