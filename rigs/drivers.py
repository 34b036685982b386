"""The drivers of servos and of a base, played to nodes that run the files of `ct-adapt init`."""

import sys
import time
from collections import deque

import numpy as np
import yaml
from geometry_msgs.msg import TwistStamped
from nav_msgs.msg import Odometry
from rclpy.duration import Duration
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import Imu
from std_msgs.msg import Float64MultiArray
from trajectory_msgs.msg import JointTrajectory, JointTrajectoryPoint

from rigs import bodies

DELAY = 2  # samples
COUNT = 2 * np.pi / 4096  # rad, of a servo's encoder


def start_node(ros, kind, folder, *absolute_topics, **parameters):
    """Start a node on robot.yaml as a plain --params-file, with these topics moved to ours."""
    rules = [f"__ns:={ros.namespace}", *(f"{topic}:={topic[1:]}" for topic in absolute_topics)]
    arguments = [word for rule in rules for word in ("-r", rule)]
    if parameters:
        changes = {f"/**/{kind}": {"ros__parameters": parameters}}
        (folder / "changes.yaml").write_text(yaml.safe_dump(changes))
        arguments += ["--params-file", "changes.yaml"]
    command = (sys.executable, "-m", "ct_adapt.nodes", kind, "--ros-args")
    process = ros.spawn(*command, "--params-file", "robot.yaml", *arguments, cwd=folder)
    ros.wait(lambda: "]: ready" in process.output or process.poll() is not None)
    assert process.poll() is None, process.output
    return process


class Driver:
    """Publishes a state, and applies the latest command DELAY samples later.

    If `is_paced` it keeps to the wall clock. Otherwise it waits for the nodes' answers, so the
    controller needs a long `state_timeout`.
    """

    def __init__(self, ros, rate, command_topic, kind, idle, is_paced):
        ros.hurry()
        self.ros, self.dt, self.is_paced = ros, 1 / rate, is_paced
        self.t = time.time() if is_paced else 100.0
        self.commands = ros.listen(command_topic, kind)
        self.awaits_predictor = True
        self._pending = deque([np.array(idle, float)] * DELAY)
        self._references = ros.listen("controller/reference")
        self._adaptations = ros.listen("predictor/adaptation", Float64MultiArray, wait=False)

    def reconnect(self):
        """Wait for a controller that has been started again."""
        self.ros.status("controller", "stale input")
        self.ros.spin(0.5)
        self._references.clear()

    def activate(self):
        """Send states until the controller has answered some, and activate it."""
        timer = self.ros.node.create_timer(self.dt, self.publish)
        self.ros.wait(lambda: len(self._references) > 8)
        is_active = self.ros.transition("controller", "activate")
        timer.callback = lambda: None  # a tick may be queued
        self.ros.node.destroy_timer(timer)
        self.ros.spin(self.dt if self.is_paced else 0.2)
        return is_active

    def publish(self):
        """Send the state. If paced, its stamp is the wall clock's latest whole period."""
        periods = (time.time() - self.t) // self.dt if self.is_paced else 1
        if periods > 0:
            self.t += periods * self.dt
            self.stamp = self.ros.joints(self.t, []).header.stamp
            self.publish_state()

    def run(self, seconds, each_sample=lambda: None):
        """Return the rows of the true state, the controller's reference and its command."""
        rows = []
        for _ in range(round(seconds / self.dt)):
            each_sample()
            rows.append((self.state, *self._exchange()))
            self._pending.append(rows[-1][-1])
            self.advance(self._pending.popleft())
        return np.array(rows).transpose(1, 0, 2)

    def _exchange(self):
        del self.commands[:-1], self._references[:-1], self._adaptations[:]
        latest = self.commands[-1:]
        self.publish()

        def is_answered():
            if self._references[-1].header.stamp != self.stamp:
                return False
            has_command = self.commands and not (latest and self.commands[-1] is latest[0])
            return has_command and (self._adaptations or not self.awaits_predictor)

        if self.is_paced:
            self.ros.wait(lambda: time.time() >= self.t + self.dt, step=0.001)
        else:
            self.ros.wait(is_answered, 30)
        command = self.values(self.commands[-1]) if self.commands else self._pending[-1]
        return np.array(self._references[-1].position), np.array(command)


