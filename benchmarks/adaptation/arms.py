"""Arms of six and seven joints in MuJoCo, whose efforts are predicted after a payload change.

The URDFs are those of `example-robot-data`. Each arm is logged with other faults.
"""

from functools import cache
from importlib.metadata import distribution
from statistics import median
from typing import NamedTuple

from ct_adapt import Predictor
from ct_adapt.network.physics.training import train_arm
from ct_adapt.robot.urdf import read_urdf
from rigs.adaptation import recorded
from rigs.adaptation.runs import Case, Run, trained
from rigs.arm_logs import Faults, arm_log


class Arm(NamedTuple):
    file: str
    joints: int
    payload: float  # kg
    motion: str
    faults: Faults
    training: float = 60.0  # s


TUNED_ON = {
    "UR10": Arm(
        "ur_description/urdf/ur10_robot.urdf", 6, 2.5, "sines", Faults(0.008, jitter=0.4), 40.0
    ),
    "xArm 7": Arm(
        "xarm_description/urdf/xarm7.urdf",
        *(7, 1.5, "moves"),
        Faults(mass_error=0.3, centre_error=0.03, speed_lag=0.02, lost=0.02),
    ),
    "UR3": Arm(
        "ur_description/urdf/ur3_robot.urdf",
        *(6, 1.5, "sines"),
        Faults(0.004, effort_noise=0.15, speed_noise=0.01, coupled_wrist=True),
        20.0,
    ),
}
HELD_OUT = {
    "UR5": Arm(
        "ur_description/urdf/ur5_robot.urdf",
        *(6, 2.5, "moves"),
        Faults(0.008, mass_error=0.2, speed_noise=0.005, jitter=0.8, lost=0.01),
    ),
    "Panda": Arm(
        "panda_description/urdf/panda.urdf",
        *(7, 1.5, "sines"),
        Faults(friction=0.015, currents=False, speed_lag=0.01),
    ),
    "Z1": Arm(
        "z1_description/urdf/z1.urdf",
        *(6, 1.0, "sines"),
        Faults(0.004, 0.4, 0.02, 0.02, effort_noise=0.1, speed_noise=0.02, zero_error=0.02),
        30.0,
    ),
}
SAMPLES = 3000  # of a run
SCENARIOS = (("held", 0), ("held", 50), ("picked", 10), ("none", 50))  # with the labels' delay


def urdf_path(arm):
    robots = "cmeel.prefix/share/example-robot-data/robots"
    return distribution("example-robot-data").locate_file(f"{robots}/{arm.file}")


@cache
def log(arm, seed, change="held"):
    """Return a log. The payload is "held", "picked" up and put down in turn, or "none"."""
    duration = arm.training if seed == 0 else SAMPLES * arm.faults.period
    payloads = {
        "none": 0.0,
        "held": arm.payload,
        "picked": lambda t: arm.payload * (1 / 4 < t / duration < 2 / 3),
    }
    urdf = urdf_path(arm).read_text(encoding="utf-8")
    return arm_log(urdf, seed, duration, payloads[change], arm.faults, arm.joints, arm.motion)


@cache
def black_box(arm):
    t, x, y = log(arm, 0, "none")
    return trained(x, y, t, features="auto")


def read(arm):
    return read_urdf(urdf_path(arm))


@cache
def with_urdf(arm):
    return train_arm(read(arm), *log(arm, 0, "none"))[0].network


def double_pendulum_with_urdf():
    arm = read_urdf(recorded.DATA / "recordings" / "double_pendulum.urdf")
    return train_arm(arm, *recorded.read("double_pendulum_2022"))[0].network


def found_mass(case, model):
    """Return the median of the payloads that the law reports at the end of the test runs."""
    predictors = [Predictor(model) for _ in case.test]
    for run, predictor in zip(case.test, predictors, strict=True):
        run.replay(predictor, case.delay)
    return f"{median(p.adapted_network().physics.payload_mass for p in predictors):.1f}"


def cases(arms, scenarios):
    """Yield the cases, each with its arm."""
    for name, arm in arms.items():
        words = {"held": f"{arm.payload:g} kg", "picked": "picking", "none": "no shift"}
        for change, delay in scenarios:
            logs = (log(arm, seed, change) for seed in range(1, 5))
            tuning, *test = (Run(black_box(arm), t, x, y, y) for t, x, y in logs)
            yield Case(f"{name}, {words[change]}, d = {delay}", delay, [tuning], test, True), arm
