"""Gazebo in a process of its own, stepped over a pipe.

This script runs under Gazebo's Python, so it uses the standard library alone. Its arguments are
the two ends of the pipe. It answers each request with doubles. A request is one of

    b"W" + JSON: load a world and place its joints, each with a `Drive`;
    b"S" + doubles: hold these efforts for one sample, and tell the positions and velocities;
    b"I" + JSON: tell the inertials that Gazebo computes for some links of a world.
"""

import json
import math
import os
import sys
from array import array
from dataclasses import dataclass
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


def find_in_model(sim: Any, entities: Any, model_name: str, scoped: str) -> tuple[Any, str]:
    """Return the nested model that holds a joint or link such as `a::b::c`, and its own name."""
    world = sim.World(sim.world_entity(entities))
    model = sim.Model(world.model_by_name(entities, model_name))
    *scopes, name = scoped.split("::")
    for scope in scopes:
        nested = map(sim.Model, model.models(entities))
        model = next(each for each in nested if each.name(entities) == scope)
    return model, name


def read_inertials(sim: Any, request: dict[str, Any]) -> list[float]:
    """Return, link after link: the mass, the inertial frame's pose in the link, and the inertia."""
    values: list[float] = []

    def read(_: Any, entities: Any) -> None:
        for scoped in request["links"]:
            model, name = find_in_model(sim, entities, request["model"], scoped)
            link = sim.Link(model.link_by_name(entities, name))
            inertial = link.world_inertial(entities)
            pose = link.world_pose(entities).inverse() * inertial.pose()
            mass = inertial.mass_matrix()
            values.append(mass.mass())
            values.extend((pose.x(), pose.y(), pose.z(), pose.roll(), pose.pitch(), pose.yaw()))
            values.extend((mass.ixx(), mass.iyy(), mass.izz(), mass.ixy(), mass.ixz(), mass.iyz()))

    fixture = sim.TestFixture(request["path"])
    fixture.on_pre_update(read)
    fixture.finalize()
    fixture.server().run(True, 1, False)
    if not values:
        raise RuntimeError("Gazebo did not load the world")
    return values


@dataclass(slots=True)
class Drive:
    """What acts on a joint at each step of the physics, besides Gazebo's own forces.

    The motor gives u − stiffness·q − damping·v, within ±limit.

    Gazebo damps a joint implicitly: a damping D in the file adds step·D to the joint's inertia.
    So `cancelled`·v is added back here, which leaves a rotor's inertia, as Gazebo has none.
    Gazebo's dry friction does not see that inertia. With a `grip` above zero, friction is
    therefore a stiff spring and damper that slip at dry + stribeck·exp(−(v/v_s)²) + load·|motor|.
    """

    stiffness: float = 0.0
    damping: float = 0.0
    limit: float = math.inf
    cancelled: float = 0.0
    grip: float = 0.0  # an inertia no greater than the joint's, over the step
    dry: float = 0.0
    load: float = 0.0
    stribeck: float = 0.0
    stribeck_speed: float = 1.0
    effort: float = 0.0  # u
    friction: float = 0.0
    last_velocity: float = 0.0

    def force(self, position: float, velocity: float) -> float:
        """Return the effort on the joint for the next step."""
        motor = self.effort - self.stiffness * position - self.damping * velocity
        if abs(motor) > self.limit:
            motor = math.copysign(self.limit, motor)
        ratio = velocity / self.stribeck_speed
        stribeck = self.stribeck * math.exp(-ratio * ratio)
        if self.grip:
            most = self.dry + stribeck + self.load * abs(motor)
            friction = self.friction + self.grip * (2 * velocity - self.last_velocity)
            self.friction = friction if abs(friction) < most else math.copysign(most, friction)
            self.last_velocity = velocity
        else:
            self.friction = stribeck * math.tanh(20 * ratio)
        return motor - self.friction + self.cancelled * velocity


class Simulation:
    """One loaded world. It takes a new one to change a mass, which Gazebo cannot do in place."""

    def __init__(self, sim: Any, request: dict[str, Any], before: "Simulation | None") -> None:
        self.position, self.velocity = request["position"], request["velocity"]
        self.drives = [Drive(**drive) for drive in request["drives"]]
        if before and request.get("goes_on"):
            for drive, old in zip(self.drives, before.drives, strict=True):
                drive.friction, drive.last_velocity = old.friction, old.last_velocity
        self._actuated = [self.drives[request["joints"].index(n)] for n in request["actuated"]]
        self._sim, self._request = sim, request
        self._joints: list[Any] = []
        self._steps_left = 0
        self._fixture = sim.TestFixture(request["path"])
        self._fixture.on_pre_update(self._before_step)
        self._fixture.on_update(self._after_step)
        self._fixture.finalize()
        self._server = self._fixture.server()

    def advance(self, efforts: "array[float]") -> None:
        """Hold the efforts for one sample."""
        for drive, effort in zip(self._actuated, efforts, strict=True):
            drive.effort = effort
        self._steps_left = self._request["steps"]
        self._server.run(True, self._steps_left, False)
        if self._steps_left:
            raise RuntimeError("Gazebo did not step the world")

    def close(self) -> None:
        """Stop the server, which refers back to this object and so would never be collected."""
        self._server = self._fixture = None

    def _before_step(self, _: Any, entities: Any) -> None:
        if not self._joints:
            self._place_joints(entities)
        forces = map(Drive.force, self.drives, self.position, self.velocity)
        for joint, force in zip(self._joints, forces, strict=True):
            joint.set_force(entities, [force])

    def _after_step(self, _: Any, entities: Any) -> None:
        self._steps_left -= 1
        self.position = [joint.position(entities)[0] for joint in self._joints]
        self.velocity = [joint.velocity(entities)[0] for joint in self._joints]

    def _place_joints(self, entities: Any) -> None:
        sim, request = self._sim, self._request
        for i, scoped in enumerate(request["joints"]):
            model, name = find_in_model(sim, entities, request["model"], scoped)
            joint = sim.Joint(model.joint_by_name(entities, name))
            joint.enable_position_check(entities, True)
            joint.enable_velocity_check(entities, True)
            joint.reset_position(entities, [request["position"][i]])
            joint.reset_velocity(entities, [request["velocity"][i]])
            self._joints.append(joint)


def serve(requests: Connection, answers: Connection) -> int:
    """Answer requests until the pipe closes; return the exit status."""
    sim = import_gazebo()
    if sim is None:
        return NO_GAZEBO
    simulation: Any = None
    try:
        while True:
            request = requests.recv_bytes()
            kind, content = request[:1], request[1:]
            if kind != b"S" and simulation:
                simulation.close()
            if kind == b"S":
                simulation.advance(array("d", content))
                answer = simulation.position + simulation.velocity
            elif kind == b"W":
                simulation = Simulation(sim, json.loads(content), simulation)
                answer = []
            else:
                answer = read_inertials(sim, json.loads(content))
            answers.send_bytes(array("d", answer))
    except (EOFError, BrokenPipeError):
        return 0


if __name__ == "__main__":
    reading, writing = map(int, sys.argv[1:])
    os._exit(serve(Connection(reading, writable=False), Connection(writing, readable=False)))
