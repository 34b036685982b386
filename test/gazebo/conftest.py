from contextlib import closing

import pytest

from ct_adapt.plants.gazebo import Gazebo, GazeboMissingError
from ct_adapt.plants.gazebo_world import GazeboSettings


@pytest.fixture(scope="session")
def gazebo():
    """A running Gazebo, to `reset` in any world. Without one, the test skips."""
    try:
        plant = Gazebo(GazeboSettings())
    except GazeboMissingError as error:
        pytest.skip(str(error))
    with closing(plant):
        yield plant
