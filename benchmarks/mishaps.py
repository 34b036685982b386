"""The worst of each mishap over all kinds of robot, and an hour of healthy running for each.

The pendulum and the arm run in Gazebo, and the other kinds in closed form.

python -m benchmarks.mishaps [SECONDS of healthy running]
"""

import itertools
import sys

import numpy as np

from rigs import mishaps
from rigs.gazebo import in_gazebo
from rigs.mishaps import ADAPTIVE, EFFORTS, JOINTS
from rigs.robots import KINDS


def worst(figure, mishap, *choices):
    return max(getattr(mishap(*arguments), figure) for arguments in itertools.product(*choices))


def rows():
    stuck = [mishaps.stuck_sensor(name, seed) for name in ADAPTIVE for seed in range(8)]
    seconds, speed = (max(getattr(each, n) for each in stuck) for n in ("seconds", "top_speed"))
    yield "A stuck sensor on an arm", f"Stopped in {seconds:.2f} s, at up to {speed:.2f} rad/s"
    distance = mishaps.silent_velocity_reference("base").distance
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


def main():
    print("| Mishap | Worst result |\n|---|---|")
    for mishap, result in rows():
        print(f"| {mishap} | {result} |", flush=True)
    for name in KINDS:
        found = mishaps.healthy(name, float(sys.argv[1]) if sys.argv[1:] else 3600.0, seed=1)
        print(f"{name}: stopped: {found.cause}; {found.problems or 'no problems'}; ", end="")
        print(f"RMSE {found.rmse:.3g}, worst error {found.worst:.3g}", flush=True)


if __name__ == "__main__":
    with in_gazebo():
        main()
