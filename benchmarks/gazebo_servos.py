"""`python -m benchmarks.gazebo_servos [CASE ...]`: the trials of servos and of a base, in Gazebo.

Each runs what `ct-adapt init` writes. The arms' URDFs are those of `example-robot-data`.
"""

import contextlib
import io
import sys
from dataclasses import replace
from importlib.metadata import distribution
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.markdown import print_table
from ct_adapt.cli import main
from ct_adapt.scenarios.file import load_scenario
from ct_adapt.trial.experiment import run_trial
from ct_adapt.trial.settings import Setup

ROBOTS = "cmeel.prefix/share/example-robot-data/robots"
ARMS = {
    "SO-101": ("so_arm_description/urdf/so101.urdf", "position", 50),
    "UR5": ("ur_description/urdf/ur5_robot.urdf", "position", 100),
    "Jaco": ("kinova_description/robots/kinova.urdf", "velocity", 100),
}
CONTROLLERS = ("direct", "lead_pi", "adaptive")


def runs_of(*words):
    """Return the three runs of a trial. The promise and the change in mid-run are left out."""
    with TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
        assert main(["init", *map(str, words), "--out", folder]) == 0
        setup = Setup(load_scenario(f"{folder}/trial.yaml"))
        setup.change = {}
        setup.settings = replace(setup.settings, promise_duration=setup.settings.settling + 1)
        trial = run_trial(setup)
    assert not trial.failure, trial.failure
    print(*words, trial.gains, trial.found, file=sys.stderr)
    return [trial.runs[name] for name in CONTROLLERS]


def row(label, runs, axes=slice(None), until=np.inf):
    def rms(values, is_wanted):
        return np.sqrt(np.mean(values[is_wanted, axes] ** 2))

    t = runs[0].t
    scored, first = runs[0].is_scored & (t < until), ~runs[0].is_scored
    direct, peer, ours = (1000 * rms(run.error, scored) for run in runs)
    steps = [rms(np.diff(run.command, axis=0), scored[1:]) for run in runs]
    learning = rms(runs[2].error, first) / rms(runs[0].error, first)
    figures = (direct, peer, ours, ours / direct, ours / peer, steps[2] / steps[1], learning)
    return [label, *(f"{value:.0f}" if value >= 10 else f"{value:#.2g}" for value in figures)]


def rows(chosen):
    for name, (file, command, rate) in ARMS.items():
        if name in chosen:
            urdf = distribution("example-robot-data").locate_file(f"{ROBOTS}/{file}")
            runs = runs_of(urdf, "--command", command, "--rate", rate)
            yield row(f"{name}, {command} commands at {rate} Hz (mrad)", runs)
    if "base" in chosen:
        runs = runs_of("--base", "--rate", 50)
        yield row("Base at 50 Hz, speed (mm/s)", runs, 0)
        yield row("Base, yaw rate (mrad/s)", runs, 1)
        yield row("Base, both, in its first 10 s on grass", runs, until=20.0)


if __name__ == "__main__":
    ratios = ["Over `direct`", "Over `lead_pi`", "Roughness over `lead_pi`"]
    headings = ["Robot", *(f"`{name}`" for name in CONTROLLERS), *ratios, "While it learns"]
    print_table(headings, rows(sys.argv[1:] or [*ARMS, "base"]))
