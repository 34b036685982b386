"""Certifying, identifying and monitoring from recordings of states and commands."""

import json
from pathlib import Path

import numpy as np
import pytest
from rosbags.rosbag2 import Writer
from rosbags.typesys import Stores, get_typestore
from scipy.signal import lfilter

from ct_adapt import InputError, Posterior, Problem, certify
from ct_adapt.sls.checks import check_assumptions
from ct_adapt.sls.identification import identify
from ct_adapt.sls.recorded import Segment, split_recording, split_segments, without_copies
from rigs.certificates import chains as plants

PROBLEM = plants.reference()
JOINT = "--states /joints/j/position,/joints/j/velocity --commands /effort/data/0"


def noise(rng, samples, pole=0.0):
    return lfilter(
        [np.sqrt(1 - pole**2)], [1, -pole], plants.STD * rng.normal(size=(samples, 2)), 0
    )


def record(rng, w, delay=0, excitation=0.1, offset=0.0):
    """The paper's plant under a soft controller, with a random signal added to its command."""
    x, pending, samples = np.zeros(2), [0.0] * delay, []
    for push, extra in zip(w, excitation * rng.normal(size=len(w)), strict=True):
        pending.append(extra - 0.1 * x[0] - 0.2 * x[1])
        samples.append([*x, pending[-1] + offset])
        x = PROBLEM.A @ x + PROBLEM.B[:, 0] * pending.pop(0) + push
    return np.array(samples)


def stretches(samples):
    return [Segment(samples[:, :2], samples[:, 2:])]


def write_csv(samples, t=None, path="r.csv"):
    table = np.column_stack([0.1 * np.arange(len(samples)) if t is None else t, samples])
    np.savetxt(path, table, "%.12g", ",", header="t,x0,x1,u0", comments="")


def write_bag(samples, latencies):
    """States with stamps, and commands with none, received this many seconds after their state."""
    store, messages = get_typestore(Stores.ROS2_HUMBLE), []
    types = {name.rpartition("/")[2]: kind for name, kind in store.types.items()}
    for k, (sample, latency) in enumerate(zip(samples, latencies, strict=True)):
        stamp = 10**9 * 1_700_000_000 + k * 10**8
        header = types["Header"](types["Time"](*divmod(stamp, 10**9)), "")
        state = types["JointState"](header, ["j"], sample[:1], sample[1:2], np.zeros(0))
        effort = types["Float64MultiArray"](types["MultiArrayLayout"]([], 0), sample[2:])
        received = stamp + 5 * 10**6
        messages += [
            (received, "/joints", state),
            (received + int(1e9 * latency), "/effort", effort),
        ]
    with Writer("bag", version=8) as writer:
        topics = {
            t: writer.add_connection(t, m.__msgtype__, typestore=store) for _, t, m in messages[:2]
        }
        for received, topic, message in sorted(messages, key=lambda each: each[0]):
            writer.write(topics[topic], received, store.serialize_cdr(message, message.__msgtype__))


def certified_disturbances(command, arguments, problem=PROBLEM):
    problem.save("p.yaml")
    command(f"certify p.yaml {arguments} --gap 0 --out p.npz")
    rows = Posterior.load("p.npz").disturbances
    assert not rows[:, :2].any()
    return rows[:, 2:].reshape(-1, 2)


@pytest.mark.parametrize("delay", [0, 2])
def test_a_csv_recording_gives_back_its_disturbances(command, rng, delay):
    write_csv(record(rng, w := noise(rng, 403), delay))
    found = certified_disturbances(command, "r.csv", PROBLEM.replace(delay=delay))
    np.testing.assert_allclose(found, w[delay : delay + 400], atol=1e-9)


def test_commands_on_their_own_topic_meet_their_state_whichever_was_recorded_first(command, rng):
    write_bag(record(rng, w := noise(rng, 403)), rng.uniform(-0.004, 0.03, 403))
    np.testing.assert_allclose(certified_disturbances(command, f"bag {JOINT}"), w[1:401], atol=1e-9)


def test_commands_that_only_sometimes_share_their_states_row_meet_it(command, rng):
    lines = ["__time,x0,x1,u0"]
    for k, (x0, x1, u) in enumerate(record(rng, w := noise(rng, 403))):
        own_row = f"\n{k / 10 + 0.001:.3f},,," * (k % 3 > 0)
        lines.append(f"{k / 10},{x0},{x1},{own_row}{u}")
    Path("r.csv").write_text("\n".join(lines))
    np.testing.assert_allclose(certified_disturbances(command, "r.csv"), w[1:401], atol=1e-9)


