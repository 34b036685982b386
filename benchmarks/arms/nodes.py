"""The Panda in MuJoCo, under robot.launch.py and real nodes, on wall time.

python -m benchmarks.arms.nodes [--folder DIR] [--rate 500] [--moves 12]

It needs `ros2 launch`, and ct_adapt in a sourced workspace. Like a robot's driver, this process
publishes a state in each period, and applies the latest command that has come.
"""

import argparse
import os
import shutil
import signal
import time

import numpy as np
from rclpy.duration import Duration
from sensor_msgs.msg import JointState
from std_msgs.msg import Float64MultiArray
from trajectory_msgs.msg import JointTrajectory, JointTrajectoryPoint

from benchmarks.arms.cases import Case, described
from benchmarks.arms.files import add_folder_option, made
from ct_adapt.scenarios.isolation import isolated_environment
from rigs.mujoco_arm import Moves, run
from rigs.ros import session

LEAD = 0.25  # s from sending the trajectory to its start, within its first dwell


class Driver:
    """`late` counts the periods that this process itself began more than one period late."""

    def __init__(self, ros, names, dt):
        self._ros, self._dt, self._message = ros, dt, JointState(name=names)
        self._commands = ros.listen("command", Float64MultiArray)
        self._states = ros.publisher("/joint_states")
        self.due, self.late, self.unanswered = time.time(), 0, 0

    def exchange(self, state):
        """Publish a state, wait out the period, and return the latest command, if one is new."""
        self._publish(state)
        self._ros.wait(lambda: time.time() >= self.due, step=self._dt / 8)
        self.unanswered += not self._commands
        return np.array(self._commands[-1].data) if self._commands else None

    def activate(self, measure):
        """Activate the controller, which needs states all the while."""

        def keep_up():
            while time.time() >= self.due:
                self._publish(measure())

        timer = self._ros.node.create_timer(self._dt / 2, keep_up)
        is_active = self._ros.transition("controller", "activate")
        self._ros.node.destroy_timer(timer)
        assert is_active, self._ros.status("controller")

    def _publish(self, state):
        message = self._message
        message.position, message.velocity = state.reshape(2, -1).tolist()
        stamp = message.header.stamp
        stamp.sec, stamp.nanosec = divmod(round(self.due * 1e9), 10**9)
        self.late += time.time() > self.due + self._dt
        self._commands.clear()
        self._states.publish(message)
        self.due += self._dt


def trajectory(names, moves, start):
    points = [
        JointTrajectoryPoint(
            positions=q.tolist(),
            velocities=v.tolist(),
            accelerations=a.tolist(),
            time_from_start=Duration(seconds=due - LEAD).to_msg(),
        )
        for due, q, v, a in zip(*moves.waypoints(), strict=True)
    ]
    message = JointTrajectory(joint_names=names, points=points)
    message.header.stamp.sec, message.header.stamp.nanosec = divmod(
        round((start + LEAD) * 1e9), 10**9
    )
    return message


def row(ros, rate, count):
    case, names = (
        Case("Panda", picks=True, is_geared=False, delay=1, seed=1),
        list(described("Panda").names),
    )
    moves = Moves(case.moves().poses[: count + 1])
    arm = case.robot(moves, dt=1 / rate)
    driver, waypoints = (
        Driver(ros, names, 1 / rate),
        ros.publisher("joint_trajectory", JointTrajectory),
    )
    ros.status("predictor")
    driver.due = time.time()
    for _ in range(rate):  # the brakes are on
        driver.exchange(arm.measure())
    driver.activate(arm.measure)
    while driver.exchange(arm.measure()) is None:
        pass
    waypoints.publish(trajectory(names, moves, driver.due))
    driver.late = driver.unanswered = 0
    result = run(arm, moves, lambda t, state: driver.exchange(state))
    status = ros.statuses("controller")[-1]
    values = {value.key: value.value for value in status.values}
    shares = [f"{100 * n / len(result.error):.2f}%" for n in (driver.unanswered, driver.late)]
    cells = [f"{rate} Hz", f"{1e3 * result.rmse:.2f}", values["delay"], values["pauses"], *shares]
    assert np.isfinite(result.rmse), status.message
    return f"| {' | '.join(cells)} |"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    add_folder_option(parser)
    parser.add_argument("--rate", type=int, default=500)
    parser.add_argument("--moves", type=int, default=12)
    options = parser.parse_args()
    files = made("Panda", options.folder, options.rate)
    with session(isolated_environment()) as ros:
        for name in ("robot.yaml", "model.npz", "posterior.npz"):  # so that nothing is learned yet
            shutil.copy(files / name, ros.folder)
        arguments = f"config:={ros.folder / 'robot.yaml'}", f"namespace:={ros.namespace}"
        launch = ros.spawn(
            "ros2", "launch", "ct_adapt", "robot.launch.py", *arguments, start_new_session=True
        )
        try:
            ros.hurry()
            line = row(ros, options.rate, options.moves)
        finally:
            if launch.poll() is None:
                os.killpg(launch.pid, signal.SIGINT)
            launch.wait(60)
    print("| Rate | RMSE, mrad | Delay found | Pauses | Periods with no new command | Begun late |")
    print(f"|---|---|---|---|---|---|\n{line}")
