"""Thin rclpy shells over the rest of the package."""
