"""Vectors out of a run or a store, and in from other tools' files."""
