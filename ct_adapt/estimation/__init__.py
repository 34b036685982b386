"""Causal differentiators."""
