"""Simulated plants, and the faults of their sensors and actuators."""
