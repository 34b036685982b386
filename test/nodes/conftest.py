from contextlib import closing
from importlib.util import find_spec

import pytest

from ct_adapt.scenarios.isolation import isolated_environment

if not find_spec("rclpy"):

    class Skipped(pytest.Module):
        def collect(self):
            pytest.skip("needs rclpy: source ROS 2, or install the `standalone` extra")

    def pytest_pycollect_makemodule(module_path, parent):
        return Skipped.from_parent(parent, path=module_path)


@pytest.fixture(scope="session")
def ros_domain():
    from benchmarks.nodes.harness import ros_context

    environment = isolated_environment()
    with ros_context(environment) as context:
        yield context, environment


@pytest.fixture
def ros(ros_domain, tmp_path):
    from benchmarks.nodes.harness import Ros

    with closing(Ros(*ros_domain, tmp_path)) as harness:
        yield harness
