"""The same files on robots that differ from those of the main table, and over the whole workspace.

python -m benchmarks.arms.harder [--folder DIR]
"""

import argparse
import math

import numpy as np

from benchmarks.arms.cases import ARMS, MOVES, Case, described
from benchmarks.arms.files import add_folder_option, following, made, our_controller
from rigs.mujoco_arm import Moves, run

CHANGES = {
    "As in the main table": {},
    "Friction that sticks": {"sticks": True},
    "No velocities": {"velocity_noise": None},
    "16-bit encoders, no velocities": {"bits": 16, "velocity_noise": None},
    "A delay of 2.4 samples": {"delay": 2.4},
    "A delay of 4 samples": {"delay": 4},
    "Ten times the armature": {"armature": 1.0},
    "A spring on each joint": {"cable": 0.5},
    "No dry friction": {"friction": 0.0},
}


def cell(files, arm, moves=None, **changes):
    case = Case(arm, picks=True, is_geared=False, delay=2, seed=4)
    moves, controller = moves or case.moves(), our_controller(files)
    result = run(case.robot(moves, **changes), moves, following(controller, moves))
    if controller.loop.stopped or math.isinf(result.rmse):
        return "gave up"
    paused = f", {controller.pauses} pause(s)" if controller.pauses else ""
    return f"{1e3 * result.rmse:.2f} / {result.roughness:.2f}{paused}"


def anywhere(arm, seed):
    """Return moves between the limits' corners, which take each joint near its top speed."""
    known, random = described(arm), np.random.default_rng(seed)
    low, high = np.clip([known.lower + 0.01, known.upper - 0.01], -np.pi, np.pi)
    poses = low + (high - low) * random.uniform(-0.5, 1.5, (MOVES + 1, len(low))).clip(0, 1)
    return Moves(poses, math.ceil(20 * ((high - low) / known.speed).max()) / 10)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add_folder_option(parser)
    folder = parser.parse_args().folder
    files = {arm: made(arm, folder) for arm in ARMS}
    print(f"| Picking, with | {' | '.join(files)} |\n|---|{'---|' * len(files)}")
    for name, changes in CHANGES.items():
        cells = (cell(files[arm], arm, **changes) for arm in files)
        print(f"| {name} | {' | '.join(cells)} |", flush=True)
    for delay in (1, 3):
        changes = {"delay": delay, "is_geared": True}
        cells = (cell(files[arm], arm, anywhere(arm, delay), **changes) for arm in files)
        print(
            f"| Poses out to the limits, geared, delay {delay} | {' | '.join(cells)} |", flush=True
        )


if __name__ == "__main__":
    main()
