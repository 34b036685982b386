"""The launch files under the real `ros2 launch`, where it and an installed ct_adapt exist."""

import os
import signal
import sys
from pathlib import Path

import pytest
from geometry_msgs.msg import Twist, Vector3
from rcl_interfaces.srv import GetParameters
from std_msgs.msg import Float64MultiArray

from ct_adapt.cli import main
from rigs.drivers import Base

ROBOT = """
controller:
  ros__parameters:
    posterior: package://ct_adapt/config/lti.npz
    states: [state/x0/position, state/x1/position]
    command_min: [-1]
    command_max: [1]
    safe_command: [0.25]
    state_timeout: 60
"""
PARENT = """
from launch import LaunchDescription
from launch.actions import GroupAction, IncludeLaunchDescription
from launch.launch_description_sources import PythonLaunchDescriptionSource
from launch_ros.actions import PushRosNamespace, SetParameter, SetParametersFromFile
from launch_ros.substitutions import FindPackageShare

def generate_launch_description():
    ours = PythonLaunchDescriptionSource([FindPackageShare("ct_adapt"), "/launch/robot.launch.py"])
    return LaunchDescription([GroupAction([
        PushRosNamespace("{namespace}"),
        SetParameter("state_timeout", 1),
        SetParameter("queue_size", 7),
        SetParameter("robot_description", "<robot name='a: b'/>"),
        SetParametersFromFile("shared.yaml"),
        IncludeLaunchDescription(ours, launch_arguments=[("config", "robot.yaml")]),
    ])])
"""
SHARED = "/**:\n  ros__parameters: {command_max: [9.0], command_topics: [drive], wheels: 4}"


def press_ctrl_c(process):
    """A terminal signals the whole group, and launch then signals its nodes again."""
    os.killpg(process.pid, signal.SIGINT)
    assert process.wait(60) == 0
    assert "ERROR" not in process.output, process.output


def test_the_launch_testing_suite(ros, launch):
    pytest.importorskip("launch_testing")
    suite = Path(__file__).with_name("shipped_launch_files.py")
    process = ros.spawn(sys.executable, "-m", "launch_testing.launch_test", suite)
    assert process.wait(600) == 0, process.output
    assert process.output.count("\nOK") == 4


@pytest.mark.parametrize(
    ("name", "topic"), [("van_der_pol", "predictor/error"), ("lti", "command")]
)
def test_two_namespaces_run_at_once_and_ctrl_c_is_clean(ros, launch, name, topic):
    launches = [
        launch(name, namespace=f"{ros.namespace}/{side}", domain_id=ros.domain) for side in "ab"
    ]
    for side in "ab":
        states, answers = ros.listen(f"{side}/state"), ros.listen(f"{side}/{topic}")
        ros.wait(lambda s=states, a=answers: len(s) > 10 and len(a) > 10)
        assert ros.seconds(answers[-3]) in map(ros.seconds, states)
    for process in launches:
        press_ctrl_c(process)


def test_a_robot_is_commanded_only_between_activation_and_ctrl_c(ros, launch, tmp_path):
    (tmp_path / "robot.yaml").write_text(ROBOT)
    process = launch("robot", config=tmp_path / "robot.yaml", namespace=ros.namespace)
    commands = ros.listen("command", Float64MultiArray)
    intended, state = ros.listen("controller/intended_command"), ros.publisher("state")
    state.publish(ros.joints(1.0, ["x0", "x1"], position=[0.1, 0]))
    ros.wait(lambda: intended)
    assert commands == []
    assert ros.transition("controller", "activate")
    state.publish(ros.joints(1.1, ["x0", "x1"], position=[0.1, 0]))
    ros.wait(lambda: commands and ros.seconds(intended[-1]) == 1.1)
    assert commands[-1].data[0] == intended[-1].effort[0] != 0.25
    press_ctrl_c(process)
    ros.wait(lambda: commands[-1].data[0] == 0.25)


def test_a_parent_file_sets_the_namespace_and_what_the_scenario_leaves_unset(ros, launch, tmp_path):
    (tmp_path / "robot.yaml").write_text(ROBOT + "    queue_size: 256")
    (tmp_path / "shared.yaml").write_text(SHARED)
    (tmp_path / "parent.launch.py").write_text(PARENT.format(namespace=ros.namespace))
    process = launch(tmp_path / "parent.launch.py", namespace="arm")
    ros.listen("arm/drive", Float64MultiArray)
    names = ["state_timeout", "queue_size", "command_max"]
    timeout, size, limit = ros.call(
        "arm/controller/get_parameters", GetParameters, names=names
    ).values
    assert (timeout.double_value, size.integer_value, limit.double_array_value[0]) == (60, 256, 1)
    press_ctrl_c(process)


def test_the_file_of_init_runs_as_written_and_keeps_what_it_learned(ros, launch, tmp_path):
    main(["init", "--base", "--rate", "50", "--out", str(tmp_path / "base")])
    process = launch("robot", config="base/robot.yaml", namespace=ros.namespace)
    base = Base(ros, 50, is_paced=True)
    ros.wait(base.activate)
    goal, forward = ros.publisher("cmd_vel", Twist), Twist(linear=Vector3(x=0.4))
    ros.wait(lambda: base.run(0.5, lambda: goal.publish(forward))[0, -1, 0] > 0.3)
    press_ctrl_c(process)
    ros.wait(lambda: base.commands[-1].twist.linear.x == 0)
    assert (tmp_path / "base/learned.npz").is_file()


def test_a_mistake_in_the_file_stops_the_launch_with_its_cause(ros, launch, tmp_path):
    (tmp_path / "robot.yaml").write_text(ROBOT.replace("command_min", "command_mn"))
    process = launch("robot", config=tmp_path / "robot.yaml")
    assert process.wait(60) == 1
    assert process.output.count("did you mean 'command_min'") == 1


@pytest.fixture
def replay(ros, launch, tmp_path):
    """Starts replay.launch.py on a short bag, under a log format that names no node."""

    def start():
        recording = ("run", "lti", "--lock-step", "--duration", 3, "--out", tmp_path)
        assert ros.spawn(sys.executable, "-m", "ct_adapt", *recording).wait(300) == 0
        (tmp_path / "robot.yaml").write_text(ROBOT)
        ros.environment["RCUTILS_CONSOLE_OUTPUT_FORMAT"] = "{message}"
        where = {"namespace": ros.namespace, "domain_id": ros.domain}
        return launch("replay", config="robot.yaml", bag="bag", **where)

    return start


def test_replay_starts_its_player_once_the_nodes_are_ready(ros, replay):
    process = replay()
    ros.wait(lambda: "[player-" in process.output, 60)
    assert process.output.index("ready, inactive") < process.output.index("[player-")
    assert process.wait(60) == 0


def test_replay_plays_a_bag_into_the_nodes_and_ends_with_it(ros, replay):
    pytest.importorskip("ros2bag")
    process = replay()
    intended = ros.listen("replay/controller/intended_command")
    commands = ros.listen("replay/command", wait=False)
    ros.wait(lambda: process.poll() == 0)
    assert len(intended) == 31
    assert commands == []
