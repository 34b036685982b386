"""The errors and the memory of each law over simulated hours."""

import os
from pathlib import Path

import numpy as np

from benchmarks.adaptation.cases import print_table
from ct_adapt import Predictor
from rigs.adaptation import simulated
from rigs.adaptation.endurance import hours

HOURS = 6


def resident_mib():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE") / 2**20


def report():
    rows = []
    for law in ("ensemble", "sta", "frozen"):
        predictor = Predictor(simulated.paper_network(0), law=law)
        errors, finite, memory = np.transpose(
            [(*h, resident_mib()) for h in hours(predictor, HOURS)]
        )
        growth = f"{memory[-1] - memory[0]:+.1f} MiB"
        rows.append([f"`{law}`", errors[0], errors[-1], errors.max(), bool(finite.all()), growth])
    print_table(
        ["Law", "RMSE, hour 1", f"Hour {HOURS}", "Worst hour", "Finite", "Memory growth"], rows
    )
