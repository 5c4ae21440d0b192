"""What is a row, by names and metadata."""

import itertools
import json

import numpy as np
import pytest
import xarray as xr
from cubes import assert_spectrum, cube, rows_of, saved
from reference import signal

import bigpca
from bigpca import InputError


def image(dims=("band", "y", "x")):
    coords = {"y": 5e6 - 10 * np.arange(6.0), "x": 3e5 + 10 * np.arange(7.0), "band": [1, 2, 3, 4]}
    bands = xr.DataArray(signal(42, 4, rank=2).reshape(6, 7, 4), coords, list(coords), "image")
    bands.coords["spatial_ref"] = ((), 0, {"crs_wkt": 'PROJCS["UTM 33N"]'})
    return bands.transpose(*dims)


@pytest.mark.parametrize("order", list(itertools.permutations(["time", "lat", "lon"])))
def test_times_are_the_rows(tmp_path, model, order):
    data = cube().transpose(*order)
    assert_spectrum(bigpca.PCA(3).fit(data), rows_of(cube()))
    assert_spectrum(bigpca.fit(saved(tmp_path / "in", data), model, k=3), rows_of(cube()))


def test_a_time_is_known_by_its_units_and_stations_by_their_places():
    data = xr.DataArray(signal(30, 6).T, dims=("id", "t"))
    data.coords["t"] = ("t", np.arange(30), {"units": "days since 2000-01-01"})
    with pytest.raises(InputError, match='sample_dims="t"'):
        bigpca.PCA(2).fit(data)
    assert_spectrum(bigpca.PCA(2).fit(data.assign_coords(lat=("id", np.arange(6.0)))), data.T)
    assert_spectrum(bigpca.PCA(2).fit(data.rename(id="sample")), data)


@pytest.mark.parametrize("axis", [0, 1, 3])
def test_an_ensemble_leaves_the_rows_open(axis):
    members = xr.concat([cube(0), cube(1)], "member")
    dims = ["time", "lat", "lon"]
    dims.insert(axis, "member")
    with pytest.raises(InputError) as error:
        bigpca.PCA(2).fit(members.transpose(*dims))
    assert "--sample-dims time --sample-dims member, or --sample-dims time" in error.value.message
    fitted = bigpca.PCA(2, sample_dims=["time", "member"]).fit(members.transpose(*dims))
    assert_spectrum(fitted, rows_of(cube(0), cube(1)))
    assert_spectrum(bigpca.PCA(2).fit(members[:1].transpose(*dims)), rows_of(cube(0)))


@pytest.mark.parametrize("dims", [("band", "y", "x"), ("y", "x", "band"), ("band", "x", "y")])
def test_pixels_are_the_rows_of_an_image(tmp_path, out, dims):
    pixels = signal(42, 4, rank=2)
    assert_spectrum(bigpca.run(saved(tmp_path / "in", image(dims)), out, k=2), pixels)
    assert xr.open_zarr(out).scores.dims == ("y", "x", "component")
    bands = image(dims).assign_coords(band=list("bgrn")).to_dataset("band")
    assert_spectrum(bigpca.PCA(2, variable=list("bgrn")).fit(bands), pixels)


def test_dated_images_leave_the_rows_open(tmp_path):
    scenes = [image().assign_coords(time=time) for time in cube().time.values[:2]]
    with pytest.raises(InputError, match="each has one time"):
        bigpca.plan(saved(tmp_path / "in", *scenes))


def test_files_of_one_profile_each(tmp_path, model):
    profiles = cube().isel(lon=0, drop=True).rename(lat="bin").assign_coords(bin=np.arange(5.0))
    assert_spectrum(bigpca.fit(saved(tmp_path / "in", *profiles), model, k=2), profiles)


def test_a_model_replays_its_own_axes():
    data = cube().transpose("lat", "lon", "time")
    along_latitude = bigpca.PCA(2, sample_dims="0").fit(data)
    np.testing.assert_allclose(along_latitude.transform(cube()), along_latitude.transform(data))
    along_time = bigpca.PCA(2).fit(data)
    scores = along_time.transform(data)
    np.testing.assert_allclose(along_time.transform(data.values), scores)
    np.testing.assert_allclose(along_time.transform(data.isel(time=3)), scores[3:4])


