"""Small labelled data, and the files that hold it."""

import numpy as np
import pandas as pd
import xarray as xr
from reference import signal, svd


def cube(seed=0, start="2020", units="K", n=24):
    """(time, lat, lon)"""
    coords = {
        "time": pd.date_range(start, periods=n),
        "lat": ("lat", np.linspace(70, -10, 5), {"units": "degrees_north"}),
        "lon": ("lon", np.arange(0.0, 360, 90), {"units": "degrees_east"}),
    }
    values = signal(n, 20, seed=seed).reshape(n, 5, 4)
    return xr.DataArray(values, coords, list(coords), "sst", {"units": units})


def saved(folder, *arrays, first=0):
    folder.mkdir(exist_ok=True)
    for number, each in enumerate(arrays, start=first):
        each.to_netcdf(folder / f"{number:02}.nc", engine="h5netcdf")
    return folder


def rows_of(*arrays):
    """Of arrays whose first axis holds the samples."""
    return np.concatenate([each.values.reshape(len(each), -1) for each in arrays])


def assert_spectrum(found, rows, **settings):
    values = found["explained_variance"] if isinstance(found, dict) else found.explained_variance_
    np.testing.assert_allclose(values, svd(rows, **settings).values[: len(values)], rtol=1e-9)
