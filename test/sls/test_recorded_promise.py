"""Promises from a loop's own recording: their confidence, their file, and the watch on them."""

import json
from pathlib import Path

import numpy as np
import pytest
from rosbags.rosbag2 import StoragePlugin, Writer
from rosbags.typesys import Stores, get_typestore
from scipy.signal import lfilter
from scipy.stats import norm

from ct_adapt import InputError
from ct_adapt.control.promised import PromiseWatch
from ct_adapt.robot import Robot
from ct_adapt.sls.recorded_promise import RecordedPromise, promise_from_recording
from ct_adapt.sls.verdict import Reason, Verdict
from ct_adapt.storage import load_archive, save_archive

DT = 0.01
ELBOW = ["elbow/position", "elbow/velocity"], ["elbow"]


def coloured(rng, samples, pole=0.9, signals=1):
    """Gaussian signals of unit variance."""
    white = rng.normal(size=(samples + 2000, signals))
    return lfilter([np.sqrt(1 - pole**2)], [1, -pole], white, axis=0)[2000:]


def watch(path="", robot_type="effort_joints", dt=DT, units=("rad", "rad/s", "N·m")):
    robot = Robot.from_mapping({"robot_type": robot_type, "units": units}, 2, 1)
    return PromiseWatch(robot, dt, *ELBOW, path=str(path))


@pytest.fixture(scope="module")
def promise():
    run = coloured(np.random.default_rng(3), 25_000, signals=3) * [0.002, 0.02, 4.0]
    return promise_from_recording([run], DT, watch().labels, settling=1)


@pytest.mark.parametrize("pole, samples", [(0.9, 25_000), (0.995, 60_000)])
def test_promises_are_tight_and_seldom_false_though_the_memory_is_unknown(rng, pole, samples):
    made = [
        promise_from_recording([coloured(rng, samples, pole)], DT, ["z"], settling=0)
        for _ in range(40)
    ]
    ratios = np.array([p.promises["z"] / norm.ppf((1 + p.promise_share) / 2) for p in made])
    assert (ratios < 1).sum() <= 2 and np.median(ratios) < 1.35
    assert np.median([p.promised.block for p in made]) > 0.7 / (1 - pole)


def test_a_repeated_motion_does_not_lengthen_the_blocks_without_end(rng):
    t = DT * np.arange(40_000)[:, None]
    run = sum(np.sin(rng.uniform(1, 5, 12) * t + rng.uniform(0, 7, 12)) for _ in range(3))
    assert promise_from_recording([run], DT, list("abcdefghijkl")).promised.blocks > 100


def test_settling_is_left_out_of_each_run_and_units_drop_out(rng):
    runs = [coloured(rng, 9000) for _ in range(2)]
    plain = promise_from_recording(runs, DT, ["z"]).promises["z"]
    for run in runs:
        run[:1000] += 50
    assert promise_from_recording(runs, DT, ["z"]).promises["z"] == plain
    scaled = promise_from_recording([1e-7 * run for run in runs], DT, ["z"])
    assert scaled.promises["z"] == pytest.approx(1e-7 * plain, rel=1e-3)


def test_a_short_recording_gets_a_lower_share_and_is_told_what_it_lacks(rng):
    run = coloured(rng, 9300, 0.5)
    short = promise_from_recording([run[:3000]], DT, ["z [m]"])
    assert short.promise_share == 0.95 and "needs about 63 s more" in short.notes()[-1]
    assert promise_from_recording([run], DT, ["z"]).promise_share == 0.99
    assert promise_from_recording([run[:-1]], DT, ["z"]).promise_share == 0.98
    with pytest.raises(InputError, match=r"too short.* first 10 s"):
        promise_from_recording([run[:1050]], DT, ["z"])


@pytest.mark.parametrize(
    "runs, dt, labels",
    [
        ([], DT, ["z"]),
        ([np.zeros((5000, 2))], DT, ["z"]),
        ([np.zeros((5000, 2))], DT, ["z [m]", "z"]),
        ([np.full((5000, 1), np.nan)], DT, ["z"]),
        ([np.zeros((5000, 1))], 0.0, ["z"]),
    ],
)
def test_bad_recordings_are_refused(runs, dt, labels):
    with pytest.raises(InputError):
        promise_from_recording(runs, dt, labels)


def test_storage_only_rounds_up_and_a_little(rng, tmp_path):
    run = coloured(rng, 3000, 0.5, 3) * [1e-9, 1e6, 0.0]
    run[77, 1] = 2.0**36 - 1  # a glitch, that rounds to a power of two
    promise = promise_from_recording([run], DT, list("abc"), settling=0)
    growth = promise.settled[0][:, :2] / run[:, :2]
    assert growth.min() >= 1 and np.quantile(growth, 0.99) < 1.001
    assert "c stayed at zero" in promise.notes()[1]
    promise.save(tmp_path / "promise.npz")
    assert np.array_equal(RecordedPromise.load(tmp_path / "promise.npz").settled, promise.settled)


def test_the_file_is_recomputed_when_loaded(promise, tmp_path):
    promise.save(path := tmp_path / "promise.npz")
    assert RecordedPromise.load(path).sentences() == promise.sentences()
    metadata, arrays = load_archive(path, "promise", 1)
    metadata["promises"]["elbow command"] /= 2
    save_archive(path, "promise", 1, metadata, arrays)
    with pytest.raises(InputError, match="its recording does not give"):
        RecordedPromise.load(path)


