"""`ct-adapt replay`: its files, its agreement with the node's core, and faulty recordings."""

import re
import shutil
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

from ct_adapt import Network, Posterior, Predictor
from ct_adapt.adaptation.prediction import Prediction, PredictionStream
from ct_adapt.adaptation.replay import Replay
from ct_adapt.reports.page import Page
from ct_adapt.reports.replay import PredictionReport, ReplayReport
from ct_adapt.signals.recording import open_recording

both_laws = pytest.mark.parametrize("law", ["ensemble", "sta"])
ELBOW = [f"/joint_states/elbow/{field}" for field in ("position", "velocity", "effort")]


def samples(count=500):
    """Rows of t, a, b, y at 100 Hz."""
    t = np.arange(count) / 100
    return np.column_stack([t, np.sin(t), np.cos(3 * t), 2 * np.sin(t) + 1])


@pytest.fixture
def csv_file(tmp_path):
    def write(rows, header="t,a,b,y"):
        path = tmp_path / "recording.csv"
        formats = ["%.9f", *["%.17g"] * (rows.shape[1] - 1)]
        np.savetxt(path, rows, formats, ",", header=header, comments="", encoding="utf-8")
        return path

    return write


@both_laws
@pytest.mark.parametrize("delay", [0, 10])
def test_the_files_hold_what_the_python_api_gives(csv_file, model, replay, law, delay):
    rows, network = samples(), Network.load(model())
    predictor, expected = Predictor(network, law=law), []
    for k, (t, a, b, _) in enumerate(rows):
        expected.append(predictor.predict(t, [a, b])[0])
        if k >= delay:
            predictor.update(rows[k - delay, 0], rows[k - delay, 3:])
    for t, _, _, y in rows[len(rows) - delay :]:
        predictor.update(t, [y])
    x, y = rows[:, 1:3], rows[:, 3]
    frozen = network(x)[:, 0]
    last_label = np.r_[frozen[: delay + 1], y[: -delay - 1]]

    result = replay(csv_file(rows), model(), "--law", law, "--label-delay", delay)
    assert result.headings == ["t", "y", "y_predicted", "y_frozen"]
    np.testing.assert_allclose(result.rows.T, [rows[:, 0], y, expected, frozen], atol=1e-9)
    errors = np.sqrt(np.mean((np.array([expected, frozen, last_label]) - y) ** 2, axis=1))
    assert list(result.summary["targets"]["y"]["rmse"].values()) == pytest.approx(errors)
    assert all(f">{error:.4g}<" in result.report for error in errors)
    adapted = Network.load(result.folder / "adapted.npz")
    np.testing.assert_allclose(adapted(x), predictor.adapted_network()(x), atol=1e-9)


@both_laws
@pytest.mark.parametrize("seed", range(6))
def test_replay_and_the_nodes_core_agree_on_a_recording_full_of_faults(csv_file, model, law, seed):
    random = np.random.default_rng(seed)
    rows = np.column_stack([samples(5000), random.normal(size=(5000, 2))])
    for place in random.integers(1, 5000, 8):
        rows[place:, 0] += random.choice([-20, -0.3, 0.3, 5, -0.00999, 4000])
    for column, value in [
        (0, 0.0),
        (0, 1e6),
        (1, np.nan),
        (2, 1e30),
        (3, np.inf),
        (3, 1e4),
        (4, np.nan),
    ]:
        rows[random.integers(5000), column] = value
    recording, network = open_recording(csv_file(rows, "t,a,b,y,da,db")), Network.load(model())
    derivatives, delay = ["da", "db"] * (seed % 2), [0, 3, 2500][seed % 3]

    stream = PredictionStream(Predictor(network, law=law), "ab", "y", derivatives, delay)
    events = [e for r in recording.readings(stream.pairing.signals) for e in stream.push(r)]
    events += stream.finish()
    predictions = [event for event in events if isinstance(event, Prediction)]
    scores = [event for event in events if not isinstance(event, Prediction)]

    offline = Replay(
        recording, Predictor(network, law=law), derivatives=derivatives, label_delay=delay
    )
    blocks = list(offline)

    def joined(field):
        return np.concatenate([getattr(block, field) for block in blocks])

    for field in Prediction._fields:
        np.testing.assert_array_equal(joined(field), [getattr(p, field) for p in predictions])
    labelled = ~np.isnan(joined("label")[:, 0])
    for field in ("label", "last_label"):
        np.testing.assert_array_equal(joined(field)[labelled], [getattr(s, field) for s in scores])
    assert offline.dropped == stream.dropped and offline.dropped


