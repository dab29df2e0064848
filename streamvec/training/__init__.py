"""From a corpus to a run. `train.py` is the way in, and each folder is one subject."""