def test_a_loop_is_not_certified_until_it_has_a_promise_and_has_settled(promise, tmp_path):
    path = tmp_path / "promise.npz"
    before = watch(path)
    before.step(np.array([1.0, 2.0]), np.array([3.0]))
    assert before.values.tolist() == [1, 2, 3] and before.status.verdict is Verdict.IN_DOUBT
    assert f"ct-adapt promise BAG --out {path}" in before.status.reason

    promise.save(path)
    after = watch(path)

    def run(samples, error=0.0):
        for _ in range(samples):
            after.step(np.array([error, 0.0]), np.zeros(1))
        return after.status

    assert run(100, error=1.0).reasons == (Reason.SETTLING,)
    assert run(50).certified
    after.interrupt("the predictor is silent")
    assert run(10).reason == "the predictor is silent" and run(50).certified
    assert run(150, error=1.0).reason == "promise broken for elbow/position error"
    assert after.diagnostics()["exceedances of elbow/position error"] == 150
    after.reset()
    assert after.status.reasons == (Reason.SETTLING,)


def test_another_loops_promise_is_refused(promise, tmp_path):
    promise.save(path := tmp_path / "promise.npz")
    for other in ({"dt": 0.02}, {"units": ("deg", "rpm", "A")}, {"robot_type": "position_joints"}):
        with pytest.raises(InputError, match="make it again"):
            watch(path, **other)


def test_the_monitor_is_quiet_without_a_shift_and_quick_with_one(promise, rng):
    sizes, block = np.array([0.002, 0.02, 4.0]), promise.promised.block
    tenfold = promise.promises["elbow command"] / 4.0 / 1.645  # a tenth of the samples outside
    for _ in range(3):
        monitor, verdicts = promise.monitor(), set()
        for row in coloured(rng, 5000, signals=3) * sizes:
            monitor.step(row)
            verdicts.add(monitor.status.verdict)
        assert Verdict.BROKEN not in verdicts and monitor.status.certified
        for row in coloured(rng, 20 * block, signals=3) * sizes * [1, 1, tenfold]:
            monitor.step(row)
        assert "elbow command" in monitor.status.reason


def write_bag(path, labels, t, values):
    store = get_typestore(Stores.ROS2_JAZZY)
    state, header, time = (
        store.types[name]
        for name in (
            "sensor_msgs/msg/JointState",
            "std_msgs/msg/Header",
            "builtin_interfaces/msg/Time",
        )
    )
    with Writer(path, version=8, storage_plugin=StoragePlugin.MCAP) as bag:
        topic = bag.add_connection("/controller/promised", state.__msgtype__, typestore=store)
        for ns, row in zip(np.round(1e9 * (100 + t)).astype(int).tolist(), values, strict=True):
            stamped = header(time(*divmod(ns, 10**9)), "")
            message = state(stamped, labels, row.copy(), np.empty(0), np.empty(0))
            bag.write(topic, ns, store.serialize_cdr(message, state.__msgtype__))


def test_one_command_turns_the_controllers_topic_into_a_promise(command, rng, tmp_path):
    values = coloured(rng, 4000, 0.5, 3) * [0.002, 0.02, 4.0]
    values[:100] = values[2000:2100] = 9.0  # learning, after each start
    t = DT * np.arange(4000) + 60 * (np.arange(4000) >= 2000)
    write_bag("bag", watch().labels, t, values)
    out = command("promise bag --settling 1 --out promise.npz --report promise.html")
    expected = promise_from_recording(np.split(values, 2), DT, watch().labels, settling=1)
    assert watch("promise.npz").promise.promises == expected.promises
    assert out.startswith(expected.sentences()[0]) and " mrad in 95% of samples" in out
    assert expected.sentences()[2] in (tmp_path / "promise.html").read_text()
    assert command("verify promise.npz").startswith(expected.sentences()[0])
    assert "same file" in command("promise bag --out p.npz --report p.npz", fails=True)


def test_a_csv_file_needs_its_signals_named(command, rng):
    table = np.column_stack([DT * np.arange(4000), coloured(rng, 4000, 0.5, 2)])
    np.savetxt("run.csv", table, delimiter=",", header="t,error,other", comments="")
    assert "--signals" in command("promise run.csv --out promise.npz", fails=True)
    assert "error stays within" in command("promise run.csv --signals error --out promise.npz")


def test_replay_watches_a_promise_once_each_run_has_settled(command, promise, rng, tmp_path):
    promise.save("promise.npz")
    values = coloured(rng, 2000, signals=3) * [0.002, 0.02, 4.0]
    values[:100] = values[1000:1100] = 9.0
    values[1600:, 0] *= 4
    write_bag("bag", watch().labels, DT * np.arange(2000) + 60 * (np.arange(2000) >= 1000), values)
    assert "promise broken" in command("replay bag --promise promise.npz --out out")
    found = json.loads((tmp_path / "out/summary.json").read_text())["monitor"]
    outside = np.abs(np.vstack([values[100:1000], values[1100:]])) > list(promise.promises.values())
    assert list(found["exceedances"].values()) == outside.sum(axis=0).tolist()
    assert 76 < found["changes"][0]["t"] < 77 and 0.15 < found["uncertified_share"] < 400 / 1780


def test_format_1_still_opens():
    """This file is never made again: a change to the promises' arithmetic needs a new format."""
    promise = RecordedPromise.load(Path(__file__).parent / "data" / "promise_format_1.npz")
    assert list(promise.promises.values()) == pytest.approx([0.00588226, 1.67578125], rel=1e-5)
    assert promise.promise_share == 0.95
