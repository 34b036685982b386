"""Output feedback from recorded outputs and commands, against LQG on the true plants."""

import json
from pathlib import Path

import numpy as np
import pytest

from ct_adapt import InputError, Posterior, Problem
from ct_adapt.control.loop import ControlLoop
from ct_adapt.control.settings import ControlSettings
from ct_adapt.signals.recording import open_recording
from ct_adapt.sls.control_samples import problem_samples
from ct_adapt.sls.linalg import spectral_radius
from rigs import output_plants as plants
from rigs.certificates.outputs import cost_ratio
from rigs.robots import Bench, posterior_of

# y[k+1] = 1.2 y[k] − 0.4 y[k−1] + 0.5 u[k] + 0.3 u[k−1] + 0.1 y[k−2] − 0.2 u[k−2]
SMALL = Problem([1.2, -0.4, 0.3, 0.1, -0.2], 0.5, 1, 1, horizon=5, dt=0.1, outputs=["y"])


def small_plant(u, e):
    y = np.zeros(len(u))
    for k in range(2, len(u) - 1):
        y[k + 1] = y[k - 2 : k + 1] @ [0.1, -0.4, 1.2] + u[k - 2 : k + 1] @ [-0.2, 0.3, 0.5] + e[k]
    return y


def write_csv(rows, header, t):
    np.savetxt("r.csv", np.column_stack([t, rows]), "%.12g", ",", header=header, comments="")


@pytest.mark.parametrize("name", plants.PLANTS)
def test_the_cost_is_that_of_lqg_on_the_true_model(name):
    assert 1 <= cost_ratio(plants.PLANTS[name], seed=100) <= 1.02


def test_a_recording_is_stacked_across_blocks_and_never_across_a_gap(command, rng, monkeypatch):
    monkeypatch.setattr("ct_adapt.sls.control_samples._SAMPLES_PER_BLOCK", 7)
    u, e = rng.normal(size=(2, 100))
    rows, t = np.column_stack([small_plant(u, e) + 5, u + 2]), 0.1 * np.arange(100)
    write_csv(np.delete(rows, [50, 52], axis=0), "t,y,u", np.delete(t, [50, 52]))
    offset = 2 - SMALL.holding_command(np.array([5.0]))[0]
    problem = SMALL.replace(robot={"reference": 5, "command_offset": offset})
    found = [
        problem.disturbances(states, commands[:-1] - 2)
        for states, commands in problem_samples(open_recording("r.csv"), problem).segments()
    ]
    expected = np.pad(np.r_[e[2:49], e[55:99]][:, None], ((0, 0), (0, 4)))
    np.testing.assert_allclose(np.vstack(found), expected, atol=1e-9)


def test_a_load_enters_through_every_coefficient_on_the_command(rng):
    load = np.r_[0, 0, rng.normal(size=20)]
    x, outputs = np.zeros(5), []
    for k in range(2, len(load)):
        outputs.append(x[0])
        x = SMALL.A @ x + sum(tap[:, 0] * load[k - j] for j, tap in enumerate(SMALL.load_taps))
    np.testing.assert_allclose(outputs, small_plant(load, 0 * load)[2:], atol=1e-12)
    assert SMALL.holding_command(np.ones(1)) == pytest.approx(0.1 / 0.6)


def test_from_a_recording_to_a_controller_and_its_replay(command, rng):
    u, e = rng.normal(size=(2, 3000))
    write_csv(np.column_stack([small_plant(u, 0.1 * e), u]), "t,y,u", 0.1 * np.arange(3000))
    assert "remembers 20" in command("identify r.csv --outputs y --commands u --out p.yaml")
    command("certify p.yaml r.csv --out p.npz")
    posterior = Posterior.load("p.npz")
    controller, monitor = posterior.controller(), posterior.monitor()
    y, u = np.zeros((2, 3000))
    for k in range(2, 2999):
        u[k : k + 1] = controller.step(y[k])
        monitor.step(controller.state, u[k])
        y[k + 1] = y[k - 2 : k + 1] @ [0.1, -0.4, 1.2] + u[k - 2 : k + 1] @ [-0.2, 0.3, 0.5]
        y[k + 1] += rng.normal(0, 0.1)
    np.testing.assert_array_equal(controller.state[:5], [y[-2], y[-3], u[-3], y[-4], u[-4]])
    assert y.std() < 0.8 * small_plant(0 * e, 0.1 * e).std()
    assert monitor.status.certified and monitor.status.mean_cost < posterior.running_bound

    write_csv(np.column_stack([y, u])[:-1], "t,encoder,u", 0.1 * np.arange(2999))
    command("replay r.csv --posterior p.npz --outputs encoder --out out")
    summary = json.loads(Path("out/summary.json").read_text())["monitor"]
    assert summary["mean_cost"] == pytest.approx(monitor.status.mean_cost, rel=0.03)


