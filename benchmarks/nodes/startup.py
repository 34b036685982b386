"""Time from the command until a node is active: python -m benchmarks.nodes.startup"""

import time
from functools import partial
from statistics import median

from benchmarks.nodes import subjects
from ct_adapt.scenarios.isolation import isolated_environment
from rigs.ros import session

REPEATS = 7  # and one more before them, which warms the caches
BARE = "bare rclpy node and `import numba`"


def time_start(start):
    began = time.perf_counter()
    process = start()
    while "]: ready" not in process.output:
        assert process.poll() is None, process.output
        time.sleep(0.005)
    seconds = time.perf_counter() - began
    process.stop()
    return seconds


if __name__ == "__main__":
    with session(isolated_environment()) as ros:
        starts = {
            BARE: partial(subjects.start_echo, ros, first="import numba"),
            "plant": partial(ros.start, "plant", wait=False),
        }
        for kind, (settings, _) in subjects.SUBJECTS.items():
            for joints in (1, 6):
                values = settings(ros.folder, joints)
                name = f"{kind}, {joints} joint{'s' * (joints > 1)}"
                starts[name] = partial(ros.start, kind, wait=False, **values)
        rounds = [{n: time_start(start) for n, start in starts.items()} for _ in range(REPEATS + 1)]
    medians = {name: median(times[name] for times in rounds[1:]) for name in starts}
    print("| Node | Start (s) | Ratio |\n|---|---|---|")
    for name, seconds in medians.items():
        print(f"| {name} | {seconds:.2f} | {seconds / medians[BARE]:.2f} |")
