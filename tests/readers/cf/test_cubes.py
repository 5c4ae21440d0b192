"""Labelled arrays through the commands."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from reference import arrays, assert_result, signal, svd
from round_trips import NAMES, exported, rebuilt, saved

import bigpca

ROWS = signal(48, 20)


def cube():
    coords = {
        "time": pd.date_range("2000-01-01", periods=48, freq="MS"),
        "lat": ("lat", [-60.0, -20, 20, 70], {"units": "degrees_north"}),
        "lon": np.arange(5) * 10.0,
    }
    return xr.DataArray(ROWS.reshape(48, 4, 5).copy(), coords, list(coords), "sst", {"units": "K"})


@pytest.mark.parametrize("order", [("time", "lat", "lon"), ("lat", "time", "lon")])
@pytest.mark.parametrize("form", ["zarr", "nc", "cdf", "memory", "lazy"])
def test_a_masked_and_weighted_cube(form, order, tmp_path, out):
    sst = cube()
    sst[:, 1, 2] = np.nan
    data = saved(sst.transpose(*order), tmp_path / f"sst.{form}")
    options = {"sample_dims": "time", "feature_weights": "coslat"}
    assert bigpca.run(data, out, k=3, **options)["masked_columns"] == 1
    sea, root = np.arange(20) != 7, np.repeat(np.cos(np.deg2rad(sst.lat.values)), 5) ** 0.5
    reference, result = svd((ROWS * root)[:, sea]), xr.open_zarr(out)
    maps = result.components.values.reshape(3, 20)
    np.testing.assert_allclose(maps[:, sea], reference.vectors[:3], atol=1e-9)
    np.testing.assert_allclose(result.scores, reference.scores(3), atol=1e-9)
    assert np.isnan(maps[:, 7]).all() and result.components.dims == ("component", "lat", "lon")

    expected = np.full((48, 20), np.nan)
    expected[:, sea] = (reference.scores(3) @ reference.vectors[:3] + reference.mean) / root[sea]
    back = rebuilt(out).reconstruction
    xr.testing.assert_allclose(back, sst.copy(data=expected.reshape(48, 4, 5)).transpose(*order))
    assert back.units == "K" and back.lat.units == "degrees_north"

    bigpca.transform(data, tmp_path / "again.zarr", model=out)
    xr.testing.assert_allclose(xr.open_zarr(tmp_path / "again.zarr").scores, result.scores)
    assert exported(out).time.tolist() == sst.indexes["time"].tolist()
    assert bigpca.info(out)["arrays"]["components"]["shape"] == [3, 4, 5]
    told = bigpca.explain(data, model=out, row=30)
    assert told["reconstruction_error"] == pytest.approx(reference.errors(3)[30], 1e-9)
    assert told["error_contributions"][0]["feature"].startswith("lat=")
    scores = bigpca.PCA(3, **options).fit(data).transform(data)
    np.testing.assert_allclose(scores, reference.scores(3), atol=1e-9)


def test_a_component_plots_as_a_map(out):
    figure = pytest.importorskip("matplotlib.figure").Figure()
    bigpca.run(cube(), out, k=2)
    xr.open_zarr(out).components[0].plot(ax=figure.subplots())
    assert figure.axes[0].get_ylabel() == "lat [degrees_north]"


@pytest.mark.parametrize("form", ["npy", "h5", "zarr"])
@pytest.mark.parametrize("axes", [(0, 1), (1, 2), (2, 0)])
def test_pixels_as_rows(form, axes, tmp_path, out, store):
    image = np.moveaxis(ROWS.reshape(6, 8, 20), (0, 1), axes)
    path = tmp_path / f"image.{form}"
    if form == "h5":
        with pytest.importorskip("h5py").File(path, "w") as file:
            file["image"] = image
    else:
        np.save(path, image) if form == "npy" else store(image, image.shape, path.name)
    bigpca.run(path, out, k=20, sample_dims=axes)
    np.testing.assert_allclose(
        arrays(out)["scores"].reshape(48, 20), svd(ROWS).scores(20), atol=1e-8
    )
    np.testing.assert_allclose(rebuilt(out).reconstruction, image, atol=1e-9)
    np.testing.assert_allclose(exported(out).pca0, svd(ROWS).scores(1)[:, 0], atol=1e-9)


def test_monthly_anomalies_of_a_region(tmp_path, out):
    sst = xr.open_zarr(saved(cube().chunk(time=12), tmp_path / "sst.zarr")).sst
    months = sst.sel(lat=slice(-30, 90)).groupby("time.month")
    anomalies = months - months.mean()
    bigpca.run(anomalies, out, k=3)
    assert_result(out, anomalies.values.reshape(48, 15), 3)
    xr.testing.assert_equal(xr.open_zarr(out).time, anomalies.time)


@pytest.mark.parametrize("form", ["zarr", "lazy"])
@pytest.mark.parametrize("same_grid", [True, False])
def test_several_variables(form, same_grid, tmp_path, out):
    both = xr.Dataset(
        {"sst": cube(), "wind": cube().copy(data=signal(48, 20, seed=1).reshape(48, 4, 5))}
    )
    if not same_grid:
        both["wind"] = both.wind.isel(lon=0, drop=True).T
    data = saved(both, tmp_path / f"both.{form}")
    rows = np.hstack([ROWS, both.wind.transpose("time", ...).values.reshape(48, -1)])
    bigpca.run(data, out, k=rows.shape[1], variable=["sst", "wind"])
    back = rebuilt(out)
    for name in both:
        found = (
            back.reconstruction.sel(variable=name, drop=True)
            if same_grid
            else back[f"reconstruction_{name}"]
        )
        xr.testing.assert_allclose(found, both[name])
    bigpca.transform(data, tmp_path / "three.zarr", model=out, k=3)
    assert_result(tmp_path / "three.zarr", rows, 3)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("role", ["time", "lat", "coordinate"])
def test_axes_named_like_the_results_own(role, name, tmp_path, out):
    sst = cube().assign_coords(coordinate=("time", np.arange(48) + 100)).rename({role: name})
    bigpca.run(sst, out, k=3)
    bigpca.transform(sst, tmp_path / "again.zarr", model=out)
    assert_result(tmp_path / "again.zarr", ROWS, 3)
    back = rebuilt(out)
    assert back.reconstruction.shape == sst.shape
    assert any(np.array_equal(held, sst[name]) for held in back.coords.values())
    table = exported(out)
    assert table.row.tolist() == list(range(48))
    if role != "lat":
        assert any(np.array_equal(table[column], sst[name]) for column in table)


@pytest.mark.parametrize("role", ["time", "lat"])
def test_nightly_scores_of_an_input_with_an_axis_called_row(role, tmp_path, out):
    sst = cube().rename({role: "row"})
    for night in range(2):
        saved(sst[24 * night : 24 * night + 24], tmp_path / f"night{night}.zarr")
        bigpca.update(tmp_path / "night*.zarr", tmp_path / "model.zarr", k=3, scores=out)
    assert exported(out).row.tolist() == list(range(24, 48))
    assert xr.open_zarr(out).row_number.values.tolist() == list(range(24, 48))
    np.testing.assert_array_equal(rebuilt(out).row, sst[24:].row)


def test_variables_on_different_grids_need_the_name_feature(out):
    both = xr.Dataset({"a": cube().rename(lat="feature"), "b": cube().isel(lat=0, drop=True)})
    with pytest.raises(bigpca.InputError, match="axis called 'feature'"):
        bigpca.run(both, out, variable=["a", "b"])


def test_two_axes_whose_stored_names_would_be_one(out):
    sst = cube().rename(lat="a/b", lon="a_b")
    with pytest.raises(bigpca.InputError, match="'a/b' and 'a_b'"):
        bigpca.run(sst, out, k=3)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda sst: sst.assign_coords(lon=sst.lon + 5), "'lon' has other values"),
        (lambda sst: sst.values.transpose(0, 2, 1), "its grid is"),
        (lambda sst: sst[:, :3], "lacks 70.0"),
        (lambda sst: sst.values[:, :3], "it has 15, not 20"),
        (lambda sst: sst.assign_coords(lat=sst.lat + 5).rename(lat="y"), "other values"),
    ],
)
def test_a_model_refuses_another_grid(change, cause, tmp_path, out):
    bigpca.fit(cube(), out, k=3)
    with pytest.raises(bigpca.InputError, match=cause):
        bigpca.transform(change(cube()), tmp_path / "other.zarr", model=out)


@pytest.mark.parametrize("form", ["nc", "zarr"])
def test_files_with_their_own_time_units(form, tmp_path, out):
    sst, pattern, model = cube(), tmp_path / f"year*.{form}", tmp_path / "model.zarr"
    for year, unit in enumerate(["days", "hours", "minutes"]):
        part = sst[16 * year : 16 * year + 16]
        part.time.encoding["units"] = f"{unit} since {2000 + year}-01-01"
        saved(part, tmp_path / f"year{year}.{form}")
        assert bigpca.update(pattern, model, k=3, scores=tmp_path / "new.zarr")["rows_added"] == 16
        table = exported(tmp_path / "new.zarr")
        assert table.time.tolist() == part.indexes["time"].tolist()
        assert table.row.tolist() == list(range(16 * year, 16 * year + 16))
    np.testing.assert_allclose(arrays(model)["explained_variance"], svd(ROWS).values[:3], 1e-9)
    bigpca.run(pattern, out, k=3)
    assert_result(out, ROWS, 3)
    xr.testing.assert_equal(xr.open_zarr(out).time, sst.time)
