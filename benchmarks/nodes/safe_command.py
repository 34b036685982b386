"""How soon the safe command follows: python -m benchmarks.nodes.safe_command"""

import signal
import time

import numpy as np
from std_msgs.msg import Float64MultiArray

from benchmarks.nodes import subjects
from ct_adapt.scenarios.isolation import isolated_environment
from rigs.ros import session

SAFE, TIMEOUT = 0.123, 0.1


class Robot:
    def __init__(self, ros, settings):
        self._ros, self._t = ros, 1.0
        self.process = ros.start("controller", **settings)
        self._commands, self._states = (
            ros.listen("command", Float64MultiArray),
            ros.publisher("state"),
        )

    def time_until_safe(self, cause):
        """Send states until one is answered; return the ms from the last until the safe command."""
        for _ in range(3):
            self._t += subjects.DT
            self._commands.clear()
            began = time.perf_counter()
            self._states.publish(self._ros.joints(self._t, ["joint0"], position=[0], velocity=[0]))
            self._ros.wait(lambda: self._commands and self._commands[-1].data[0] != SAFE)
        cause()
        self._ros.wait(lambda: self._commands[-1].data[0] == SAFE)
        return 1e3 * (time.perf_counter() - began)


if __name__ == "__main__":
    with session(isolated_environment()) as ros:
        settings = subjects.controller(ros.folder, 1) | {"safe_command": SAFE}
        robot = Robot(ros, settings | {"state_timeout": TIMEOUT})
        silences = [robot.time_until_safe(lambda: None) - 1e3 * TIMEOUT for _ in range(100)]
        delays = {"States stop: after the timeout": silences}
        robot.process.stop()
        for number in (signal.SIGINT, signal.SIGTERM):
            for _ in range(5):
                robot = Robot(ros, settings | {"state_timeout": 60})
                delay = robot.time_until_safe(lambda r=robot, n=number: r.process.send_signal(n))
                delays.setdefault(number.name, []).append(delay)
                robot.process.wait()
    print("| Cause | Trials | Median (ms) | Longest (ms) |\n|---|---|---|---|")
    for cause, values in delays.items():
        print(f"| {cause} | {len(values)} | {np.median(values):.1f} | {max(values):.1f} |")
