"""The commands and examples of the pages on signals, run as written."""

from pathlib import Path

import numpy as np
import pytest
from scipy.signal import lfilter

from ct_adapt.signals.bags import open_bag
from rigs.pages import blocks, run_commands

GUIDE = "guides/bag.md"


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    pytest.importorskip("torch")
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def public_files(public_data, tmp_path):
    for path in [*public_data.glob("bags/*.bag"), *public_data.glob("recordings/*.csv")]:
        (tmp_path / path.name).symlink_to(path.resolve())


def write_skidding_base(bags, count):
    """Write the guide's topics: a base that turns less than its wheels say, the faster it goes."""
    random = np.random.default_rng(0)
    speed, turn = lfilter([0.2], [1, -0.9], random.normal(size=(2, count)))
    yaw_rate = turn * (0.7 - 0.1 * np.tanh(speed)) + random.normal(0, 0.01, count)
    entries = []
    for k in range(count):
        stamp = 1_700_000_000 * 10**9 + k * 10**8
        twist = {"twist": {"linear": {"x": speed[k]}, "angular": {"z": turn[k]}}}
        odometry = bags.message("nav_msgs/msg/Odometry", header=stamp, twist=twist)
        imu = bags.message("sensor_msgs/msg/Imu", header=stamp, angular_velocity={"y": yaw_rate[k]})
        entries += [("/husky_velocity_controller/odom", stamp, odometry), ("/imu/data", stamp, imu)]
    bags.write(entries, "ros1", name="husky_outdoors")


def table(path):
    return np.loadtxt(path, delimiter=",", skiprows=1)


def rmse(rows, column):
    return np.sqrt(np.nanmean((rows[:, column] - rows[:, 1]) ** 2))


def test_the_guide_works_on_a_simulated_bag(ros1_bags):
    write_skidding_base(ros1_bags, 600)
    follow_the_guide(600)


def test_the_guide_works_word_for_word(public_files):
    assert blocks(GUIDE, "text")[0] in follow_the_guide(3952)


def follow_the_guide(count):
    pytest.importorskip("rclpy")
    output = run_commands(GUIDE, Path.cwd())
    offline, late = table("replay/predictions.csv"), table("replay_late/predictions.csv")
    assert len(offline) == count
    assert rmse(offline, 2) == pytest.approx(rmse(offline, 3), rel=0.25)
    assert rmse(late, 2) < np.sqrt(np.nanmean((late[11:, 1] - late[:-11, 1]) ** 2)) / 2
    messages = open_bag("live/bag").messages(["/replay/predictor/prediction"])
    live = [message.position[0] for _, _, message in messages]
    assert len(live) >= 299
    np.testing.assert_allclose(live, offline[: len(live), 2], atol=1e-9)
    assert Path("live/report.html").exists() and not Path("yaw_adapted.npz").exists()
    assert open_bag("husky_ros2").counts == open_bag("husky_outdoors.bag").counts
    return output


def test_adapting_beats_the_frozen_network_on_the_cut_propeller(public_files, capsys):
    run_commands("replay.md", Path.cwd())
    rows = table("cut/predictions.csv")
    last_label = np.r_[rows[0, 3], rows[:-1, 1]]
    errors = [rmse(np.column_stack([rows, last_label]), column) for column in (2, 3, 4)]
    assert len(rows) == 4831 and errors[0] < min(errors[1:])
    report = Path("cut/report.html").read_text(encoding="utf-8")
    assert all(f">{error:.4g}<" in report for error in errors)

    exec(blocks("replay.md", "python")[0], {})
    exec(blocks("signals.md", "python")[0], {})
    assert capsys.readouterr().out.endswith("(3952,) (3952, 2)\n")
