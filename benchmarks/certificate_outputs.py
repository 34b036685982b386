"""Promises and design to limits from recorded outputs alone, against the true plants."""

import argparse

import numpy as np

from benchmarks.markdown import print_table
from rigs import output_plants as plants
from rigs.certificates.outputs import (
    SAMPLES,
    certified,
    designed,
    oracle,
    true_quantiles,
)


def _coverage_rows(rng, sets):
    for name, plant in plants.PLANTS.items():
        made = (certified(rng, plant, SAMPLES[name]) for _ in range(sets))
        found = [
            (list(p.promises.values()) / true_quantiles(plant, p), p.promised.blocks) for p in made
        ]
        ratios, blocks = (np.array(each) for each in zip(*found, strict=True))
        medians, false = np.median(ratios, axis=0), (ratios < 1).sum(axis=0).max()
        tightness = f"{medians.min():.2f} to {medians.max():.2f}"
        yield name, f"{np.median(blocks):,.0f}", tightness, f"{false} of {sets}"


def _design_rows(rng):
    for name in plants.PLANTS:
        (ours, seconds), (least, theirs) = designed(rng, name), oracle(name)
        yield (
            name,
            ours,
            least,
            ours / least,
            f"{seconds:.2g}",
            f"{theirs:.2g} ({theirs / seconds:.0f}×)",
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", type=int, default=20, help="recordings of each plant")
    sets = parser.parse_args().sets
    headings = ["Plant", "Limit used", "Oracle", "Ratio", "CPU (s)", "Oracle's CPU (s)"]
    print_table(headings, _design_rows(np.random.default_rng(0)))
    headings = ["Plant", "Blocks", "Promise / truth", "False"]
    print_table(headings, _coverage_rows(np.random.default_rng(0), sets))


if __name__ == "__main__":
    main()
