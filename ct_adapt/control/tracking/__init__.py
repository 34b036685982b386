"""Trajectory tracking: a learned feed-forward around the certified controller."""
