"""Weights are matched by their labels, and by position only if a side has none."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from cubes import assert_spectrum, cube, rows_of, saved
from reference import signal

import bigpca
from bigpca import InputError

COSINES = np.cos(np.deg2rad(cube().lat)).drop_attrs(deep=False)
AREAS = (COSINES * (1 + cube().lon / 360)).drop_attrs(deep=False).rename("area")
COUNTS = xr.DataArray(np.arange(24) % 3 + 1, {"time": cube().time}, name="count")


@pytest.mark.parametrize(
    "given",
    [
        lambda folder: AREAS.sortby("lat"),
        lambda folder: AREAS.sortby("lat").T.rename(lat="latitude", lon="longitude").chunk(2),
        lambda folder: AREAS.reindex(lat=np.arange(-30.0, 91, 10)),
        lambda folder: AREAS.sortby("lat").to_series(),
        lambda folder: AREAS.values,
        lambda folder: AREAS.T.variable,
        lambda folder: saved(folder, AREAS.sortby("lat").T) / "00.nc",
    ],
)
def test_feature_weights_on_a_grid(tmp_path, given):
    fitted = bigpca.PCA(2, feature_weights=given(tmp_path)).fit(cube())
    assert_spectrum(fitted, rows_of(cube() * AREAS**0.5))


def test_feature_weights_along_one_axis(tmp_path):
    upwards = COSINES.sortby("lat").rename("weight")
    for given in (upwards, upwards.to_series(), saved(tmp_path, upwards) / "00.nc"):
        fitted = bigpca.PCA(2, feature_weights=given).fit(cube())
        assert_spectrum(fitted, rows_of(cube() * COSINES**0.5))


def test_feature_weights_that_do_not_fit():
    with pytest.raises(InputError, match="'lat' has other values"):
        bigpca.PCA(2, feature_weights=AREAS.assign_coords(lat=AREAS.lat + 5)).fit(cube())
    with pytest.raises(InputError, match=r"the shape \(4, 5\)"):
        bigpca.PCA(2, feature_weights=AREAS.values.T).fit(cube())


def test_feature_weights_of_a_table(tmp_path):
    table = pd.DataFrame(signal(30, 3, rank=2), columns=list("abc"))
    named = pd.Series([9.0, 1, 4], list("cab"), name="weight")
    named.rename_axis("name").to_csv(tmp_path / "w.csv")
    for given in (named, pd.Series([1, 4, 9]), tmp_path / "w.csv"):
        assert_spectrum(bigpca.PCA(2, feature_weights=given).fit(table), table * [1, 2, 3])
    with pytest.raises(InputError, match="does not match the features"):
        bigpca.PCA(2, feature_weights=named.rename(str.upper)).fit(table)


def test_sample_weights_by_time(tmp_path):
    backwards = COUNTS[::-1]
    backwards.to_series().to_csv(tmp_path / "w.csv")
    repeated = np.repeat(rows_of(cube()), COUNTS, axis=0)
    files = saved(tmp_path / "in", cube()[:10], cube()[10:])
    table = pd.DataFrame(rows_of(cube()), cube().time.to_index())
    for given in (
        backwards,
        backwards.to_series(),
        saved(tmp_path, backwards) / "00.nc",
        tmp_path / "w.csv",
        pd.Series(COUNTS.values),
    ):
        for data in (cube(), files, table):
            assert_spectrum(bigpca.PCA(2, sample_weights=given).fit(data), repeated)
    with pytest.raises(InputError, match="does not match the rows"):
        bigpca.PCA(2, sample_weights=COUNTS).fit(cube(start="2021"))


def test_sample_weights_of_pixels():
    counts = xr.DataArray(np.arange(20).reshape(5, 4) % 3 + 1, AREAS.coords)
    fitted = bigpca.PCA(2, sample_dims=["lat", "lon"], sample_weights=counts.sortby("lat").T)
    assert_spectrum(fitted.fit(cube()), np.repeat(rows_of(cube()).T, counts.values.ravel(), 0))


def test_sample_weights_of_a_frame():
    table = pd.DataFrame(signal(24, 3, rank=2))
    counts = pd.Series(COUNTS.values)
    repeated = np.repeat(table.values, counts, axis=0)
    shuffled = table.sample(frac=1, random_state=0)
    assert_spectrum(bigpca.PCA(2).fit(shuffled, sample_weight=counts[shuffled.index]), repeated)
    named, counts = table.rename("r{}".format), counts.rename("r{}".format)
    assert_spectrum(bigpca.PCA(2).fit(named, sample_weight=counts[::-1]), repeated)


def test_coslat_on_a_rotated_grid():
    data = cube().rename(lat="rlat", lon="rlon")
    data.rlat.attrs = {"standard_name": "grid_latitude", "units": "degrees"}
    data.rlon.attrs = {"standard_name": "grid_longitude", "units": "degrees"}
    data.coords["lat"] = (("rlat", "rlon"), AREAS.values * 40, {"units": "degrees_north"})
    fitted = bigpca.PCA(2, feature_weights="coslat").fit(data)
    assert_spectrum(fitted, rows_of(cube() * COSINES**0.5))


def test_a_weight_for_each_label_of_many_rows(tmp_path, model):
    values, names = rows_of(cube()), list("abc") * 8
    frame = pd.DataFrame(values).add_prefix("x").assign(site=names)
    for number in range(4):
        frame[6 * number : 6 * number + 6].to_parquet(tmp_path / f"{number}.parquet", index=False)
    weights = pd.Series({"c": 3, "a": 1, "b": 2})
    found = bigpca.fit(tmp_path / "*.parquet", model, k=2, index="site", sample_weights=weights)
    assert_spectrum(found, np.repeat(values, weights[names], axis=0))
