"""Follows the processes of `ct-adapt run` from start to end, with a status line and a bag."""

import shutil
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from rosbags.rosbag2 import StoragePlugin, Writer

from ct_adapt.nodes.main import spin
from ct_adapt.nodes.recorder import Recorder
from ct_adapt.scenarios.children import Children, ask_to_stop
from ct_adapt.scenarios.processes import Plan

START_TIMEOUT = 300.0  # s; the first start compiles the kernels
DRAIN_TIME = 0.2  # s for the last messages to be answered
STOP_TIME = 10.0  # s


class Supervisor:
    """Afterwards `has_started` says whether a sample came, and `failure` what went wrong."""

    def __init__(self, plan: Plan, nodes: Children, executor: Any, stop_signals: list[int]) -> None:
        self._source, self._nodes = plan.nodes[0], nodes
        self._executor, self._stop_signals = executor, stop_signals
        self.has_started, self.failure = False, ""

    def record(self, bag: Path) -> None:
        """Record until the source of samples ends or a stop signal comes, and stop the nodes."""
        is_lock_step = getattr(self._source.settings, "lock_step", False)
        with Writer(bag, version=8, storage_plugin=StoragePlugin.MCAP) as writer:
            self._recorder = Recorder(writer, list(self._nodes), is_lock_step)
            self._executor.add_node(self._recorder)
            self._await_samples()
            if self.has_started:
                self._show_status_until_the_end()
            self._note_failure()
            ask_to_stop(self._nodes)
            self._spin(STOP_TIME, lambda: len(self._ended()) == len(self._nodes))
            if failed := [name for name in self._ended() if self._nodes[name].returncode > 0]:
                self.failure = self.failure or f"{' and '.join(failed)} failed to stop cleanly"
            self._spin(0.1)
            self._executor.shutdown()
            self._recorder.destroy_node()

    def _await_samples(self) -> None:
        recorder = self._recorder
        self._spin(
            START_TIMEOUT, lambda: self._stop_signals or self._ended() or recorder.has_samples
        )
        self.has_started = recorder.has_samples or self._nodes[self._source.name].poll() == 0

    def _show_status_until_the_end(self) -> None:
        source, is_terminal = self._nodes[self._source.name], sys.stdout.isatty()

        def is_over() -> bool:
            return bool(self._stop_signals) or source.poll() is not None

        self._spin(1.0, is_over)  # until the nodes have reported on their first samples
        while not is_over():
            if is_terminal:
                line = self._status_line()[: shutil.get_terminal_size().columns - 1]
                print(f"\r\033[K{line}", end="", flush=True)
            else:
                print(self._status_line(), flush=True)
            self._spin(0.25 if is_terminal else 1.0, is_over)
        if is_terminal:
            print()
        self._spin(DRAIN_TIME)

    def _note_failure(self) -> None:
        if failed := [name for name in self._ended() if self._nodes[name].returncode]:
            verdict = "failed" if self.has_started else "failed to start"
            self.failure = f"{' and '.join(failed)} {verdict}"
        elif not (self.has_started or self._stop_signals):
            self.failure = "no sample came: " + self._status_line()

    def _status_line(self) -> str:
        messages = {name: status.message for name, status in self._recorder.statuses.items()}
        messages.update(dict.fromkeys(self._ended(), "ended"))
        return " | ".join(f"{name}: {messages.get(name, 'silent')}" for name in self._nodes)

    def _ended(self) -> list[str]:
        return [name for name, process in self._nodes.items() if process.poll() is not None]

    def _spin(self, longest: float, is_over: Callable[[], object] = bool) -> None:
        end = time.monotonic() + longest
        spin(self._recorder, self._executor, lambda: time.monotonic() > end or is_over())
