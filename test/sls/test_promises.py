"""Promises in physical units, design to limits, and the monitor's three answers."""

import json
import re
from pathlib import Path

import numpy as np
import pytest

from ct_adapt import InputError, Posterior, certify
from ct_adapt.sls.certifier import certify_recording
from ct_adapt.sls.closed_loop import ClosedLoop
from ct_adapt.sls.promises import Evidence, make_promises
from ct_adapt.sls.quantile import blocks_needed, quantile_bound
from ct_adapt.sls.recorded import Segment
from ct_adapt.sls.verdict import Reason
from ct_adapt.storage import load_archive, save_archive
from rigs.certificates import chains as plants
from rigs.certificates import promises as benchmark
from rigs.certificates import states as robots

JOINT = robots.JOINT
NAMED = {"states": ["q", "v"], "commands": ["torque"], "robot": {"units": ["rad", "rad/s", "N·m"]}}


def recording(samples=30_000, plant=JOINT, seed=0, noise=robots.gaussian):
    return robots.record(plant.problem(), plant.force * noise(np.random.default_rng(seed), samples))


def write_csv(segment):
    table = np.column_stack([JOINT.dt * np.arange(len(segment.states)), *segment])
    np.savetxt("run.csv", table, delimiter=",", header="t,q,v,torque", comments="")


def run(posterior, w, monitor=None):
    """Return (x, u) of each sample, under the controller that a robot would run."""
    return np.array([np.r_[x, u] for x, u in plants.closed_loop(posterior, w, monitor)])


@pytest.fixture(scope="module")
def joint():
    return certify_recording(JOINT.problem(**NAMED), *recording())


def test_the_blocks_that_a_share_needs():
    assert (blocks_needed(0.99, 0.04), blocks_needed(0.95, 0.04)) == (356, 70)
    assert quantile_bound(np.ones((355, 3)), 0.99, 0.04) == np.inf
    assert quantile_bound(np.arange(356.0)[:, None], 0.99, 0.04) == 355


def test_the_quantile_bound_is_the_least_value_on_which_the_bet_wins(rng):
    sizes = rng.integers(0, 50, (60, 5)) * rng.random((60, 1)).round(1)  # with ties
    wealth = {t: np.prod(1 + 0.1 * (1 - (sizes > t).mean(axis=1) / 0.1)) for t in sizes.flat}
    assert quantile_bound(sizes, 0.9, 0.2) == min(t for t in wealth if wealth[t] >= 5)


@pytest.mark.parametrize("delay", [0, 2])
@pytest.mark.parametrize("method", ["steady", "structured"])
def test_the_replay_and_the_peaks_are_those_of_the_running_controller(rng, method, delay):
    problem = plants.reference(horizon=4, delay=delay, terminal="lqr")
    posterior = certify(problem, plants.biased(rng, problem, 64), method)
    loop, w = ClosedLoop(problem, posterior.gains), rng.normal(size=(301, 2))
    assert loop.replay(w) == pytest.approx(run(posterior, w), abs=1e-9)
    # Of each entry of w in 120 samples, on the signals of the last episode.
    effects = np.array([loop.replay(unit.reshape(-1, 2))[-4:] for unit in np.eye(240)])
    of_load = np.tensordot(effects.reshape(120, 2, 4, 3), 0.3 * problem.B[:, 0], (1, 0))
    assert loop.load_peaks(np.array([0.3])) == pytest.approx(abs(of_load).sum(0).max(0), 1e-3)
    by_episode = np.linalg.norm(effects.reshape(30, 8, 4, 3), axis=1)
    assert loop.shift_peaks() == pytest.approx(by_episode.sum(0).max(0), 1e-3)
    assert loop.deviations(np.eye(2)) == pytest.approx((effects**2).sum(0).mean(0) ** 0.5, 1e-4)


