"""A signal has one name, whichever library made the message."""

import importlib

import numpy as np
import pytest

from ct_adapt import InputError
from ct_adapt.signals.messages import TopicReader, signals_of
from ct_adapt.signals.names import group_by_topic

JOINTS = "sensor_msgs/msg/JointState"
CASES = [
    ("sensor_msgs/msg/Imu", {"angular_velocity": {"z": 2.5}}, "angular_velocity/z"),
    (
        "sensor_msgs/msg/Imu",
        {"orientation_covariance": [0, 2.5, *[0] * 7]},
        "orientation_covariance[1]",
    ),
    ("nav_msgs/msg/Odometry", {"twist": {"twist": {"linear": {"x": 2.5}}}}, "twist/twist/linear/x"),
    ("geometry_msgs/msg/Twist", {"angular": {"z": 2.5}}, "angular/z"),
    ("geometry_msgs/msg/WrenchStamped", {"wrench": {"torque": {"y": 2.5}}}, "wrench/torque/y"),
    ("std_msgs/msg/Float32", {"data": 2.5}, "data"),
    ("std_msgs/msg/Float64MultiArray", {"data": [1, 2.5]}, "data[1]"),
    (
        "geometry_msgs/msg/PoseArray",
        {"poses": [{}, {"position": {"x": 2.5}}]},
        "poses[1]/position/x",
    ),
    (JOINTS, {"name": ["a", "elbow"], "position": [0, 2.5]}, "elbow/position"),
    (JOINTS, {"name": ["left/elbow"], "effort": [2.5]}, "left/elbow/effort"),
    (JOINTS, {"name": ["0", "7"], "position": [0, 2.5]}, "7/position"),
    (
        "trajectory_msgs/msg/JointTrajectory",
        {"joint_names": ["a", "elbow"], "points": [{"positions": [0, 2.5]}]},
        "elbow/points[0]/positions",
    ),
]


def as_rclpy(bags, message):
    serialization = pytest.importorskip("rclpy.serialization")
    package, _, name = message.__msgtype__.split("/")
    kind = getattr(importlib.import_module(f"{package}.msg"), name)
    data = bytes(bags.store.serialize_cdr(message, message.__msgtype__))
    return serialization.deserialize_message(data, kind)


@pytest.mark.parametrize("live", [False, True])
@pytest.mark.parametrize(("kind", "fields", "path"), CASES)
def test_a_field_is_listed_and_read_under_its_name(bags, kind, fields, path, live):
    recorded = bags.message(kind, **fields)
    message = as_rclpy(bags, recorded) if live else recorded
    assert f"/t/{path}" in signals_of("/t", message)
    assert signals_of("/t", message) == signals_of("/t", recorded)
    assert TopicReader("/t", [f"/t/{path}"]).read(message, 1).values == [2.5]


def test_an_index_has_three_spellings(bags):
    message = bags.message("std_msgs/msg/Float64MultiArray", data=[1, 2, 3])
    reader = TopicReader("/t", ["/t/data[0]", "/t/data.1", "t/data/2"])
    assert reader.read(message, 1).values == [1, 2, 3]


def test_joints_are_found_by_name_in_each_message(bags):
    reader = TopicReader("/j", ["/j/a/position", "/j/b/position"])

    def read(**fields):
        reading = reader.read(bags.message(JOINTS, **fields), 1)
        return dict(zip(reading.signals, reading.values, strict=True))

    both = {"/j/a/position": 1, "/j/b/position": 2}
    assert read(name=["a", "b"], position=[1, 2], effort=[np.nan] * 2) == both
    assert read(name=["b", "c", "a"], position=[2, np.nan, 1]) == both
    assert read(name=["b"], position=[2]) == {"/j/b/position": 2}
    assert read(name=["a", "b"], position=[]) == {}


def test_a_misspelt_field_gets_the_nearest_names(bags):
    with pytest.raises(InputError, match="did you mean '/imu/angular_velocity/z'"):
        TopicReader("/imu", ["/imu/angular_velocty/z"]).read(bags.message("sensor_msgs/msg/Imu"), 1)


def test_zero_stamps_give_way_to_the_receive_time_but_a_simulation_may_start_at_zero(bags):
    def times(stamps):
        reader = TopicReader("/j", ["/j/a/position"])
        return [reader.read(bags.joints(s, a=(0, 0, 0)), 50 + s).stamp_ns for s in stamps]

    assert times([0, 1, 2]) == [0, 1, 2]
    assert times([0, 0, 0])[1:] == [50, 50]


def test_a_signal_belongs_to_the_longest_topic():
    groups, unmatched = group_by_topic(["/imu/data/x", "/imu/x", "/imu2/x"], ["/imu", "/imu/data"])
    assert groups == {"/imu/data": ["/imu/data/x"], "/imu": ["/imu/x"]}
    assert unmatched == ["/imu2/x"]
