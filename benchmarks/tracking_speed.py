"""What tracking costs per sample, and how fast Gazebo steps.

python -m benchmarks.tracking_speed
"""

import time

import numpy as np

from rigs.trials import shipped_runner

SAMPLES = 3000


def timed(action, *arguments):
    start = time.perf_counter()
    return action(*arguments), 1e6 * (time.perf_counter() - start)


def row(name):
    """Record a run, and then replay its states, so that Gazebo does not share the caches."""
    states, stepping = [], []
    with shipped_runner(name) as runner:
        rig, world = runner.rig, runner.setup.real
        controller, plant = runner.controller("adaptive", world, 0), rig.start(world)
        for k in range(SAMPLES):
            states.append(rig.state(plant.measure()))
            stepping.append(timed(plant.advance, controller.step(k * world.dt, states[-1]))[1])
    controller, tracking, learning = runner.controller("adaptive", world, 0), [], []
    for k, state in enumerate(states):
        tracking.append(timed(controller.loop.step, k * world.dt, state)[1])
        learning.append(timed(controller.learn)[1])
    cells = [f"{np.median(us):.0f} / {np.percentile(us, 99):.0f}" for us in (tracking, learning)]
    return f"| `{name}` | {' | '.join(cells)} | {1e6 * world.dt / np.mean(stepping):.0f} |"


if __name__ == "__main__":
    print("| World | Controller, µs (p50 / p99) | Learner, µs | Gazebo, times real time |")
    print("|---|---|---|---|")
    for scenario in ("pendulum", "arm"):
        print(row(scenario))
