"""A plan's nodes as child processes, for machines that have no `ros2 launch`."""

import ctypes
import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from ct_adapt.scenarios.processes import Plan

_PR_SET_PDEATHSIG = 1
_STOP_TIME = 10.0  # s between asking a node to stop and killing it
_LOG_FORMAT = "\r\033[K[{name}] {message}" if sys.stderr.isatty() else "[{name}] {message}"

Children = dict[str, subprocess.Popen[bytes]]


@contextmanager
def running(plan: Plan) -> Iterator[Children]:
    """Start each node, and yield the processes by name. None outlives this one, however it ends."""
    prctl = ctypes.CDLL(None).prctl
    environment = {"RCUTILS_CONSOLE_OUTPUT_FORMAT": _LOG_FORMAT, **os.environ}
    children: Children = {}
    with TemporaryDirectory(prefix="ct_adapt_") as folder:
        try:
            for node in plan.nodes:
                arguments = plan.ros_arguments(node, Path(folder))
                children[node.name] = subprocess.Popen(
                    [sys.executable, "-m", "ct_adapt.nodes", node.kind, *arguments],
                    env=environment,
                    start_new_session=True,  # Ctrl-C reaches only us, and we stop them in order
                    preexec_fn=lambda: prctl(_PR_SET_PDEATHSIG, signal.SIGTERM),
                )
            yield children
        finally:
            ask_to_stop(children)
            for child in children.values():
                try:
                    child.wait(_STOP_TIME)
                except subprocess.TimeoutExpired:
                    child.kill()
                    child.wait()


def ask_to_stop(children: Children) -> None:
    """Ask each node that still runs to stop."""
    for child in children.values():
        child.terminate()