class Servos(Driver):
    """Joints that take positions or velocities, in an array or a trajectory."""

    def __init__(self, ros, joints, rate, topic="command", kind=Float64MultiArray, **options):
        self.joints, takes_velocities = list(joints), options.get("takes_velocities", False)
        body = (lambda: bodies.VelocityServo(0.3, 0)) if takes_velocities else None
        self.bodies = [body() if body else bodies.PositionServo(0.3) for _ in joints]
        idle = np.zeros(len(joints)) if takes_velocities else self.state
        super().__init__(ros, rate, topic, kind, idle, options.get("is_paced", False))
        self._states = ros.publisher(options.get("state_topic", "joint_states"))

    @property
    def state(self):
        return np.array([body.state[0] for body in self.bodies])

    def publish_state(self):
        """The joints come in another order, beside one that is not ours."""
        counts = np.round(self.state[::-1] / COUNT)
        names = [*self.joints[::-1], "gripper"]
        self._states.publish(self.ros.joints(self.t, names, position=[*counts * COUNT, 0]))

    def values(self, message):
        if isinstance(message, Float64MultiArray):
            return message.data
        assert (message.joint_names, self.ros.seconds(message)) == (self.joints, 0)
        return message.points[0].positions

    def advance(self, command):
        for body, value in zip(self.bodies, command, strict=True):
            body.advance(np.array([value]), self.dt)

    def swings(self, seconds, size=0.5):
        """Return a trajectory from here and back, as a planner times it: every 0.1 s."""
        t = np.arange(0, seconds + 0.05, 0.1)[:, None]
        cycles = np.round(seconds * np.linspace(0.3, 0.45, len(self.joints))).clip(1)
        omega = 2 * np.pi * cycles / seconds
        rows = (
            self.state + size / 2 * (1 - np.cos(omega * t)),
            size / 2 * omega * np.sin(omega * t),
            size / 2 * omega**2 * np.cos(omega * t),
        )
        points = [
            JointTrajectoryPoint(
                positions=q.tolist(),
                velocities=v.tolist(),
                accelerations=a.tolist(),
                time_from_start=Duration(seconds=due).to_msg(),
            )
            for due, q, v, a in zip(t[:, 0], *rows, strict=True)
        ]
        return JointTrajectory(joint_names=self.joints, points=points)


class Base(Driver):
    """Its odometry believes the wheels, so only the IMU sees that it turns less."""

    def __init__(self, ros, rate, topic="command", kind=TwistStamped, **options):
        self.body, self.has_imu = bodies.Base(0.0, 0.0), True
        self._messages = Odometry(), Imu()
        self._random = np.random.default_rng(0)
        super().__init__(ros, rate, topic, kind, [0, 0], options.get("is_paced", False))
        self._odom = ros.publisher(options.get("odom_topic", "odom"), Odometry)
        self._imu = ros.publisher("imu/data", Imu, qos_profile_sensor_data, subscribers=0)

    @property
    def state(self):
        return self.body.state.copy()

    def publish_state(self):
        speed, yaw_rate = self._random.normal(self.state, 0.003).tolist()
        odom, imu = self._messages
        odom.header.stamp = imu.header.stamp = self.stamp
        odom.twist.twist.linear.x, odom.twist.twist.angular.z = speed, yaw_rate / 0.75
        imu.angular_velocity.z = yaw_rate
        if self.has_imu:
            self._imu.publish(imu)
        self._odom.publish(odom)

    def values(self, message):
        twist = getattr(message, "twist", message)
        return twist.linear.x, twist.angular.z

    def advance(self, command):
        self.body.advance(command, self.dt)
