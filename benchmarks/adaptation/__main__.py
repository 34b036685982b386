"""Score the laws beside tuned peers: `python -m benchmarks.adaptation [--only PART ...]`.

Each part prints one table. The peers' scores are kept in `__pycache__` for the next run.
"""

import argparse
import hashlib
import json
from itertools import chain
from pathlib import Path

import numpy as np

from benchmarks.adaptation import arms, endurance, loops, machines
from benchmarks.adaptation.cases import print_table
from benchmarks.adaptation.regressor_filter import RegressorFilter
from rigs.adaptation import peers, recorded, simulated
from rigs.adaptation.runs import coverage, kept_share, our_rmse, without_statistics


def peers_rmse(case):
    """Return each tuned peer's RMSE. It is kept for as long as the case and the peers stay."""
    digest = hashlib.sha256(Path(peers.__file__).read_bytes() + f"{case.delay}".encode())
    for run in (*case.tuning, *case.test):
        for part in (run.t, run.units, run.labels, run.truth):
            digest.update(part.tobytes())
    file = Path(__file__).with_name("__pycache__") / f"peers_{digest.hexdigest()[:16]}.json"
    if not file.exists():
        file.parent.mkdir(exist_ok=True)
        file.write_text(json.dumps(peers.tuned_rmse(case)))
    return json.loads(file.read_text())


def best_peer(scores):
    """Return the least RMSE, and a cell that names its peer."""
    name = min(scores, key=scores.get)
    return scores[name], f"{scores[name]:.3g} ({name})"


def print_with_ratios(heads, rows, ratios):
    """Print rows that end in these ratios, and then the ratios' geometric means and worst."""
    blank = [""] * (len(rows[0]) - 1)
    rows = [*rows, ["**Geometric mean**", *blank], ["**Worst**", *blank]]
    ratios = [*ratios, np.exp(np.log(ratios).mean(axis=0)), np.max(ratios, axis=0)]
    cells = ([f"{ratio:.2f}" for ratio in each] for each in ratios)
    print_table(heads, [row + more for row, more in zip(rows, cells, strict=True)])


def compare(*cases):
    rows, ratios = [], []
    for case in chain(*cases):
        scores, ours = peers_rmse(case), our_rmse(case)
        best, named = best_peer(scores)
        figures = scores["Frozen"], scores["Last label"], named, our_rmse(case, law="sta"), ours
        rows.append([case.name, *figures, f"{coverage(case):.0%}"])
        ratios.append([ours / best, our_rmse(case, without_statistics) / best])
    heads = ["Scenario", "Frozen", "Last label", "Best peer", "`sta`", "`ensemble`", "In band"]
    print_with_ratios([*heads, "Ratio", "Imported"], rows, ratios)


def compare_with_urdf(chosen, scenarios):
    rows, ratios = [], []
    for case, arm in arms.cases(chosen, scenarios):
        best, named = best_peer(peers_rmse(case))
        model = arms.with_urdf(arm)
        ours, plain = our_rmse(case, lambda _, model=model: model), our_rmse(case)
        specialist = RegressorFilter(arms.read(arm), *arms.log(arm, 0, "none")).tuned_rmse(case)
        rows.append([case.name, named, plain, specialist, ours, arms.found_mass(case, model)])
        ratios.append([plain / best, ours / best, ours / specialist])
    heads = ["Scenario", "Best black box", "No URDF", "Regressor", "URDF", "Payload, kg"]
    heads += ["No URDF / black box", "URDF / black box", "URDF / regressor"]
    print_with_ratios(heads, rows, ratios)


def poor_urdf():
    name, rows, ratios = "Double pendulum, a year later", [], []
    model = arms.double_pendulum_with_urdf()
    for case in recorded.cases({name: recorded.HELD_OUT[name]}):
        plain, ours = our_rmse(case), our_rmse(case, lambda _: model)
        rows.append([case.name, plain, ours])
        ratios.append([ours / plain])
    print_with_ratios(["Scenario", "No URDF", "URDF", "Ratio"], rows, ratios)


def kept_models():
    runs = next(simulated.cases(runs=25, tuning_runs=0)).test
    later = runs[simulated.NETWORKS :]  # each has the same network, and another start
    pairs = {
        "Van der Pol, on its limit cycle": list(
            zip(runs, (r.between(10.0) for r in later), strict=False)
        ),
        "Van der Pol, from a new random start": list(zip(runs, later, strict=False)),
    }
    for plant, scenarios in ((machines.arm, machines.ARM), (machines.car, machines.CAR)):
        case = next(machines.cases(plant, scenarios))
        pairs[case.name] = list(zip(case.test, case.test[1:], strict=False))
    if recorded.is_available():
        for case in recorded.cases(recorded.SHIFTED, delays=(0,)):
            pairs[case.name.removesuffix(", d = 0")] = [(*case.tuning, *case.test)]
    rows = []
    for name, each in pairs.items():
        ours, sta = ([kept_share(law, *pair) for pair in each] for law in ("ensemble", "sta"))
        rows.append([name, len(each), float(np.median(ours)), max(ours), float(np.median(sta))])
    print_table(["Shift", "Runs", "`ensemble`, median", "Worst", "`sta`, median"], rows)


PARTS = {
    "held_out": lambda: compare(recorded.cases(recorded.HELD_OUT)),
    "recordings": lambda: compare(recorded.cases(recorded.SHIFTED | recorded.UNSHIFTED)),
    "van_der_pol": lambda: compare(simulated.cases(simulated.SCENARIOS | simulated.UNSHIFTED)),
    "machines": lambda: compare(machines.cases(machines.arm, machines.ARM), loops.cases()),
    "car": lambda: compare(machines.cases(machines.car, machines.CAR)),
    "urdf_held_out": lambda: compare_with_urdf(arms.HELD_OUT, arms.SCENARIOS[:3]),
    "urdf": lambda: compare_with_urdf(arms.TUNED_ON, arms.SCENARIOS),
    "poor_urdf": poor_urdf,
    "kept": kept_models,
    "day": endurance.report,
}
ON_RECORDINGS = ("held_out", "recordings", "poor_urdf")

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    for part in parser.parse_args().only:
        print(f"## {part}\n")
        if part in ON_RECORDINGS and not recorded.is_available():
            print("Skipped: the public recordings are absent. Set CT_ADAPT_DATA.\n")
        else:
            PARTS[part]()
