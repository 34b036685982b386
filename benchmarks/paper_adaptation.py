"""Redraw figures 1-3 and 5-7 of Elkins and Fahimi (arXiv 2402.00761), and measure its cases.

`python -m benchmarks.paper_adaptation [--out DIR]`
"""

import argparse
from pathlib import Path

import numpy as np

from benchmarks.adaptation.cases import print_table
from rigs.adaptation.paper import CASES, PAPER, chatter, draw_figures, oscillator, rmse, run_case
from rigs.adaptation.runs import DT, SKIPPED
from rigs.adaptation.simulated import NETWORKS, paper_network


def print_cases(results):
    rows = []
    for name, runs in results.items():
        figures = [
            (rmse(r.frozen - r.truth), rmse(r.error), np.abs(r.error[SKIPPED:]).max()) for r in runs
        ]
        worst = max(np.max(r.perturbation / r.rate_error) for r in runs)
        rows.append([name, CASES[name][0] or "none", *np.median(figures, axis=0), worst])
    heads = ["Case", "γ", "Frozen RMSE", "Adapted RMSE", "Largest error", "Largest ‖Γ − Γ̂‖/‖ẋ − ẋ̂‖"]
    print_table(heads, rows)


def print_steps():
    variants = {
        "Explicit, k1 = 50, k2 = 1": PAPER,
        "Implicit, k1 = 50, k2 = 1": {**PAPER, "step": "implicit"},
        "Implicit, k1 = 50, k2 = 49": {"k1": 50.0, "k2": 49.0},
        "Implicit, gains from the data": {},
    }
    rows, last_minute = [], round(60 / DT) + SKIPPED
    for name, settings in variants.items():
        networks = map(paper_network, range(NETWORKS))
        errors = [run_case(network, 0.0, 3600.0, settings).error for network in networks]
        early = np.median([(rmse(e[:3000]), chatter(e[:3000])) for e in errors], axis=0)
        rows.append([name, *early, max(rmse(e[-last_minute:]) for e in errors)])
    last_label = np.diff(oscillator(1.5, 30.0)[2][:, 0])
    rows.append(["Repeating the last label", rmse(last_label), chatter(last_label), ""])
    print_table(["Case I", "RMSE", "Chatter", "RMSE in minute 60, worst network"], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path(__file__).parents[1] / "docs" / "img")
    folder = parser.parse_args().out
    results = {
        name: [
            run_case(paper_network(seed, gamma), wobble, with_perturbation=True)
            for seed in range(NETWORKS)
        ]
        for name, (gamma, wobble) in CASES.items()
    }
    draw_figures(folder, {name: runs[0] for name, runs in results.items()})
    print_cases(results)
    print_steps()


if __name__ == "__main__":
    main()