@pytest.mark.parametrize(("noise", "loosest"), [(robots.gaussian, 1.15), (robots.gusty, 1.5)])
def test_promises_are_true_and_tight(rng, noise, loosest):
    blocks, calm, _, loaded = benchmark.coverage(rng, JOINT, noise, sets=20, truth_samples=300_000)
    assert len(calm) == 20 and np.median(calm, axis=0).max() < loosest
    assert (calm < 1).sum(axis=0).max() <= 1 and loaded.min() > 1
    assert np.median(loaded, axis=0).max() < loosest and blocks < 1300


def test_blocks_outlast_the_disturbances_memory(joint):
    drifting = Evidence(joint.problem, [recording(100_000, noise=robots.drifting)])
    assert joint.promised.block < 40
    assert make_promises(joint.problem, joint.gains, drifting, 0.05).block > 200


def test_no_block_spans_a_break_in_the_recording(joint):
    x, u = recording()
    pieces = [Segment(x[k : k + 1000], u[k : k + 1000]) for k in range(0, 30_000, 2000)]
    made = make_promises(
        joint.problem, joint.gains, Evidence(joint.problem, [*pieces, Segment(x[:1], u[:1])]), 0.05
    )
    assert made.blocks == 15 * (999 // made.block - 2)
    assert made.bounds["q"] == pytest.approx(joint.promises["q"], rel=0.15)


def test_a_change_of_units_changes_each_promise_by_its_factor_alone():
    plant, found = robots.CART_POLE, []
    base, (x, u) = plant.problem(), recording(40_000, plant)
    for factors in (np.ones(5), np.array([1e3, 57.3, 1e-2, 9.55, 1e4])):
        of_x, of_u, scale = (
            factors[:4],
            factors[4],
            dict(zip(["x0", "x1", "x2", "x3", "u0"], factors, strict=True)),
        )
        limits = {name: limit * scale[name] for name, limit in plant.limits.items()}
        problem = base.replace(
            A=of_x[:, None] * base.A / of_x,
            B=of_x[:, None] * base.B / of_u,
            promise={"limits": limits, "load": 0.1 * of_u},
        )
        posterior = certify_recording(problem, x * of_x, u * of_u)
        found.append([*(list(posterior.promises.values()) / factors), posterior.promise_share])
        found[-1] += [posterior.bound, posterior.running_bound, posterior.delay_margin]
    assert found[1] == pytest.approx(found[0], rel=1e-4)


def test_the_scale_and_the_load_widen_a_promise_that_then_holds(joint, rng):
    problem = joint.problem.replace(promise={"disturbance_scale": 2, "load": 0.5})
    wider = certify_recording(problem, *recording())
    force = 2 * JOINT.force * rng.normal(size=100_000) + 0.5
    sizes = abs(robots.respond(problem, robots.lqr(problem), force))
    assert (sizes > list(wider.promises.values())).mean(axis=0).max() < 0.01
    assert (sizes[:, 0] > 2 * joint.promises["q"]).mean() > 0.1


def test_short_data_get_a_lower_share_and_the_advice_is_enough(command):
    JOINT.problem(**NAMED).save("p.yaml")
    write_csv(recording(3000))
    printed = " ".join(command("certify p.yaml run.csv --out p.npz").split())
    assert Posterior.load("p.npz").promise_share in (0.95, 0.98)
    seconds = int(re.search(r"99% of samples needs about (\d+) s more", printed)[1])
    write_csv(recording(3000 + round(1.1 * seconds / JOINT.dt)))
    assert "needs about" not in command("certify p.yaml run.csv --out p.npz")
    assert Posterior.load("p.npz").promise_share == 0.99


def test_the_commands_and_the_page_open_with_the_promises(command):
    JOINT.problem(**NAMED).save("p.yaml")
    write_csv(recording(10_000))
    line = "certify p.yaml run.csv --out p.npz --load 0.06 --share 0.95 --limits q={},torque=0.6"
    assert "The limits are met" in command(line.format(0.008))
    printed = command("verify p.npz --report r.html")
    assert re.match(
        r"With 95% confidence, q stays within ±4\.\d+ mrad of its ref.* 95% of", printed
    )
    assert "any added load of up to 0.06 N·m on torque" in " ".join(printed.split())
    page = Path("r.html").read_text(encoding="utf-8")
    assert page.partition('</h1>\n<p class="answer">')[2].startswith(printed.splitlines()[0])
    gain = Posterior.load("p.npz").controller().step([-1.0, 0.0])[0]
    assert all(text in page for text in ("Operating point", "<td>rad/s", f">{gain:.4g}<"))
    factor = re.search(
        r"NOT met: all must widen by a factor of ([\d.]+)\.", command(line.format(0.0002))
    )
    wider = 1.001 * float(factor[1])
    assert "limits are met" in command(
        line.replace("=0.6", f"={0.6 * wider}").format(0.0002 * wider)
    )


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--limits q=1,torqe=1", "did you mean 'torque'"),
        ("--limits q=1", "limit for the command torque"),
        ("--limits torque=1", "at least one state"),
        ("--limits q=0,torque=1", "positive limit"),
        ("--limits q=nan,torque=1", "positive limit"),
        ("--limits 1,1", "NAME=LIMIT"),
        ("--limits q=1,q=2", "twice"),
        ("--load 1,2", "load must have 1 value"),
        ("--share 99", "share must be"),
        ("--units rad,rad/s", "one unit for each of q, v, torque"),
    ],
)
def test_a_mistake_in_what_to_promise_is_named(command, options, cause):
    JOINT.problem(**NAMED).save("p.yaml")
    write_csv(recording(1000))
    assert cause in command(f"certify p.yaml run.csv --out p.npz {options}", fails=True)


