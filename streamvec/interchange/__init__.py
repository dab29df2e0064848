"""Vectors out of a run, and into a file."""
