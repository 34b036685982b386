"""Bags as rosbag2 and rclpy write them: padded messages, IDL, and the types of Humble."""

import contextlib
import sqlite3
import sys
from pathlib import Path

import pytest
from rosbags.typesys import Stores, get_typestore

from ct_adapt import InputError
from ct_adapt.signals.messages import TopicReader
from ct_adapt.signals.recording import read_runs


def edit(bag, query, rows=((),)):
    with contextlib.closing(sqlite3.connect(next(bag.glob("*.db3")))) as database, database:
        database.executemany(query, rows)
    return bag


def without_definitions(bags, topic, message):
    bag = bags.write([(topic, k + 1, message) for k in range(20)], "sqlite3")
    return edit(bag, "DROP TABLE message_definitions")


def values(bag, *signals):
    return read_runs(bag, signals)[0].values.tolist()


def test_messages_that_rclpy_serialised_are_read(bags):
    serialization = pytest.importorskip("rclpy.serialization")
    from sensor_msgs.msg import JointState

    bag = bags.write([("/j", k + 1, bags.joints(0, a=(0, 0, 0))) for k in range(40)], "sqlite3")
    messages = [JointState(name=["a"], position=[float(k)]) for k in range(40)]
    rows = [(serialization.serialize_message(m), k + 1) for k, m in enumerate(messages)]
    edit(bag, "UPDATE messages SET data = ? WHERE timestamp = ?", rows)
    assert values(bag, "/j/a/position") == [[k] for k in range(40)]


def test_more_bytes_than_padding_explains_are_still_damage(bags):
    bag = bags.write(bags.arm(1), "sqlite3")
    message = bags.arm(1)[0][2]
    data = bytes(bags.store.serialize_cdr(message, message.__msgtype__)) + bytes(8)
    with pytest.raises(InputError, match="is damaged"):
        values(edit(bag, "UPDATE messages SET data = ?", [[data]]), "/joint_states/elbow/position")


def test_the_idl_that_rosidl_generates_is_read(bags):
    names = ["sensor_msgs/msg/Imu", "std_msgs/msg/Header", "builtin_interfaces/msg/Time"]
    names += ["geometry_msgs/msg/Quaternion", "geometry_msgs/msg/Vector3"]
    files = [Path(sys.prefix, "share", f"{name}.idl") for name in names]
    if not all(map(Path.exists, files)):
        pytest.skip("the IDL files of ROS 2 are not installed beside Python")
    text = "".join(
        f"{'=' * 80}\nIDL: {name}\n{file.read_text(encoding='utf-8')}\n"
        for name, file in zip(names, files, strict=True)
    )
    assert "#include" in text
    imu = bags.message(
        names[0], angular_velocity={"z": 2.5}, linear_acceleration_covariance=range(9)
    )
    bag = bags.write([("/imu", 1, imu)], "sqlite3")
    edit(bag, "UPDATE message_definitions SET encoded_message_definition = ?", [[text]])
    found = values(bag, "/imu/angular_velocity/z", "/imu/linear_acceleration_covariance[8]")
    assert found == [[2.5, 8]]


@pytest.mark.parametrize("store", [Stores.ROS2_HUMBLE, Stores.LATEST])
def test_a_range_is_read_with_or_without_its_variance(bags, store):
    bags.store = get_typestore(store)
    bag = without_definitions(bags, "/r", bags.message("sensor_msgs/msg/Range", range=1.5))
    assert values(bag, "/r/range") == [[1.5]] * 20


@pytest.mark.parametrize(
    ("points", "has_multi_dof"),
    [
        ("reference feedback error output desired actual", True),
        ("desired actual error", True),
        ("desired actual error", False),
    ],
)
def test_each_version_of_a_controllers_state_is_read(bags, points, has_multi_dof):
    kind, points = "control_msgs/msg/JointTrajectoryControllerState", points.split()
    lines = ["std_msgs/Header header", "string[] joint_names"]
    lines += [f"trajectory_msgs/JointTrajectoryPoint {name}" for name in points]
    if has_multi_dof:
        lines += ["string[] multi_dof_joint_names"]
        lines += [f"trajectory_msgs/MultiDOFJointTrajectoryPoint multi_dof_{p}" for p in points]
    bags.define(kind, "\n".join(lines))
    fields = {name: {"positions": [0, number]} for number, name in enumerate(points)}
    bag = without_definitions(bags, "/s", bags.message(kind, joint_names=["a", "b"], **fields))
    found = values(bag, *(f"/s/b/{name}/positions" for name in points))
    assert found == [list(range(len(points)))] * 20


@pytest.mark.parametrize(("storage", "expected"), [("mcap", 200), ("ros1", -56)])
@pytest.mark.parametrize("count", [1, 40])
def test_a_byte_is_unsigned_in_ros_2_and_signed_in_ros_1(bags, storage, expected, count):
    bags.define("my_msgs/msg/Bytes", "byte one\nbyte[] many")
    message = bags.message("my_msgs/msg/Bytes", one=-56, many=[-56])  # the bits of 200
    bag = bags.write([("/b", k + 1, message) for k in range(count)], storage)
    assert values(bag, "/b/one", "/b/many[0]") == [[expected] * 2] * count


@pytest.mark.parametrize("value", [ord("5"), 200])
def test_a_live_byte_is_unsigned(value):
    types = pytest.importorskip("std_msgs.msg")
    one, many = types.Byte(data=bytes([value])), types.ByteMultiArray(data=[bytes([value])])
    assert TopicReader("/t", ["/t/data"]).read(one, 1).values == [value]
    assert TopicReader("/t", ["/t/data[0]"]).read(many, 1).values == [value]
