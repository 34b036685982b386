"""Gazebo in a process of its own, stepped over a pipe.

This script runs under Gazebo's Python, so it uses the standard library alone. Its arguments are
the two ends of the pipe. It answers each request with the joints' positions and then their
velocities, as doubles. A request is either

    b"W" + JSON: load a world and place its joints; or
    b"S" + doubles: hold these efforts for one sample.
"""

import json
import math
import os
import sys
from array import array
from importlib import import_module
from multiprocessing.connection import Connection
from typing import Any

# Gazebo 10 dropped the version from its modules' names.
MODULE_NAMES = (("gz.sim", "gz.math"), ("gz.sim9", "gz.math8"), ("gz.sim8", "gz.math7"))
NO_GAZEBO = 3  # exit status


def import_gazebo() -> Any:
    """Return the simulator's module of whichever version is installed, or None."""
    for simulator, mathematics in MODULE_NAMES:
        try:
            import_module(mathematics)
            return import_module(simulator)
        except ImportError:
            continue
    return None


class Simulation:
    """One loaded world. It takes a new one to change a mass, which Gazebo cannot do in place."""

    def __init__(self, sim: Any, request: dict[str, Any]) -> None:
        self.state: list[float] = request["position"] + request["velocity"]
        self._sim, self._request = sim, request
        self._joints: list[Any] = []
        self._efforts = array("d")
        self._steps_left = 0
        self._fixture = sim.TestFixture(request["path"])
        self._fixture.on_pre_update(self._before_step)
        self._fixture.on_update(self._after_step)
        self._fixture.finalize()
        self._server = self._fixture.server()

    def advance(self, efforts: "array[float]") -> None:
        """Hold the efforts for one sample."""
        self._efforts, self._steps_left = efforts, self._request["steps"]
        self._server.run(True, self._steps_left, False)
        if self._steps_left:
            raise RuntimeError("Gazebo did not step the world")

    def close(self) -> None:
        """Stop the server, which refers back to this object and so would never be collected."""
        self._server = self._fixture = None

    def _before_step(self, _: Any, entities: Any) -> None:
        if not self._joints:
            self._place_joints(entities)
        velocities = self.state[len(self._joints) :]
        for i, joint in enumerate(self._joints):
            joint.set_force(entities, [self._efforts[i] - self._stribeck(i, velocities[i])])

    def _after_step(self, _: Any, entities: Any) -> None:
        self._steps_left -= 1
        self.state = [joint.position(entities)[0] for joint in self._joints]
        self.state += [joint.velocity(entities)[0] for joint in self._joints]

    def _place_joints(self, entities: Any) -> None:
        sim, request = self._sim, self._request
        world = sim.World(sim.world_entity(entities))
        model = sim.Model(world.model_by_name(entities, request["model"]))
        for i, name in enumerate(request["joints"]):
            joint = sim.Joint(model.joint_by_name(entities, name))
            joint.enable_position_check(entities, True)
            joint.enable_velocity_check(entities, True)
            joint.reset_position(entities, [request["position"][i]])
            joint.reset_velocity(entities, [request["velocity"][i]])
            self._joints.append(joint)

    def _stribeck(self, i: int, velocity: float) -> float:
        """Return the friction that Gazebo lacks: F·sign(v)·exp(−(v/v_s)²), its sign rounded."""
        ratio = velocity / self._request["stribeck_speed"]
        return self._request["stribeck"][i] * math.tanh(20 * ratio) * math.exp(-ratio * ratio)


def serve(requests: Connection, answers: Connection) -> int:
    """Answer requests until the pipe closes; return the exit status."""
    sim = import_gazebo()
    if sim is None:
        return NO_GAZEBO
    simulation: Any = None
    try:
        while True:
            request = requests.recv_bytes()
            if request[:1] == b"S":
                simulation.advance(array("d", request[1:]))
            else:
                if simulation:
                    simulation.close()
                simulation = Simulation(sim, json.loads(request[1:]))
            answers.send_bytes(array("d", simulation.state))
    except (EOFError, BrokenPipeError):
        return 0


if __name__ == "__main__":
    reading, writing = map(int, sys.argv[1:])
    os._exit(serve(Connection(reading, writable=False), Connection(writing, readable=False)))
