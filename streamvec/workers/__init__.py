"""Processes that run tasks on shared arrays."""
