"""`ct-adapt init`: what it writes, what it says, and what it refuses."""

import numpy as np
import pytest

from ct_adapt.cli import main
from ct_adapt.robot.urdf import read_urdf
from ct_adapt.scenarios.file import load_scenario
from ct_adapt.signals.messages import TopicReader
from rigs.arms import SIX_JOINTS, chain, joint, robot
from rigs.pages import blocks, run_commands

ARM = read_urdf(SIX_JOINTS)


@pytest.fixture
def init(tmp_path, capsys):
    """Runs the command into `tmp_path/out`, and returns its status and all that it printed."""

    def run(*words, urdf=None):
        if urdf:
            (tmp_path / "arm.urdf").write_text(urdf, "utf-8")
            words = (tmp_path / "arm.urdf", *words)
        status = main(["init", *map(str, words), "--out", str(tmp_path / "out")])
        return status, "".join(capsys.readouterr())

    return run


def nodes(tmp_path, name):
    return {n.kind: n.settings for n in load_scenario(str(tmp_path / "out" / name)).nodes}


@pytest.mark.parametrize(
    ("command", "highest"),
    [("effort", ARM.effort), ("position", ARM.upper), ("velocity", ARM.speed)],
)
def test_an_arm_s_files_hold_the_urdf_s_limits(init, tmp_path, command, highest):
    status, said = init(SIX_JOINTS, "--command", command, "--rate", 250)
    assert status == 0
    assert "250 Hz" in said
    assert f"ct-adapt trial {tmp_path}/out/trial.yaml" in said
    for product in ("model.npz", "posterior.npz"):
        (tmp_path / "out" / product).touch()
    real, trial = nodes(tmp_path, "robot.yaml"), nodes(tmp_path, "trial.yaml")
    for controller in (real["controller"], trial["controller"]):
        assert controller.robot_type == f"{command}_joints"
        assert controller.command_names == ARM.names
        assert controller.command_max == tuple(highest)
        assert controller.position_min == tuple(ARM.lower)
    assert not real["controller"].autostart
    assert real["controller"].states[0] == "/joint_states/pan/position"
    assert (trial["plant"].dt, trial["plant"].command) == (0.004, command)
    reach = np.abs(trial["plant"].start) + trial["controller"].sine_amplitude
    assert (reach < ARM.upper).all()


def test_the_options_of_an_effort_arm_reach_both_files(init, tmp_path):
    options = (
        "--joints",
        "elbow,lift",
        "--gravity-compensated",
        "--no-velocity",
        "--armature",
        0.2,
    )
    assert init(SIX_JOINTS, "--command", "effort", *options)[0] == 0
    for product in ("model.npz", "posterior.npz"):
        (tmp_path / "out" / product).touch()
    controller, plant = (
        nodes(tmp_path, "robot.yaml")["controller"],
        nodes(tmp_path, "trial.yaml")["plant"],
    )
    assert controller.states == ("/joint_states/elbow/position", "/joint_states/lift/position")
    assert controller.command_max == (50, 90)
    assert plant.arm.names == ("elbow", "lift")
    assert plant.gravity_compensated
    assert plant.derive_velocity
    assert load_scenario(str(tmp_path / "out/trial.yaml")).trial["nominal"]["armature"] == [0.2] * 2


def test_a_base_s_files_take_its_options(init, tmp_path):
    assert init("--base", "--imu", "/imu/data", "--limits", "0.5,1", "--unstamped")[0] == 0
    controller = nodes(tmp_path, "robot.yaml")["controller"]
    assert controller.states == ("odom/twist/twist/linear/x", "/imu/data/angular_velocity/z")
    assert (controller.command_min, controller.command_type) == ((-0.5, -1), "twist")
    assert nodes(tmp_path, "trial.yaml")["plant"].system == "gazebo_base"


def test_ros_reads_awkward_joint_names_as_written(init, tmp_path, ros_domain):
    import rclpy
    from sensor_msgs.msg import JointState

    names = ["2", "1", "on", "NaN", "1e3", "arm/j1", "joint_8.0", "a: #b", "épaule", "position"]
    assert init("--command", "position", urdf=robot(*chain(names)))[0] == 0
    node = rclpy.create_node(
        "controller",
        context=ros_domain[0],
        cli_args=["--ros-args", "--params-file", f"{tmp_path}/out/robot.yaml"],
        automatically_declare_parameters_from_overrides=True,
    )
    read = {name: node.get_parameter(name).value for name in ("command_names", "states")}
    node.destroy_node()
    assert read["command_names"] == names
    assert read["states"] == list(nodes(tmp_path, "robot.yaml")["controller"].states)
    message = JointState(name=names[::-1], position=np.arange(10.0)[::-1].tolist())
    reading = TopicReader("/joint_states", read["states"]).read(message, 0)
    assert dict(zip(reading.signals, reading.values, strict=True)) == {
        state: i for i, state in enumerate(read["states"])
    }


def test_nothing_is_overwritten_silently(init, tmp_path):
    assert init("--base")[0] == init("--base")[0] == 0
    file = tmp_path / "out/robot.yaml"
    file.write_text("edited")
    status, said = init("--base")
    assert (status, file.read_text()) == (1, "edited")
    assert "--force" in said
    assert init("--base", "--force")[0] == 0

    (tmp_path / "out/learned.npz").touch()
    before = file.read_text()
    status, said = init("--base", "--rate", 50, "--force")
    assert (status, file.read_text()) == (1, before)
    assert "learned.npz" in said


MASSLESS = robot('<link name="a"/><link name="b"/>', joint("j", "a", "b"))


@pytest.mark.parametrize(
    ("words", "urdf", "cause"),
    [
        ((), None, "either a URDF"),
        ((SIX_JOINTS,), None, "--command"),
        (("absent.urdf", "--command", "effort"), None, "not found"),
        (("--base", "--joints", "a"), None, "--joints is only for an arm"),
        (("--base", "--rate", "nan"), None, "--rate must be"),
        (("--base", "--limits", "1"), None, "two speeds"),
        ((SIX_JOINTS, "--command", "effort", "--armature", "1,2"), None, "--armature"),
        ((SIX_JOINTS, "--command", "effort", "--joints", "elbw"), None, "elbow"),
        ((SIX_JOINTS, "--command", "position", "--gravity-compensated"), None, "sag is learned"),
        (("--command", "effort"), MASSLESS, "gives no masses"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_written(init, tmp_path, words, urdf, cause):
    status, said = init(*words, urdf=urdf)
    assert status == 1
    assert cause in said
    assert not (tmp_path / "out").exists()


def test_servos_need_no_masses(init):
    status, said = init("--command", "position", urdf=MASSLESS)
    assert status == 0
    assert "It gives no masses" in said


def test_the_page_s_examples_run(tmp_path, monkeypatch):
    (tmp_path / "config").symlink_to(SIX_JOINTS.parent)
    assert run_commands("init.md", tmp_path).count("Next:") == 2
    monkeypatch.chdir(tmp_path)
    exec(*blocks("init.md", "python"), {})
