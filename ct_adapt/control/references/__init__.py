"""Motions for the robot to follow. Each begins at the measured state and keeps to the limits."""
