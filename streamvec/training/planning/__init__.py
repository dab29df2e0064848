"""Before any training: the settings of a run are resolved once, and its memory and disk are budgeted."""
