"""A loop's promised signals, and the watch on the promise that was made from their recording."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ct_adapt.arrays import Array
from ct_adapt.robot import Robot
from ct_adapt.sls.promise_monitor import PromiseMonitor
from ct_adapt.sls.promised_signals import named_signals
from ct_adapt.sls.recorded_promise import RecordedPromise
from ct_adapt.sls.verdict import MISSED, Reason, Status

# These robots' commands are their reference and a bounded correction, so they need no promise.
_ERRORS_ONLY = ("position_joints", "velocity_joints", "base")


class PromiseWatch:
    """`values` are the latest errors and commands, and `labels` their names, with units.

    They are what `ct-adapt promise` needs recorded. Its file, at `path`, need not exist yet: until
    it does, `promise` is None and the loop is not certified.
    """

    def __init__(
        self,
        robot: Robot,
        dt: float,
        states: Sequence[str] = (),
        commands: Sequence[str] = (),
        path: str = "",
        alpha: float = 0.01,
    ) -> None:
        names, units = named_signals(robot, states, commands)
        names = [name.lstrip("/") for name in names]  # as a recording spells them
        self._states = nx = robot.state_size
        names = [f"{name} error" for name in names[:nx]] + [
            f"{name.removesuffix(' command')} command" for name in names[nx:]
        ]
        labels = [f"{n} [{unit}]" if unit else n for n, unit in zip(names, units, strict=True)]
        self.labels = labels[:nx] if robot.robot_type in _ERRORS_ONLY else labels
        self.values = np.zeros(len(self.labels))
        self.promise: RecordedPromise | None = None
        self._monitor: PromiseMonitor | None = None
        advice = f"record ~/promised, and run ct-adapt promise BAG --out {path or 'promise.npz'}"
        self._lack = Status().with_objections({Reason.NO_PROMISE: f"{Reason.NO_PROMISE}: {advice}"})
        if path and Path(path).exists():
            self.promise = RecordedPromise.load(path)
            self._watched = self.promise.columns(self.labels, dt, path)
            self._monitor = self.promise.monitor(alpha)

    @property
    def status(self) -> Status:
        """The monitor's findings since the last `reset`."""
        return self._monitor.status if self._monitor else self._lack

    def reset(self) -> None:
        """Begin a new test, as the loop takes command."""
        if self._monitor:
            self._monitor.reset()

    def interrupt(self, reason: str = MISSED) -> None:
        """Say that the loop is not running as it was recorded."""
        if self._monitor:
            self._monitor.interrupt(reason)

    def step(self, error: Array, command: Array) -> None:
        """Take the state less its reference (nx,), and the command (nu,) that was sent for it."""
        self.values[: self._states] = error
        if len(self.values) > self._states:
            self.values[self._states :] = command
        if self._monitor:
            self._monitor.step(self.values[self._watched])

    def statement(self) -> str:
        """Return the promises and what they assume, or how to get them."""
        if not self.promise:
            return self._lack.reason
        return " ".join([*self.promise.sentences(), *self.promise.notes()])

    def summary(self) -> dict[str, Any]:
        """Return the promises as plain values."""
        return self.promise.summary() if self.promise else {}

    def diagnostics(self) -> dict[str, object]:
        """Return each signal's count of samples outside its promise."""
        return self.status.counts_by_name(self.promise.promises if self.promise else ())
