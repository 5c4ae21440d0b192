"""A model of format 2, whose steps have learned, gives the scores that it stored.

stores/format-2.tar.xz holds `result.zarr`, from `bigpca.run(field(), "result.zarr", **STEPS)` in
version 0.3.0. It must never be made again.
"""

import numpy as np
import pandas as pd
import xarray as xr
from places import unpack_store
from reference import arrays

import bigpca

STEPS = {
    "n_components": 2,
    "select": "depth=1:59",
    "min_nonzero": 3,
    "normalize_total": "median",
    "log1p": True,
    "missing": "iterative",
    "top_variable": 7,
    "remove": ["month", "trend", "ship"],
    "standardize": True,
    "clip": 2,
}


def field():
    t, depth = np.arange(90)[:, None], np.arange(61)
    values = 9 + depth % 3 + 4 * np.sin(0.7 * t * t) * np.cos(depth) + np.sin(t**3 * (depth + 1))
    values[::13, 4:40:3] = np.nan
    values[5] = 0
    times, ships = (
        pd.date_range("2001", periods=90, freq="MS"),
        np.where(np.arange(90) % 7, "a", "b"),
    )
    coords = {"time": times, "depth": depth, "ship": ("time", ships)}
    return xr.DataArray(values.round(6), coords, ("time", "depth"), "plankton")


def test_it_scores_reconstructs_and_exports(tmp_path, out):
    unpack_store("format-2.tar.xz", tmp_path)
    result = tmp_path / "result.zarr"
    bigpca.transform(field(), out, model=result)
    for name in ("scores", "reconstruction_error", "outlier"):
        np.testing.assert_allclose(arrays(out)[name], arrays(result)[name], rtol=1e-9, atol=1e-12)
    assert np.isnan(arrays(out)["scores"]).any(axis=1).nonzero()[0].tolist() == [5]
    assert bigpca.reconstruct(result, tmp_path / "back.zarr")["n_samples"] == 89
    assert bigpca.open_result(result).patterns.shape == (2, 7)
