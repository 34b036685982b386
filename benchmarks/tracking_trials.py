"""Whole trials in Gazebo: the shipped worlds, or arms of example-robot-data from their URDFs.

python -m benchmarks.tracking_trials shipped
python -m benchmarks.tracking_trials arms [--out DIR] [--only UR5 ...] [--plot docs/img/trial.png]
"""

import argparse
import os
import sys
from contextlib import redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory

from ct_adapt.cli import main
from ct_adapt.cli.trial import conduct
from ct_adapt.reports.trial_plots import overview
from ct_adapt.trial.summary import summary

ARMS = {
    "UR5": "ur_description/urdf/ur5_robot.urdf",
    "Panda": "panda_description/urdf/panda.urdf",
    "xArm7": "xarm_description/urdf/xarm7.urdf",
    "Z1": "z1_description/urdf/z1.urdf",
}
PLOTTED = "UR5", ("frozen", "observer", "paper", "composite", "adaptive")


def urdf_of(name):
    for folder in sys.path:
        path = Path(folder, "cmeel.prefix/share/example-robot-data/robots", ARMS[name])
        if path.exists():
            return path
    sys.exit("pip install example-robot-data")


def cpu_seconds():
    return sum(os.times()[:4])


def timed_trial(name, out):
    """Return the trial, and the CPU seconds from the URDF to the report, Gazebo's included."""
    began = cpu_seconds()
    if name not in ARMS:
        return conduct(name, out, reuse=True), cpu_seconds() - began
    with redirect_stdout(sys.stderr):
        assert not main(["init", str(urdf_of(name)), "--command", "effort", "--out", str(out)])
    return conduct(str(out / "trial.yaml")), cpu_seconds() - began


def print_table(corner, columns):
    rows = next(iter(columns.values()))
    print(f"| {corner} | {' | '.join(columns)} |\n{'|---' * (1 + len(columns))}|")
    for row in rows:
        print(f"| {row} | {' | '.join(column[row] for column in columns.values())} |")
    print()


def scores(trial):
    return {
        f"`{name}`": "gave up"
        if run.stopped
        else f"{1e3 * run.tracking_rmse:.3g} / {run.command_roughness:.2g}"
        for name, run in trial.runs.items()
    }


def findings(trial, seconds):
    values = summary(trial)
    promise, change = values["promise"], values["change"]
    ratios = [size / promise["measured_quantile"][n] for n, size in promise["promises"].items()]
    errors = list(promise["promises"].values())[: len(trial.joints)]
    found = {
        "Delay found, and margin (samples)": f"{trial.delay_found}, {trial.delay_margin}",
        "Peers tuned to a bound": ", ".join(values["gain_at_edge"]) or "none",
        "Largest promised error (mrad)": f"{1e3 * max(errors):.3g}",
        "Promised share of samples": f"{promise['promise_share']:.0%}",
        "Least share that kept to it": f"{1 - max(promise['share_outside'].values()):.1%}",
        "Promise over measured quantile": f"{min(ratios):.2f} to {max(ratios):.2f}",
    }
    if "payload_mass" in trial.found:
        masses = trial.found["payload_mass"], trial.setup.real.payload
        found["Payload found / true (kg)"] = "{:.2f} / {:.2f}".format(*masses)
        starts = [1e3 * trial.runs[name].whole_run_rmse for name in ("adaptive", "composite")]
        found["RMSE from the start: `adaptive`, `composite` (mrad)"] = "{:.2g}, {:.2g}".format(
            *starts
        )
        return found | {"From URDF to report (CPU s)": f"{seconds:.0f}"}
    for label, name, key in (
        ("Alarm under `frozen`, after a payload (s)", "frozen", "alarm_time"),
        ("Shift back inside ρ under `adaptive` (s)", "adaptive", "returned_time"),
    ):
        when = change[name][key]
        found[label] = "never" if when is None else f"{when - change[name]['time']:.1f}"
    return found


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("robots", choices=("shipped", "arms"))
    parser.add_argument("--only", nargs="+")
    parser.add_argument("--out", type=Path, help="keep each trial's files in a folder here")
    parser.add_argument("--plot", help=f"draw the {PLOTTED[0]}'s errors")
    arguments = parser.parse_args()
    names = arguments.only or (ARMS if arguments.robots == "arms" else ("pendulum", "arm"))
    with TemporaryDirectory() as scratch:
        trials = {n: timed_trial(n, Path(arguments.out or scratch, n.lower())) for n in names}
    if arguments.plot:
        overview(trials[PLOTTED[0]][0], PLOTTED[1]).savefig(arguments.plot, dpi=90)
    print_table("RMSE (mrad) / roughness (N·m)", {n: scores(t) for n, (t, _) in trials.items()})
    print_table("", {name: findings(*timed) for name, timed in trials.items()})
