"""Runs, peers and scores that the adaptation laws' tests and benchmarks share."""
