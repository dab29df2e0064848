"""The commands that write vectors: from text, from a run, from a store, and from other tools' files."""
