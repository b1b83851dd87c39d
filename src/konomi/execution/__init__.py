"""Jobs, and running them on this machine or on a Dask cluster."""
