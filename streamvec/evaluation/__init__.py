"""Scores for any word vectors, read as a stream."""
