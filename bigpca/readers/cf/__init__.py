"""Arrays with named axes and CF metadata: NetCDF, labelled zarr and xarray objects."""
