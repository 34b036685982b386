"""One run of a controller in a world, and its scores."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ct_adapt.arrays import Array
from ct_adapt.sls.monitor import Status
from ct_adapt.sls.posterior import Posterior
from ct_adapt.trial.controllers import Controller
from ct_adapt.trial.rig import Rig
from ct_adapt.trial.settings import Setup
from ct_adapt.trial.tuning import NO_GAINS, Gains, Peer

OURS = "adaptive"

Tell = Callable[[str], None]  # takes a line of progress


@dataclass(frozen=True)
class Run:
    """What happened at each of n samples. A run ends early if the loop gives up."""

    t: Array  # (n,), s
    target: Array  # (n, nx), the state wanted
    state: Array  # (n, nx), free of noise and delay
    measured: Array  # (n, nx)
    command: Array  # (n, nu)
    feedback: Array  # (n, nu), the command's part that the linear model sees
    delay: Array  # (n,), samples by which the feed-forward looked ahead
    monitor: list[Status]  # empty if the controller has no certificate
    pauses: int  # in adaptation
    stopped: str  # why the loop gave up
    settling: float  # s that are not scored

    @property
    def reference(self) -> Array:
        """(n, nu): the positions wanted, or a base's speeds."""
        return self.target[:, : self.command.shape[1]]

    @property
    def error(self) -> Array:
        """(n, nu): how far the true ones were from those."""
        return self.state[:, : self.command.shape[1]] - self.reference

    @property
    def is_scored(self) -> NDArray[np.bool_]:
        """(n,): the samples after the settling time."""
        return self.t >= self.settling - 1e-9

    @property
    def tracking_rmse(self) -> float:
        """Over all joints; infinite if the loop gave up."""
        return self._rms(self.error)

    @property
    def joint_rmse(self) -> list[float]:
        """Of each joint."""
        return [self._rms(column) for column in self.error.T]

    @property
    def command_roughness(self) -> float:
        """The RMS step from one command to the next."""
        return self._rms(np.diff(self.command, axis=0, prepend=self.command[:1]))

    @property
    def command_rms(self) -> float:
        """The effort."""
        return self._rms(self.command)

    @property
    def whole_run_rmse(self) -> float:
        """The tracking error, with the settling time counted in."""
        return math.inf if self.stopped else math.sqrt(np.mean(self.error**2))

    @property
    def delay_found(self) -> int:
        """The usual delay in the last quarter, since one between two samples flickers."""
        return round(float(np.median(self.delay[3 * len(self.delay) // 4 :])))

    @property
    def shift_estimate(self) -> Array:
        """(n,): the monitor's windowed estimate."""
        return np.array([status.shift_estimate for status in self.monitor])

    @property
    def mean_cost(self) -> float:
        """Per episode, to compare with the posterior's `running_bound`."""
        return self._mean(np.array([status.last_cost for status in self.monitor]))

    @property
    def is_certified(self) -> NDArray[np.bool_]:
        """(n,): where the monitor had no objection."""
        return np.array([status.certified for status in self.monitor])

    @property
    def certified_share(self) -> float:
        """The share of the scored time in which it had none."""
        return self._mean(self.is_certified.astype(float))

    def first_alarm(self, start: float) -> float | None:
        """Return the first time from `start` at which the monitor's alarm stands."""
        return self.first(np.array([status.has_alarm for status in self.monitor]), start)

    def excursion(self, start: float, rho: float) -> tuple[float | None, float | None]:
        """Return when, from `start`, the estimate first leaves ρ, and when it is back for good."""
        is_outside = self.shift_estimate > rho
        left = self.first(is_outside, start)
        if left is None or self.stopped:
            return left, None
        return left, self.first(~is_outside, self.t[is_outside][-1])

    def first(self, holds: NDArray[np.bool_], start: float) -> float | None:
        """Return the first time from `start` at which something holds (n,)."""
        times = self.t[holds & (self.t >= start - 1e-9)]
        return round(float(times[0]), 9) if len(times) else None

    def _mean(self, values: Array) -> float:
        return math.inf if self.stopped or not len(values) else float(values[self.is_scored].mean())

    def _rms(self, values: Array) -> float:
        return math.sqrt(self._mean(values**2))


def simulate(
    rig: Rig,
    controller: Controller,
    world: Any,
    duration: float,
    settling: float = 0.0,
    later: Any = None,
) -> Run:
    """Run for `duration` seconds. Half-way through, the world takes the settings `later`."""
    plant, loop, samples = rig.start(world), controller.loop, round(duration / world.dt)
    command, rows, monitor = plant.applied, [], []
    for k in range(samples):
        if later and k == samples // 2:
            plant.plant.retune(later)
            plant.settings = later
        t, measured = k * world.dt, rig.state(plant.measure())
        answer = None if plant.is_lost else controller.step(t, measured)
        command = command if answer is None else answer
        feedback = loop.feedforward.unscheduled(loop.feedback)
        target, state = loop.motion.at(t), rig.true_state()
        rows.append((t, target, state, measured, command, feedback, controller.delay))
        if status := controller.status:
            monitor.append(status)
        if controller.stopped:
            break
        plant.advance(answer)
    columns: Any = map(np.array, zip(*rows, strict=True))
    ending = {"pauses": controller.pauses, "stopped": controller.stopped, "settling": settling}
    return Run(*columns, monitor=monitor, **ending)  # type: ignore[misc, arg-type]


class Runner(ABC):
    """The controllers of one kind of robot: `adaptive`, and its peers.

    baseline: the peer that does not adapt and is not tuned.
    useless_share: of the motion's RMS. A larger error fails the trial.
    posterior: the certificate of the shared feedback, if there is one.
    bandwidth: of that feedback in rad/s, if it was designed here.
    held_out: the model's RMS error in each command on unseen data, by a description.
    """

    baseline: str
    useless_share = 0.25
    posterior: Posterior | None = None
    bandwidth: float | None = None

    def __init__(self, setup: Setup, rig: Rig) -> None:
        self.setup, self.rig = setup, rig
        self.held_out: dict[str, Array] = {}

    @abstractmethod
    def peers(self) -> dict[str, Peer]:
        """Return the controllers to compare with, the baseline first."""

    @abstractmethod
    def controller(
        self, name: str, world: Any, sine_seed: int, gains: Gains = NO_GAINS
    ) -> Controller:
        """Return `adaptive`, or a peer with these values of its knobs."""

    def found(self, controller: Controller) -> dict[str, Any]:
        """Return what `adaptive` has learned of the robot in a run, by name."""
        return {}

    def save(self, folder: Path) -> None:  # noqa: B027 (servos and bases need no file)
        """Write the files that the robot's nodes need."""

    def save_peers(self, folder: Path) -> None:  # noqa: B027
        """Write those of any peer that can run as nodes."""

    def run(self, controller: Controller, world: Any, duration: float, later: Any = None) -> Run:
        """Return a run that is scored from the trial's settling time."""
        return simulate(self.rig, controller, world, duration, self.setup.settings.settling, later)
