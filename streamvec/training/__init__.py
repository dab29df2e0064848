"""The round engine, which trains every model at every size."""
