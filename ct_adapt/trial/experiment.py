"""The whole trial, from the nominal world to the scores."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from ct_adapt.arrays import Array
from ct_adapt.network.model import Network
from ct_adapt.sls.posterior import Posterior
from ct_adapt.trial.preparation import Preparation
from ct_adapt.trial.rig import open_rig
from ct_adapt.trial.runs import Run, Runner
from ct_adapt.trial.settings import Setup
from ct_adapt.trial.tuning import Grid, Score

ROUGHER = 1.25  # how much rougher than `adaptive` the limited peers' commands may be


@dataclass(frozen=True)
class Trial:
    """All that a trial found.

    held_out: the model's errors in training, if it was trained here.
    runs: each controller in the real world.
    gains, grids: each peer's gain, and the tuning scores of each kind of peer.
    after_change: `frozen` and `adaptive`, with the scenario's change made half-way.
    """

    setup: Setup
    joints: tuple[str, ...]
    network: Network
    posterior: Posterior
    held_out: dict[str, Array]
    runs: dict[str, Run]
    gains: dict[str, float]
    grids: dict[str, dict[float, Score]]
    after_change: dict[str, Run]

    def summary(self) -> dict[str, Any]:
        """Return the figures as plain values. Those of a run that gave up are None."""

        def each(figure: str) -> dict[str, float | None]:
            values = {name: getattr(run, figure) for name, run in self.runs.items()}
            return {name: v if math.isfinite(v) else None for name, v in values.items()}

        figures = ("tracking_rmse", "command_roughness", "command_rms", "whole_run_rmse")
        return {
            **{figure: each(figure) for figure in (*figures, "mean_cost", "certified_share")},
            "stopped": {name: run.stopped for name, run in self.runs.items() if run.stopped},
            "gain": self.gains,
            "delay_found": int(self.runs["adaptive"].delay[-1]),
            "running_bound": self.posterior.running_bound,
            "rho": self.posterior.problem.rho,
            "change": {name: self._verdicts(run) for name, run in self.after_change.items()},
        }

    def _verdicts(self, run: Run) -> dict[str, Any]:
        when, rho = self.setup.change_time, self.posterior.problem.rho
        left, returned = run.excursion(when, rho)
        return {
            "time": when,
            "alarm_before": (run.first_alarm(0.0) or when) < when,
            "alarm_time": run.first_alarm(when),
            "left_radius_time": left,
            "returned_time": returned,
            "certified_at_end": run.monitor[-1].certified and not run.stopped,
        }


def run_trial(
    setup: Setup,
    ready: tuple[Network, Posterior] | None = None,
    tell: Callable[[str], None] = lambda stage: None,
) -> Trial:
    """Run a trial, with the model and posterior that are `ready`, or else with new ones."""
    with open_rig(setup.real, setup.controller.states, setup.controller.command_names) as rig:
        setup.check_joints(len(rig.commands))
        held_out: dict[str, Array] = {}
        if ready:
            network, posterior = ready
        else:
            tell("collecting in the nominal world, and training")
            preparation = Preparation(setup, rig)
            network, held_out = preparation.train()
            network = network.replace(robot=preparation.problem.robot)
            tell("certifying")
            posterior = preparation.certify(network)
        comparison = _Comparison(Runner(setup, rig, network, posterior))
        for kind in ("integral", "observer"):
            tell(f"tuning and running `{kind}` in the real world")
            comparison.add_peers(kind)
        after_change = {}
        if setup.change:
            tell("changing the world mid-run")
            after_change = {name: comparison.with_change(name) for name in ("frozen", "adaptive")}
        comparison.runs["adaptive"] = comparison.runs.pop("adaptive")  # ours comes last
        found = (comparison.runs, comparison.gains, comparison.grids, after_change)
        return Trial(setup, rig.commands, network, posterior, held_out, *found)


class _Comparison:
    """Scores on the scenario's own motion and noise, and tunes on others."""

    def __init__(self, runner: Runner) -> None:
        self._runner, self._setup = runner, runner.setup
        self.runs = {name: self._scored(name) for name in ("frozen", "adaptive")}
        self.gains: dict[str, float] = {}
        self.grids: dict[str, dict[float, Score]] = {}
        self._roughest_in_tuning = ROUGHER * self._tuning("adaptive").command_roughness

    def add_peers(self, kind: str) -> None:
        setup = self._setup
        first = setup.settings.bandwidth * setup.real.dt / 16
        grid = Grid(lambda gain: self._tuning(kind, gain), first)
        roughest = ROUGHER * self.runs["adaptive"].command_roughness
        # A gain at the limit in tuning may be just past it on the scored motion.
        for gain in grid.ranked(self._roughest_in_tuning):
            self.gains[kind], self.runs[kind] = gain, self._scored(kind, gain)
            if self.runs[kind].command_roughness <= roughest or not gain:
                break
        if kind == "observer":
            gain = self.gains["observer_unlimited"] = grid.ranked()[0]
            self.runs["observer_unlimited"] = self._scored(kind, gain)
        self.grids[kind] = dict(sorted(grid.scores.items()))

    def with_change(self, name: str) -> Run:
        setup, world = self._setup, self._setup.before_change
        controller = self._runner.controller(name, world, setup.controller.sine_seed)
        return self._runner.run(controller, world, setup.settings.duration, setup.changed(world))

    def _scored(self, name: str, gain: float = 0.0) -> Run:
        setup = self._setup
        controller = self._runner.controller(name, setup.real, setup.controller.sine_seed, gain)
        return self._runner.run(controller, setup.real, setup.settings.duration)

    def _tuning(self, name: str, gain: float = 0.0) -> Score:
        setup, step = self._setup, 1 + self._setup.settings.seed
        world = replace(setup.real, seed=(setup.real.seed + step) % 2**32)
        sine_seed = (setup.controller.sine_seed + step) % 2**32
        controller = self._runner.controller(name, world, sine_seed, gain)
        run = self._runner.run(controller, world, setup.settings.tuning_duration)
        return Score(run.tracking_rmse, run.command_roughness)
