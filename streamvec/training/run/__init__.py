"""A run on disk: its settings, Zarr tables, checkpoints and snapshots."""