@both_laws
@pytest.mark.parametrize(
    "fault", ["order", "split", "unused fields", "zero stamps", "rate", "repeats"]
)
@pytest.mark.slow
def test_a_bag_with_a_harmless_fault_gives_the_same_predictions(bags, model, replay, law, fault):
    saved = model([ELBOW[0], "/joint_states/wrist/position"], ELBOW[2:])
    clean, faulty = [], []
    for k, (_, a, b, y) in enumerate(samples(150).tolist()):
        stamp = 10**18 + k * 10**7
        elbow, wrist = {"elbow": (a, 0, y)}, {"wrist": (b, 0, 0)}
        whole = bags.joints(stamp, **elbow, **wrist)
        clean.append(("/joint_states", stamp, whole))
        messages = {
            "order": [bags.joints(stamp, **wrist, **elbow) if k % 3 else whole],
            "split": [bags.joints(stamp, **elbow), bags.joints(stamp, **wrist)][
                :: 1 if k % 3 else -1
            ],
            "unused fields": [bags.joints(stamp, elbow=(a, np.nan, y), wrist=(b, np.inf, np.nan))],
            "zero stamps": [bags.joints(0, **elbow, **wrist)],
            "rate": [whole],
            "repeats": [whole, clean[k - k % 2 * (k > 2)][2]],
        }[fault]
        faulty += [
            ("/joint_states", 1 + k * 10**6 if fault == "rate" else stamp, m) for m in messages
        ]
    expected = replay(bags.write(clean, name="clean"), saved, "--law", law)
    result = replay(bags.write(faulty), saved, "--law", law)
    np.testing.assert_array_equal(result.rows, expected.rows)
    assert result.err.count("receive time is used") == (fault == "zero stamps")
    assert sum(result.summary["dropped"].values()) == 150 * (fault == "repeats") + sum(
        expected.summary["dropped"].values()
    )


@both_laws
@pytest.mark.parametrize("column", [1, 3])
@pytest.mark.parametrize("value", [np.nan, np.inf, 1e9])
def test_a_wild_value_is_counted_and_harms_nothing(csv_file, model, replay, law, column, value):
    rows = samples()
    rows[300, column] = value
    result = replay(csv_file(rows), model(), "--law", law)
    assert np.abs(result.predicted[-190:, 0] - rows[-190:, 3]).max() < 0.1
    assert sum(result.summary["dropped"].values()) >= 1
    assert all(reason in result.report for reason in result.summary["dropped"])
    assert result.summary["targets"]["y"]["rmse_median_window"]["adapted"] < 0.05
    if (column, value) == (3, 1e9):
        assert "median RMSE" in result.out and "median RMSE" in result.report


@both_laws
def test_stamps_microseconds_apart_and_a_standstill_keep_the_error_small(
    csv_file, model, replay, law
):
    moving = samples(600)
    rows = np.vstack([moving[:300], np.tile(moving[300], (20_000, 1)), moving[300:]])
    periods = np.random.default_rng(0).choice([1e-6, 0.01, 0.02], len(rows), p=[0.1, 0.8, 0.1])
    rows[:, 0] = np.cumsum(periods)
    result = replay(csv_file(rows), model(), "--law", law)
    assert len(result.rows) == len(rows)
    assert np.abs(result.predicted[200:, 0] - rows[200:, 3]).max() < 0.2


@both_laws
def test_what_was_learned_is_kept_when_the_clock_jumps_back(csv_file, model, replay, law):
    run = samples(628)  # one period
    result = replay(csv_file(np.vstack([run, run])), model(), "--law", law)
    errors = np.abs(result.predicted[:, 0] - result.rows[:, 1])
    assert result.summary["runs"] == 2 and len(errors) == 2 * 628
    assert errors[628] < 0.9 * errors[0]  # a predictor that was reset would repeat its first error


def test_a_model_is_replayed_on_signals_of_other_names(bags, csv_file, model, replay):
    expected = replay(csv_file(samples(400)), model())
    options = "--inputs", ",".join(ELBOW[:2]), "--targets", ELBOW[2]
    result = replay(bags.write(bags.arm(400)), model(), *options)
    assert result.headings == expected.headings
    np.testing.assert_allclose(result.predicted, expected.predicted, atol=1e-9)


def test_names_stay_text_in_the_page_and_the_csv(csv_file, model, replay):
    names = ["<script>alert(1)</script> $x^$", "=1+1", "a;b"]
    header = "t,a,b," + ",".join(f'"{name}"' for name in names)
    result = replay(csv_file(samples(50)[:, [0, 1, 2, 3, 3, 3]], header), model(targets=names))
    assert result.headings[1::3] == [names[0], "'=1+1", "a;b"]
    assert list(result.summary["targets"]) == names
    assert "<script" not in result.report and "&lt;script&gt;" in result.report
    assert not re.search(r'(src|href)="(?!data:)', result.report)


