"""Scenario files, and the processes that `ros2 launch` and `ct-adapt run` start from them."""
