"""zarr stores and arrays."""