def test_a_looped_recording_counts_once(command, rng):
    samples, t = record(rng, w := noise(rng, 401)), 0.1 * np.arange(401)
    write_csv(np.vstack([samples, samples, samples[50:300]]), np.r_[t, t, t[50:300]])
    np.testing.assert_allclose(certified_disturbances(command, "r.csv"), w[:400], atol=1e-9)


def test_runs_that_share_a_standstill_are_no_copies(rng):
    runs = [np.vstack([np.zeros((500, 3)), record(rng, noise(rng, 5))]) for _ in range(3)]
    assert len(without_copies([stretches(run)[0] for run in runs])) == 3


@pytest.mark.parametrize("period", [0.07, 0.14])
def test_a_rate_that_changes_late_in_a_recording_is_refused(command, rng, period):
    PROBLEM.save("p.yaml")
    write_csv(record(rng, noise(rng, 2000)), np.cumsum(np.repeat([0.1, period], 1000)))
    assert "changes its rate" in command("certify p.yaml r.csv --out p.npz", fails=True)


def test_states_faster_than_dt_are_thinned_and_their_commands_averaged(command, rng):
    samples = np.repeat(record(rng, w := noise(rng, 401)), 4, axis=0)
    samples[:, 2] += np.resize([1, -1, 2, -2], len(samples))
    write_csv(samples, 0.025 * np.arange(len(samples)))
    np.testing.assert_allclose(certified_disturbances(command, "r.csv"), w[:400], atol=1e-9)


@pytest.mark.parametrize("wild", [np.nan, 1e30])
def test_no_episode_spans_a_lost_sample_a_wild_value_or_a_restart(command, rng, wild):
    samples, t = record(rng, w := noise(rng, 400)), 0.1 * np.arange(400)
    samples[205, 1] = wild
    t[300:] -= 30
    write_csv(np.delete(samples, 105, axis=0), np.delete(t, 105))
    expected = np.vstack([w[:100], w[106:196], w[206:296], w[300:390]])
    np.testing.assert_allclose(certified_disturbances(command, "r.csv"), expected, atol=1e-9)


def test_an_operating_point_at_a_wrapping_angle_is_taken_out(command, rng):
    samples = record(rng, w := noise(rng, 401), offset=3.0)
    samples[:, 0] = (samples[:, 0] + 2 * np.pi) % (2 * np.pi) - np.pi
    write_csv(samples)
    options = f"r.csv --reference {np.pi},0 --command-offset 3"
    np.testing.assert_allclose(
        certified_disturbances(command, f"{options} --angles 0"), w[:400], atol=1e-9
    )
    refusal = command(f"certify p.yaml {options} --out o.npz", fails=True)
    assert "x0 jumps by a whole turn" in refusal and "--angles 0" in refusal


def test_correlated_episodes_are_spaced_out(rng):
    problem = PROBLEM.replace(noise={"rms": 0.1}, leave_out=0.25)
    recording = stretches(record(rng, noise(rng, 20_000, pole=0.9)))
    with pytest.raises(InputError, match="not independent"):
        check_assumptions(problem, split_recording(problem, recording, gap=0)[1])
    _, rows, gap = split_recording(problem, recording)
    check_assumptions(problem, rows)
    assert 20 < gap < 80
    assert split_recording(problem, stretches(record(rng, noise(rng, 20_000))))[2] == 0


def test_the_gap_is_the_same_in_any_unit(rng):
    w, gaps = noise(rng, 20_000), []
    w[:, 0] = noise(rng, 20_000, pole=0.9)[:, 0]
    samples = record(rng, w)
    for unit in ([1, 1], [1e-6, 1]):
        a, b = PROBLEM.A * np.divide.outer(unit, unit), PROBLEM.B * np.c_[unit]
        problem = PROBLEM.replace(A=a, B=b, leave_out=0.25)
        gaps.append(split_recording(problem, stretches(samples * [*unit, 1]))[2])
    assert gaps[0] == gaps[1] > 20


def test_a_wide_gap_leaves_enough_rows_for_estimates(rng):
    recording = stretches(record(rng, noise(rng, 4000)))
    spent, rows, _ = split_recording(PROBLEM.replace(leave_out=0.5), recording, gap=500)
    assert len(spent) >= 16 and len(rows) == 4


