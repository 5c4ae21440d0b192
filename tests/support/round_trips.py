"""Writing inputs as files, and reading results back as users do."""

import warnings

import anndata
import pandas as pd
import xarray as xr

import bigpca

NAMES = ["mean", "component", "row", "sample", "feature", "a/b", "variable"]


def saved(data, path):
    """The data in the form that the path's suffix names."""
    if path.suffix in (".memory", ".lazy"):
        return data if path.suffix == ".memory" else data.chunk({"time": 13})
    with warnings.catch_warnings(action="ignore"):
        if isinstance(data, anndata.AnnData):
            (data.write_h5ad if path.suffix == ".h5ad" else data.write_zarr)(path)
        elif isinstance(data, pd.DataFrame):
            (data.to_csv if path.suffix == ".csv" else data.to_parquet)(path, index=False)
        elif path.suffix == ".zarr":
            data.to_zarr(path)
        else:
            data.to_netcdf(path, engine="scipy" if path.suffix == ".cdf" else "h5netcdf")
    return str(path)


def rebuilt(out):
    bigpca.reconstruct(out, f"{out}.back", overwrite=True)
    return xr.open_zarr(f"{out}.back")


def exported(out):
    bigpca.export(out, f"{out}.parquet", overwrite=True)
    return pd.read_parquet(f"{out}.parquet")


def remarks(summary):
    return "\n".join(summary["remarks"])
