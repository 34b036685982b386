"""`ct-adapt run`, as a process."""

import re
import signal
import sys
from argparse import Namespace

import numpy as np
import pytest
from rosbags.rosbag2 import Writer
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from ct_adapt.cli import run
from ct_adapt.errors import InputError
from ct_adapt.plants.van_der_pol import VanDerPolSettings, simulate
from ct_adapt.scenarios.paths import config_folder
from ct_adapt.signals.bags import open_bag

PREDICTOR = """
predictor:
  ros__parameters:
    model: package://ct_adapt/config/van_der_pol.npz
"""
PLANT = "plant:\n  ros__parameters: {epsilon: 1.5}"


def start(ros, *arguments):
    return ros.spawn(sys.executable, "-m", "ct_adapt", "run", *arguments)


def finish(ros, *arguments):
    process = start(ros, *arguments)
    assert process.wait(300) == 0, process.output
    return process.output


def recorded(out, topic):
    return [message for _, _, message in open_bag(out / "bag").messages([topic])]


def test_the_demo_leaves_a_whole_bag_and_a_report_and_each_law_gains(ros, tmp_path):
    output = finish(ros, "van_der_pol", "--duration", 3, "--out", tmp_path)
    assert re.search(r"plant: t = \d s \| estimator: \d+ samples \| predictor: error", output)
    errors = re.findall(r"RMSE of \S+ (\S+) \(frozen (\S+),", output)
    assert len(errors) == 3
    assert all(float(adapted) < float(frozen) / 3 for adapted, frozen in errors)
    for topic in ("/state", "/predictor/prediction", "/predictor_sta2/prediction"):
        assert len(recorded(tmp_path, topic)) == 301
    report = (tmp_path / "report.html").read_text()
    assert report.count("data:image/png") == 5
    assert "http" not in re.sub(r"base64,[^\"]*", "", report)


@pytest.mark.slow
def test_lti_is_certified_repeats_in_lock_step_and_keeps_the_earlier_bag(ros, tmp_path):
    arguments = ("lti", "--lock-step", "--duration", 20, "--out", tmp_path)
    assert "controller: certified; the mean cost of 20 episodes" in finish(ros, *arguments)
    first = [m.position for m in recorded(tmp_path, "/state")]
    finish(ros, *arguments)
    np.testing.assert_array_equal(first, [m.position for m in recorded(tmp_path, "/state")])
    assert open_bag(tmp_path / "bag_1").counts["/state"] == len(first) == 201
    assert (tmp_path / "report_1.html").is_file()


@pytest.mark.slow
def test_a_shift_raises_the_alarm_and_the_summary_says_when(ros, tmp_path):
    shifted = (config_folder() / "lti.yaml").read_text().replace("_std: [0.02]", "_std: [0.1]")
    (tmp_path / "shifted.yaml").write_text(shifted)
    arguments = ("--lock-step", "--duration", 300, "--out", tmp_path)
    output = finish(ros, tmp_path / "shifted.yaml", *arguments)
    assert re.search(r"controller: not certified: shift beyond rho.*first alarm was at", output)


def test_ctrl_c_still_leaves_the_bag_and_the_report(ros, tmp_path):
    process = start(ros, "lti", "--duration", 0, "--out", tmp_path)
    ros.wait(lambda: "plant: t = 1 s" in process.output or "plant: t = 2 s" in process.output)
    process.send_signal(signal.SIGINT)
    assert process.stop() == 0
    assert recorded(tmp_path, "/command")[-1].effort == [0.0]
    assert (tmp_path / "report.html").is_file()


