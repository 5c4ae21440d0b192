"""--select on labels of the rows, which leaves the other rows out."""

import anndata
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import xarray as xr
import zarr
from cubes import assert_spectrum, cube, rows_of, saved
from reference import signal

import bigpca
from bigpca.errors import InputError

ROWS = signal(120, 5)


def table():
    return pd.DataFrame(ROWS, columns=list("abcde")).assign(
        site=np.resize(["north", "south", "chr1:5"], 120),
        day=pd.date_range("2020-11-01", periods=120),
    )


def assert_only(out, summary, rows, chosen):
    assert_spectrum(summary, rows[chosen])
    np.testing.assert_array_equal(np.isfinite(xr.open_zarr(out).scores).all("component"), chosen)


@pytest.mark.parametrize("kind", ["frame", "csv", "parquet"])
@pytest.mark.parametrize(
    ("select", "index", "query"),
    [
        (["site=north", "site=chr1:5"], None, "site != 'south'"),
        (
            ["day=2020-12:2021-01-10", "site=south"],
            None,
            "'2020-12' <= day <= '2021-01-10' and site == 'south'",
        ),
        (["month=12:1"], "day", "'2020-12' <= day < '2021-02'"),
        (["day=2021:"], "day", "day >= '2021'"),
        (["a=0:"], None, "a >= 0"),
    ],
)
def test_columns_of_tables(tmp_path, out, kind, select, index, query):
    data = frame = table()
    if kind != "frame":
        getattr(frame, f"to_{kind}")(data := tmp_path / f"t.{kind}", index=False)
    summary = bigpca.run(data, out, k=2, select=select, index=index)
    assert_only(out, summary, ROWS, frame.eval(query).to_numpy())


@pytest.mark.parametrize("solver", ["scatter", "gram", "krylov"])
def test_obs_columns_on_every_route(tmp_path, out, solver, small_tasks):
    obs = pd.DataFrame({"leiden": pd.Categorical(np.resize(np.arange(12), 120).astype(str))})
    obs["mito"] = np.resize(np.float32([0.1, 0.2, 0.3, 0.4, np.nan]), 120)
    obs.index = obs.index.astype(str)
    anndata.AnnData(scipy.sparse.csr_matrix(ROWS), obs).write_h5ad(path := tmp_path / "c.h5ad")
    summary = bigpca.run(path, out, k=2, select=["leiden=2:10", "mito=0.1:0.3"], solver=solver)
    chosen = obs.leiden.astype(int).between(2, 10) & (obs.mito < 0.35)
    assert_only(out, summary, ROWS, chosen.to_numpy())
    with pytest.raises(InputError, match=r"leiden has '0', '1', '10'"):
        bigpca.plan(path, k=2, select="leiden=B cell")
    with pytest.raises(InputError, match=r"'louvain'.*leiden, mito"):
        bigpca.plan(path, k=2, select="louvain=1")


def test_months_and_coordinates_that_are_no_axis(out):
    data = cube(n=400).assign_coords(phase=("time", np.resize([-1, 0, 1], 400)))
    data = data.assign_coords(issued=("time", data.time.values - np.timedelta64(10, "D")))
    data[100, 0, 0] = np.nan  # in a row that is left out
    select = ["month=12", "month=1:2", "phase=0:1", "issued=2020"]
    summary = bigpca.run(data, out, k=2, select=select, remove="month")
    chosen = data.time.dt.month.isin([12, 1, 2]) & (data.phase >= 0) & (data.issued.dt.year == 2020)
    anomalies = data[chosen].groupby("time.month") - data[chosen].groupby("time.month").mean()
    assert_spectrum(summary, rows_of(anomalies))
    np.testing.assert_array_equal(xr.open_zarr(out).scores[:, 0].notnull(), chosen)


def test_labels_choose_the_rows_of_a_fit_and_not_those_of_later_data(tmp_path, model):
    frame = table()
    pca = bigpca.PCA(2, select="site=north")
    assert np.isfinite(pca.fit_transform(frame)).all()
    assert_spectrum(pca, ROWS[::3])
    np.testing.assert_array_equal(pca.transform(frame), pca.transform(frame.drop(columns="site")))
    assert np.isfinite(pca.set_params(select="site=south").transform(frame)).sum() == 80

    frame[:60].to_csv(path := tmp_path / "t.csv", index=False)
    bigpca.update(path, model, k=2, select="site=north")
    frame.to_csv(path, index=False)
    assert_spectrum(bigpca.update(path, model), ROWS[::3])


def test_nights_and_batches_without_a_chosen_row(tmp_path, model):
    parts = [cube(seed, f"2020-{month:02}") for seed, month in enumerate([1, 6, 12])]
    pca = bigpca.PCA(2, select="month=12:2")
    for count, part in enumerate(parts, start=1):
        summary = bigpca.update(
            saved(tmp_path / "in", part, first=count), model, k=2, select="month=12:2"
        )
        pca.partial_fit(part)
    for found in (summary, pca):
        assert_spectrum(found, rows_of(parts[0], parts[2]))


def test_update_sees_labels_that_were_corrected(tmp_path, model):
    data = cube().assign_coords(ok=("time", np.arange(24) % 2))
    data.to_dataset().to_zarr(path := tmp_path / "a.zarr", consolidated=False)
    bigpca.update(path, model, k=2, select="ok=1")
    assert not bigpca.update(path, model)["updated"]
    zarr.open_array(path / "ok")[:12] = 1
    assert_spectrum(bigpca.update(path, model), rows_of(data[:12], data[13::2]))


def test_update_waits_for_an_unfinished_line(tmp_path, model):
    text, path = table().drop(columns="day").to_csv(index=False), tmp_path / "t.csv"
    path.write_text(text[: text.index("north", len(text) // 2) - 30])
    bigpca.update(path, model, k=2, select="site=north")
    path.write_text(text)
    assert_spectrum(bigpca.update(path, model), ROWS[::3])


def test_on_a_cluster(tmp_path, out, small_tasks):
    from distributed import Client

    data = cube(n=90)
    data.to_netcdf(path := tmp_path / "a.nc")
    select = ["lon=-90:90", "time=2020-01-11:", "dayofyear=80:40"]
    with Client(
        processes=False, protocol="tcp", host="127.0.0.1", dashboard_address=None, n_workers=1
    ) as client:
        summary = bigpca.run(path, out, k=2, select=select, scheduler=client)
    days = np.arange(11, 91)
    assert_only(out, summary, rows_of(data[10:, :, [3, 0, 1]]), (days >= 80) | (days <= 40))
