"""`python -m benchmarks.network.accuracy`: default training on the public recordings.

Each figure is the held-out RMSE in standard deviations of the targets, as a geometric mean over
five folds: the recording is rotated so that each fifth of it is held out once.
"""

import numpy as np

from ct_adapt.cli.train import read_samples
from ct_adapt.network.training import train
from rigs.adaptation.recorded import DATA

MOTORS = ["m1_pwm", "m2_pwm", "m3_pwm", "m4_pwm", "vbatMV", "vx", "vy", "vz"]
WHEELS = ["velL", "velR"], ["curL", "curR"]
TWIST = "/husky_velocity_controller/odom/twist/twist"
CASES = {
    "recordings/crazypad_normal.csv": (MOTORS, ["az"]),
    "recordings/crazypad_cut3mm.csv": (MOTORS, ["az"]),
    "recordings/crazypad_weight.csv": (MOTORS, ["az"]),
    "recordings/husky_flooring.csv": WHEELS,
    "recordings/husky_snow.csv": WHEELS,
    "recordings/husky_ice.csv": WHEELS,
    "bags/husky_outdoors.bag": (
        [f"{TWIST}/angular/z", f"{TWIST}/linear/x"],
        ["/imu/data/angular_velocity/y"],
    ),
}


def fold_errors(t, x, y, fold):
    t, x, y = (np.roll(array, fold * len(array) // 5, axis=0) for array in (t, x, y))
    default, plain = (train(x, y, t=t, features=kind, seed=fold) for kind in ("auto", "none"))
    network, *baselines = default.held_out.values()
    errors = np.array([network, plain.held_out["network"], *baselines])
    return np.mean(errors / np.nanstd(y, axis=0), axis=1)


if __name__ == "__main__":
    print("| Recording | Default | No features | Linear | Mean | Last label |\n" + "|---" * 6 + "|")
    for path, (inputs, targets) in CASES.items():
        t, values, _ = read_samples([DATA / path], inputs, targets)
        x, y = np.split(values, [len(inputs)], axis=1)
        errors = np.exp(np.log([fold_errors(t, x, y, fold) for fold in range(5)]).mean(axis=0))
        print(f"| `{path.split('/')[1]}` | " + " | ".join(f"{e:.3f}" for e in errors) + " |")
