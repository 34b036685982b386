"""Round trips through each node at 1 kHz, beside a bare echo: python -m benchmarks.nodes.latency"""

import argparse
import gc
import time

import numpy as np
from rclpy.experimental import EventsExecutor
from rclpy.serialization import serialize_message
from sensor_msgs.msg import JointState
from std_msgs.msg import Float64MultiArray

from benchmarks.nodes import subjects
from ct_adapt.scenarios.isolation import isolated_environment
from rigs.ros import session

ROUND = 250  # samples; the nodes take turns, so that all meet the same load on the machine


class Probe:
    """Sends states to one node, and times each answer. It converts no message while timing."""

    def __init__(self, ros, name, output, joints, count):
        kind = Float64MultiArray if output == "command" else JointState
        self.times, self._answered = [], None
        self._answers = ros.node.create_subscription(kind, output, self._hear, 10, raw=True)
        self._states = ros.publisher(f"{name}_state")
        ros.wait(lambda: ros.node.count_publishers(self._answers.topic_name))
        names = subjects.joint_names(joints)
        messages = (
            ros.joints(1 + k * subjects.DT, names, position=q, velocity=v, effort=u)
            for k, (q, v, u) in enumerate(subjects.samples(joints, count))
        )
        self._messages = iter([serialize_message(message) for message in messages])

    def _hear(self, _):
        self._answered = time.perf_counter()

    def take_turn(self, executor):
        for _ in range(ROUND):
            message, self._answered = next(self._messages), None
            sent = time.perf_counter()
            self._states.publish(message)
            while self._answered is None:
                executor.spin_once(timeout_sec=1.0)
                assert time.perf_counter() < sent + 10, "no answer"
            self.times.append(self._answered - sent)
            time.sleep(max(sent + subjects.DT - time.perf_counter(), 0))


def measure(joints, rounds):
    """Return each node's round trips in µs, without the first turn."""
    with session(isolated_environment()) as ros:
        subjects.start_echo(ros, "state:=echo_state")
        outputs = {"echo": "echo"}
        for kind, (settings, outputs[kind]) in subjects.SUBJECTS.items():
            # The controller must sit out the others' turns, and not yet send its safe command.
            values = {"state_timeout": 60} if kind == "controller" else {}
            values = settings(ros.folder, joints) | values
            ros.start(kind, remap=[f"state:={kind}_state"], **values)
        count = (rounds + 1) * ROUND
        probes = {name: Probe(ros, name, topic, joints, count) for name, topic in outputs.items()}
        executor = EventsExecutor(context=ros.node.context)
        executor.add_node(ros.node)
        gc.freeze()
        for _ in range(rounds + 1):
            for probe in probes.values():
                probe.take_turn(executor)
        executor.shutdown()
        return {name: 1e6 * np.array(probe.times[ROUND:]) for name, probe in probes.items()}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=40)
    rounds = parser.parse_args().rounds
    print("| Joints | Node | p50 (µs) | p99 (µs) | p99 / echo's |\n|---|---|---|---|---|")
    for joints in (1, 6):
        times = measure(joints, rounds)
        for name, trips in times.items():
            p50, p99 = np.percentile(trips, [50, 99])
            ratio = p99 / np.percentile(times["echo"], 99)
            print(f"| {joints} | {name} | {p50:.0f} | {p99:.0f} | {ratio:.2f} |", flush=True)