def test_a_model_without_the_option_replays_its_axes_too(tmp_path, model, out):
    """As one does that version 0.2.0 fitted along the first axis."""
    folder = saved(tmp_path / "in", cube().transpose("lat", "lon", "time"))
    bigpca.fit(folder, model, k=2, sample_dims="lat")
    metadata = tmp_path / model / "zarr.json"
    root = json.loads(metadata.read_text())
    root["attributes"]["settings"]["sample_dims"] = []
    metadata.write_text(json.dumps(root))
    assert bigpca.transform(folder, out, model=model)["n_samples"] == 5


@pytest.mark.parametrize("sample_dims", [(), "time"])
def test_time_under_two_names(tmp_path, out, sample_dims):
    data = cube()
    folder = saved(tmp_path / "in", data[:10], data[10:].rename(time="valid_time"))
    bigpca.run(folder, out, k=2, sample_dims=sample_dims)
    np.testing.assert_array_equal(xr.open_zarr(out).time, data.time)


def test_variables_in_different_units():
    both = xr.Dataset({"t": cube(), "p": cube(1, units="Pa")})
    rows = np.hstack([rows_of(both.t), rows_of(both.p)])
    for weights in (None, "coslat"):
        with pytest.raises(InputError, match=r"t in 'K', p in 'Pa'.*\n.*standardize.*feature_w"):
            bigpca.PCA(2, variable=["t", "p"], feature_weights=weights).fit(both)
    fitted = bigpca.PCA(2, variable=["t", "p"], standardize=True).fit(both)
    assert_spectrum(fitted, rows, standardize=True)
    fitted = bigpca.PCA(2, variable=["t", "p"], feature_weights={"p": 4, "t": 1}).fit(both)
    assert_spectrum(fitted, rows * np.repeat([1, 2], 20))
    both.p.attrs["units"] = "kelvin"
    assert_spectrum(bigpca.PCA(2, variable=["t", "p"]).fit(both), rows)


def test_files_of_one_map_without_a_time(tmp_path, model):
    maps = list(cube(n=6).drop_vars("time"))
    with pytest.raises(InputError, match="give each a scalar time"):
        bigpca.plan(saved(tmp_path / "bare", *maps))
    members = [each.assign_coords(member=number) for number, each in enumerate(maps)]
    assert_spectrum(bigpca.fit(saved(tmp_path / "in", *members), model, k=2), rows_of(cube(n=6)))


def test_a_band_is_known_by_its_units():
    data = image().rename(band="wl").assign_coords(wl=("wl", [4, 5, 6, 7], {"units": "nm"}))
    assert_spectrum(bigpca.PCA(2).fit(data), signal(42, 4, rank=2))


@pytest.mark.parametrize(
    ("dims", "samples"),
    [
        ("epoch channel time", "epoch"),
        ("trial channel sample", "trial"),
        ("depth x profile", "profile"),
        ("season lat lon", "season"),
        ("lat lon dayofyear", "dayofyear"),
        ("step lat lon", "step"),
        ("row col wavelength", "row col"),
        ("downtrack crosstrack bands", "downtrack crosstrack"),
        ("y x wavenumber", "y x"),
    ],
)
def test_usual_names_tell_the_rows(dims, samples):
    data = xr.DataArray(cube().values, dims=dims.split(), attrs={"grid_mapping": "crs"})
    rows = data.stack(place=samples.split()).transpose("place", ...)
    assert_spectrum(bigpca.PCA(2).fit(data), rows_of(rows))


def test_bands_ahead_of_an_unknown_axis_leave_the_rows_open():
    data = xr.DataArray(rows_of(cube()).T, dims=("band", "pixel"))
    with pytest.raises(InputError, match='sample_dims="pixel", or sample_dims="band"'):
        bigpca.PCA(2).fit(data)
    assert_spectrum(bigpca.PCA(2).fit(data.T), rows_of(cube()))


def test_samples_behind_an_unknown_axis_leave_the_rows_open():
    data = xr.DataArray(cube().values, dims=("line", "sample", "band"))
    with pytest.raises(InputError, match=r'sample_dims=\["line", "sample"\], or sample_dims="sa'):
        bigpca.PCA(2).fit(data)
