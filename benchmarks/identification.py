"""The cost of output feedback fitted to a recording, over that of LQG on the true model."""

import numpy as np

from rigs import output_plants as plants
from rigs.certificates.outputs import cost_ratio

RECORDINGS = 20


def main():
    print("| Plant | Median | Worst |\n|---|---|---|")
    for name, plant in plants.PLANTS.items():
        ratios = [cost_ratio(plant, seed) for seed in range(RECORDINGS)]
        print(f"| {name} | {np.median(ratios):.4f} | {max(ratios):.4f} |", flush=True)


if __name__ == "__main__":
    main()
