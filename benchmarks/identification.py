"""The cost of output feedback fitted to a recording, over that of LQG on the true model."""

import numpy as np

from ct_adapt.sls.identification import identify
from ct_adapt.sls.linear import regulator
from ct_adapt.sls.recorded import Segment
from rigs import output_plants as plants

RECORDINGS, SAMPLES = 20, 30_000


def cost_ratio(plant, seed):
    outputs = len(plant.C)
    rows = plants.record(plant, np.random.default_rng(seed), SAMPLES)
    segment = Segment(*np.hsplit(rows, [outputs]))
    problem = identify([segment], horizon=10, dt=plant.dt, outputs=["a", "b"][:outputs]).problem
    ours = plants.on_stacked_state(regulator(problem.replace(Q=1, R=plant.R)), outputs)
    if not plants.is_stable(plant, ours):
        return np.inf
    return plants.rms_cost(plant, ours) / plants.rms_cost(plant, plants.lqg(plant))


def main():
    print("| Plant | Median | Worst |\n|---|---|---|")
    for name, plant in plants.PLANTS.items():
        ratios = [cost_ratio(plant, seed) for seed in range(RECORDINGS)]
        print(f"| {name} | {np.median(ratios):.4f} | {max(ratios):.4f} |", flush=True)


if __name__ == "__main__":
    main()
