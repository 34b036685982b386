"""Score the laws beside tuned peers: `python -m benchmarks.adaptation [--only PART ...]`."""

import argparse
from functools import partial

import numpy as np

from benchmarks.adaptation import endurance, machines, recorded, simulated
from benchmarks.adaptation.cases import SKIPPED, print_table
from benchmarks.adaptation.peers import tuned_rmse
from ct_adapt import Predictor

SHOWN = ("Frozen", "Last label", "Paper's law", "RLS", "Kalman", "ARX")


def without_statistics(network):
    """Return the network as an import gives it."""
    return network.replace(training_inputs=None, target_std=None, sample_period=None)


def coverage(case):
    """Return the share of the test runs' labels that fall inside the band."""
    inside = []
    for run in case.test:
        issued = run.replay(Predictor(run.network), case.delay)
        misses = (np.abs(issued.predicted - run.labels) - issued.band)[SKIPPED:]
        inside.append(np.mean(misses[np.isfinite(misses)] <= 0.0))
    return float(np.mean(inside))


def our_rmse(case, network=lambda network: network, **settings):
    def predict(run):
        return run.replay(Predictor(network(run.network), **settings), case.delay).predicted

    return case.rmse(predict, case.test)


def compare(cases):
    """Print each case's errors; the best of all 13 peers is named, shown in a column or not."""
    rows, ratios = [], []
    for case in cases:
        peers = tuned_rmse(case)
        best, ours = min(peers, key=peers.get), our_rmse(case)
        imported = our_rmse(case, without_statistics)
        ratios.append((ours / peers[best], imported / peers[best], ours / peers["Frozen"]))
        figures = [peers[name] for name in SHOWN]
        figures += [f"{peers[best]:.3g} ({best})", our_rmse(case, law="sta"), ours]
        rows.append([case.name, *figures, f"{ratios[-1][0]:.2f}", f"{coverage(case):.1%}"])
    print_table(["Scenario", *SHOWN, "Best peer", "`sta`", "`ensemble`", "Ratio", "In band"], rows)
    means, worst = np.exp(np.log(ratios).mean(axis=0)), np.max(ratios, axis=0)
    print(f"Ratio to the best peer: geometric mean {means[0]:.3f}, worst {worst[0]:.2f}.")
    print(f"Without training statistics: {means[1]:.3f}, worst {worst[1]:.2f}.")
    print(f"Worst ratio to the frozen network: {worst[2]:.2f}.\n", flush=True)


def kept_share(law, adapting, later):
    """Return the saved model's RMSE on a later run, over that of the original."""
    predictor = Predictor(adapting.network, law=law)
    adapting.replay(predictor, 0)
    kept = predictor.adapted_network().predict_series(later.t, later.x)
    return float(np.linalg.norm(kept - later.truth) / np.linalg.norm(later.frozen - later.truth))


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


def compare_recorded(shifts):
    if recorded.is_available():
        compare(recorded.cases(shifts))
    else:
        print("Skipped: the public recordings are absent. Set CT_ADAPT_DATA.\n")


PARTS = {
    "van_der_pol": lambda: compare(simulated.cases()),
    "recordings": partial(compare_recorded, recorded.SHIFTED),
    "recordings_no_shift": partial(compare_recorded, recorded.UNSHIFTED),
    "van_der_pol_no_shift": lambda: compare(simulated.cases(simulated.UNSHIFTED)),
    "arm": lambda: compare(machines.cases(machines.arm, machines.ARM)),
    "car": lambda: compare(machines.cases(machines.car, machines.CAR)),
    "kept": kept_models,
    "day": endurance.report,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    for part in parser.parse_args().only:
        print(f"## {part}\n")
        PARTS[part]()
