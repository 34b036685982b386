import math
import signal
import time

import numpy as np
import pytest
from rcl_interfaces.srv import DescribeParameters
from rclpy.qos import ReliabilityPolicy
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import Imu
from std_msgs.msg import Header

from ct_adapt.plants.van_der_pol import VanDerPolSettings, simulate


def test_epsilon_shifts_live_and_a_wrong_value_changes_nothing(ros):
    ros.start("plant", epsilon=1)
    states = ros.listen("state")

    def epsilon():
        states.clear()
        ros.wait(lambda: len(states) > 20)
        (z, theta), (z_rate, _) = states[-1].position, states[-1].velocity
        return z_rate / (z - z**3 / 3 - theta)

    assert epsilon() == pytest.approx(1)
    assert ros.set("plant", "epsilon", 2).successful
    assert "must be ≥ 0" in ros.set("plant", "epsilon", -1.0).reason
    assert "unconfigured" in ros.set("plant", "dt", 0.02).reason
    assert epsilon() == pytest.approx(2)
    (described,) = ros.call(
        "plant/describe_parameters", DescribeParameters, names=["dt"]
    ).descriptors
    assert described.description == "Time between samples. [s]"


def test_the_lifecycle_goes_round(ros):
    process = ros.start("plant")
    states = ros.listen("state")
    assert not ros.transition("plant", "activate")  # it is active already
    assert ros.transition("plant", "deactivate")
    ros.spin(0.2)
    states.clear()
    assert ros.transition("plant", "cleanup")
    assert ros.set("plant", "dt", 0.02).successful
    assert ros.transition("plant", "configure")
    assert not states
    assert ros.transition("plant", "activate")
    ros.wait(lambda: len(states) > 2)
    assert ros.seconds(states[2]) - ros.seconds(states[1]) == pytest.approx(0.02, abs=1e-6)
    assert ros.transition("plant", "shutdown")
    assert process.stop() == 0
    ros.wait(lambda: ("plant", ros.namespace) not in ros.node.get_node_names_and_namespaces(), 10)


def test_lock_step_waits_for_each_answer(ros):
    process = ros.start("plant", lock_step=True, wait_for=["tester"], duration=0.49)
    states, clock, ack = (
        ros.listen("state"),
        ros.listen("clock", Clock),
        ros.publisher("ack", Header),
    )
    ack.publish(Header(frame_id="tester"))
    ros.wait(lambda: states)
    ros.spin(0.3)
    assert len(states) == 1
    for count in range(1, 51):
        ros.wait(lambda count=count: len(states) == len(clock) == count)
        assert clock[-1].clock == states[-1].header.stamp
        ack.publish(Header(frame_id="tester", stamp=clock[-1].clock))
    assert process.wait(60) == 0
    np.testing.assert_array_equal(
        [m.position for m in states], simulate(VanDerPolSettings(), 0.5)[1]
    )


def test_the_plant_drops_a_nan_command_and_times_out(ros):
    ros.start("plant", system="lti", A=[0], B=[1], command_timeout=0.5)
    states, command = ros.listen("state"), ros.publisher("command")
    ros.wait(lambda: states)
    command.publish(ros.joints(0, ["u0"], effort=[3]))
    command.publish(ros.joints(0, ["u0"], effort=[math.nan]))
    _, values = ros.status("plant", "command timeout")
    ros.wait(lambda: states[-1].position[0] == 0)
    assert values["refused commands"] == "1"
    assert [m.position[0] for m in states].count(3) == 50


def test_a_remapped_wrapping_angle_has_a_smooth_derivative(ros):
    methods = ("kalman", "savitzky_golay", "levant")
    for method in methods:
        signals = ["imu/orientation/z"]
        ros.start(
            "estimator", method, wait=False, remap=["imu:=a/b"], method=method, signals=signals
        )
    outputs = [ros.listen(f"{method}/estimate") for method in methods]
    imu, t = ros.publisher("a/b", Imu, subscribers=len(methods)), 1.0
    for step in np.random.default_rng(0).uniform(0.005, 0.015, 300):
        t += step
        message = Imu(header=ros.joints(t, []).header)
        message.orientation.z = (4 * t + math.pi) % (2 * math.pi) - math.pi
        imu.publish(message)
    ros.wait(lambda: all(len(output) == 300 for output in outputs))
    for output in outputs:
        np.testing.assert_allclose([m.velocity[0] for m in output[100:]], 4, atol=0.2)
        assert output[-1].header.stamp == message.header.stamp


def test_further_ctrl_cs_do_not_spoil_a_nodes_exit(ros):
    process = ros.start("plant")
    while process.poll() is None:
        process.send_signal(signal.SIGINT)
        time.sleep(0.001)
    assert process.returncode == 0


def test_ctrl_c_ends_a_node_that_is_still_compiling(ros, tmp_path):
    ros.environment["NUMBA_CACHE_DIR"] = str(tmp_path / "empty")
    process = ros.start("estimator", wait=False, signals=["a/data"])
    ros.wait(lambda: ("estimator", ros.namespace) in ros.node.get_node_names_and_namespaces())
    assert process.stop() == 0
    assert "]: ready" not in process.output


def test_qos_can_be_overridden_on_both_sides(ros):
    overrides = {
        f"qos_overrides.{ros.namespace}/{topic}.reliability": "best_effort"
        for topic in ("state.subscription", "estimator/estimate.publisher")
    }
    ros.start("estimator", signals=["state/x/position"], **overrides)
    ros.publisher("state")
    topics = (f"{ros.namespace}/{topic}" for topic in ("state", "estimator/estimate"))
    finders = (ros.node.get_subscriptions_info_by_topic, ros.node.get_publishers_info_by_topic)
    for topic, find in zip(topics, finders, strict=True):
        assert find(topic)[0].qos_profile.reliability == ReliabilityPolicy.BEST_EFFORT
