import os
import re
import shutil
import signal
from contextlib import closing
from importlib.util import find_spec
from pathlib import Path

import pytest

from ct_adapt.scenarios.isolation import isolated_environment, remove_middleware_settings

ROOT = Path(__file__).resolve().parents[1]
HAS_ROS = bool(find_spec("rclpy"))
NO_ROS = "needs rclpy: source ROS 2, or install the `standalone` extra"

# Nothing that a test starts may reach a robot.
remove_middleware_settings(os.environ)
os.environ.update(ROS_AUTOMATIC_DISCOVERY_RANGE="LOCALHOST", GZ_IP="127.0.0.1")
# Tests run in parallel processes, where thread pools only fight each other.
os.environ.setdefault("OMP_NUM_THREADS", "1")


class ModuleWithoutRos(pytest.Module):
    """A test module that is skipped if it imports a ROS package."""

    def collect(self):
        try:
            return super().collect()
        except self.CollectError as error:
            missing = getattr(error.__cause__, "name", None) or ""
            if re.fullmatch(r"rclpy|\w+_(msgs|srvs|interfaces)", missing):
                pytest.skip(NO_ROS)
            raise


def pytest_pycollect_makemodule(module_path, parent):
    return None if HAS_ROS else ModuleWithoutRos.from_parent(parent, path=module_path)


@pytest.fixture(scope="session")
def ros_domain():
    if not HAS_ROS:
        pytest.skip(NO_ROS)
    from rigs.ros import ros_context

    environment = isolated_environment()
    with ros_context(environment) as context:
        yield context, environment


@pytest.fixture
def ros(ros_domain, tmp_path):
    """Starts nodes and talks to them, in a namespace of the test's own."""
    from rigs.ros import Ros

    with closing(Ros(*ros_domain, tmp_path)) as harness:
        yield harness


@pytest.fixture
def launch(ros, tmp_path):
    """Starts the real `ros2 launch` in `tmp_path`, on a shipped file's name or on a path."""
    pytest.importorskip("launch_ros")
    from ament_index_python.packages import get_packages_with_prefixes

    if "ct_adapt" not in get_packages_with_prefixes() or not shutil.which("ros2"):
        pytest.skip("needs `ros2`, and ct_adapt in a sourced workspace")

    def start(file, **arguments):
        where = [file] if isinstance(file, Path) else ["ct_adapt", f"{file}.launch.py"]
        words = [f"{name}:={value}" for name, value in arguments.items()]
        options = {"start_new_session": True, "cwd": tmp_path}
        launches.append(ros.spawn("ros2", "launch", *where, *words, **options))
        return launches[-1]

    launches = []
    yield start
    for process in launches:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGTERM)  # launch alone would leave its nodes running


@pytest.fixture(scope="session")
def public_data():
    """The folder that holds the public `recordings/` and `bags/`."""
    folder = Path(os.environ.get("CT_ADAPT_DATA", ROOT.parent / "shared"))
    if not ((folder / "recordings").is_dir() and (folder / "bags").is_dir()):
        pytest.skip("the public recordings and bags are absent: set CT_ADAPT_DATA")
    return folder
