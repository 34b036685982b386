"""`adaptive` against `frozen` in Gazebo, over inertia, delay and noise, with the shipped models.

python -m benchmarks.tracking_sweep [pendulum] [arm]
"""

import itertools
import sys
from dataclasses import replace

import numpy as np

from ct_adapt.scenarios.file import load_scenario
from ct_adapt.trial.efforts import EffortRunner
from ct_adapt.trial.rig import open_rig
from ct_adapt.trial.settings import Setup

INERTIAS = (0.6, 1.0, 1.5, 2.0)
DELAYS = (0, 1, 2, 3)
NOISES = (0.25, 1.0, 4.0)  # times the scenario's
DURATION = 25.0  # s


def cell(runner, inertia, noise, delay, seed, duration=DURATION):
    """Return the runs of `adaptive` and `frozen`. No feature has the shape of Stribeck friction."""
    real = runner.setup.real
    world = replace(
        real,
        inertia_scale=inertia,
        actuator_delay=delay,
        position_noise=noise * real.position_noise,
        velocity_noise=noise * real.velocity_noise,
        stribeck_friction=real.coulomb_friction,
        seed=seed,
    )
    controllers = (runner.controller(name, world, seed) for name in ("adaptive", "frozen"))
    return [runner.run(controller, world, duration) for controller in controllers]


def sweep(name):
    setup, results = Setup(load_scenario(name)), []
    print(f"\n`{name}`:\n\n| Inertia | Noise | " + " | ".join(f"Delay {d}" for d in DELAYS) + " |")
    print("|---" * (2 + len(DELAYS)) + "|")
    with open_rig(setup.real, setup.controller.states) as rig:
        runner = EffortRunner(setup, rig, *setup.stored())
        for inertia, noise in itertools.product(INERTIAS, NOISES):
            row = []
            for delay in DELAYS:
                ours, frozen = cell(runner, inertia, noise, delay, seed=1000 + len(results))
                results.append((ours, frozen, delay))
                row.append(f"{1e3 * ours.tracking_rmse:.1f} / {1e3 * frozen.tracking_rmse:.0f}")
            print(f"| ×{inertia:g} | ×{noise:g} | " + " | ".join(row) + " |", flush=True)
    ours, frozen, delays = zip(*results, strict=True)
    ratios, whole = (
        [getattr(a, figure) / getattr(b, figure) for a, b in zip(ours, frozen, strict=True)]
        for figure in ("tracking_rmse", "whole_run_rmse")
    )
    misses = np.abs(np.subtract([run.delay[-1] for run in ours], delays))
    gave_up = [sum(bool(run.stopped) for run in runs) for runs in (ours, frozen)]
    print(
        f"\nOf {len(results)} runs, `adaptive` gave up in {gave_up[0]} and `frozen` in "
        f"{gave_up[1]}. The ratio of their errors has a median of {np.median(ratios):.2f} and is "
        f"at most {max(ratios):.2f}, or {max(whole):.2f} from the start. "
        f"Adaptation paused in {sum(bool(run.pauses) for run in ours)}. The delay found "
        f"was exact in {(misses == 0).sum()}, and within one sample in {(misses <= 1).sum()}."
    )


if __name__ == "__main__":
    for scenario in sys.argv[1:] or ("pendulum", "arm"):
        sweep(scenario)
