"""Real robots: a Husky on ice and snow, a Crazyflie with a fault, a model car, and two pendulums.

The data are BorealTC (LaRocque et al., 2024), CrazyPAD (Masalimov et al., 2024), DART (Lyons et
al.), the DFKI Underactuated Lab's double pendulum, and the rotary pendulum of Dahdah and Forbes.
"""

import os
from functools import cache
from pathlib import Path

import numpy as np

from rigs.adaptation.runs import Case, Run, trained

DATA = Path(os.environ.get("CT_ADAPT_DATA", Path(__file__).parents[3] / "shared"))
DELAYS = (0, 10, 50)
PAUSE = 10.0  # seconds put between the runs of a file, which are played as one

_SIGNALS = {
    "husky": (("velL", "velR"), ("curL", "curR")),
    "crazypad": (("m1_pwm", "m2_pwm", "m3_pwm", "m4_pwm", "vbatMV", "vx", "vy", "vz"), ("az",)),
    "car": (("throttle", "steering"), ("speed", "yaw_rate")),
    "double": (("q1", "q2", "v1", "v2"), ("tau1", "tau2")),
    "rotary": (("target_theta", "target_alpha", "theta", "alpha"), ("voltage",)),
}
_HUSKY = (("husky_asphalt", None), ("husky_flooring", None))
_CRAZYFLIE = (("crazypad_normal", None),)
# name: the (file, runs) trained on, then the file and its runs for tuning and for the test
SHIFTED = {
    "Husky, ice": (_HUSKY, "husky_ice", (0, *range(2, 13)), (1,)),
    "Husky, snow": (_HUSKY, "husky_snow", range(14), range(14, 27)),
    "Crazyflie, cut propeller": (_CRAZYFLIE, "crazypad_cut3mm", (0,), (1, 2)),
    "Crazyflie, added weight": (_CRAZYFLIE, "crazypad_weight", (0,), (1, 2)),
    "Model car, tiles": ((("car_rubber", None),), "car_tiles", (0,), (1, 2)),
}
UNSHIFTED = {
    "Husky, no shift": (
        (("husky_flooring", (0, 1, 2, 3, 4, 6)),),
        *("husky_flooring", (5,), (7, 8, 9)),
    ),
    "Crazyflie, no shift": ((("crazypad_normal", (0, 1, 2, 3)),), "crazypad_normal", (4,), (5, 6)),
}
# No constant of any law may be chosen on these.
HELD_OUT = {
    "Double pendulum, a year later": (
        (("double_pendulum_2022", None),),
        *("double_pendulum_2023", (0,), (1, 2)),
    ),
    "Rotary pendulum, no shift": ((("rotary_pendulum", (0, 1)),), "rotary_pendulum", (2,), (3,)),
}


def is_available():
    return (DATA / "recordings").is_dir()


@cache
def _table(name):
    return np.genfromtxt(DATA / "recordings" / f"{name}.csv", delimiter=",", names=True)


def read(name, runs=None):
    """Return t, the inputs and the targets of these runs of a file."""
    rows = _table(name)
    rows = rows if runs is None else rows[np.isin(rows["run"], list(runs))]
    inputs, targets = _SIGNALS[name.split("_")[0]]
    return rows["t"], *(np.column_stack([rows[n] for n in names]) for names in (inputs, targets))


@cache
def network_for(sources):
    parts = [read(*source) for source in sources]
    t, x, y = map(np.concatenate, zip(*parts, strict=True))
    return trained(x, y, t, recordings=[len(part[0]) for part in parts], features="auto")


def recorded_run(network, name, runs):
    t, x, y = read(name, runs)
    steps = np.diff(t, prepend=t[0])
    return Run(network, np.cumsum(np.where(steps < 0, PAUSE, steps)), x, y, y)


def cases(shifts, delays=DELAYS):
    for name, (sources, file, *parts) in shifts.items():
        network = network_for(sources)
        tuning, test = ([recorded_run(network, file, runs)] for runs in parts)
        for delay in delays:
            yield Case(f"{name}, d = {delay}", delay, tuning, test, standardised=True)
