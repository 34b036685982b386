"""The launch files under the real `ros2 launch`, where it and an installed ct_adapt exist."""

import os
import shutil
import signal
import sys
from pathlib import Path

import pytest
from std_msgs.msg import Float64MultiArray

pytest.importorskip("launch_ros")
from ament_index_python.packages import get_packages_with_prefixes

if "ct_adapt" not in get_packages_with_prefixes() or not shutil.which("ros2"):
    pytest.skip("needs `ros2`, and ct_adapt in a sourced workspace", allow_module_level=True)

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


def launch(ros, name, **arguments):
    words = [f"{key}:={value}" for key, value in arguments.items()]
    return ros.spawn(
        "ros2", "launch", "ct_adapt", f"{name}.launch.py", *words, start_new_session=True
    )


def press_ctrl_c(process):
    """A terminal signals the whole group, and launch then signals its nodes again."""
    os.killpg(process.pid, signal.SIGINT)
    assert process.wait(60) == 0
    assert "ERROR" not in process.output, process.output


def test_the_launch_testing_suite(ros):
    pytest.importorskip("launch_testing")
    suite = Path(__file__).with_name("shipped_launch_files.py")
    process = ros.spawn(sys.executable, "-m", "launch_testing.launch_test", suite)
    assert process.wait(600) == 0, process.output
    assert process.output.count("\nOK") == 4


@pytest.mark.parametrize(
    ("name", "topic"), [("van_der_pol", "predictor/error"), ("lti", "command")]
)
def test_two_namespaces_run_at_once_and_ctrl_c_is_clean(ros, name, topic):
    launches = [
        launch(ros, name, namespace=f"{ros.namespace}/{side}", domain_id=ros.domain)
        for side in "ab"
    ]
    for side in "ab":
        states, answers = ros.listen(f"{side}/state"), ros.listen(f"{side}/{topic}")
        ros.wait(lambda s=states, a=answers: len(s) > 10 and len(a) > 10)
        assert ros.seconds(answers[-3]) in map(ros.seconds, states)
    for process in launches:
        press_ctrl_c(process)


def test_a_robot_is_commanded_only_between_activation_and_ctrl_c(ros, tmp_path):
    (tmp_path / "robot.yaml").write_text(ROBOT)
    process = launch(ros, "robot", config=tmp_path / "robot.yaml", namespace=ros.namespace)
    commands = ros.listen("command", Float64MultiArray)
    intended, state = ros.listen("controller/intended_command"), ros.publisher("state")
    state.publish(ros.joints(1.0, ["x0", "x1"], position=[0.1, 0]))
    ros.wait(lambda: intended)
    assert commands == []
    assert ros.transition("controller", "activate")
    state.publish(ros.joints(1.1, ["x0", "x1"], position=[0.1, 0]))
    ros.wait(lambda: commands and commands[-1].data[0] == intended[0].effort[0])
    press_ctrl_c(process)
    ros.wait(lambda: commands[-1].data[0] == 0.25)


def test_a_mistake_in_the_file_stops_the_launch_with_its_cause(ros, tmp_path):
    (tmp_path / "robot.yaml").write_text(ROBOT.replace("command_min", "command_mn"))
    process = launch(ros, "robot", config=tmp_path / "robot.yaml")
    assert process.wait(60) == 1
    assert process.output.count("did you mean 'command_min'") == 1


def test_replay_plays_a_bag_into_the_nodes_and_ends_with_it(ros, tmp_path):
    pytest.importorskip("ros2bag")
    recording = ("run", "lti", "--lock-step", "--duration", 3, "--out", tmp_path)
    assert ros.spawn(sys.executable, "-m", "ct_adapt", *recording).wait(300) == 0
    (tmp_path / "robot.yaml").write_text(ROBOT)
    files = {"config": tmp_path / "robot.yaml", "bag": tmp_path / "bag"}
    process = launch(ros, "replay", namespace=ros.namespace, domain_id=ros.domain, **files)
    intended = ros.listen("replay/controller/intended_command")
    commands = ros.listen("replay/command", wait=False)
    ros.wait(lambda: process.poll() == 0)
    assert len(intended) == 31
    assert commands == []
