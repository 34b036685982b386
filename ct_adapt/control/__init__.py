"""The control loop around a certified controller: limits, safe stops and tracking."""
