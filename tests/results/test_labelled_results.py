"""One labelled Dataset, the same from `open_result`, from `export` and from the estimator."""

import pickle
import shutil
from pathlib import Path

import matplotlib
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from cubes import cube, saved
from reference import signal

import bigpca
from bigpca.errors import BudgetError, BusyError

CRS = {"grid_mapping_name": "transverse_mercator", "false_easting": 5e5}
MAPS = ["mean", "scale", "components", "patterns", "correlation"]


def in_calendar(calendar):
    times = xr.date_range("2000", periods=24, freq="MS", calendar=calendar, use_cftime=True)
    return cube().assign_coords(time=times)


def table(index):
    return pd.DataFrame(signal(24, 4, rank=3), index, ["a", "b c", "=d", "é"])


def image():
    coords = {"band": [1, 2, 3], "y": np.arange(6.0), "x": np.arange(5.0), "crs": ((), 0, CRS)}
    values = signal(30, 3, rank=2).T.reshape(3, 6, 5)
    return xr.DataArray(values, coords, ("band", "y", "x"), "scene", {"grid_mapping": "crs"})


def with_gaps():
    sst = cube()
    return sst.where((sst.lon > 0) & (sst.time != sst.time[3]))


def awkward_names():
    attrs = {"nested": [[1, 2], [3]], "flag": True, "a/b": 1, "NAME": "x", "none": []}
    along = {"patterns": ("lon", list("wxyz"), attrs), "- my label": ("time", np.arange(24.0))}
    return cube().rename(lat="correlation").assign_coords(along)


INPUTS = {
    "matrix": (lambda: signal(24, 5), {"dtype": "float16"}),
    "gaps": (with_gaps, {"missing": "drop-columns", "whiten": True}),
    "360_day": (lambda: in_calendar("360_day"), {"remove": "month"}),
    "text": (lambda: table(pd.Index([f"é {i}" for i in range(24)], name="my id")), {}),
    "dates": (
        lambda: table(pd.date_range("2026", periods=23).insert(3, pd.NaT).rename("when")),
        {},
    ),
    "units": (
        lambda: xr.Dataset({"t": cube(), "p": cube(1, units="Pa")}),
        {"variable": ["t", "p"]},
    ),
    "grids": (
        lambda: xr.Dataset({"t": cube(), "u": cube(1).isel(lon=0, drop=True)}),
        {"variable": ["t", "u"]},
    ),
    "image": (image, {}),
    "names": (awkward_names, {}),
}


def assert_same(found, expected, rtol=1e-12):
    xr.testing.assert_allclose(found, expected, rtol=rtol, atol=1e-12)
    assert set(found.coords) == set(expected.coords)
    for name, array in expected.data_vars.items():
        assert (found[name].attrs, found[name].dtype) == (array.attrs, array.dtype), name


@pytest.mark.parametrize("kind", INPUTS)
def test_every_way_gives_one_dataset_that_netcdf_and_plots_take(kind, out, tmp_path, small_tasks):
    make, options = INPUTS[kind]
    options = {"standardize": kind == "units", **options}
    bigpca.run(make(), out, k=2, **options)
    opened = bigpca.open_result(out, "varimax")
    assert opened.scores.chunks and opened.attrs["rotation"] == "varimax"
    assert all(array.attrs["long_name"] for array in opened.data_vars.values())

    assert bigpca.export(out, tmp_path / "ours.nc", rotate="varimax")["rows_written"] in (24, 30)
    opened.to_netcdf(tmp_path / "theirs.nc")
    for name in ("ours.nc", "theirs.nc"):
        assert_same(xr.load_dataset(tmp_path / name), opened)
    estimated = bigpca.load(out).to_xarray(make(), "varimax")
    assert_same(estimated, opened, 0.05 if kind == "matrix" else 1e-8)  # which stored float16
    estimated.to_netcdf(tmp_path / "estimated.nc")

    matplotlib.use("agg")
    from matplotlib import pyplot

    assert opened.patterns.plot()
    if kind != "360_day":  # its axis takes nc-time-axis
        pyplot.clf()
        assert opened.scores.isel(component=0).plot()
    pyplot.close("all")


def test_units():
    def units(data, **options):
        found = bigpca.PCA(2, **options).fit(data).to_xarray(data)
        return {name: array.attrs.get("units") for name, array in found.data_vars.items()}

    plain, scaled = units(cube(units="m s-1")), units(cube(), standardize=True)
    shown = ("patterns", "scores", "explained_variance", "components", "scale")
    assert [plain[name] for name in shown] == ["m s-1", "m s-1", "(m s-1)^2", "1", "1"]
    assert [scaled[name] for name in shown] == ["K", "1", "1", "1", "K"]
    make, options = INPUTS["units"]
    mixed = units(make(), standardize=True, **options)
    assert [mixed[name] for name in ("patterns", "patterns_t", "patterns_p")] == [None, "K", "Pa"]


