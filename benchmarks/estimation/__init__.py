"""Accuracy of the untuned estimator beside tuned causal estimators."""
