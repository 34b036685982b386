"""The worst of each mishap over the kinds of robot, and an hour of healthy running for each.

python -m benchmarks.mishaps [all] [learning] [healthy] [--gazebo] [--every-kind]

`learning` kinds have no posterior. --gazebo runs the pendulum and the arm there, and not in
closed form. The healthy hour is for the arm and the `learning` kinds, unless --every-kind.
"""

import itertools
import sys
from contextlib import nullcontext

import numpy as np

from rigs import mishaps
from rigs.gazebo import in_gazebo
from rigs.mishaps import BASES, LEARNING
from rigs.robots import KINDS

JOINTS, EFFORTS, ADAPTIVE = (
    [name for name in names if "URDF" not in name]
    for names in (mishaps.JOINTS, mishaps.EFFORTS, mishaps.ADAPTIVE)
)


def worst(figure, mishap, *choices):
    return max(getattr(mishap(*arguments), figure) for arguments in itertools.product(*choices))


def all_rows():
    stuck = [mishaps.stuck_sensor(name, seed) for name in ADAPTIVE for seed in range(8)]
    seconds, speed = (max(getattr(each, n) for each in stuck) for n in ("seconds", "top_speed"))
    yield "A stuck sensor on an arm", f"Stopped in {seconds:.2f} s, at up to {speed:.2f} rad/s"
    distance = worst("distance", mishaps.silent_velocity_reference, BASES)
    yield "`/cmd_vel` goes silent at 0.5 m/s", f"The base stops in {distance:.2f} m"
    furthest = worst("furthest", mishaps.pre_empted_trajectory, JOINTS)
    yield "A move is pre-empted at 0.5 rad and 1.5 rad/s", f"It turns back by {furthest:.2f} rad"
    eased = (mishaps.far_activation, mishaps.step_in_reference, mishaps.return_after_outage)
    speed = max(worst("top_speed", mishap, JOINTS) for mishap in eased)
    effort = max(worst("effort", mishap, EFFORTS) for mishap in eased)
    yield "A start or a step over 1 rad away", f"{speed:.1f} rad/s, and {effort:.0%} of full torque"
    distance = worst("distance", mishaps.miswired, JOINTS, [np.negative])
    yield "Flipped sensors", f"Stopped within {distance:.2f} rad"
    error = mishaps.miswired("arm", lambda state: state[[1, 0, 3, 2]]).error
    yield "Swapped sensors", f"Stopped {error:.2f} rad from the reference"
    swings = worst("swings", mishaps.long_delay, EFFORTS, (9, 12), (False, True))
    yield "9 or 12 samples of delay", f"Stopped after {swings} swings between the limits"
    at_rest, moving = (
        worst("distance", mishap, JOINTS)
        for mishap in (mishaps.outage_at_rest, mishaps.outage_in_motion)
    )
    yield "An outage of 2 s", f"Joints move {at_rest:.2f} rad from rest, {moving:.2f} from motion"
    for depth in (0.1, 0.05, 0.02):
        cases = (ADAPTIVE, [depth], (True, False), (0.0, 4.0))
        torque, beyond = (worst(n, mishaps.obstacle, *cases) for n in ("torque", "overshoot"))
        yield (
            f"A wall {depth} rad short of the goal",
            f"{torque:.2f} times the torque without learning; {1e3 * beyond:.0f} mrad off after",
        )


def learning_rows():
    position, velocity = (f"learning {command} servo" for command in ("position", "velocity"))
    for depth in (0.1, 0.05, 0.02):
        cases = ([position], [depth], (True, False), (0.0, 4.0))
        push, beyond = (worst(n, mishaps.obstacle, *cases) for n in ("torque", "overshoot"))
        yield (
            f"A wall {depth} rad short of a servo's goal",
            f"{push:.2f} times the push of direct commands; {1e3 * beyond:.0f} mrad off after",
        )
    for name, command, unit in ((position, "positions", "rad"), (velocity, "velocities", "rad/s")):
        found = mishaps.blocked_joint(name)
        yield (
            f"A joint that takes {command} is blocked in motion",
            f"Stopped, pushing by {abs(found.push):.2f} {unit}; "
            f"{found.after:.2f} times the error after",
        )
    for mishap, grips in (
        ("The base is held for 4 s", [None]),
        ("All wheels are lifted for 4 s", [(0, 0)]),
        ("One side is lifted for 4 s", [(0, 1), (1, 0)]),
    ):
        runs = [mishaps.hindered_base(grip, seed) for grip in grips for seed in (3, 4, 5)]
        speed, yaw_rate = np.max([run.correction for run in runs], axis=0)
        stops, after = sum(bool(run.cause) for run in runs), np.max([run.after for run in runs])
        yield (
            mishap,
            f"Corrections of {speed:.2f} m/s and {yaw_rate:.2f} rad/s; {stops} of {len(runs)} runs "
            f"stopped; {after:.2f} times the error from 3 s after",
        )


def print_mishaps(rows):
    print("| Mishap | Worst result |\n|---|---|")
    for mishap, result in rows:
        print(f"| {mishap} | {result} |", flush=True)


def print_healthy():
    print("| Kind | Stops and refusals | RMS error | Largest error |\n|---|---|---|---|")
    for name in KINDS if "--every-kind" in sys.argv else ["arm", *LEARNING]:
        found = mishaps.healthy(name, 3600.0, seed=1)
        trouble = "; ".join(filter(None, [found.cause, *found.problems])) or "None"
        errors = f"{found.rmse:.2g} | {found.worst:.2g}"
        print(f"| {name} | {trouble} | {errors} |", flush=True)


TABLES = {
    "all": lambda: print_mishaps(all_rows()),
    "learning": lambda: print_mishaps(learning_rows()),
    "healthy": print_healthy,
}

if __name__ == "__main__":
    with in_gazebo() if "--gazebo" in sys.argv else nullcontext():
        for table in [name for name in TABLES if name in sys.argv] or TABLES:
            TABLES[table]()
            print()