def test_editing_the_dataset_leaves_the_estimator_alone():
    pca = bigpca.PCA(2).fit(cube())
    found, before = pca.to_xarray(), pca.transform(cube())
    for name in found.data_vars:
        found[name] *= 2
    np.testing.assert_array_equal(pca.transform(cube()), before)


def test_an_images_scores_name_their_grid_mapping(out):
    bigpca.run(image(), out, k=2)
    found = bigpca.open_result(out)
    assert found.scores.dims == ("y", "x", "component")
    assert found[found.scores.attrs["grid_mapping"]].attrs == CRS
    assert "grid_mapping" not in found.patterns.attrs


def test_times_that_cannot_be_decoded_stay_numbers(out, tmp_path):
    months = ("time", np.arange(24.0), {"units": "months since 1960-01-01"})
    bigpca.run(saved(tmp_path / "in", cube().assign_coords(time=months)), out, k=2)
    found = bigpca.open_result(out)
    assert (found.time.values.tolist(), found.time.units) == (list(range(24)), months[2]["units"])


def test_files_are_scored_lazily_on_their_own_axes(out, tmp_path):
    table(pd.Index([f"r{i}" for i in range(24)], name="id")).to_csv(tmp_path / "rows.csv")
    image().to_netcdf(tmp_path / "image.nc")
    for name, options in (("rows.csv", {"index": "id"}), ("image.nc", {})):
        bigpca.run(tmp_path / name, out, k=2, overwrite=True, **options)
        found = bigpca.load(out).to_xarray(tmp_path / name)
        assert found.scores.chunks
        assert_same(found, bigpca.open_result(out), 1e-9)


def test_a_bare_model_and_a_reconstruction(out, model, tmp_path):
    bigpca.fit(cube(), model, k=2)
    assert_same(bigpca.open_result(model), bigpca.PCA(2).fit(cube()).to_xarray(), 1e-9)
    assert bigpca.export(model, tmp_path / "model.nc")["rows_written"] == 0
    assert set(xr.load_dataset(tmp_path / "model.nc").data_vars) > set(MAPS)
    bigpca.run(cube(), out, k=20)
    bigpca.reconstruct(out, tmp_path / "back.zarr")
    bigpca.export(tmp_path / "back.zarr", tmp_path / "back.nc")
    xr.testing.assert_allclose(xr.load_dataset(tmp_path / "back.nc").reconstruction, cube())


def test_stores_of_format_1(tmp_path):
    shutil.unpack_archive(Path(__file__).parent / "stores" / "format-1.zip", tmp_path)
    found = bigpca.open_result(tmp_path / "scores.zarr")
    assert found.tag.values[0] == "r300" and found.row.values[0] == 300
    assert found.patterns.sel(feature="blank").isnull().all()
    bigpca.export(tmp_path / "scores.zarr", tmp_path / "scores.nc")
    assert_same(xr.load_dataset(tmp_path / "scores.nc"), found)


def test_slices_of_rotated_scores_and_a_result_that_is_replaced(out, store, small_tasks):
    bigpca.run(store(signal(200, 6)), out, k=3)
    found = pickle.loads(pickle.dumps(bigpca.open_result(out, "varimax")))
    np.testing.assert_array_equal(found.scores[5:150:7, 1], found.scores.values[5:150:7, 1])
    bigpca.run(store(signal(200, 6, seed=1)), out, k=3, overwrite=True)
    with pytest.raises(BusyError, match="replaced"):
        found.scores.compute()


def test_a_netcdf_file_is_replaced_only_if_it_was_exported(out, tmp_path):
    bigpca.run(signal(100_000, 4, rank=3), out, k=3)  # so that the file's ends are far apart
    for _ in range(2):
        bigpca.export(out, tmp_path / "ours.nc", overwrite=True)
    with pytest.raises(BudgetError):
        bigpca.export(out, tmp_path / "small.nc", memory="20MB")
    bigpca.open_result(out).to_netcdf(tmp_path / "mine.nc")
    with pytest.raises(bigpca.InputError, match="never replaced"):
        bigpca.export(out, tmp_path / "mine.nc", overwrite=True)
    assert {path.name for path in tmp_path.iterdir()} == {"out.zarr", "ours.nc", "mine.nc"}