def test_limits_that_let_a_state_drift_are_refused():
    problem = robots.CART_POLE.problem(promise={"limits": {"x1": 0.01, "u0": 2}})
    with pytest.raises(InputError, match="each state that can drift"):
        certify_recording(problem, *recording(5000, robots.CART_POLE))


def test_design_to_limits_is_near_the_oracle(rng):
    pytest.importorskip("cvxpy")
    least = benchmark.oracle(JOINT, taps=40, length=120)[0]
    assert least < benchmark.designed(rng, JOINT)[0] < 1.03 * least


@pytest.mark.parametrize(("plant", "headroom"), [(JOINT, 1), (robots.CART_POLE, 3)])
def test_nothing_is_promised_where_a_command_would_saturate(plant, headroom):
    data = recording(10_000, plant)
    needed = headroom * certify_recording(plant.problem(), *data).promises["u0"]
    tight, wide = (
        certify_recording(plant.problem(robot={"command_max": share * needed}), *data)
        for share in (0.99, 1.01)
    )
    assert wide.promises and not tight.promises and "u0 would saturate" in tight.promised.lack


def test_the_default_command_is_steady_under_a_steady_load(joint):
    signals = run(joint, np.tile(joint.problem.B.T, (500, 1)))
    assert np.ptp(signals[-50:], axis=0).max() < 1e-9


@pytest.mark.parametrize(
    "edit",
    [
        lambda m, a: m["promises"].update(q=0.99 * m["promises"]["q"]),
        lambda m, a: m["promises"].update(other=1.0),
        lambda m, a: m.update(promise_share=0.999),
        lambda m, a: m["problem"]["promise"].update(load=[1.0]),
        lambda m, a: a.update(recording=0.9 * a["recording"]),
        lambda m, a: a.update(stretches=a["stretches"] + 1),
    ],
)
def test_promises_are_recomputed_on_loading(joint, tmp_path, edit):
    joint.save(path := tmp_path / "p.npz")
    assert Posterior.load(path).promises == pytest.approx(joint.promises, rel=1e-12)
    metadata, arrays = load_archive(path, "posterior", 2)
    edit(metadata, arrays)
    save_archive(path, "posterior", 2, metadata, arrays)
    with pytest.raises(InputError, match="is refused"):
        Posterior.load(path)