def test_sensor_noise_gets_a_short_gap(rng):
    """It enters two neighbouring disturbances, with opposite signs."""
    problem = PROBLEM.replace(noise="any", leave_out=0.25)
    recording = stretches(record(rng, np.diff(noise(rng, 40_000), axis=0)))
    assert 0 < split_recording(problem, recording)[2] < 4


def test_the_two_parts_of_a_recording_share_no_sample():
    runs = [Segment(*[np.arange(a, b)[:, None]] * 2) for a, b in ((0, 3), (3, 9), (9, 10))]
    first, rest = split_segments(runs, 0.5)
    assert [[s.states.ravel().tolist() for s in part] for part in (first, rest)] == [
        [[0, 1, 2], [3, 4]],
        [[5, 6, 7, 8], [9]],
    ]


def test_a_second_recording_raises_rho_as_a_labelled_estimate(command, rng):
    write_csv(record(rng, noise(rng, 8000)))
    write_csv(record(rng, noise(rng, 3000) + 0.15 / np.sqrt(20)), path="robot.csv")
    PROBLEM.save("p.yaml")
    assert "an estimate, not a bound" in command(
        "certify p.yaml r.csv --robot robot.csv --out p.npz"
    )
    posterior = Posterior.load("p.npz")
    assert posterior.problem.rho == pytest.approx(0.15, abs=0.01)
    assert posterior.problem.estimated == ("rho",) and len(posterior.disturbances) < 600


def sampled_error(problem):
    errors = [(a - problem.A, b - problem.B) for a, b in problem.model_samples]
    return np.max([[np.linalg.norm(each, 2) for each in pair] for pair in errors], axis=0)


@pytest.mark.parametrize(("pole", "delay"), [(0.0, 0), (0.0, 2), (0.9, 1)])
def test_identify_finds_the_plant_within_its_stated_error(rng, pole, delay):
    samples = record(rng, noise(rng, 12_000, pole), delay, offset=2.0)
    problem, steady_command, _ = identify(stretches(samples), horizon=10, dt=0.1)
    assert problem.delay == delay
    assert np.linalg.norm(problem.A - PROBLEM.A, 2) < sampled_error(problem)[0] < 0.02
    assert np.linalg.norm(problem.B - PROBLEM.B, 2) < sampled_error(problem)[1] < 0.02
    assert steady_command == pytest.approx([2.0], abs=0.01)


def test_identify_is_within_its_stated_error_under_sensor_noise(rng):
    x, samples = np.zeros(2), []
    for w, error in zip(noise(rng, 20_000, 0.9) / 2, noise(rng, 20_000), strict=True):
        u = rng.normal(0, 0.3) - 0.5 * (x + error).sum()
        samples.append([*(x + error), u])
        x = PROBLEM.A @ x + PROBLEM.B[:, 0] * u + w
    problem = identify(stretches(np.array(samples)), horizon=10, dt=0.1).problem
    assert np.linalg.norm(problem.A - PROBLEM.A, 2) < sampled_error(problem)[0] < 0.01


def test_identify_refuses_a_model_that_explains_nothing(command, rng):
    write_csv(np.column_stack([noise(rng, 2000).cumsum(axis=0), rng.normal(size=2000)]))
    refusal = command("identify r.csv --states x0,x1 --commands u0 --out p.yaml", fails=True)
    assert "no effect of u0" in refusal and not Path("p.yaml").exists()


def test_identify_never_fits_the_half_that_is_certified_on(command, rng):
    samples = record(rng, noise(rng, 20_000), excitation=0.3)
    write_csv(samples)
    command("identify r.csv --states x0,x1 --commands u0 --out p.yaml")
    command("certify p.yaml r.csv --out p.npz")
    posterior, problem = Posterior.load("p.npz"), Problem.load("p.yaml")
    first = problem.disturbances(samples[10_000:10_002, :2], samples[10_000:10_001, 2:])
    np.testing.assert_allclose(posterior.disturbances[0, 2:4], first[0], atol=1e-9)
    samples[10_000:] = record(rng, noise(rng, 10_000))
    np.testing.assert_allclose(
        identify(stretches(samples), horizon=20, dt=0.1).problem.A, problem.A, atol=1e-8
    )

    controller, monitor, x = posterior.controller(), posterior.monitor(), np.zeros(2)
    for w in noise(rng, 5000):
        monitor.step(x, u := controller.step(x))
        x = PROBLEM.A @ x + PROBLEM.B @ u + w
    assert monitor.status.certified and monitor.status.mean_cost < posterior.running_bound
    assert "--force" in command("identify r.csv --states x0 --commands u0 --out p.yaml", fails=True)


