"""The shipped Gazebo robots, in place of their closed forms."""

import math
import re
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from ct_adapt import plants
from ct_adapt.plants.gazebo import Gazebo
from ct_adapt.plants.gazebo_world import GazeboSettings
from rigs.robots import KINDS

FRICTION = {"pendulum": (0.25,), "arm": (0.77, 0.15)}


class GazeboBody:
    """Has a `Body`'s attributes. The wall is a limit on the first joint."""

    scale, push, wall, payload = 1.5, 0.0, math.inf, 0.0

    def __init__(self, gazebo, folder, name, state):
        self._gazebo, self._folder, self._name = gazebo, folder, name
        self._start = tuple(state[: len(state) // 2])
        self._made_for = self.scale, self.wall, self.payload
        self.state = np.array(state, float)
        gazebo.reset(self._settings())

    def advance(self, command, dt):
        if self._made_for != (self.scale, self.wall, self.payload):
            self._made_for = self.scale, self.wall, self.payload
            self._gazebo.retune(self._settings())
        self._gazebo.advance(command + self.push * np.eye(len(command))[0])
        self.state = np.concatenate(self._gazebo.measure())

    def _settings(self):
        world = self._name
        if self.wall < math.inf:
            text = (Path(plants.__file__).parent / "worlds" / f"{world}.sdf").read_text("utf-8")
            limit = f"<limit><lower>-9</lower><upper>{self.wall}</upper></limit></axis>"
            world = self._folder / f"{world}_{self.wall}.sdf"
            world.write_text(re.sub("</axis>", limit, text, count=1), "utf-8")
        return GazeboSettings(
            world=str(world),
            start=self._start,
            inertia_scale=self.scale,
            payload=self.payload,
            coulomb_friction=FRICTION[self._name],
        )


@contextmanager
def in_gazebo():
    """Run the kinds `pendulum` and `arm` in Gazebo, one bench at a time."""
    closed_forms = dict(KINDS)
    with closing(Gazebo(GazeboSettings())) as gazebo, TemporaryDirectory() as folder:
        for name in FRICTION:

            def body(*state, name=name):
                return GazeboBody(gazebo, Path(folder), name, state)

            KINDS[name] = replace(KINDS[name], body=body)
        try:
            yield
        finally:
            KINDS.update(closed_forms)
