"""The defaults of `phrases`, which the command's help shows without loading its code."""

THRESHOLD = 0.5
MIN_COUNT = 10
PASSES = 2
