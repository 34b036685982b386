"""The files of `init` on wall time, from a first start: python -m benchmarks.nodes.servos

The robots are simulated in this process. Where `ros2 launch` and control_msgs are found, the nodes
start by robot.launch.py and one arm takes its trajectory as an action goal.
"""

import io
import os
import shutil
import signal
from contextlib import contextmanager, redirect_stdout
from importlib.util import find_spec

import numpy as np
from geometry_msgs.msg import TwistStamped
from rclpy.action import ActionClient
from std_msgs.msg import Float64MultiArray
from trajectory_msgs.msg import JointTrajectory

from ct_adapt.cli import main
from ct_adapt.scenarios.isolation import isolated_environment
from rigs.arms import SIX_JOINTS
from rigs.drivers import Base, Servos, start_node
from rigs.ros import session

RATE = 50  # Hz
WINDOWS = ((0, 3), (3, 6), (6, 10))  # s
SECONDS = WINDOWS[-1][1]
JOINTS = ["pan", "lift", "elbow", "wrist_1", "wrist_2", "wrist_3"]


@contextmanager
def nodes(*arguments):
    """Run `init` and start its nodes; yield the harness."""
    with session(isolated_environment()) as ros:
        with redirect_stdout(io.StringIO()):
            main(["init", *map(str, (*arguments, "--rate", RATE, "--out", ros.folder))])
        if not shutil.which("ros2"):
            for kind in ("predictor", "controller"):
                start_node(ros, kind, ros.folder)
            yield ros
            return
        where = (f"config:={ros.folder}/robot.yaml", f"namespace:={ros.namespace}")
        launch = ros.spawn(
            "ros2", "launch", "ct_adapt", "robot.launch.py", *where, start_new_session=True
        )
        try:
            yield ros
        finally:
            os.killpg(launch.pid, signal.SIGINT)
            launch.wait()


def by_topic(arm):
    trajectories = arm.ros.publisher("joint_trajectory", JointTrajectory)
    return lambda: trajectories.publish(arm.swings(SECONDS)) or arm.run(SECONDS)


def by_action(arm):
    from control_msgs.action import FollowJointTrajectory

    client = ActionClient(arm.ros.node, FollowJointTrajectory, "controller/follow_joint_trajectory")
    arm.ros.wait(client.server_is_ready)

    def move():
        sent = client.send_goal_async(FollowJointTrajectory.Goal(trajectory=arm.swings(SECONDS)))
        rows, result = arm.run(SECONDS), sent.result().get_result_async()
        arm.run(0.5)
        assert result.result().result.error_code == 0, result.result()
        return rows

    return move


def by_targets(arm):
    targets = arm.ros.publisher("joint_targets", Float64MultiArray)

    def move():
        start, began = arm.state, arm.t
        omega = 2 * np.pi * np.linspace(0.3, 0.45, len(start))

        def send():
            wanted = start + (1 - np.cos(omega * (arm.t - began))) / 4
            targets.publish(Float64MultiArray(data=wanted.tolist()))

        return arm.run(SECONDS, send)

    return move


def by_twists(base):
    twists, message = base.ros.publisher("cmd_vel", TwistStamped), TwistStamped()

    def send():
        message.twist.linear.x = 0.3 + 0.15 * np.sin(1.1 * base.t)
        message.twist.angular.z = 0.8 * np.sin(0.9 * base.t)
        twists.publish(message)

    return lambda: base.run(SECONDS, send)


def errors(command, way, learns):
    """Return the error (samples, states) from the controller's reference, in thousandths."""
    arguments = (SIX_JOINTS, "--command", command) if command else ("--base", "--imu", "imu/data")
    with nodes(*arguments) as ros:
        if command:
            options = {"state_topic": "/joint_states", "takes_velocities": command == "velocity"}
            robot = Servos(ros, JOINTS, RATE, is_paced=True, **options)
        else:
            robot = Base(ros, RATE, is_paced=True)
        if not learns:
            assert ros.transition("predictor", "deactivate")
        move = way(robot)
        assert robot.activate()
        robot.run(0.5)
        state, reference, _ = move()
        assert np.ptp(reference[-4 * RATE :], axis=0).min() > 0.1, "the motion was given up"
        return 1e3 * (state - reference)


def print_row(name, direct, learned):
    parts = [direct, *(learned[RATE * start : RATE * end] for start, end in WINDOWS)]
    print(f"| {name} |", *(f"{np.sqrt(np.mean(part**2)):.1f} |" for part in parts), flush=True)


if __name__ == "__main__":
    print("| Robot and input | Direct |", *(f"{start}-{end} s |" for start, end in WINDOWS))
    print("|---" * (2 + len(WINDOWS)) + "|")
    arms = {
        "Position servos, trajectory topic": ("position", by_topic),
        "Position servos, action": ("position", by_action),
        "Position servos, streamed targets": ("position", by_targets),
        "Velocity servos, trajectory topic": ("velocity", by_topic),
    }
    for name, case in arms.items():
        if case[1] is not by_action or find_spec("control_msgs"):
            print_row(f"{name} (mrad)", errors(*case, False), errors(*case, True))
    direct, learned = errors("", by_twists, False), errors("", by_twists, True)
    for i, name in enumerate(("speed (mm/s)", "yaw rate from the IMU (mrad/s)")):
        print_row(f"Base, {name}", direct[:, i], learned[:, i])
