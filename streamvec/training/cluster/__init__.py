"""`--dask`: replicas that train apart for a sync interval, and are then merged."""
