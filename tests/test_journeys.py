"""Four jobs as their users meet them: climate cubes, single cells, embeddings and sensors."""

import shutil

import anndata
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import xarray as xr
import zarr
from reference import arrays, assert_result, command, signal

import bigpca
from bigpca import GateError, InputError


def remarks(summary):
    return "\n".join(summary["remarks"])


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


def test_time_as_a_feature_axis_is_pointed_out(out):
    data = cube().transpose("lon", "lat", "time")
    assert "--sample-dims time" in remarks(bigpca.run(data, out, k=2))
    assert "--sample-dims" not in remarks(bigpca.plan(data, k=2, sample_dims="lon"))
    with pytest.raises(InputError, match="--sample-dims time"):
        bigpca.PCA(2).fit(data.where((data.lon > 0) | (data.lat > 0)))
    with pytest.raises(InputError, match="such as time, with --sample-dims"):
        bigpca.plan(cube().transpose("lat", "lon", "time"), feature_weights="coslat")


def test_a_file_for_each_time(tmp_path, out):
    folder = saved(tmp_path / "maps", *cube())
    with pytest.raises(InputError, match="--sample-dims time"):
        bigpca.run(folder, out, k=2)
    bigpca.run(folder, out, k=2, sample_dims="time")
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
    unknown = saved(tmp_path / "unknown", cube(0, "mm/day"), cube(1, "mm d-1", "2021"))
    assert "others in 'mm d-1'" in remarks(bigpca.plan(unknown))
    assert "input's are 'K'" in remarks(bigpca.transform(cube(1, "K"), out, model=model))


def test_overlapping_files_are_pointed_out(tmp_path):
    folder = saved(tmp_path / "years", cube(), cube(1, start="2020-10"))
    assert "3 values of time repeat" in remarks(bigpca.plan(folder, k=2))


def test_cell_areas_may_have_the_land_mask():
    data = cube().where(cube().lon > 0)
    areas = xr.ones_like(data[0]).where(data[0].notnull())
    weighted = bigpca.PCA(2, feature_weights=areas).fit(data)
    np.testing.assert_allclose(weighted.components_, bigpca.PCA(2).fit(data).components_)


def cells():
    counts = np.random.default_rng(0).poisson(0.7, (80, 30)).astype("f4")
    data = anndata.AnnData(scipy.sparse.csr_matrix(counts))
    data.var_names = [f"gene{i}" for i in range(30)]
    return data


def test_genes_are_chosen_by_a_named_mask(out):
    data = cells()
    with pytest.raises(InputError, match="boolean column of var: those are none"):
        bigpca.run(data, out, columns="highly_variable")
    bigpca.run(data, out, k=3, columns=pd.Series(np.arange(30) % 3 == 0, data.var_names))
    assert_result(out, data.X.toarray()[:, ::3], 3)
    with pytest.raises(InputError, match="read_h5ad"):
        bigpca.to_anndata(out, "cells.h5ad")


def test_logging_twice_is_pointed_out(out, model):
    data = cells()
    data.uns["log1p"], data.layers["counts"] = {"base": None}, data.X
    assert "logged twice" in remarks(bigpca.fit(data, out, k=3, log1p=True))
    raw = bigpca.fit(data, model, k=3, log1p=True, variable="layers/counts")
    assert "logged twice" not in remarks(raw)


VECTORS = signal(200, 8, dtype=np.float32)
UNIT = VECTORS / np.linalg.norm(VECTORS.astype(float), axis=1, keepdims=True)


@pytest.fixture
def embeddings(tmp_path):
    table = {"id": [f"doc{i}" for i in range(200)], "tokens": range(200), "emb": list(VECTORS)}
    pd.DataFrame(table).to_parquet(tmp_path / "emb.parquet")
    return tmp_path / "emb.parquet"


@pytest.mark.parametrize("choice", [{"exclude": "tokens"}, {"columns": "emb"}])
def test_other_columns_stay_out_of_an_embeddings_norm(choice, embeddings, out):
    bigpca.run(embeddings, out, k=3, index="id", normalize_l2=True, **choice)
    expected = bigpca.PCA(3).fit_transform(UNIT)
    np.testing.assert_allclose(arrays(out)["scores"], expected, atol=1e-6)
    for query in (VECTORS[:1], embeddings):
        found = np.asarray(bigpca.load(out).transform(query))
        np.testing.assert_allclose(found[:1], expected[:1], atol=1e-6)


@pytest.mark.parametrize("names", [list("abcde"), range(5)])
def test_a_table_is_normalized_after_exclude_and_before_columns(names):
    counts = np.random.default_rng(0).poisson(9, (50, 5)).astype(float)
    choice = {"exclude": [names[0]], "columns": [names[2], names[3]], "normalize_total": 1}
    pca = bigpca.PCA(1, **choice).fit(pd.DataFrame(counts, columns=names))
    shares = counts[:, 2:4] / counts[:, 1:].sum(axis=1, keepdims=True)
    np.testing.assert_allclose(pca.mean_, shares.mean(axis=0))


