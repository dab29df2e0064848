"""From a user's bytes to words: decompressing, decoding and tokenizing."""
