"""The whole trial, from the nominal world to the scores."""

import math
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from ct_adapt.arrays import Array
from ct_adapt.control.promised import PromiseWatch
from ct_adapt.errors import InputError
from ct_adapt.robot import Robot
from ct_adapt.sls.recorded_promise import RecordedPromise, promise_from_recording
from ct_adapt.trial.declared import units_of
from ct_adapt.trial.failure import failure_of
from ct_adapt.trial.kinds import make_runner
from ct_adapt.trial.rig import open_rig
from ct_adapt.trial.runs import OURS, Run, Runner, Tell, simulate
from ct_adapt.trial.settings import Setup, delay_of
from ct_adapt.trial.tuning import NO_GAINS, Gains, Grid, Peer, Score

ROUGHER = 1.25  # how much rougher than ours the limited peers' commands may be
MOST_SCORED = 3  # of a peer's best gains, in search of ones that keep to that limit


@dataclass
class Trial:
    """All that a trial found. One with a `failure` has run only ours and the baseline.

    runs: each controller in the real world, ours last.
    found: what ours learned of the robot.
    gains, grids: each tuned peer's gains, and the grid that they came from.
    left_out: why each of the other peers cannot run this robot.
    promise: made from another run of ours, or else `no_promise` says why not.
    after_change: the baseline and ours, with the scenario's change made half-way.
    """

    runner: Runner
    robot: Robot
    runs: dict[str, Run]
    found: dict[str, Any]
    failure: str = ""
    gains: dict[str, Gains] = field(default_factory=dict)
    grids: dict[str, Grid] = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)
    promise: RecordedPromise | None = None
    no_promise: str = ""
    after_change: dict[str, Run] = field(default_factory=dict)

    @property
    def setup(self) -> Setup:
        """The scenario."""
        return self.runner.setup

    @property
    def joints(self) -> tuple[str, ...]:
        """The commands' names."""
        return self.runner.rig.commands

    @property
    def error_units(self) -> list[str]:
        """The unit of each joint's error, which is empty where none was declared."""
        return units_of(self.robot)[: self.robot.command_size]

    @property
    def command_units(self) -> list[str]:
        """The unit of each command."""
        return units_of(self.robot)[self.robot.state_size :]

    @property
    def delay_found(self) -> int:
        """Samples from a command to its measured effect."""
        return self.runs[OURS].delay_found

    @property
    def delay_margin(self) -> int | None:
        """Samples of delay beyond the real world's that the feedback's linear model bears."""
        if not (posterior := self.runner.posterior):
            return None
        return posterior.problem.delay + posterior.delay_margin - delay_of(self.setup.real)

    def grid_of(self, peer: str) -> Grid:
        """Return the grid that a tuned peer's gains came from."""
        return self.grids[self.runner.peers()[peer].tuned_as or peer]

    def promised_signals(self) -> Array:
        """Return the signals (n, ·) that the promise is about, in our scored run."""
        assert self.promise
        return _errors_and_commands(self.runs[OURS], self.robot)[:, : len(self.promise.labels)]


def run_trial(
    setup: Setup, folder: Path | None = None, reuse: bool = False, tell: Tell = lambda line: None
) -> Trial:
    """Run a trial. Once ours has passed its runs, its new files go into `folder`."""
    with open_rig(setup.real, setup.controller.states, setup.controller.command_names) as rig:
        setup.check_joints(len(rig.commands))
        runner = make_runner(setup, rig, reuse, tell)
        tell(f"running `{OURS}` and `{runner.baseline}` in the real world")
        experiment = _Experiment(runner, tell)
        trial = experiment.trial
        if not trial.failure:
            experiment.record_promise()
        if not trial.failure:
            if folder and not reuse:
                runner.save(folder)
            experiment.compare()
            if folder:
                runner.save_peers(folder)
            experiment.make_change()
        trial.runs[OURS] = trial.runs.pop(OURS)
        return trial


