"""A launch_testing suite: `launch_test test/nodes/shipped_launch_files.py`."""

import unittest

import launch_testing
from ament_index_python.packages import get_package_share_path
from launch import LaunchDescription
from launch.actions import IncludeLaunchDescription
from launch.launch_description_sources import PythonLaunchDescriptionSource
from launch_testing.actions import ReadyToTest
from launch_testing.asserts import assertExitCodes

PREDICTORS = ["predictor", "predictor_sta1", "predictor_sta2"]


@launch_testing.parametrize(
    "name, nodes",
    [("van_der_pol", ["plant", "estimator", *PREDICTORS]), ("lti", ["plant", "controller"])],
)
def generate_test_description(name, nodes):
    file = get_package_share_path("ct_adapt") / "launch" / f"{name}.launch.py"
    source = PythonLaunchDescriptionSource(str(file))
    include = IncludeLaunchDescription(source, launch_arguments=[("namespace", name)])
    return LaunchDescription([include, ReadyToTest()])


class WhileRunning(unittest.TestCase):
    def test_every_node_becomes_active(self, proc_output, name, nodes):
        for node in nodes:
            proc_output.assertWaitFor(f"[{name}.{node}]: ready, active", timeout=300)


@launch_testing.post_shutdown_test()
class AfterShutdown(unittest.TestCase):
    def test_every_node_ends_cleanly(self, proc_info, proc_output, nodes):
        assertExitCodes(proc_info)
        self.assertEqual(len(proc_info.processes()), len(nodes))
        self.assertNotIn(b"Traceback", b"".join(event.text for event in proc_output))