@pytest.mark.slow
def test_a_bag_feeds_the_nodes_under_the_replays_namespace(ros, tmp_path):
    (tmp_path / "live.yaml").write_text(PREDICTOR + PLANT)
    (tmp_path / "robot.yaml").write_text(PREDICTOR)
    live, replayed = tmp_path / "live", tmp_path / "replayed"
    finish(ros, tmp_path / "live.yaml", "--lock-step", "--duration", 2, "--out", live)
    finish(ros, tmp_path / "robot.yaml", "--bag", live / "bag", "--rate", 3, "--out", replayed)
    states = [m.position for m in recorded(replayed, "/replay/state")]
    np.testing.assert_array_equal(states, simulate(VanDerPolSettings(epsilon=1.5), 2.01)[1])
    np.testing.assert_array_equal(
        [m.position for m in recorded(live, "/predictor/prediction")],
        [m.position for m in recorded(replayed, "/replay/predictor/prediction")],
    )
    outside = [t for t in open_bag(replayed / "bag").topics if not t.startswith("/replay/")]
    assert outside == ["/diagnostics"]

    process = start(ros, tmp_path / "robot.yaml", "--bag", live / "bag", "--out", live)
    assert process.wait(60) == 1
    assert "would write over the input" in process.output


def test_a_bag_of_a_type_that_is_not_installed_feeds_the_nodes_too(ros, tmp_path):
    types, name = get_typestore(Stores.ROS2_JAZZY), "rover_msgs/msg/Wheels"
    types.register(get_types_from_msg("std_msgs/Header header\nfloat32[] angle", name))
    header, stamp = (types.types[n] for n in ("std_msgs/msg/Header", "builtin_interfaces/msg/Time"))
    with Writer(tmp_path / "rover", version=8) as bag:
        wheels = bag.add_connection("/wheels", name, typestore=types)
        for k in range(64):
            angles = np.array([0, 3 * k / 64], np.float32)
            message = types.types[name](header(stamp(5, k * 10**9 // 64), ""), angles)
            bag.write(wheels, 10**18 + k * 10**7, types.serialize_cdr(message, name))
    (tmp_path / "rover.yaml").write_text("estimator:\n ros__parameters: {signals: /wheels/angle.1}")
    finish(ros, tmp_path / "rover.yaml", "--bag", tmp_path / "rover", "--out", tmp_path)
    estimates = recorded(tmp_path, "/replay/estimator/estimate")
    assert (len(estimates), estimates[-1].name) == (64, ["/wheels/angle.1"])
    np.testing.assert_allclose(estimates[-1].velocity, 3, rtol=1e-3)


def test_time_names_the_field_that_holds_a_bags_stamps(ros, tmp_path):
    types, name = get_typestore(Stores.ROS2_JAZZY), "geometry_msgs/msg/Point"
    with Writer(tmp_path / "log", version=8) as bag:
        points = bag.add_connection("/point", name, typestore=types)
        for k in range(64):  # received at twice the pace of their own time, which is in ms
            message = types.types[name](3 * k / 50, 0.0, 1000.0 + 20 * k)
            bag.write(points, 10**18 + k * 10**7, types.serialize_cdr(message, name))
    (tmp_path / "log.yaml").write_text("estimator:\n ros__parameters: {signals: /point/x}")
    arguments = (tmp_path / "log.yaml", "--bag", tmp_path / "log", "--out", tmp_path)
    finish(ros, *arguments, "--time", "z:ms")
    last = recorded(tmp_path, "/replay/estimator/estimate")[-1]
    assert (ros.seconds(last), last.velocity[0]) == pytest.approx((2.26, 3), rel=1e-3)
    with pytest.raises(InputError, match="--time names no field of /point"):
        run.run(Namespace(namespace=None, scenario=str(arguments[0]), bag=arguments[2], time=["w"]))


def test_a_node_that_refuses_ends_the_run_and_the_earlier_bag_stays(ros, tmp_path):
    (tmp_path / "scenario.yaml").write_text(f"{PLANT}\nestimator:\n  ros__parameters:")
    (tmp_path / "bag").mkdir()
    process = start(ros, tmp_path / "scenario.yaml", "--out", tmp_path)
    assert process.wait(120) == 1
    assert "signals is not set" in process.output
    assert [path.name for path in tmp_path.glob("bag*")] == ["bag"]
