"""`python -m benchmarks.estimation.accuracy`: the untuned estimator beside tuned causal ones.

Each peer is tuned per case on two runs, and all are scored on five others: the median RMSE of the
derivative, after the first 100 samples.
"""

import numpy as np

from ct_adapt.estimation.settings import METHODS
from rigs.differentiators import PEERS, untuned
from rigs.known_derivatives import SEEN, UNSEEN, rmse, runs

TUNING_SEEDS, TEST_SEEDS = (0, 1), (10, 11, 12, 13, 14)


def best_peer(tuning, test):
    """Tune each kind of peer, and return the name and RMSE of the one that then tests best."""
    tuned = {name: min(grid, key=lambda peer: rmse(peer, tuning)) for name, grid in PEERS.items()}
    return min(((name, rmse(peer, test)) for name, peer in tuned.items()), key=lambda pair: pair[1])


def table(cases):
    print(
        "| Signal, noise | Best tuned peer | Its RMSE | "
        + " | ".join(f"`{m}`" for m in METHODS)
        + " |"
    )
    print("|---" * (3 + len(METHODS)) + "|")
    ratios = []
    for name, case in cases.items():
        test = runs(case, TEST_SEEDS)
        peer, error = best_peer(runs(case, TUNING_SEEDS), test)
        ratios.append([rmse(untuned(method), test) / error for method in METHODS])
        print(f"| {name} | {peer} | {error:.3g} | {_cells(ratios[-1])} |", flush=True)
    print(f"| **Geometric mean** | | | {_cells(np.exp(np.log(ratios).mean(axis=0)))} |")
    print(f"| **Worst** | | | {_cells(np.max(ratios, axis=0))} |\n")


def _cells(ratios):
    return " | ".join(f"{ratio:.2f}" for ratio in ratios)


if __name__ == "__main__":
    table(SEEN)
    table(UNSEEN)