class _Experiment:
    """Scores on the scenario's own motion and noise, and tunes on others."""

    def __init__(self, runner: Runner, tell: Tell) -> None:
        self._runner, self._tell = runner, tell
        self._setup = setup = runner.setup
        self._ours = runner.controller(OURS, setup.real, setup.controller.sine_seed)
        runs = {
            OURS: runner.run(self._ours, setup.real, setup.settings.duration),
            runner.baseline: self._scored(runner.baseline),
        }
        self.trial = Trial(runner, self._ours.loop.robot, runs, runner.found(self._ours))
        self.trial.failure = failure_of(runs[OURS], runs[runner.baseline], runner, self.trial.robot)

    def record_promise(self) -> None:
        """Promise from a run with other noise, so that the scored run can test the promise."""
        setup, trial, settings = self._setup, self.trial, self._setup.settings
        self._tell(f"recording `{OURS}` for {settings.promise_duration:g} s, for its promise")
        world = replace(setup.real, seed=_other(setup.real.seed, 2 + settings.seed))
        controller = self._runner.controller(OURS, world, setup.controller.sine_seed)
        run = self._runner.run(controller, world, settings.settling + settings.promise_duration)
        if run.stopped:
            trial.failure = f"`{OURS}` gave up after {run.t[-1]:.2f} s of recording: {run.stopped}"
            return
        labels = PromiseWatch(trial.robot, world.dt, setup.controller.states, trial.joints).labels
        signals = _errors_and_commands(run, trial.robot)[:, : len(labels)]
        try:
            trial.promise = promise_from_recording(
                [signals], world.dt, labels, settling=settings.settling
            )
        except InputError as error:
            trial.no_promise = str(error)

    def compare(self) -> None:
        peers = {n: peer for n, peer in self._runner.peers().items() if n not in self.trial.runs}
        roughest = ROUGHER * self._tuning(OURS).command_roughness
        for number, (name, peer) in enumerate(peers.items(), 1):
            doing = "tuning and running" if peer.knobs else "running"
            self._tell(f"comparing, {number} of {len(peers)}: {doing} `{name}`")
            try:
                if peer.knobs:
                    self._add_tuned(name, peer, roughest if peer.is_limited else math.inf)
                else:
                    self.trial.runs[name] = self._scored(name)
            except InputError as refusal:  # a peer's limits are no reason to lose the trial
                self.trial.left_out[name] = str(refusal)

    def make_change(self) -> None:
        setup, world = self._setup, self._setup.before_change
        if setup.change:
            self._tell("changing the world in mid-run")
            for name in (self._runner.baseline, OURS):
                controller = self._runner.controller(name, world, setup.controller.sine_seed)
                self.trial.after_change[name] = self._runner.run(
                    controller, world, setup.settings.duration, setup.changed(world)
                )

    def _add_tuned(self, name: str, peer: Peer, roughest_in_tuning: float) -> None:
        trial, kind = self.trial, peer.tuned_as or name
        if kind not in trial.grids:
            trial.grids[kind] = Grid(lambda gains: self._tuning(kind, gains), peer.knobs)
        roughest = ROUGHER * trial.runs[OURS].command_roughness if peer.is_limited else math.inf
        # Gains at the limit in tuning may be just past it on the scored motion.
        tried = []
        for gains in trial.grids[kind].ranked(roughest_in_tuning)[:MOST_SCORED]:
            same = (other for other, used in trial.gains.items() if (other, used) == (kind, gains))
            run = next((trial.runs[other] for other in same), None) or self._scored(kind, gains)
            tried.append((gains, run))
            if not run.stopped and run.command_roughness <= roughest:
                tried.reverse()
                break
        trial.gains[name], trial.runs[name] = tried[0]

    def _scored(self, name: str, gains: Gains = NO_GAINS) -> Run:
        setup = self._setup
        controller = self._runner.controller(name, setup.real, setup.controller.sine_seed, gains)
        return self._runner.run(controller, setup.real, setup.settings.duration)

    def _tuning(self, name: str, gains: Gains = NO_GAINS) -> Score:
        setup, step = self._setup, 1 + self._setup.settings.seed
        world = replace(setup.real, seed=_other(setup.real.seed, step))
        sine_seed, duration = (
            _other(setup.controller.sine_seed, step),
            setup.settings.tuning_duration,
        )
        controller = self._runner.controller(name, world, sine_seed, gains)
        run = simulate(self._runner.rig, controller, world, duration, settling=duration / 2)
        return Score(run.tracking_rmse, run.command_roughness)


def _other(seed: int, step: int) -> int:
    return (seed + step) % 2**32


def _errors_and_commands(run: Run, robot: Robot) -> Array:
    """As the loop itself sees them, so with the sensors' noise."""
    return np.hstack([robot.difference(run.measured, run.target), run.command])
