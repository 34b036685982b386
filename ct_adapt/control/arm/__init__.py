"""The controller's half of tracking with a URDF."""
