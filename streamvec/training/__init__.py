"""From a corpus to a run. `train.py` is the way in, and docs/architecture.md follows the steps from there."""
