"""Text to a corpus: tokenise pieces, merge their counts, rank the words, and write the shards."""
