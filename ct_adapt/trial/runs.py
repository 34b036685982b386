"""One run of a controller in a world, and its scores."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ct_adapt.adaptation.inverse_model import InverseModel
from ct_adapt.adaptation.laws.closed_loop import Learner
from ct_adapt.arrays import Array
from ct_adapt.control.loop import ControlLoop
from ct_adapt.network.model import Network
from ct_adapt.robot.settings import NO_LIMIT
from ct_adapt.sls.monitor import Status
from ct_adapt.sls.posterior import Posterior
from ct_adapt.trial.controllers import Adaptive, Controller, Integral, Observer
from ct_adapt.trial.rig import Rig
from ct_adapt.trial.settings import Setup

PEERS = {"integral": Integral, "observer": Observer}


@dataclass(frozen=True)
class Run:
    """What happened at each of n samples. A run ends early if the loop gives up."""

    t: Array  # (n,), s
    reference: Array  # (n, joints), the positions wanted
    error: Array  # (n, joints), of the true positions
    command: Array  # (n, joints)
    monitor: list[Status]
    delay: Array  # (n,), samples by which the feed-forward looked ahead
    pauses: int  # in adaptation
    stopped: str  # why the fallback went out
    settling: float  # s that are not scored

    @property
    def tracking_rmse(self) -> float:
        """Over all joints; infinite if the loop gave up."""
        return self._rms(self.error)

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
    def cost(self) -> Array:
        """(n,): the realised cost of the latest whole episode."""
        return np.array([status.last_cost for status in self.monitor])

    @property
    def shift_estimate(self) -> Array:
        """(n,): the monitor's windowed estimate."""
        return np.array([status.shift_estimate for status in self.monitor])

    @property
    def mean_cost(self) -> float:
        """Per episode, to compare with the posterior's `running_bound`."""
        return self._mean(self.cost)

    @property
    def certified_share(self) -> float:
        """The share of the time in which the monitor had no objection."""
        return self._mean(np.array([status.certified for status in self.monitor]))

    def first_alarm(self, start: float) -> float | None:
        """Return the first time from `start` at which the monitor's alarm stands."""
        alarms = [status.has_alarm for status in self.monitor]
        return self._first(np.array(alarms), start)

    def excursion(self, start: float, rho: float) -> tuple[float | None, float | None]:
        """Return when, from `start`, the estimate first leaves ρ, and when it is back for good."""
        is_outside = self.shift_estimate > rho
        left = self._first(is_outside, start)
        if left is None or self.stopped:
            return left, None
        return left, self._first(~is_outside, self.t[is_outside][-1])

    def _first(self, holds: NDArray[np.bool_], start: float) -> float | None:
        times = self.t[holds & (self.t >= start - 1e-9)]
        return round(float(times[0]), 9) if len(times) else None

    def _mean(self, values: Array) -> float:
        return math.inf if self.stopped else float(values[self.t >= self.settling - 1e-9].mean())

    def _rms(self, values: Array) -> float:
        return math.sqrt(self._mean(values**2))


class Runner:
    """Runs the controllers of one model and posterior."""

    def __init__(self, setup: Setup, rig: Rig, network: Network, posterior: Posterior) -> None:
        self.setup, self._rig, self._posterior = setup, rig, posterior
        self._model = InverseModel(network, posterior.problem)

    def controller(self, name: str, world: Any, sine_seed: int, gain: float = 0.0) -> Controller:
        """Return `frozen`, `adaptive`, or one of the peers, which are told the world's delay."""
        settings = replace(self.setup.controller, sine_seed=sine_seed, auto_resume=True)
        if name != "adaptive" and not settings.error_limit:  # or its large errors would go unscored
            settings = replace(settings, error_limit=(NO_LIMIT,))
        loop = ControlLoop(self._posterior, settings, self._model)
        if name == "adaptive":
            return Adaptive(loop, Learner(self._model, self.setup.learner))
        if name in PEERS:
            delay = world.actuator_delay + world.sensor_delay
            loop.feedforward = PEERS[name](loop, self._model, delay, gain)
        return Controller(loop)

    def run(self, controller: Controller, world: Any, duration: float, later: Any = None) -> Run:
        """Run for `duration` seconds. Half-way through, the world takes the settings `later`."""
        rig, loop, joints = self._rig, controller.loop, self._model.commands
        plant, command = rig.start(world), np.zeros(joints)
        samples, rows, monitor = round(duration / world.dt), [], []
        for k in range(samples):
            if later and k == samples // 2:
                plant.plant.retune(later)
                plant.settings = later
            t = k * world.dt
            state = rig.state(plant.measure())
            answer = None if plant.is_lost else controller.step(t, state)
            command = command if answer is None else answer
            wanted, position = loop.motion.at(t)[:joints], rig.true_state()[:joints]
            rows.append((t, wanted, position - wanted, command, controller.delay))
            monitor.append(loop.monitor.status)
            if loop.stopped:
                break
            plant.advance(answer)
        t_all, reference, error, commands, delay = map(np.array, zip(*rows, strict=True))
        return Run(
            *(t_all, reference, error, commands, monitor, delay),
            pauses=controller.pauses,
            stopped=loop.stopped or "",
            settling=self.setup.settings.settling,
        )