def test_a_browser_shows_the_report(csv_file, model, replay, tmp_path):
    if not (browser := shutil.which("chromium")):
        pytest.skip("chromium is not installed")
    report = replay(csv_file(samples()), model()).report
    probe = "<script>onload = () => document.title = document.images[0].naturalWidth</script>"
    (tmp_path / "probed.html").write_text(report + probe, encoding="utf-8")
    options = ["--headless", "--no-sandbox", "--disable-background-networking", "--dump-dom"]
    options += [f"--user-data-dir={tmp_path / 'browser'}", (tmp_path / "probed.html").as_uri()]
    shown = subprocess.run([browser, *options], capture_output=True, text=True, timeout=120).stdout
    assert re.search(r"<title>[1-9]\d\d+</title>", shown) and "Frozen network" in shown


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--model", "absent.npz"], "model absent.npz not found"),
        (["--model", "recording.csv"], "damaged or is not a ct_adapt model"),
        (["--law", "ensemble2"], "did you mean 'ensemble'"),
        (["--label-delay", "-1"], "label_delay must be 0 to"),
        (["--label-delay", "20", "--history", "10"], "must be below history"),
        (["--inputs", "a"], "--inputs must name 2 signals"),
        (["--targets", "yy"], "did you mean 'y'"),
        (["--out", "model.npz"], "is a file"),
        (["--model", "adapted.npz", "--out", "."], "would write over the input"),
    ],
)
def test_a_mistake_gets_one_message_and_writes_nothing(
    csv_file, model, command, tmp_path, monkeypatch, options, cause
):
    monkeypatch.chdir(tmp_path)
    recording, saved = csv_file(samples(20)), model()
    model(name="adapted.npz")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    result = command("replay", recording, "--model", saved, "--out", "out", *options)
    assert result.status == 1 and cause in result.err and result.err.count("\n") == 1
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_nothing_is_written_into_the_bag(bags, model, command):
    bag = bags.write(bags.arm(20))
    result = command("replay", bag, "--model", model(ELBOW[:2], ELBOW[2:]), "--out", bag / "out")
    assert "would write over the input" in result.err


def test_a_failure_halfway_leaves_the_earlier_results(csv_file, model, replay, command):
    recording = csv_file(samples(10_000))
    folder = replay(recording, model()).folder
    before = {path: path.read_bytes() for path in folder.iterdir()}
    recording.write_text(recording.read_text() + "100,oops,1,1\n")
    assert "line 10002" in command("replay", recording, "--model", model(), "--out", folder).err
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_memory_does_not_grow_with_the_recording(csv_file, model):
    def peak(count):
        recording, report = open_recording(csv_file(samples(count))), ReplayReport("y")
        blocks = Replay(recording, Predictor(Network.load(model())))
        tracemalloc.start()
        try:
            for block in blocks:
                report.add_block(block)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(60_000) < 1.2 * peak(12_000)


def test_the_report_on_an_hour_at_1_khz_stays_small(tmp_path):
    report, page, random = PredictionReport("y"), Page("An hour"), np.random.default_rng(0)
    for minute in range(60):
        stamps_ns = (60_000 * minute + np.arange(60_000)) * 10**6
        report.add_rows(stamps_ns, random.normal(size=(60_000, 4, 1)))
    assert report.error_rows()[0][1:] == pytest.approx([2**0.5] * 3, rel=0.01)
    report.add_to(page)
    page.write(tmp_path / "report.html")
    assert (tmp_path / "report.html").stat().st_size < 300_000


def test_a_progress_bar_shows_on_a_terminal_only(bags, csv_file, command, monkeypatch):
    recordings = bags.write(bags.arm(20)), csv_file(samples(20))
    assert [command("inspect", path).err for path in recordings] == ["", ""]
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    assert all("0%|" in command("inspect", path).err for path in recordings)


def test_the_monitor_runs_beside_the_model(csv_file, model, replay):
    path = Path(__file__).parents[2] / "config" / "lti.npz"
    posterior, x, rows = Posterior.load(path), np.zeros(2), []
    controller, problem, random = (
        posterior.controller(),
        posterior.problem,
        np.random.default_rng(0),
    )
    for k in range(201):
        rows.append([k * problem.dt, *x, *(u := controller.step(x))])
        x = problem.A @ x + problem.B @ u + random.normal(0, 0.02, 2)
    options = "--posterior", path, "--states", "a,b", "--commands", "y"
    result = replay(csv_file(np.array(rows)), model(), *options)
    assert result.summary["monitor"]["episodes"] == 200 // problem.horizon
    assert result.summary["monitor"]["certified"] and result.summary["samples"] == 201
