"""From a user's files to a corpus on disk: shards of word ids, and the vocabulary."""
