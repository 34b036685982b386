"""Tracking with adaptive feed-forward in Gazebo."""

from launch import LaunchDescription

from ct_adapt.scenarios.launching import simulation_launch


def generate_launch_description() -> LaunchDescription:
    """Take config, namespace and domain_id."""
    return simulation_launch("pendulum")
