"""Climate cubes as they come: in many files, with other axes, units and masks."""

import shutil

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from reference import assert_result, signal
from round_trips import remarks

import bigpca
from bigpca import InputError


def cube(seed=0, units="degC", start="2020"):
    coords = {
        "time": pd.date_range(start, periods=12, freq="MS"),
        "lat": ("lat", np.linspace(-60, 60, 5), {"units": "degrees_north"}),
        "lon": np.arange(0.0, 360, 90),
    }
    values = signal(12, 20, seed=seed).reshape(12, 5, 4)
    return xr.DataArray(values, coords, list(coords), "sst", {"units": units})


def saved(folder, *cubes):
    folder.mkdir()
    for number, each in enumerate(cubes):
        each.to_netcdf(folder / f"{number:02}.nc", engine="h5netcdf")
    return folder


def test_coslat_needs_latitude_among_the_features():
    with pytest.raises(InputError, match="such as time, with `sample_dims`"):
        bigpca.plan(cube(), sample_dims="lat", feature_weights="coslat")


@pytest.mark.parametrize("sample_dims", [(), "time"])
def test_a_file_for_each_time(tmp_path, out, sample_dims):
    folder = saved(tmp_path / "maps", *cube())
    bigpca.run(folder, out, k=2, sample_dims=sample_dims)
    assert_result(out, cube().values.reshape(12, -1), 2)
    np.testing.assert_array_equal(xr.open_zarr(out).time, cube().time)


@pytest.mark.filterwarnings("ignore:Consolidated metadata")
def test_a_zarr_store_for_each_time(tmp_path, out, model):
    for number, each in enumerate(cube()):
        each.to_zarr(tmp_path / "maps" / f"{number:02}.zarr")
    bigpca.run(tmp_path / "maps", out, k=2, sample_dims="time")
    assert bigpca.run(tmp_path / "maps", out, k=2, sample_dims="time")["passes"] == 0
    shutil.rmtree(tmp_path / "maps" / "03.zarr" / "sst" / "c")
    with pytest.raises(InputError, match=r"03\.zarr has no stored chunk"):
        bigpca.fit(tmp_path / "maps", model, k=2, sample_dims="time")


def test_units_must_agree_but_not_their_spelling(tmp_path, model, out):
    same = saved(tmp_path / "same", cube(), cube(1, "degrees_Celsius", "2021"))
    assert remarks(bigpca.fit(same, model, k=2)) == ""
    with pytest.raises(InputError, match=r"01\.nc is in 'K', but .*00\.nc is in 'degC'"):
        bigpca.plan(saved(tmp_path / "mixed", cube(), cube(1, "K", "2021")))
    spelled = saved(tmp_path / "spelled", cube(0, "mm/day"), cube(1, "mm d-1", "2021"))
    assert remarks(bigpca.plan(spelled)) == ""
    with pytest.raises(InputError, match="is in 'K', but the model is in 'degC'"):
        bigpca.transform(cube(1, "K"), out, model=model)


def test_cell_areas_may_have_the_land_mask():
    data = cube().where(cube().lon > 0)
    areas = xr.ones_like(data[0]).where(data[0].notnull())
    weighted = bigpca.PCA(2, feature_weights=areas).fit(data)
    np.testing.assert_allclose(weighted.components_, bigpca.PCA(2).fit(data).components_)
