"""Checks on a running loop, a file for each."""
