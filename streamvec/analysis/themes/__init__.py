"""What a collection of documents is about, and how that differs between its groups."""
