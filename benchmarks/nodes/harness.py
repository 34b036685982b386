"""Moved to rigs/ros.py."""

from rigs.ros import Ros, ros_context  # noqa: F401
