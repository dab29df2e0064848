"""What runs tasks: processes or threads on shared arrays, or a Dask cluster."""