@pytest.mark.parametrize(
    ("samples", "excitation", "cause"),
    [(2000, 0.0, "random signal"), (60, 0.1, "record for longer")],
)
def test_identify_refuses_a_recording_that_cannot_tell(rng, samples, excitation, cause):
    with pytest.raises(InputError, match=cause):
        identify(stretches(record(rng, noise(rng, samples), 0, excitation)), horizon=10, dt=0.1)


def replayed(command, posterior, samples, options="", t=None):
    posterior.save("p.npz")
    write_csv(samples, t)
    printed = command(f"replay r.csv --posterior p.npz --out out {options}")
    assert "<h2>Monitor</h2>" in Path("out/report.html").read_text(encoding="utf-8")
    return printed, json.loads(Path("out/summary.json").read_text())["monitor"]


def own_loop(posterior, w, monitor=None):
    return np.array([np.r_[x, u] for x, u in plants.closed_loop(posterior, w, monitor)])


def test_replay_gives_the_live_monitors_findings(command, posterior, rng):
    w, monitor = noise(rng, 9000), posterior.monitor()
    w[6000:] += 0.04
    printed, summary = replayed(command, posterior, own_loop(posterior, w, monitor))
    assert "not certified" in printed and not summary["certified"]
    assert 600 < summary["changes"][0]["t"] < 650
    assert summary["episodes"] == monitor.status.episodes
    assert summary["mean_cost"] == pytest.approx(monitor.status.mean_cost)


@pytest.mark.parametrize("delay", [0, 1])
def test_replay_finds_the_episodes_of_a_recording_that_starts_within_one(command, rng, delay):
    problem = PROBLEM.replace(rho=0.01, delay=delay)
    posterior = certify(problem, plants.gaussian(rng, problem, 4096), "structured")
    samples = own_loop(posterior, noise(rng, 5000))
    whole, cut = (replayed(command, posterior, samples[start:])[1] for start in (10, 3))
    assert cut["certified"] and cut["mean_cost"] == pytest.approx(whole["mean_cost"])


def test_replay_names_saturation_and_missed_samples_but_not_a_new_run(command, posterior, rng):
    samples, t = own_loop(posterior, noise(rng, 600)), 0.1 * np.arange(600)
    t[200:] += 0.5
    t[400:] -= 40
    limit = f"--command-max={samples[:, 2].max() - 1e-9}"
    summary = replayed(command, posterior, samples, limit, t)[1]
    assert sorted(summary["reasons"]) == ["missed samples", "saturation"]
    assert [change["verdict"] for change in summary["changes"]].count(
        "not certified: missed samples"
    ) == 1
    assert summary["uncertified_share"] < 0.06


@pytest.mark.parametrize(
    ("line", "period", "cause"),
    [
        ("replay r.csv --posterior p.npz --out out", 0.07, "a state every 0.07 s"),
        ("certify p.yaml r.csv --out o.npz", 0.2, "a state every 0.2 s"),
        ("certify p.yaml r.csv --out o.npz", 0.1, "Record for longer"),
        ("replay r.csv --posterior p.npz --out out", 0.1, "no whole episode"),
        ("certify p.yaml r.csv --out o.npz --states x0,xx1", 0.1, "did you mean 'x1'"),
        ("certify p.yaml r.csv --out o.npz --states x0", 0.1, "names 1 signals"),
        ("certify p.yaml r.csv --out o.npz --commands x0", 0.1, "named twice"),
        ("certify p.yaml r.csv --out o.npz --reference 1,2,3", 0.1, "1 or 2 values"),
        ("certify p.yaml r.csv --out o.npz --command-offset 1e200", 0.1, "≤ 1e+12"),
        ("identify r.csv --states x0,x1 --commands u0 --out r.csv", 0.1, "write over the input"),
    ],
)
def test_a_recording_that_does_not_fit_gets_one_message(
    command, posterior, rng, line, period, cause
):
    PROBLEM.save("p.yaml")
    posterior.save("p.npz")
    write_csv(record(rng, noise(rng, 9)), period * np.arange(9))
    assert cause in command(line, fails=True)
