"""In a bag, each member of an array is its own series, on its own stamps."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from ct_adapt import InputError
from ct_adapt.signals.messages import TopicReader
from ct_adapt.signals.recording import open_recording, read_runs

EPOCH_NS, PERIOD_NS = 1_700_000_000 * 10**9, 10**7
K = np.arange(120)
STAMPS = (EPOCH_NS + K * PERIOD_NS).tolist()
BURSTS = (EPOCH_NS + (K // 5 + 1) * 5 * PERIOD_NS + K % 5 * 10**4).tolist()


def assert_is_k_at_100_hz(path, signal, **options):
    (run,) = read_runs(path, [signal], **options)
    np.testing.assert_allclose(run.t, K / 100, atol=1e-6)
    np.testing.assert_array_equal(run.values[:, 0], K)


def test_each_frame_of_tf_has_its_own_values_and_stamps(bags, listed):
    entries = []
    for k, (stamp, received) in enumerate(zip(STAMPS, BURSTS, strict=True)):
        wheels = [("base", "left", stamp - 7, 0.25), ("base", "right", stamp - 9, -0.25)]
        messages = [bags.transforms(("odom", "base", stamp, k))]
        messages += [bags.transforms(*wheels[:: 1 if k % 3 else -1])] * 2
        entries += [("/tf", received, message) for message in messages[: 2 + k % 2]]
    entries.append(("/tf", BURSTS[-1], bags.transforms(("map", "odom", STAMPS[-1], 7))))
    bag = bags.write(entries)
    found = listed(bag)
    assert found["/tf/base/translation/x"] == (120, 100, 0, 119)
    assert found["/tf/right/translation/x"] == (180, 100, -0.25, -0.25)
    assert found["/tf/odom/translation/x"] == (1, 0, 7, 7)  # after the first 200 messages
    for name in ("base/translation", "odom/base/translation", "base/transform/translation"):
        assert_is_k_at_100_hz(bag, f"/tf/{name}/x")
    readings = open_recording(bag).readings(["/tf/left/translation/x", "/tf/right/translation/x"])
    offsets = {(*each.values, each.stamp_ns % PERIOD_NS) for each in readings if each.signals}
    assert offsets == {(0.25, PERIOD_NS - 7), (-0.25, PERIOD_NS - 9)}


def test_dynamic_joint_states_go_by_joint_and_interface(bags, listed):
    bags.define("control_msgs/msg/InterfaceValue", "string[] interface_names\nfloat64[] values")
    bags.define(
        "control_msgs/msg/DynamicJointState",
        "std_msgs/Header header\nstring[] joint_names\nInterfaceValue[] interface_values",
    )

    def message(k):
        joints = {"hip": {"position": k, "velocity": 2}, "leg": {"velocity": 40, "position": 30}}
        order = -1 if 50 < k < 90 else 1
        joints = {
            name: dict(list(each.items())[::order]) for name, each in [*joints.items()][::order]
        }
        values = [{"interface_names": each, "values": each.values()} for each in joints.values()]
        fields = {"header": STAMPS[k], "joint_names": joints, "interface_values": values}
        return bags.message("control_msgs/msg/DynamicJointState", **fields)

    bag = bags.write([("/d", BURSTS[k], message(k)) for k in K])
    assert listed(bag) == {
        "/d/hip/position": (120, 100, 0, 119),
        "/d/hip/velocity": (120, 100, 2, 2),
        "/d/leg/velocity": (120, 100, 40, 40),
        "/d/leg/position": (120, 100, 30, 30),
    }
    assert_is_k_at_100_hz(bag, "/d/hip/position")


def test_members_with_numbers_as_names_are_told_apart_in_messages_of_one_size(bags):
    bags.define("tag_msgs/msg/Tag", "int32 id\nfloat64 x")
    bags.define("tag_msgs/msg/Tags", "std_msgs/Header header\nTag[] tags")
    tags = [[{"id": 7, "x": k}, {"id": 8, "x": -1}][:: 1 if k < 60 else -1] for k in K]
    messages = [bags.message("tag_msgs/msg/Tags", header=STAMPS[k], tags=tags[k]) for k in K]
    bag = bags.write([("/t", *entry) for entry in zip(BURSTS, messages, strict=True)])
    assert_is_k_at_100_hz(bag, "/t/id_7/x")


CHANGES = {
    "/t/position[0]": lambda bags, late: bags.joints(1, **{"ab"[late]: (1, 0, 0)}),
    "/t/transforms[0]/transform/translation/x": lambda bags, late: bags.transforms(
        ("odom", "ab"[late], 1, 0)
    ),
    "/t/base/translation/x": lambda bags, late: bags.transforms(("ab"[late], "base", 1, 0)),
    "/t/poses[0]/position/x": lambda bags, late: bags.message(
        "geometry_msgs/msg/PoseArray", poses=[{}] * (1 + late)
    ),
    "/t/data[0]": lambda bags, late: bags.message(
        "std_msgs/msg/Float64MultiArray", data=[0] * (1 + late)
    ),
}


@pytest.mark.parametrize("signal", CHANGES)
def test_an_array_whose_members_change_is_never_one_series(bags, command, signal):
    entries = [("/t", k + 1, CHANGES[signal](bags, k > 250)) for k in range(260)]
    bag = bags.write(entries)
    with pytest.raises(InputError, match="is not one series"):
        read_runs(bag, [signal])
    assert signal not in command("inspect", bag).out


def test_the_first_point_of_a_trajectory_is_a_series_however_many_follow(bags):
    reader = TopicReader("/t", ["/t/a/points[0]/positions"])
    for count in (1, 3):
        points = [{"positions": [count]}] * count
        fields = {"joint_names": ["a"], "points": points}
        message = bags.message("trajectory_msgs/msg/JointTrajectory", **fields)
        assert reader.read(message, 1).values == [count]


def stamped(bags, kind, field, stamps, received=BURSTS):
    bags.define(kind, f"{field}\nfloat32[3] xyz")
    name = field.split()[1]
    messages = [bags.message(kind, xyz=[k, 0, 0], **{name: s}) for k, s in enumerate(stamps)]
    return [("/t", *entry) for entry in zip(received, messages, strict=True)]


@pytest.mark.parametrize(
    ("field", "stamps"),
    [
        ("uint64 timestamp", [ns // 1000 for ns in STAMPS]),
        ("uint64 timestamp", (20_000_000 + K * 10_000).tolist()),
        ("uint32 stamp", (K * 10).tolist()),
        ("float64 timestamp", [ns / 1e9 for ns in STAMPS]),
        (
            "builtin_interfaces/Time timestamp",
            [{"sec": k // 100, "nanosec": k % 100 * 10**7} for k in K.tolist()],
        ),
    ],
    ids=["epoch us", "boot us", "ms from zero", "epoch s", "ROS time"],
)
def test_a_stamp_in_a_field_beats_the_receive_time(bags, listed, field, stamps):
    entries = stamped(bags, "my_msgs/msg/Rates", field, stamps)
    bag = bags.write(entries)
    assert listed(bag)["/t/xyz[0]"] == (120, 100, 0, 119)
    assert_is_k_at_100_hz(bag, "/t/xyz[0]")
    live = TopicReader("/t", ["/t/xyz[0]"])  # it has half a second to measure the unit
    times = [live.read(message, received).stamp_ns for _, received, message in entries]
    np.testing.assert_allclose(np.diff(times[50:]), PERIOD_NS, atol=500)


def test_px4s_stamps_are_in_microseconds_from_the_first_message(bags):
    (_, _, message), *_ = stamped(bags, "px4_msgs/msg/Rates", "uint64 timestamp", K + 5)
    message.timestamp = 5
    assert TopicReader("/t", ["/t/xyz[0]"]).read(message, 10**18).stamp_ns == 5000


def test_a_field_that_keeps_no_pace_is_a_time_only_if_the_option_says_so(bags):
    slow = [EPOCH_NS + 20 * (ns - EPOCH_NS) for ns in BURSTS]  # a simulation at 1/20 of real time
    bag = bags.write(stamped(bags, "my_msgs/msg/Slow", "uint32 timestamp", (K * 10).tolist(), slow))
    notices = []
    assert read_runs(bag, ["/t/xyz[0]"], notices=notices)[0].t[5] == 1
    assert "--time /t/timestamp:us" in notices[0]
    for option in ("timestamp:ms", "/t/timestamp:ms"):
        assert_is_k_at_100_hz(bag, "/t/xyz[0]", time=option)
    for option, cause in (("timestamp", "give its unit"), ("tick", "no column or field 'tick'")):
        with pytest.raises(InputError, match=cause):
            read_runs(bag, ["/t/xyz[0]"], time=option)


def test_the_option_can_choose_the_receive_time_over_a_header(bags):
    bag = bags.write([("/j", STAMPS[k], bags.joints(5, a=(k, 0, 0))) for k in K])
    assert_is_k_at_100_hz(bag, "/j/a/position", time="received")


@pytest.mark.parametrize("count", [5, 100])
def test_roll_pitch_and_yaw_are_those_of_scipy_and_nan_for_zeros(bags, count):
    quaternions = np.random.default_rng(0).normal(size=(count, 4))
    fields = [dict(zip("xyzw", row, strict=True)) for row in [*quaternions, np.zeros(4)]]
    messages = [bags.message("sensor_msgs/msg/Imu", orientation=each) for each in fields]
    bag = bags.write([("/imu", k + 1, message) for k, message in enumerate(messages)])
    names = [f"/imu/orientation/{angle}" for angle in ("roll", "pitch", "yaw")]
    found = [each.values for each in open_recording(bag).readings(names)]
    expected = [*Rotation.from_quat(quaternions).as_euler("xyz"), [np.nan] * 3]
    np.testing.assert_allclose(found, expected, atol=1e-12)
