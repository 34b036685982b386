"""Starts each node as its own process, and talks to it over DDS."""

import itertools
import os
import signal
import subprocess
import sys
import time
from collections import defaultdict
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import rclpy
import yaml
from diagnostic_msgs.msg import DiagnosticArray
from lifecycle_msgs.msg import Transition
from lifecycle_msgs.srv import ChangeState, GetState
from rcl_interfaces.srv import SetParameters
from rclpy.executors import SingleThreadedExecutor
from rclpy.parameter import Parameter
from rclpy.qos import DurabilityPolicy, QoSProfile
from rclpy.signals import SignalHandlerOptions
from rosbags.rosbag2 import Writer
from rosbags.typesys import Stores, get_typestore
from sensor_msgs.msg import JointState
from std_srvs.srv import Trigger

from ct_adapt.scenarios.isolation import remove_middleware_settings

PATIENCE = 180.0  # s; only a failure waits this long
_LOGGING = {"RCUTILS_CONSOLE_OUTPUT_FORMAT": "[{severity}] [{time}] [{name}]: {message}"}
_numbers = itertools.count()


class Process(subprocess.Popen):
    def __init__(self, command, log, **options):
        self._log = log
        with log.open("w") as file:
            super().__init__(command, stdout=file, stderr=subprocess.STDOUT, **options)

    @property
    def output(self):
        return self._log.read_text()

    def stop(self, number=signal.SIGINT):
        self.send_signal(number)
        return self.wait(PATIENCE)


