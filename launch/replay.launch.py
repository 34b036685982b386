"""The nodes of a robot's scenario, fed from a bag."""

from launch import LaunchDescription

from ct_adapt.scenarios.launching import replay_launch


def generate_launch_description() -> LaunchDescription:
    """Take bag, config, rate, namespace and domain_id."""
    return replay_launch()
