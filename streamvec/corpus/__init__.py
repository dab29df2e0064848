"""An encoded corpus on disk: shards of ids, and the vocabulary."""
