"""What a sample costs on seven joints, beside the composite peer.

python -m benchmarks.arms.speed [--folder DIR]

Each controller is timed on a replay of its own closed loop, so that MuJoCo shares no caches with
it. Both read the same trajectory. The rounds alternate, and each sample keeps its least time.
"""

import argparse
import time

import numpy as np

from benchmarks.arms.cases import Case
from benchmarks.arms.files import add_folder_option, following, loaded, made, our_controller
from ct_adapt.trial.composite import Composite
from rigs.mujoco_arm import Moves, run

ROUNDS = 5


def recorded(case, moves, step, dt):
    states = []

    def recording(t, state):
        states.append((t, state))
        return step(t, state)

    assert np.isfinite(run(case.robot(moves, dt=dt), moves, recording).rmse)
    return states


def microseconds(step, states):
    times = []
    for sample in states:
        start = time.perf_counter_ns()
        step(*sample)
        times.append(time.perf_counter_ns() - start)
    return np.array(times[1:]) / 1e3  # the first takes the trajectory in


def law_alone(controller):
    """Return a step with what the peer has: the feed-forward, the feedback and the learning."""
    loop, feedforward = controller.loop, controller.loop.adaptive
    gain = -feedforward.model.gain

    def step(t, state):
        if t == 0:
            return controller.step(t, state)
        reference = loop.motion.advance(t)
        error = state - reference
        command = feedforward.command(t, loop.motion, reference, state)
        feedback = feedforward.scheduled(gain.dot(error))
        command += feedback
        feedforward.observe(t, reference, error, feedback, command)
        controller.learn()
        return command

    return step


def rows(files):
    case, (posterior, _, model) = Case("Panda", True, False, 2, 1), loaded(files)
    moves = Moves(case.moves().poses[:5])

    def ours(wrap):
        controller = our_controller(files)
        return following(controller, moves, wrap(controller))

    def peer():
        planner = our_controller(files)
        following(planner, moves)(0.0, moves.at(0.0))
        law = Composite(model.network.body, posterior.problem.robot, model.dt, case.delay, 20.0)
        return lambda t, state: law.step(t, state, planner.loop.motion.at)

    makers = [lambda: ours(law_alone), lambda: ours(lambda controller: controller.step), peer]
    states = [recorded(case, moves, make(), model.dt) for make in makers]
    times = [
        [microseconds(make(), seen) for make, seen in zip(makers, states, strict=True)]
        for _ in range(ROUNDS)
    ]
    least = np.min(times, axis=0)
    names = ("Ours: step and update", "Ours, with the loop's checks and monitor", "Composite")
    for name, each in zip(names, least, strict=True):
        figures = f"{each.mean():.0f} | {np.percentile(each, 99):.0f}"
        yield f"| {1 / model.dt:g} Hz | {name} | {figures} | {each.mean() / least[-1].mean():.2f} |"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    add_folder_option(parser)
    folder = parser.parse_args().folder
    print("| Rate | Controller | Mean, µs | p99, µs | Over the composite's mean |")
    print("|---|---|---|---|---|")
    for rate in (100, 500):
        print("\n".join(rows(made("Panda", folder, rate))), flush=True)