@pytest.mark.parametrize("method", ["steady", "structured"])
def test_without_a_noise_size_the_bound_is_on_a_capped_cost(rng, method):
    problem, false = plants.reference(noise=None, rho=0.0), np.zeros(2)

    def draw(episodes):
        return plants.gaussian(rng, problem, episodes) * np.where(
            rng.random((episodes, 1)) < 0.002, 1000, 1
        )

    fresh = draw(20_000)
    for _ in range(20):
        posterior = certify(problem, draw(256), method)
        costs = np.linalg.norm(fresh @ plants.cost_matrix(problem, posterior.gains).T, axis=1)
        false += (
            np.array([costs.mean(), costs.clip(0, posterior.cost_cap).mean()]) > posterior.bound
        )
    assert false[0] > 5 and false[1] == 0
    assert posterior.summary()["cost_cap"] > 2 * posterior.bound
    assert certify(plants.reference(), plants.gaussian(rng, problem, 64)).cost_cap == np.inf


def test_the_monitor_counts_exceedances_and_goes_from_doubt_to_broken_and_back(joint, rng):
    monitor, settling = joint.monitor(), 2 * joint.promised.block
    force = JOINT.force * rng.normal(size=3001)
    force[1000:1600] *= 2
    signals, verdicts = [], []
    for x, u in plants.closed_loop(joint, force[:, None] * joint.problem.B.T, monitor):
        signals.append([*x, *u])
        verdicts.append(monitor.status.verdict)
        assert monitor.status.certified == (verdicts[-1] == "holds")
    assert list(dict.fromkeys(verdicts)) == ["holds", "in doubt", "broken"]
    assert verdicts[999] == verdicts[-1] == "holds"
    outside = np.abs(signals)[settling:-1] > list(joint.promises.values())
    assert monitor.status.exceedances == tuple(outside.sum(axis=0))
    assert monitor.status.samples == len(outside)


def test_tenfold_exceedances_are_noticed_and_none_are_invented(rng):
    assert benchmark.watched(rng, JOINT, robots.gaussian, 20, excess=10).any()
    assert not benchmark.watched(rng, JOINT, robots.gusty, 1000)[:, 1].any()


@pytest.mark.parametrize("changes", [{}, {"noise": None, "rho": 0.0}])
def test_a_loop_whose_mean_cost_is_above_the_bound_is_not_certified(rng, changes):
    problem = plants.reference(**changes)
    posterior = certify(problem, plants.gaussian(rng, problem, 512))
    w, monitor = plants.STD * rng.normal(size=(300, 20)), posterior.monitor()
    w[25::50] *= 300
    above = [
        monitor.status
        for _ in plants.closed_loop(posterior, w, monitor)
        if monitor.status.mean_cost > posterior.running_bound
    ]
    assert len(above) > 2000 and not any(status.certified for status in above)
    assert any(Reason.MEAN_COST in status.reasons for status in above)


def test_replay_reports_the_verdict_and_the_exceedances(command, joint, rng):
    joint.save("p.npz")
    signals = run(joint, 2 * JOINT.force * rng.normal(size=(1001, 1)) * joint.problem.B.T)
    write_csv(Segment(signals[:, :2], signals[:, 2:]))
    assert "Most often outside its promise: " in command(
        "replay run.csv --posterior p.npz --out out"
    )
    found = json.loads(Path("out/summary.json").read_text(encoding="utf-8"))["monitor"]
    assert found["verdict"] == "broken"
    assert 0.08 < found["exceedances"]["torque"] / found["counted_samples"] < 0.25
    assert "Samples outside</th>" in Path("out/report.html").read_text(encoding="utf-8")
