"""How tight and how often false the promises are, and the monitor's answers."""

import argparse

import numpy as np

from benchmarks.markdown import print_table
from rigs.certificates import states as robots
from rigs.certificates.promises import (
    coverage,
    watched,
)


def _coverage_rows(rng, sets):
    settings = [(n, p, robots.gaussian) for n, p in robots.PLANTS.items()]
    settings += [(n, p, robots.gusty) for n, p in robots.PLANTS.items()]
    for name, plant, noise in [*settings, ("joint", robots.JOINT, robots.drifting)]:
        blocks, *found = coverage(rng, plant, noise, sets // (4 if noise is robots.drifting else 1))
        row = [name, noise.__name__, f"{blocks:,.0f}"]
        for ratios in found:
            medians, false = np.median(ratios, axis=0), (ratios < 1).sum(axis=0).max()
            row += [f"{medians.min():.2f} to {medians.max():.2f}", f"{false} of {len(ratios)}"]
        del row[6]  # the worst load covers it
        yield row


def _monitor_rows(rng, runs):
    for name, plant in robots.PLANTS.items():
        for noise in (robots.gaussian, robots.gusty):
            calm = np.array([watched(rng, plant, noise, 1000) for _ in range(runs)])
            worse = np.array([watched(rng, plant, noise, 100, 10).any(axis=1) for _ in range(runs)])
            waits = np.where(worse.any(axis=1), worse.argmax(axis=1) + 1, np.inf)
            broken, doubt = calm[..., 1].any(axis=1).sum(), calm[..., 0].mean()
            late = f"{np.median(waits):g}; {(waits <= 20).sum()} of {runs}"
            yield name, noise.__name__, f"{broken} of {runs}", f"{doubt:.1%}", late


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", type=int, default=200, help="data sets for each setting")
    sets = parser.parse_args().sets
    headings = [
        "Plant",
        "Force",
        "Blocks",
        "No load",
        "False",
        "Steady or resonant",
        "Worst load",
        "False",
    ]
    print_table(headings, _coverage_rows(np.random.default_rng(0), sets))
    headings = ["Plant", "Force", "Ever broken", "Time in doubt", "Tenfold: blocks; within 20"]
    print_table(headings, _monitor_rows(np.random.default_rng(0), sets // 4))


if __name__ == "__main__":
    main()
