"""Redraw figures 1 and 2 of Herceg and Antunes."""

import argparse
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from benchmarks.markdown import print_table
from rigs.certificates import chains as plants
from rigs.certificates.paper import SHIFT, measure

ROOT = Path(__file__).resolve().parents[1]
SIZES, SEEDS = (16, 64, 256, 1024, 4096), 10
BLUE, ORANGE, GREY = "#0072b2", "#e69f00", "#777777"


def averaged(episodes, rho, draw=plants.gaussian):
    results = [measure(episodes, rho, seed, draw) for seed in range(SEEDS)]
    return {name: float(np.mean([each[name] for each in results])) for name in results[0]}


def axes_over_sizes(label):
    figure = Figure(figsize=(6.4, 3.6), constrained_layout=True)
    plot = figure.subplots()
    plot.set(xlabel="training episodes n", ylabel=label)
    plot.set_xticks(range(len(SIZES)), list(map(str, SIZES)))
    return figure, plot


def parts_figure(robust):
    figure, plot = axes_over_sizes("robust bound, ρ = 0.08")
    bottom = np.zeros(len(SIZES))
    for part, name, colour in (
        ("empirical", "empirical risk", GREY),
        ("shift", "Wasserstein term", BLUE),
        ("confidence", "complexity term", ORANGE),
    ):
        heights = [result[part] for result in robust]
        plot.bar(range(len(SIZES)), heights, 0.6, bottom=bottom, label=name, color=colour)
        bottom += heights
    plot.legend()
    return figure


def shift_figure(vanilla, robust):
    figure, plot = axes_over_sizes("mean cost")
    for results, name, colour in ((vanilla, "vanilla", ORANGE), (robust, "robust", BLUE)):
        plot.plot([each["bound"] for each in results], "--", color=colour, label=f"{name} bound")
        risks = [each["shifted"] for each in results]
        plot.plot(risks, "o-", color=colour, label=f"{name} risk under the shift")
    plot.set_ylim(0, 0.9)
    plot.grid(alpha=0.3)
    plot.legend(ncol=2)
    return figure


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=ROOT / "docs" / "img", help="for the figures")
    arguments = parser.parse_args()
    cases = [(n, rho, plants.gaussian) for n in SIZES for rho in (0.0, SHIFT)]
    cases += [(256, rho, plants.bounded) for rho in (0.0, SHIFT)]
    results = [averaged(*case) for case in cases]
    columns = ("bound", "kl", "risk", "shifted", "mean shifted")
    print_table(
        ["Noise", "n", "ρ", "Bound", "KL", "Risk", "Shifted risk", "Shifted risk of the mean"],
        (
            (draw.__name__, n, rho, *(f"{result[name]:.3g}" for name in columns))
            for (n, rho, draw), result in zip(cases, results, strict=True)
        ),
    )
    vanilla, robust = results[:-2:2], results[1:-2:2]
    arguments.out.mkdir(parents=True, exist_ok=True)
    parts_figure(robust).savefig(arguments.out / "paper_certificate_parts.png", dpi=100)
    shift_figure(vanilla, robust).savefig(arguments.out / "paper_certificate_shift.png", dpi=100)


if __name__ == "__main__":
    main()
