"""Arms with a spring between each motor and its link, with and without the faster feedback.

python -m benchmarks.arms.elastic [--folder DIR]
"""

import argparse
import math

from benchmarks.arms.cases import Case
from benchmarks.arms.files import add_folder_option, following, made, our_controller
from rigs.mujoco_arm import Moves, run

ARMS = ("UR5", "Panda")
ROBOTS = [(8, False), (15, False), (30, False), (15, True)]  # Hz, and an encoder on the link


def cell(files, arm, mode, reads_link, **settings):
    case = Case(arm, picks=True, is_geared=False, delay=2, seed=4)
    moves, controller = Moves(case.moves().poses[:8]), our_controller(files, **settings)
    robot = case.robot(moves, mode=mode, reads_link=reads_link)
    result = run(robot, moves, following(controller, moves))
    if controller.loop.stopped or math.isinf(result.rmse):
        return "gave up"
    paused = f", {controller.pauses} pause(s)" if controller.pauses else ""
    return f"{1e3 * result.rmse:.1f} / {result.roughness:.2f}{paused}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    add_folder_option(parser)
    folder = parser.parse_args().folder
    print("| Arm | Lowest mode | Encoder on | Defaults | `top_bandwidth: 0` |")
    print("|---|---|---|---|---|")
    for arm in ARMS:
        for mode, reads_link in ROBOTS:
            robot = made(arm, folder), arm, mode, reads_link
            cells = f"{cell(*robot)} | {cell(*robot, top_bandwidth=0.0)}"
            print(
                f"| {arm} | {mode} Hz | {'link' if reads_link else 'motor'} | {cells} |", flush=True
            )
