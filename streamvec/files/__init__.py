"""What every file of ours is built on: atomic publishing, locks, manifests and arrays on disk."""
