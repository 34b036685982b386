"""A robot in Gazebo, headless and in lock-step: the same efforts give the same motion."""

import json
import subprocess
import tempfile
import weakref
from multiprocessing import Pipe
from pathlib import Path
from typing import NoReturn

import numpy as np

from ct_adapt.arrays import Array, finite_array
from ct_adapt.errors import InputError
from ct_adapt.plants import gazebo_worker
from ct_adapt.plants.base import JointLimits, Measurement, Plant
from ct_adapt.plants.gazebo_install import (
    GazeboMissingError,
    gazebo_environment,
    gazebo_missing,
    gazebo_python,
)
from ct_adapt.plants.gazebo_world import GazeboSettings, World

__all__ = ["Gazebo", "GazeboMissingError"]

_ANSWER_TIMEOUT = 120.0  # s


class Gazebo(Plant):
    """Measures the joints' positions and velocities. The commands are the joints' efforts.

    A mimic joint is measured, and takes no command.

    Gazebo runs in a child process, so its libraries never meet those of torch or rclpy.
    """

    def __init__(self, settings: GazeboSettings) -> None:
        self._folder = tempfile.TemporaryDirectory(prefix="ct_adapt_gazebo_")
        self._log = Path(self._folder.name, "gazebo.log")
        self._start_worker()
        try:
            self.reset(settings)
        except BaseException:
            self.close()
            raise

    @property
    def limits(self) -> dict[str, JointLimits]:
        """The joints' limits in the SDF file."""
        return self._limits

    def reset(self, settings: GazeboSettings) -> None:
        """Start a new run, from rest, in any world. This is much quicker than a new plant."""
        world = World(settings)
        self.names, self.command_names = world.joint_names, world.actuated
        self._limits = world.limits
        self._samples = 0
        self._state = np.concatenate([world.start, np.zeros(len(self.names))])
        self._load(settings)

    def measure(self) -> Measurement:
        """Return the joints' positions and velocities."""
        position, velocity = self._state.reshape(2, -1).copy()
        return Measurement(position, velocity)

    def advance(self, command: Array) -> None:
        """Hold the efforts for one sample."""
        efforts = finite_array("command", command, (len(self.command_names),))
        if self._payload_due(self._settings) != self._payload:
            self._load(self._settings)
        self._state = self._ask(b"S" + efforts.tobytes())
        self._samples += 1

    def retune(self, settings: GazeboSettings) -> None:
        """Take on new masses or friction; the joints keep their positions and velocities."""
        if World(settings).joint_names != self.names:
            raise InputError("the world must keep its joints while the plant runs")
        self._load(settings)

    def close(self) -> None:
        """Stop Gazebo."""
        self._stop()

    def _payload_due(self, settings: GazeboSettings) -> float:
        is_due = (self._samples + 0.5) * settings.dt > settings.payload_time
        return settings.payload if is_due else 0.0

    def _load(self, settings: GazeboSettings) -> None:
        """Load the world afresh at the present state: Gazebo cannot change a mass in place."""
        world, path = World(settings), Path(self._folder.name, "world.sdf")
        self._settings, self._payload = settings, self._payload_due(settings)
        world.apply_settings(self._auto_inertials(world, path), self._payload)
        world.write(path)
        position, velocity = self.measure()
        request = {
            "path": str(path),
            "model": world.model_name,
            "joints": world.joint_names,
            "actuated": world.actuated,
            "position": position.tolist(),
            "velocity": velocity.tolist(),
            "steps": world.steps,
            "stribeck": world.per_joint["stribeck_friction"],
            "stribeck_speed": settings.stribeck_speed,
        }
        self._state = self._ask(b"W" + json.dumps(request).encode())

    def _auto_inertials(self, world: World, path: Path) -> list[list[float]]:
        """Ask the simulator, since `gz sdf` gives a mesh 1 kg and overwrites a given mass."""
        if not world.auto_links:
            return []
        world.write(path)
        request = {"path": str(path), "model": world.model_name, "links": world.auto_links}
        answer = self._ask(b"I" + json.dumps(request).encode())
        return answer.reshape(len(world.auto_links), -1).tolist()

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
