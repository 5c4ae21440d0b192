"""Files with each other, and new data with a model."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from cubes import assert_spectrum, cube, rows_of, saved
from reference import signal, svd

import bigpca
from bigpca import InputError


def western(data):
    return data.assign_coords(lon=(data.lon + 180) % 360 - 180).sortby("lon")


SAME_CELLS = {
    "transposed": lambda data: data.transpose("lon", "time", "lat"),
    "reversed": lambda data: data.sortby("lat"),
    "western": western,
    "level": lambda data: data.expand_dims(zlev=[0.0], axis=1),
    "renamed": lambda data: data.sortby("lat").rename(lat="latitude", time="valid_time").T,
    "jittered": lambda data: data.assign_coords(lon=data.lon + 1e-3),
}
LARGER = {
    "larger": lambda data: western(data.reindex(lat=np.arange(-30.0, 91, 10), fill_value=7)),
}


@pytest.mark.parametrize(
    "change", [*SAME_CELLS.values(), *LARGER.values()], ids=[*SAME_CELLS, *LARGER]
)
def test_a_model_takes_its_cells(tmp_path, model, out, change):
    old, new = cube(), cube(1, "2021")
    folder = saved(tmp_path / "in", old)
    bigpca.update(folder, model, k=3)
    reference = svd(rows_of(old))
    scores = (rows_of(new) - reference.mean) @ reference.vectors[:3].T
    fitted = bigpca.load(model)
    np.testing.assert_allclose(fitted.transform(change(new)), scores, atol=1e-9)
    np.testing.assert_allclose(fitted.transform(change(new).chunk(7)), scores, atol=1e-9)
    explained = fitted.explain(change(new), row=2)["error_contributions"]
    assert explained == fitted.explain(new, row=2)["error_contributions"]
    assert_spectrum(fitted.partial_fit(change(new)), rows_of(old, new))

    saved(folder, change(new), first=1)
    bigpca.transform(folder / "01.nc", out, model=model)
    bigpca.reconstruct(out, tmp_path / "back.zarr")
    back = xr.open_zarr(tmp_path / "back.zarr").reconstruction.sel(lat=old.lat, lon=old.lon)
    np.testing.assert_allclose(rows_of(back), scores @ reference.vectors[:3] + reference.mean)
    assert_spectrum(bigpca.update(folder, model), rows_of(old, new))
    assert_spectrum(bigpca.update(folder, model, refit=True), rows_of(old, new))
    assert bigpca.calibrate(folder, model, alpha=0.1)["calibration_rows"] == 48


@pytest.mark.parametrize("change", SAME_CELLS.values(), ids=SAME_CELLS)
def test_files_and_models_on_one_grid_are_joined(tmp_path, model, out, change):
    old, new = cube(), cube(1, "2021")
    folder = saved(tmp_path / "in", old, change(new))
    assert_spectrum(bigpca.run(folder, out, k=3), rows_of(old, new))
    parts = [tmp_path / "00.zarr", tmp_path / "01.zarr"]
    for part in parts:
        bigpca.fit(folder / f"{part.stem}.nc", part, k=3)
    assert_spectrum(bigpca.merge([*parts, model]), rows_of(old, new))


def test_rows_are_normalized_over_the_models_cells():
    fitted = bigpca.PCA(2, normalize_l2=True).fit(cube())
    larger = LARGER["larger"](cube(1))
    np.testing.assert_allclose(fitted.transform(larger), fitted.transform(cube(1)))


def test_grids_are_compared_to_a_share_of_a_cell():
    data = cube().rename(lat="y", lon="x").assign_coords(y=5e6 + np.arange(5.0), x=np.arange(4.0))
    fitted = bigpca.PCA(2).fit(data)
    fitted.transform(data.assign_coords(x=data.x + 1e-9))
    for shift in (0.1, 0.5, 3):
        with pytest.raises(InputError, match="coordinate 'y' has other values"):
            fitted.transform(data.assign_coords(y=data.y + shift))


def stations(seed, labels):
    coords = {
        "name": ("station", np.array(list("ABCDE"), object)),
        "id": ("station", [31, 7, 12, 90, 4], {"cf_role": "timeseries_id"}),
        "lat": ("station", [10.0, 10, 30, 40, 50], {"units": "degrees_north"}),
        "lon": ("station", [350.0, 20, 20, 40, 50], {"units": "degrees_east"}),
    }
    chosen = {name: coords[name] for name in labels}
    chosen["time"] = cube(start=str(2020 + seed)).time
    return xr.DataArray(signal(24, 5, rank=2, seed=seed), chosen, ("time", "station"), "t")


@pytest.mark.parametrize("numbered", [False, True])
@pytest.mark.parametrize("labels", [["name"], ["id"], ["lat", "lon"], ["name", "lat"]])
def test_stations_in_another_order(tmp_path, model, labels, numbered):
    old, new = stations(0, labels), stations(1, labels)
    files = [old, new[:, [3, 0, 4, 2, 1]]]
    if numbered:
        files = [each.assign_coords(station=np.arange(5)) for each in files]
    assert_spectrum(bigpca.fit(saved(tmp_path / "in", *files), model, k=2), rows_of(old, new))
    fitted = bigpca.load(model)
    np.testing.assert_allclose(fitted.transform(files[1]), fitted.transform(new.values))
    some = bigpca.PCA(2, columns=[0, 1, 3]).fit(files[0])
    np.testing.assert_allclose(some.transform(files[1]), some.transform(new.values))
    with pytest.raises(InputError, match="has other values"):
        fitted.transform(files[1][:, [0, 0, 1, 2, 3]])


def test_a_curved_grid_is_matched_by_its_points():
    data = cube().drop_vars(["lat", "lon"]).rename(lat="j", lon="i")
    j, i = np.indices((5, 4))
    data = data.assign_coords(lat=(("j", "i"), 10.0 * j + i), lon=(("j", "i"), 200.0 + 9 * i - j))
    fitted = bigpca.PCA(2).fit(data[:, 1:4])
    turned = data.assign_coords(lon=data.lon - 360)[:, ::-1].T
    np.testing.assert_allclose(fitted.transform(turned), fitted.transform(data[:, 1:4]))
    with pytest.raises(InputError, match="has other values"):
        fitted.transform(data.assign_coords(lat=data.lat + 2))


@pytest.mark.parametrize("as_axis", [False, True])
def test_levels_must_agree(tmp_path, as_axis):
    def at(level, units="hPa", seed=0):
        data = cube(seed).assign_coords(plev=((), level, {"units": units}))
        return data.expand_dims("plev", axis=1) if as_axis else data

    with pytest.raises(InputError, match=r"01\.nc.*'plev' is 850 hPa, not 500 hPa"):
        bigpca.plan(saved(tmp_path / "in", at(500), at(850, seed=1)))
    fitted = bigpca.PCA(2).fit(at(500))
    with pytest.raises(InputError, match="'plev' is 850 hPa"):
        fitted.transform(at(850))
    for same in (at(50000, "Pa"), xr.concat([at(850, seed=1), at(500)], "plev")):
        np.testing.assert_allclose(fitted.transform(same), fitted.transform(cube()))


def test_variables_must_be_one_quantity(tmp_path, model, out):
    folder = saved(tmp_path / "in", cube().rename("tasmax"), cube(1).rename("tasmin"))
    with pytest.raises(InputError, match=r"01\.nc holds 'tasmin', but .*00\.nc holds 'tasmax'"):
        bigpca.plan(folder)
    bigpca.fit(folder / "00.nc", model, k=2)
    with pytest.raises(InputError, match="but the model holds 'tasmax'"):
        bigpca.transform(folder / "01.nc", out, model=model)
    bigpca.transform(folder / "01.nc", out, model=model, variable="tasmin")
    bigpca.PCA(2).fit(cube()).transform(cube().rename("tos"))


def test_a_model_refuses_other_units_in_every_interface(tmp_path, model, out):
    folder, celsius = saved(tmp_path / "in", cube()), cube(1, "2021", "degC")
    bigpca.update(folder, model, k=2)
    other = saved(tmp_path / "other", celsius)
    bigpca.fit(other, tmp_path / "other.zarr", k=2)
    fitted = bigpca.load(model)
    for call in (
        lambda: fitted.transform(celsius),
        lambda: fitted.partial_fit(celsius),
        lambda: bigpca.transform(other, out, model=model),
        lambda: bigpca.explain(other, model=model, row=0),
        lambda: bigpca.calibrate(other, model),
        lambda: bigpca.update(other, model, keep_vanished=True),
        lambda: bigpca.merge([model, tmp_path / "other.zarr", out]),
    ):
        with pytest.raises(InputError, match=r"is in 'degC', but .* is in 'K'"):
            call()


def test_a_stacked_grid():
    data = cube()
    stacked = western(data).sortby("lat").stack(cell=("lon", "lat"))
    for fitted_on, other in ((data, stacked), (stacked, data)):
        fitted = bigpca.PCA(2).fit(fitted_on)
        np.testing.assert_allclose(fitted.transform(other), fitted.transform(fitted_on))
    weighted = bigpca.PCA(2, feature_weights=stacked[0] ** 2).fit(data)
    assert_spectrum(weighted, rows_of(data * abs(data[0])))
    with pytest.raises(InputError, match="lacks some cells"):
        bigpca.PCA(2).fit(data).transform(stacked[:, 1:])


def test_a_frame_whose_columns_are_numbers():
    spectra = pd.DataFrame(signal(30, 4, rank=2), columns=[443, 490, 560, 665])
    fitted = bigpca.PCA(2).fit(spectra)
    for same in (spectra.iloc[:, ::-1], pd.DataFrame(spectra.values)):
        np.testing.assert_allclose(fitted.transform(same), fitted.transform(spectra.values))
    with pytest.raises(InputError, match="lacks 443"):
        fitted.transform(spectra.rename(columns={443: 412}))


def test_picked_variables_keep_their_units(model):
    series = xr.Dataset({name: cube(seed)[:, 0, 0] for seed, name in enumerate("abc")})
    series.c.attrs["units"] = "Pa"
    bigpca.fit(series, model, k=2, variable=list("abc"), columns=["a", "b"])
    with pytest.raises(InputError, match="is in 'degC', but the model is in 'K'"):
        bigpca.load(model).transform(series.assign(b=series.b.assign_attrs(units="degC")))


def test_an_unknown_standard_name_tells_nothing(tmp_path):
    east, north = (
        cube(seed).rename(name).assign_attrs(standard_name="unknown", long_name=f"{name} wind")
        for seed, name in enumerate("uv")
    )
    with pytest.raises(InputError, match="holds 'v'"):
        bigpca.plan(saved(tmp_path / "in", east, north))
    with pytest.raises(InputError, match="holds 'v'"):
        bigpca.PCA(2).fit(east).transform(north)


def stacked(data):
    return data.stack(cell=("lat", "lon"))


def curved(data):
    lat, lon = (each.values for each in xr.broadcast(data.lat, data.lon))
    coords = {"time": data.time, "lat": (("y", "x"), lat), "lon": (("y", "x"), lon)}
    return xr.DataArray(data.values, coords, ("time", "y", "x"), "sst")


def paired(data):
    return xr.Dataset({"sst": data, "twice": 2 * data})


@pytest.mark.parametrize(
    ("fitted_as", "given_as"),
    [
        (xr.DataArray, xr.DataArray),
        (xr.DataArray, stacked),
        (stacked, xr.DataArray),
        (curved, curved),
        (paired, paired),
    ],
)
def test_new_data_may_lack_the_masked_cells(fitted_as, given_as):
    old, new = cube(), cube(1, "2021").round().astype(int)
    variable = ["sst", "twice"] if fitted_as is paired else None
    fitted = bigpca.PCA(2, variable=variable).fit(fitted_as(old.where(old.lat < 70)))
    expected = bigpca.PCA(2, variable=variable).fit(fitted_as(old[:, 1:]))
    scores = expected.transform(fitted_as(new[:, 1:]))
    np.testing.assert_allclose(fitted.transform(given_as(new[:, 1:])), scores, atol=1e-9)
    with pytest.raises(InputError, match="lacks"):
        fitted.transform(given_as(new[:, 2:]))


def test_a_model_grows_by_files_without_its_masked_cells(tmp_path, model):
    old, new = cube(), cube(1, "2021")
    folder = saved(tmp_path / "in", old.where(old.lat < 70))
    bigpca.update(folder, model, k=2)
    saved(folder, new[:, 1:], first=1)
    for refit in (False, True):
        assert_spectrum(bigpca.update(folder, model, refit=refit), rows_of(old[:, 1:], new[:, 1:]))


def test_cells_of_weight_0_are_needed_where_rows_are_normalized():
    data = cube()
    fitted = bigpca.PCA(2, normalize_l2=True, feature_weights=data.lat < 70).fit(data)
    with pytest.raises(InputError, match="lacks"):
        fitted.transform(data[:, 1:])


def test_a_file_of_another_variable_is_refused_unless_it_is_named(tmp_path, model, out):
    bigpca.fit(saved(tmp_path / "ua", cube().rename("ua")), model, k=2)
    other = saved(tmp_path / "va", cube(1).rename("va"))
    with pytest.raises(InputError, match="holds 'va', but the model holds 'ua'"):
        bigpca.transform(other, out, model=model)
    assert bigpca.transform(other, out, model=model, variable="va")["n_samples"] == 24
    assert bigpca.load(model).transform(saved(tmp_path / "x", cube().rename(None))).shape == (24, 2)


def as_wrf(data, north=0.0):
    dims = ("Time", "south_north", "west_east")
    lat, lon = (each.broadcast_like(data).values for each in (data.lat + north, data.lon))
    coords = {
        "XLAT": (dims, lat, {"units": "degree_north"}),
        "XLONG": (dims, lon, {"units": "degree_east"}),
    }
    return xr.DataArray(data.values, coords, dims, "T2")


def test_a_grid_that_is_repeated_for_each_time(tmp_path):
    old, new = cube(), cube(1, "2021")
    folder = saved(tmp_path / "in", as_wrf(old), as_wrf(new))
    roots = np.sqrt(np.cos(np.deg2rad(old.lat)))
    weighted = bigpca.PCA(2, feature_weights="coslat")
    assert_spectrum(weighted.fit(folder), rows_of(old * roots, new * roots))
    assert_spectrum(weighted.fit(as_wrf(old).chunk(Time=5)), rows_of(old * roots))
    with pytest.raises(InputError, match="'XLAT' has other values"):
        bigpca.PCA(2).fit(saved(folder, as_wrf(new, north=5), first=1))
    following_a_storm = as_wrf(old, north=old.time.dt.day / 10)
    assert_spectrum(bigpca.PCA(2).fit(following_a_storm), rows_of(old))
