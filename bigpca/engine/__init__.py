"""The plan, and the only code that runs dask."""
