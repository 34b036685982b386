"""The small recordings under cases/ in the public data, through `inspect` and `train`."""

import numpy as np
import pytest

from ct_adapt.cli.train import read_samples

T = np.arange(400) / 100
U = np.sin(3 * T)
Y = 2 * U + 5
JOINTS = "/dynamic_joint_states"

# The files, the option, the rate in Hz, and the signals with their values
CASES = [
    ("savetxt_hash_header.txt", "", 100, {"distance": T / 2, "u": U, "y": Y}),
    ("dynamic_joint_states", "", 100, {f"{JOINTS}/hip/velocity": 2, f"{JOINTS}/knee/position": 30}),
    (
        "tf_two_publishers",
        "",
        100,
        {"/tf/base_link/translation/x": 10 + T, "/tf/wheel/translation/x": 0.25},
    ),
    ("own_timestamp_field", "", 100, {"/rates/xyz[0]": U}),
    ("bagpy_header_stamp.csv", "", 100, {"u": U}),
    ("boot_ms_1khz.csv", "timestamp:ms", 1000, {"u": U, "y": Y}),
    ("long_two_joints.csv", "", 100, {"hip/position": U, "knee/position": U + 10}),
    ("named_time_column.csv", "", 100, {"throttle": U, "speed": Y}),
    ("tick_ms.csv", "tick:ms", 100, {"u": U, "y": Y}),
    ("bag2csv_empty_stamp.csv", "", 100, {"data": U}),
    ("ulog2csv_boot_us.csv", "timestamp:us", 100, {"control[0]": U, "xyz[0]": Y}),
    ("rosbag_to_csv_slash_date.csv", "", 100, {".twist.linear.x": U}),
    ("matlab_duration.csv", "", 100, {"u": U, "y": Y}),
    ("mocap_stacked_header.csv", "", 100, {"cart/Position/X": U, "cart/Position/Z": 3}),
    ("vector_cells.csv", "", 100, {"p[0]": U, "p[1]": 2, "p[2]": 3}),
    ("split_topics_command.csv split_topics_motion.csv", "", 100, {"u": U, "y": Y}),
    ("quaternion_yaw", "", 100, {"/pose/pose/orientation/yaw": T / 2}),
]


@pytest.mark.parametrize(("files", "time", "rate", "signals"), CASES, ids=[c[0] for c in CASES])
def test_a_case_gives_its_values(public_data, command, listed, files, time, rate, signals):
    paths = [public_data / "cases" / name for name in files.split()]
    if not all(path.exists() for path in paths):
        pytest.skip("the public data hold no such case")
    if time:
        assert f"Give --time {time} for {rate} Hz" in command("inspect", *paths).err
    found = listed(*paths, *(["--time", time] if time else []))
    first, *others = signals
    t, values, _ = read_samples(paths, [first], others, time.split())
    np.testing.assert_allclose(t, np.arange(400) / rate, atol=1e-9)
    for column, (name, expected) in enumerate(signals.items()):
        # A label with another stamp than its input is paired once the period is known.
        np.testing.assert_allclose(values[1:, column], (expected + 0 * T)[1:], atol=1e-5)
        assert found[name] == pytest.approx(
            (400, rate, np.min(expected), np.max(expected)), abs=1e-3
        )
