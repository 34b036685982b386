"""The monitor's false alarms, and how soon it catches a shift, on the paper's example."""

import numpy as np

from benchmarks.markdown import print_table
from rigs.certificates import chains as plants
from rigs.certificates.alarms import (
    costliest_mean,
    false_alarms,
    larger_noise,
    median_delay,
    random_mean,
)


def main():
    rng = np.random.default_rng(0)
    print_table(
        ["Disturbances", "ρ", "Shift of exactly ρ", "Runs with an alarm, of 200"],
        (
            (draw.__name__, rho, name, false_alarms(rng, draw, rho, shift))
            for draw, rho, name, shift in (
                (plants.gaussian, 0.0, "none", random_mean),
                (plants.gusty, 0.0, "none", random_mean),
                (plants.gaussian, 0.08, "costliest mean", costliest_mean),
                (plants.gaussian, 0.08, "larger noise", larger_noise),
                (plants.gusty, 0.08, "costliest mean", costliest_mean),
            )
        ),
    )
    print_table(
        ["Disturbances", "Shift", "2ρ from the start", "2ρ from episode 200", "3ρ from the start"],
        (
            (
                draw.__name__,
                shift.__name__.replace("_", " "),
                *(median_delay(rng, draw, shift, *case) for case in ((2, 0), (2, 200), (3, 0))),
            )
            for draw in (plants.gaussian, plants.bounded, plants.gusty)
            for shift in (costliest_mean, random_mean, larger_noise)
        ),
    )


if __name__ == "__main__":
    main()
