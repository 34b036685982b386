"""Tracking with a URDF as the prior: the model, its learner, and the files that describe it."""
