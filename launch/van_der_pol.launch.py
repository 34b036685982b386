"""Networks adapt to a shifted Van der Pol oscillator."""

from launch import LaunchDescription

from ct_adapt.scenarios.launching import simulation_launch


def generate_launch_description() -> LaunchDescription:
    """Take config, namespace and domain_id."""
    return simulation_launch("van_der_pol")