class Ros:
    """A node of the caller's own, in a namespace of its own."""

    def __init__(self, context, environment, folder):
        self.namespace = f"/test{next(_numbers)}"
        self.environment = {**os.environ, **environment, **_LOGGING}
        self.domain = environment["ROS_DOMAIN_ID"]
        self.node = rclpy.create_node("tester", namespace=self.namespace, context=context)
        self._executor = SingleThreadedExecutor(context=context)
        self._executor.add_node(self.node)
        self.folder, self._processes = folder, []
        self._statuses = defaultdict(list)
        self.node.create_subscription(DiagnosticArray, "/diagnostics", self._on_diagnostics, 100)

    def hurry(self):
        """Change to the events executor, where there is one: it costs a fraction per message."""
        with suppress(ImportError):
            from rclpy.experimental import EventsExecutor

            self._executor.remove_node(self.node)
            self._executor = EventsExecutor(context=self.node.context)
            self._executor.add_node(self.node)

    def spawn(self, *command, **options):
        log = self.folder / f"process{len(self._processes)}.log"
        self._processes.append(
            Process(list(map(str, command)), log, env=self.environment, **options)
        )
        return self._processes[-1]

    def start(self, kind, name=None, *, wait=True, remap=(), prefix=(), **parameters):
        file = self.folder / f"parameters{len(self._processes)}.yaml"
        values = {"queue_size": 400, **parameters}
        file.write_text(yaml.safe_dump({"/**": {"ros__parameters": values}}))
        rules = [f"__ns:={self.namespace}", f"__node:={name or kind}", "/clock:=clock", *remap]
        remaps = [word for rule in rules for word in ("-r", rule)]
        arguments = ["--ros-args", "--params-file", file, *remaps]
        process = self.spawn(*prefix, sys.executable, "-m", "ct_adapt.nodes", kind, *arguments)
        if wait:
            self.wait(lambda: "]: ready" in process.output or process.poll() is not None)
            assert process.poll() is None, process.output
        return process

    def listen(self, topic, kind=JointState, latched=False, wait=True):
        """Return a list that gains each message."""
        messages = []
        durability = DurabilityPolicy.TRANSIENT_LOCAL if latched else DurabilityPolicy.VOLATILE
        qos = QoSProfile(depth=400, durability=durability)
        subscription = self.node.create_subscription(kind, topic, messages.append, qos)
        if wait:
            self.wait(lambda: self.node.count_publishers(subscription.topic_name))
            self.spin(0.3)  # for the publisher to learn of us too
        return messages

    @contextmanager
    def recording(self, topic, path):
        """Write a JointState topic to a bag, as `ros2 bag record` does."""
        with Writer(path, version=8) as bag:
            types = get_typestore(Stores.ROS2_JAZZY)
            name = self.node.resolve_topic_name(topic)
            connection = bag.add_connection(name, "sensor_msgs/msg/JointState", typestore=types)

            def write(data):
                bag.write(connection, time.time_ns(), data)

            subscription = self.node.create_subscription(JointState, topic, write, 400, raw=True)
            self.spin(0.3)
            yield
            self.node.destroy_subscription(subscription)

    def publisher(self, topic, kind=JointState, qos=400, subscribers=1):
        publisher = self.node.create_publisher(kind, topic, qos)
        self.wait(lambda: publisher.get_subscription_count() >= subscribers)
        self.spin(0.3 * bool(subscribers))
        return publisher

    def client(self, service, kind):
        client = self.node.create_client(kind, service)
        self.wait(client.service_is_ready)
        self.spin(0.2)  # an answer is lost if the server has not yet discovered the client
        return client

    def call(self, service, kind=Trigger, **request):
        client = self.client(service, kind)
        future = client.call_async(kind.Request(**request))
        self.wait(future.done)
        self.node.destroy_client(client)
        return future.result()

    def transition(self, node, label):
        transition = Transition(label=label)
        return self.call(f"{node}/change_state", ChangeState, transition=transition).success

    def state(self, node):
        """Return the node's lifecycle state, such as "inactive"."""
        return self.call(f"{node}/get_state", GetState).current_state.label

    def set(self, node, name, value):
        parameters = [Parameter(name, value=value).to_parameter_msg()]
        return self.call(f"{node}/set_parameters", SetParameters, parameters=parameters).results[0]

    def statuses(self, node):
        return self._statuses[f"{self.namespace}/{node}"]

    def status(self, node, containing=""):
        """Return the message and values of the node's next diagnostics that hold this text."""
        statuses = self.statuses(node)
        statuses.clear()

        def text(status):
            return status.message + "".join(f" {v.key}={v.value};" for v in status.values)

        try:
            self.wait(lambda: statuses and containing in text(statuses[-1]), 30)
        except AssertionError:
            last = [text(status) for status in statuses[-1:]]
            raise AssertionError(f"{containing!r} is not in {last}") from None
        return statuses[-1].message, {value.key: value.value for value in statuses[-1].values}

    def wait(self, condition, patience=PATIENCE, step=0.02):
        end = time.monotonic() + patience
        while not condition():
            if self._processes and all(p.poll() is not None for p in self._processes):
                end = min(end, time.monotonic() + 10)
            has_crashed = any(p.poll() and "Traceback" in p.output for p in self._processes)
            if has_crashed or time.monotonic() > end:
                raise AssertionError("\n".join(p.output for p in self._processes))
            self._executor.spin_once(timeout_sec=step)

    def spin(self, seconds):
        end = time.monotonic() + seconds
        self.wait(lambda: time.monotonic() >= end, step=min(seconds, 0.02))

    def close(self):
        for process in self._processes:
            process.terminate()
        for process in self._processes:
            process.wait(PATIENCE)
        self._executor.shutdown()
        self.node.destroy_node()
        for process in self._processes:
            assert "Traceback" not in process.output, process.output

    @staticmethod
    def joints(t, names, **fields):
        """Return a JointState stamped t seconds."""
        message = JointState(name=names, **{k: [float(x) for x in v] for k, v in fields.items()})
        message.header.stamp.sec, message.header.stamp.nanosec = divmod(round(t * 1e9), 10**9)
        return message

    @staticmethod
    def seconds(message):
        return message.header.stamp.sec + message.header.stamp.nanosec / 1e9

    def _on_diagnostics(self, message):
        for status in message.status:
            self._statuses[status.name].append(status)


@contextmanager
def ros_context(environment):
    """Yield an rclpy context. This process takes on `environment` as its only ROS settings."""
    remove_middleware_settings(os.environ)
    os.environ.update(environment)
    context = rclpy.Context()
    domain = int(environment["ROS_DOMAIN_ID"])
    rclpy.init(context=context, domain_id=domain, signal_handler_options=SignalHandlerOptions.NO)
    yield context
    context.shutdown()


@contextmanager
def session(environment):
    """Yield a `Ros` with a scratch folder, for a program that needs only one."""
    with (
        ros_context(environment) as context,
        TemporaryDirectory() as folder,
        closing(Ros(context, environment, Path(folder))) as ros,
    ):
        yield ros
