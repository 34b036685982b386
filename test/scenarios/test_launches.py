"""What the launch files decide. test/nodes/test_launch.py runs them, where launch_ros exists."""

import pytest
import yaml
from rosbags.rosbag2 import Writer
from rosbags.typesys import Stores, get_typestore

from ct_adapt.errors import InputError
from ct_adapt.scenarios import launches

ROBOT = """
controller:
  ros__parameters:
    posterior: package://ct_adapt/config/lti.npz
    states: [/state/x0/position, /state/x1/position]
    command_topics: [/motors]
    state_timeout: 60
"""
SHELL = {"ROS_DOMAIN_ID": "3", "ROS_DISCOVERY_SERVER": "127.0.0.1:1", "HOME": "/home/user"}


@pytest.fixture
def arguments(tmp_path):
    (tmp_path / "robot.yaml").write_text(ROBOT)
    return {"config": str(tmp_path / "robot.yaml"), "namespace": "", "domain_id": ""}


def parameters(launch, folder):
    """Return what the last node is started with."""
    file = launch.plan.ros_arguments(launch.plan.nodes[-1], folder)[-1]
    with open(file, encoding="utf-8") as text:
        return yaml.safe_load(text)["/**"]["ros__parameters"]


def test_a_robots_nodes_keep_the_users_environment_and_wait(arguments, tmp_path):
    launch = launches.robot(arguments, SHELL)
    assert (launch.environment, launch.player, launch.notices) == (SHELL, (), [])
    assert not parameters(launch, tmp_path).get("autostart")


def test_a_simulation_is_cut_off_and_says_so(arguments):
    shell = dict(SHELL)
    launch = launches.simulation(arguments | {"config": "lti", "domain_id": "90"}, shell)
    assert shell == SHELL
    assert "ROS_DISCOVERY_SERVER" not in launch.environment
    assert [launch.environment[name] for name in ("ROS_DOMAIN_ID", "HOME")] == ["90", "/home/user"]
    assert launch.notices[-1].endswith("ROS_DOMAIN_ID=90 and without your ROS_DISCOVERY_SERVER")


@pytest.mark.parametrize(
    ("pushed", "own", "whole"),
    [(None, "", ""), (None, "a", "/a"), ("/p", "", "/p"), ("/p", "a", "/p/a"), ("/p", "/a", "/a"),
     ("/", "a", "/a")],
)  # fmt: skip
def test_a_relative_namespace_goes_below_a_pushed_one(arguments, pushed, own, whole):
    given = arguments | {launches.PUSHED_NAMESPACE: pushed, "namespace": own}
    assert launches.robot(given, {}).plan.namespace == whole


def test_a_parent_fills_in_what_is_unset_but_cannot_start_a_robot(arguments, tmp_path):
    shared = tmp_path / "shared.yaml"
    shared.write_text("/**:\n  ros__parameters: {command_max: [9.0], wheels: 4}")
    given = [("state_timeout", 1), ("queue_size", "7"), ("robot_description", "<a: b>"), shared]
    launch = launches.robot(arguments | {launches.PARENTS_PARAMETERS: given}, {})
    values = parameters(launch, tmp_path)
    assert (values["state_timeout"], values["queue_size"], values["command_max"]) == (60, 7, [9])
    with pytest.raises(InputError, match="must be activated explicitly"):
        launches.robot(arguments | {launches.PARENTS_PARAMETERS: [("autostart", True)]}, {})


def test_a_replay_plays_only_what_is_read_and_moves_it_away(arguments, tmp_path):
    types = get_typestore(Stores.ROS2_JAZZY)
    with Writer(tmp_path / "bag", version=8) as bag:
        for topic in ("/state", "/motors"):
            connection = bag.add_connection(topic, "std_msgs/msg/Bool", typestore=types)
            bag.write(connection, 1, b"\0\1\0\0\1")
    given = {"bag": str(tmp_path / "bag"), "rate": "2", "domain_id": "90"}
    launch = launches.replay(arguments | given, SHELL)
    ending = "--topics /state --remap /state:=/replay/state /clock:=/replay/clock"
    assert " ".join(launch.player).endswith(ending)
    assert launch.readiness[-1] == "/replay/controller"
    assert launch.environment["ROS_DOMAIN_ID"] == "90"
    assert "command_topics" not in parameters(launch, tmp_path)


@pytest.mark.parametrize(
    ("decide", "given", "cause"),
    [
        (launches.robot, {"config": "lti"}, "not for a robot"),
        (launches.simulation, {}, "has no plant"),
        (launches.simulation, {"config": "lti", "domain_id": "-1"}, "whole number"),
        (launches.replay, {"bag": "old.bag"}, "ROS 1"),
        (launches.robot, {launches.PARENTS_PARAMETERS: ["absent.yaml"]}, "absent.yaml"),
    ],
)
def test_a_mistake_is_refused_with_its_cause(arguments, decide, given, cause):
    with pytest.raises(InputError, match=cause):
        decide(arguments | given, {})


def test_only_a_refusal_or_the_plants_end_ends_the_launch():
    endings = [("plant", 0), ("predictor", 2), ("predictor", -9), ("controller", 0)]
    assert [launches.ends_the_launch(*each) for each in endings] == [True, True, False, False]
