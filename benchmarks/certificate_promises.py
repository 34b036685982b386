"""How tight and how often false the promises are, design to limits, and the monitor's answers."""

import argparse
import time

import numpy as np

from benchmarks.markdown import print_table
from ct_adapt.sls.certifier import certify_recording
from rigs.certificates import states as robots
from rigs.certificates.promises import (
    coverage,
    designed,
    oracle,
    watched,
)


def _coverage_rows(rng, sets):
    settings = [(n, p, robots.gaussian) for n, p in robots.PLANTS.items()]
    settings += [(n, p, robots.gusty) for n, p in robots.PLANTS.items()]
    for name, plant, noise in [*settings, ("joint", robots.JOINT, robots.drifting)]:
        row = [name, noise.__name__]
        for ratios in coverage(rng, plant, noise, sets // (4 if noise is robots.drifting else 1)):
            medians, false = np.median(ratios, axis=0), (ratios < 1).sum(axis=0).max()
            row += [f"{medians.min():.2f} to {medians.max():.2f}", f"{false} of {len(ratios)}"]
        yield row


def _design_rows(rng):
    for name, plant in robots.PLANTS.items():
        (ours, seconds), (least, theirs) = designed(rng, plant), oracle(plant)
        yield (
            name,
            ours,
            float(least),
            ours / least,
            seconds,
            f"{theirs:.2g} ({theirs / seconds:.0f}×)",
        )


def _monitor_rows(rng, runs):
    for name, plant in robots.PLANTS.items():
        for noise in (robots.gaussian, robots.gusty):
            calm = np.array([watched(rng, plant, noise, 1000) for _ in range(runs)])
            worse = np.array([watched(rng, plant, noise, 100, 10).any(axis=1) for _ in range(runs)])
            waits = np.where(worse.any(axis=1), worse.argmax(axis=1) + 1, np.inf)
            broken, doubt = calm[..., 1].any(axis=1).sum(), calm[..., 0].mean()
            late = f"{np.median(waits):g}; {(waits <= 20).sum()} of {runs}"
            yield name, noise.__name__, f"{broken} of {runs}", f"{doubt:.1%}", late


def _time_certify(rng):
    problem = robots.CART_POLE.problem()
    recording, start = robots.record(problem, rng.normal(size=100_000)), time.process_time()
    certify_recording(problem, *recording)
    print(
        f"Certifying 100,000 samples of the cart-pole: {time.process_time() - start:.2g} s of CPU"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", type=int, default=200, help="data sets for each setting")
    parser.add_argument("--only", choices=["coverage", "design", "monitor"])
    arguments = parser.parse_args()
    if arguments.only in (None, "coverage"):
        headings = ["Plant", "Force", "Promise / truth", "False", "With a load", "False"]
        print_table(headings, _coverage_rows(np.random.default_rng(0), arguments.sets))
    if arguments.only in (None, "design"):
        headings = ["Plant", "Limit used", "Oracle", "Ratio", "CPU (s)", "Oracle's CPU (s)"]
        print_table(headings, _design_rows(np.random.default_rng(0)))
        _time_certify(np.random.default_rng(0))
    if arguments.only in (None, "monitor"):
        headings = ["Plant", "Force", "Ever broken", "Time in doubt", "Tenfold: blocks; within 20"]
        print_table(headings, _monitor_rows(np.random.default_rng(0), arguments.sets // 4))


if __name__ == "__main__":
    main()
