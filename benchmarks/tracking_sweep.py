"""`adaptive` against `frozen` in Gazebo, over inertia, delay and noise, with the shipped models.

python -m benchmarks.tracking_sweep
"""

import itertools

import numpy as np

from rigs.trials import shipped_runner, sweep_cell

# Factors on the scenario's inertia and noise, and samples of delay.
CELLS = list(itertools.product((0.6, 1.0, 2.0), (0.25, 4.0), (0, 3)))
DURATION = 20.0  # s


def row(name):
    with shipped_runner(name) as runner:
        pairs = [sweep_cell(runner, *cell, 1000 + i, DURATION) for i, cell in enumerate(CELLS)]
    ours, frozen = np.array([[1e3 * run.tracking_rmse for run in pair] for pair in pairs]).T
    runs = [run for run, _ in pairs]
    misses = np.abs([run.delay_found - cell[-1] for run, cell in zip(runs, CELLS, strict=True)])
    cells = [
        f"{ours.min():.1f} to {ours.max():.1f}",
        f"{frozen.min():.0f} to {frozen.max():.0f}",
        f"{np.median(ours / frozen):.2f} / {max(ours / frozen):.2f}",
        f"{sum(bool(run.stopped) for run in runs)} / {sum(bool(run.pauses) for run in runs)}",
        f"{(misses == 0).sum()} / {(misses <= 1).sum()}",
    ]
    return f"| `{name}` | {' | '.join(cells)} |"


if __name__ == "__main__":
    print(
        "| World | `adaptive` (mrad) | `frozen` (mrad) | Ratio: median / worst | Runs that gave up "
        "/ paused | Delay found: exact / within 1 |\n|---|---|---|---|---|---|"
    )
    for scenario in ("pendulum", "arm"):
        print(row(scenario), flush=True)