def test_a_model_normalized_over_its_excluded_columns_still_is():
    data = cells()
    pca = bigpca.PCA(3, normalize_total=10, exclude="gene0").fit(data)
    np.testing.assert_allclose(pca.transform(data.to_df()), pca.transform(data), atol=1e-5)


def test_shards_in_the_order_given(tmp_path, out):
    paths = [tmp_path / f"emb_{number}.npy" for number in (9, 10)]
    for path, rows in zip(paths, np.split(VECTORS, 2), strict=True):
        np.save(path, rows)
    assert "pad the numbers" in remarks(bigpca.plan(tmp_path / "emb_*.npy"))
    assert "pad the numbers" not in remarks(bigpca.run(paths, out, k=3))
    assert_result(out, VECTORS, 3)
    assert bigpca.PCA(3).fit(paths).n_samples_ == 200
    with pytest.raises(InputError, match=r"emb_9\.npy 2 times"):
        bigpca.plan([paths[0], tmp_path / "*.npy"])


def test_ids_beside_a_plain_zarr_array(tmp_path, out):
    group, ids = zarr.open_group(tmp_path / "emb.zarr"), np.arange(200) * 7
    group.create_array("emb", data=VECTORS, chunks=(30, 8))
    group.create_array("id", data=ids)
    bigpca.run(tmp_path / "emb.zarr", out, k=3, variable="emb", index="id")
    assert_result(out, VECTORS, 3)
    np.testing.assert_array_equal(xr.open_zarr(out).id, ids)


class Plant:
    """A folder of daily files, and a model that has seen the first."""

    def __init__(self, folder, model, **options):
        self.folder, self.model = folder, model
        folder.mkdir()
        self.write(0)
        self.update(k=2, index="time", max_outliers=0.2, **options)

    def write(self, day, **columns):
        times = pd.date_range(f"2026-01-{day + 1}", periods=400, freq="min", name="time")
        table = pd.DataFrame(signal(400, 6, rank=2, seed=day), times, list("abcdef"))
        table.assign(**columns).to_csv(self.folder / f"{day}.csv")

    def update(self, **options):
        return bigpca.update(self.folder, self.model, **options)


@pytest.fixture
def plant(tmp_path, model):
    return Plant(tmp_path / "days", model)


def test_a_dead_sensor_does_not_silence_the_gate(tmp_path, model):
    plant = Plant(tmp_path / "days", model, missing="drop-rows")
    plant.write(1, b=lambda table: table.b.where(np.arange(400) % 4 > 0))
    assert plant.update()["rows_added"] == 300
    plant.write(2, b=np.nan)
    with pytest.raises(GateError, match=r"100\.0% of the rows cannot be judged.*'b'"):
        plant.update()


@pytest.mark.parametrize("decision", [{}, {"skip": True}])
def test_a_hold_ends_when_its_file_is_taken_away(decision, plant):
    plant.write(1, c=50)
    with pytest.raises(GateError, match=r"held rows are in .*1\.csv"):
        plant.update()
    (plant.folder / "1.csv").unlink()
    plant.write(2)
    assert plant.update(**decision)["n_samples"] == 800


def test_a_hold_follows_its_renamed_file(plant):
    plant.write(1, c=50)
    with pytest.raises(GateError):
        plant.update()
    (plant.folder / "1.csv").rename(plant.folder / "1-suspect.csv")
    plant.write(2)
    summary = plant.update(skip=True)
    assert (summary["rows_skipped"], summary["n_samples"]) == (400, 800)


def test_a_hold_moves_with_its_folder(plant):
    plant.write(1, c=50)
    with pytest.raises(GateError):
        plant.update()
    plant.folder = shutil.move(plant.folder, plant.folder.with_name("moved"))
    plant.write(2)
    summary = plant.update(skip=True)
    assert (summary["rows_skipped"], summary["n_samples"]) == (400, 800)


def test_a_new_sensor_and_an_empty_file_do_not_stop_the_nights(plant, out):
    plant.write(1, added=np.nan, extra=3.0)
    (plant.folder / "2.csv").touch()
    assert "were ignored: 2" in remarks(plant.update())
    plant.write(2)
    assert plant.update()["rows_added"] == 400
    rows = np.vstack([signal(400, 6, rank=2, seed=day) for day in range(3)])
    assert_result(plant.model, rows, 2)
    assert bigpca.transform(plant.folder, out, model=plant.model)["n_samples"] == 1200


def test_explain_says_which_row_it_found(plant):
    plant.write(1)
    text = command("explain", plant.folder, "--model", plant.model, "--row", 405).stdout
    assert f"row 5 of {plant.folder / '1.csv'}" in text
    assert "2026-01-02T00:05" in text
