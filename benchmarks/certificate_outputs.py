"""Promises on models that were fitted to noisy outputs, against the true plants."""

import argparse

import numpy as np

from benchmarks.markdown import print_table
from ct_adapt import InputError
from ct_adapt.sls.closed_loop import ClosedLoop
from ct_adapt.sls.design import steady_gains
from ct_adapt.sls.promises import Evidence, make_promises
from ct_adapt.sls.recorded import Segment, split_segments
from rigs import output_plants as plants
from rigs.certificates.outputs import SAMPLES, identified, true_quantiles
from rigs.certificates.promises import LOAD

IN_FULL = 5  # data sets of each setting that give the promises' tightness
SHORT_FIT = 1500


def ratios(plant, problem, held_out, in_full):
    """Return promise over truth (2, signals), without and with a load; and the blocks.

    Sampled models only widen a promise. So unless `in_full`, they are left out where the promise
    is already true without them.
    """
    gains, evidence = steady_gains(problem), Evidence(problem, held_out)
    ours = plants.on_stacked_state(gains.feedback[0], len(plant.C))
    truth = np.array([true_quantiles(plant, ours, load) for load in (0.0, LOAD)])
    if not plants.is_stable(plant, ours):
        truth[:] = np.inf
    load = LOAD * plant.force_noise
    made = make_promises(problem.replace(model_spread=None), gains, evidence, 0.04)
    added = ClosedLoop(problem, gains).load_peaks(np.array([load]))
    found = (list(made.bounds.values()) + np.outer([0, 1], added)) / truth
    for i, promise in enumerate([{}, {"load": load}]):
        if in_full or found[i].min() < 1:
            made = make_promises(problem.replace(promise=promise), gains, evidence, 0.05)
            found[i] = list(made.bounds.values()) / truth[i]
    return found, made


def long_fit(rng, name):
    problem, recording = identified(rng, plants.PLANTS[name], SAMPLES[name])
    return problem, split_segments([recording], problem.leave_out)[1]


def short_fit(rng, name):
    plant = plants.PLANTS[name]
    problem = identified(rng, plant, 2 * SHORT_FIT)[0]
    rows = plants.record(plant, rng, SAMPLES[name] // 2)
    return problem, [Segment(rows[:, :-1], rows[:, -1:])]


def row(name, fit, sets):
    rng, found, blocks = np.random.default_rng(0), [], []
    for _ in range(sets):
        try:
            each, made = ratios(plants.PLANTS[name], *fit(rng, name), len(found) < IN_FULL)
        except InputError:
            continue
        if made.share == 0.99:
            found.append(each)
            blocks.append(made.blocks)
    fitted = SHORT_FIT if fit is short_fit else SAMPLES[name] // 2
    cells = [name, f"{fitted:,}", f"{np.median(blocks):,.0f}"]
    for each in np.swapaxes(found, 0, 1):
        medians, false = np.median(each[:IN_FULL], axis=0), (each < 1).sum(axis=0).max()
        cells += [f"{medians.min():.2f} to {medians.max():.2f}", f"{false} of {len(found)}"]
    return cells


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", type=int, default=200, help="recordings for each setting")
    sets = parser.parse_args().sets
    settings = [*((name, long_fit) for name in plants.PLANTS), ("joint", short_fit)]
    print_table(
        ["Plant", "Fitted samples", "Blocks", "Promise / truth", "False", "With a load", "False"],
        (row(*setting, sets) for setting in settings),
    )


if __name__ == "__main__":
    main()
