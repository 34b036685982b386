"""Gazebo in a child process, so that its libraries never meet those of torch or rclpy."""

import json
import subprocess
import tempfile
import weakref
from multiprocessing import Pipe
from pathlib import Path
from typing import Any, NoReturn
from xml.etree.ElementTree import Element, ElementTree

import numpy as np

from ct_adapt.arrays import Array
from ct_adapt.plants import gazebo_worker
from ct_adapt.plants.gazebo_install import gazebo_environment, gazebo_missing, gazebo_python

_ANSWER_TIMEOUT = 120.0  # s


class GazeboProcess:
    """Asks `gazebo_worker`, which describes the requests. A state is (2·joints,)."""

    def __init__(self) -> None:
        self._folder = tempfile.TemporaryDirectory(prefix="ct_adapt_gazebo_")
        self._log = Path(self._folder.name, "gazebo.log")
        self._start_worker()

    def load(self, sdf: Element, state: Array, **request: Any) -> None:
        """Load a world, with its joints in this state."""
        position, velocity = state.reshape(2, -1)
        self._ask_about(sdf, b"W", position=position, velocity=velocity, **request)

    def inertials(self, sdf: Element, model: str, links: list[str]) -> Array:
        """Return a row for each link, of what Gazebo computes from its shapes."""
        return self._ask_about(sdf, b"I", model=model, links=links).reshape(len(links), -1)

    def advance(self, efforts: Array) -> Array:
        """Hold the efforts for one sample, and return the new state."""
        return self._ask(b"S" + efforts.tobytes())

    def close(self) -> None:
        """Stop Gazebo."""
        self._stop()

    def _ask_about(self, sdf: Element, kind: bytes, **request: Any) -> Array:
        path = Path(self._folder.name, "world.sdf")
        ElementTree(sdf).write(path)
        text = json.dumps({"path": str(path), **request}, default=np.ndarray.tolist)
        return self._ask(kind + text.encode())

    def _start_worker(self) -> None:
        its_requests, self._requests = Pipe(duplex=False)
        self._answers, its_answers = Pipe(duplex=False)
        pipes = (its_requests.fileno(), its_answers.fileno())
        with its_requests, its_answers, self._log.open("wb") as log:
            try:
                self._worker = subprocess.Popen(
                    [gazebo_python(), gazebo_worker.__file__, *map(str, pipes)],
                    env=gazebo_environment(),
                    pass_fds=pipes,
                    start_new_session=True,  # Gazebo would take a Ctrl-C and stop in mid-step
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                )
            except OSError as error:
                raise gazebo_missing(f"{gazebo_python()} does not run ({error.strerror})") from None
        self._stop = weakref.finalize(self, _stop, self._worker, self._folder)

    def _ask(self, request: bytes) -> Array:
        try:
            self._requests.send_bytes(request)
            if not self._answers.poll(_ANSWER_TIMEOUT):
                raise TimeoutError(f"Gazebo gave no answer in {_ANSWER_TIMEOUT:g} s")
            return np.frombuffer(self._answers.recv_bytes())
        except (EOFError, BrokenPipeError):
            self._report_exit()

    def _report_exit(self) -> NoReturn:
        status = self._worker.wait()
        if status == gazebo_worker.NO_GAZEBO:
            raise gazebo_missing(f"{gazebo_python()} cannot import its bindings") from None
        said = self._log.read_text(errors="replace").strip().splitlines()
        errors = [line for line in said if "error" in line.lower()] or said or ["no message"]
        raise ChildProcessError(f"Gazebo stopped with status {status}: {errors[0]}") from None


def _stop(worker: "subprocess.Popen[bytes]", folder: "tempfile.TemporaryDirectory[str]") -> None:
    worker.kill()  # it holds nothing that needs saving
    worker.wait()
    folder.cleanup()
