"""Simulated robots and harnesses that the tests and the benchmarks share."""
