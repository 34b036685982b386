"""The estimator, predictor and controller on a robot's own topics."""

from launch import LaunchDescription

from ct_adapt.scenarios.launching import robot_launch


def generate_launch_description() -> LaunchDescription:
    """Take config and namespace."""
    return robot_launch()