def test_lost_outputs_are_predicted():
    """Without noise and on its own model, the controller's state stays the true one."""
    posterior = posterior_of("cart-pole")
    problem, controller = posterior.problem, posterior.controller()
    u = controller.step([0.01, 0.02])
    x = controller.state
    for _ in range(4):
        x = problem.A @ x + problem.B @ u
    controller.skip(3, u)
    controller.step(x[:2])
    np.testing.assert_allclose(controller.state, x, atol=1e-12)


def test_an_output_may_wrap_at_the_operating_point():
    posterior = posterior_of("cart-pole")
    problem = posterior.problem.replace(robot={"angles": [1], "reference": [0, np.pi]})
    offset = -problem.holding_command(problem.robot.reference)
    settings = {"angles": [1], "reference": [0, np.pi], "command_offset": offset.tolist()}
    bench = Bench("cart-pole", **settings)
    bench.place([0, 0.01])
    bench.sensor = lambda y: np.array([y[0], y[1] % (2 * np.pi) - np.pi])
    run = bench.run(5)
    assert bench.loop.stopped is None and np.abs(run.state[-100:, 1]).max() < 0.01


def test_a_saturated_command_is_remembered_as_it_was_sent():
    bench = Bench("cart-pole", start=[0, 0.06], command_min=-5, command_max=5)
    run = bench.run(5)
    assert bench.loop.saturated_samples > 2 and bench.loop.stopped is None
    assert np.abs(run.state[-50:, 1]).max() < 0.01


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"A": [1, 2, 3, 4]}, "columns for them"),
        ({"A": np.ones((5, 5)), "B": np.ones(5)}, "one row for each"),
        ({"delay": 1}, "its delay is in A"),
        ({"states": ["x"]}, "no other states"),
        ({"Q": [1, 2]}, "Q has shape"),
        ({"robot": {"reference": [1, 2, 3, 4, 5]}}, "reference"),
    ],
)
def test_a_problem_that_does_not_fit_its_outputs_is_refused(changes, cause):
    with pytest.raises(InputError, match=cause):
        SMALL.replace(**changes)


@pytest.mark.parametrize("settings", [{"sine_amplitude": 0.1}, {"robot_type": "effort_joints"}])
def test_what_needs_a_model_on_velocities_is_refused(settings):
    with pytest.raises(InputError, match="this has outputs"):
        ControlLoop(posterior_of("cart-pole"), ControlSettings(**settings))


def test_the_rotary_pendulum_is_unstable_alone_and_stable_under_its_controller(
    command, public_data
):
    recording = public_data / "recordings/rotary_pendulum.csv"
    command(f"identify {recording} --outputs theta,alpha --commands voltage --out p.yaml")
    problem = Problem.load("p.yaml")
    assert spectral_radius(problem.A) > 1.01
    # The recorded PD gains, on a derivative filtered by 50/(s + 50) and stepped backwards.
    proportional, derivative, pole = np.array([[6, 30]]), np.array([[1.8, 2.5]]), 1 / 1.1
    slope, measured = 50 * pole * derivative, np.eye(2, problem.state_size)
    gain = (proportional + slope) @ measured
    loop = np.block(
        [
            [problem.A + problem.B @ gain, -problem.B @ slope],
            [(1 - pole) * measured, pole * np.eye(2)],
        ]
    )
    assert spectral_radius(loop) < 1

    signals = "--outputs theta,alpha --commands voltage --units rad,rad,V"
    command(f"identify {recording} {signals} --dt 0.01 --out slower.yaml")
    printed = command(f"certify slower.yaml {recording} --out p.npz")
    assert "alpha stays within ±14." in printed and "s more of unbroken recording" in printed
