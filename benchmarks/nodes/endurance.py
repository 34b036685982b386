"""A 12-64-64-64-6 predictor at 1 kHz, and then overloaded: python -m benchmarks.nodes.endurance"""

import argparse
import struct
import time
from pathlib import Path

import numpy as np
from rclpy.experimental import EventsExecutor
from rclpy.serialization import serialize_message
from sensor_msgs.msg import JointState

from benchmarks.nodes import subjects
from ct_adapt.scenarios.isolation import isolated_environment
from ct_adapt.scenarios.settings import NodeSettings
from rigs.ros import session

JOINTS = 6
CYCLE = 20_000  # different samples
STAMP = struct.Struct("=iI")  # after the four bytes that begin a serialised message


def resident_mb(process):
    return int(Path(f"/proc/{process.pid}/statm").read_text().split()[1]) * 4096 / 1e6


class Load:
    """Sends states whose stamps count them, and notes how many samples late each answer is."""

    def __init__(self, ros):
        names = subjects.joint_names(JOINTS)
        self._messages = [
            serialize_message(ros.joints(0, names, position=q, velocity=v, effort=u))
            for q, v, u in subjects.samples(JOINTS, CYCLE)
        ]
        self.sent, self.lags = 0, []
        ros.node.create_subscription(JointState, "predictor/prediction", self._hear, 400, raw=True)
        self._states = ros.publisher("state")
        self._executor = EventsExecutor(context=ros.node.context)
        self._executor.add_node(ros.node)

    def _hear(self, data):
        seconds, nanoseconds = STAMP.unpack_from(data, 4)
        self.lags.append(self.sent - (1000 * seconds + nanoseconds // 10**6))

    def send(self, rate, seconds):
        start = time.perf_counter()
        for k in range(round(rate * seconds)):
            self.sent += 1
            data = self._messages[self.sent % CYCLE]
            stamp = STAMP.pack(*divmod(self.sent * 10**6, 10**9))
            self._states.publish(data[:4] + stamp + data[4 + STAMP.size :])
            self.listen(start + (k + 1) / rate - time.perf_counter())

    def listen(self, seconds):
        end = time.perf_counter() + seconds
        self._executor.spin_once(timeout_sec=max(seconds, 1e-6))
        while (left := end - time.perf_counter()) > 0:
            self._executor.spin_once(timeout_sec=left)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=10)
    minutes = parser.parse_args().minutes
    with session(isolated_environment()) as ros:
        settings = subjects.predictor(ros.folder, JOINTS)
        process = ros.start("predictor", queue_size=NodeSettings().queue_size, **settings)
        load = Load(ros)
        print("| Rate (kHz) | Seconds | Sent | Answered | Counted as dropped |", end=" ")
        print("Median and largest lag (samples) | Memory (MB) |\n" + "|---" * 7 + "|")
        for rate, seconds in ((1000, 60 * minutes), (50_000, 4)):
            before, began, load.lags, memory = load.sent, time.perf_counter(), [], []
            for _ in range(10):
                load.send(rate, seconds / 10)
                memory.append(resident_mb(process))
            sent, took = load.sent - before, time.perf_counter() - began
            load.listen(2.5)
            values = ros.statuses("predictor")[-1].values
            counted = sum(int(v.value) for v in values if v.key.startswith("dropped: lost"))
            print(
                f"| {sent / took / 1e3:.1f} | {took:.0f} | {sent:,} | {len(load.lags):,} | "
                f"{counted:,} | {np.median(load.lags):.0f}, {max(load.lags)} | "
                f"{min(memory):.1f} to {max(memory):.1f} |"
            )
