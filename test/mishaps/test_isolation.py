"""Simulations and replays reach nothing outside, whatever the user's shell has exported.

A UDP socket on loopback stands for the robot's discovery server.
"""

import select
import socket
import sys
from pathlib import Path

import pytest

from ct_adapt.signals.bags import open_bag

ROOT = Path(__file__).resolve().parents[2]
PROFILE = """<?xml version="1.0" encoding="UTF-8" ?>
<dds xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles"><profiles>
  <participant profile_name="robot" is_default_profile="true"><rtps><builtin><discovery_config>
    <discoveryProtocol>SUPER_CLIENT</discoveryProtocol>
    <discoveryServersList>{}</discoveryServersList>
  </discovery_config></builtin></rtps></participant>
</profiles></dds>
"""
LOCATOR = "<locator><udpv4><address>127.0.0.1</address><port>{}</port></udpv4></locator>"
REMOTE_SERVER = """<RemoteServer prefix="44.53.00.5f.45.50.52.4f.53.49.4d.41">
  <metatrafficUnicastLocatorList>{}</metatrafficUnicastLocatorList></RemoteServer>"""
ESTIMATOR = "estimator:\n  ros__parameters: {signals: [state/x0/position]}"


@pytest.fixture
def server(ros, tmp_path):
    """Name the server in every way at once, so that any one that is left in force shows."""
    with socket.socket(type=socket.SOCK_DGRAM) as server:
        server.bind(("127.0.0.1", 0))
        port = server.getsockname()[1]
        locator = LOCATOR.format(port)
        # Fast DDS 2 and 3 differ in their names and their syntax.
        for name, servers in [("FASTRTPS", REMOTE_SERVER.format(locator)), ("FASTDDS", locator)]:
            profile = tmp_path / f"DEFAULT_{name}_PROFILES.xml"
            profile.write_text(PROFILE.format(servers))
            ros.environment[f"{name}_DEFAULT_PROFILES_FILE"] = str(profile)
        (tmp_path / "robot.json").write_text(f'{{"ROS_DISCOVERY_SERVER": "127.0.0.1:{port}"}}')
        ros.environment.update(
            FASTDDS_ENVIRONMENT_FILE=str(tmp_path / "robot.json"),
            ROS_DISCOVERY_SERVER=f"127.0.0.1:{port}",
            RMW_IMPLEMENTATION="rmw_fastrtps_cpp",
            SKIP_DEFAULT_XML_FILE="0",
        )
        yield server


def was_called(server):
    return bool(select.select([server], [], [], 0)[0])


def assert_ends_unheard(ros, server, process):
    ros.wait(lambda: was_called(server) or process.poll() is not None)
    assert not was_called(server)
    assert process.returncode == 0, process.output


def test_a_node_on_a_robot_does_call_the_server(ros, server):
    ros.start("plant", wait=False)
    ros.wait(lambda: was_called(server))


def test_a_simulation_and_a_replay_do_not(ros, server, tmp_path):
    run = (sys.executable, "-m", "ct_adapt", "run")
    process = ros.spawn(*run, "lti", "--lock-step", "--duration", 1, cwd=tmp_path)
    assert_ends_unheard(ros, server, process)
    assert "controller: certified" in process.output
    assert "without your FASTDDS_DEFAULT_PROFILES_FILE" in process.output

    ros.environment["RMW_IMPLEMENTATION"] = "rmw_zenoh_cpp"  # which ignores the discovery range
    (tmp_path / "robot.yaml").write_text(ESTIMATOR)
    process = ros.spawn(*run, "robot.yaml", "--bag", "out/lti/bag", "--rate", 5, cwd=tmp_path)
    assert_ends_unheard(ros, server, process)
    assert open_bag(tmp_path / "out/robot/bag").counts["/replay/estimator/estimate"] == 11


def test_nor_does_the_harness_of_tests_and_benchmarks(ros, server, tmp_path):
    program = f"""
import sys
sys.path.insert(0, {str(ROOT)!r})
from rigs.ros import session
from ct_adapt.scenarios.isolation import isolated_environment
with session(isolated_environment()) as ros:
    ros.start("plant")
    ros.listen("state")
"""
    assert_ends_unheard(ros, server, ros.spawn(sys.executable, "-c", program, cwd=tmp_path))


def test_nor_does_a_launched_simulation(ros, server, launch, tmp_path):
    (tmp_path / "short.yaml").write_text("plant:\n  ros__parameters: {duration: 0.5}")
    process = launch("lti", config="short.yaml")
    assert_ends_unheard(ros, server, process)
    assert "without your" in process.output
