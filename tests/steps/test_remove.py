"""--remove: a joint least-squares fit on times and labels, replayed and added back."""

import pickle

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from forked import cut_small

import bigpca

TERMS = ["month", "trend"]


def field(calendar="standard", start="1990-01-01", periods=96, freq="MS"):
    """A seasonal cycle, a trend and three modes on an offset, with a corner of land."""
    rng = np.random.default_rng(0)
    times = xr.date_range(start, periods=periods, freq=freq, calendar=calendar)
    t = np.arange(periods)
    series = np.column_stack([9 * np.sin(t * np.pi / 6), t / 20, rng.normal(size=(periods, 3))])
    values = 280 + series @ rng.normal(size=(5, 48)) + 0.1 * rng.normal(size=(periods, 48))
    values[:, :5] = np.nan
    coords = {"time": times, "lat": np.linspace(-50, 50, 6), "lon": np.arange(8) * 10.0}
    return xr.DataArray(values.reshape(-1, 6, 8), coords, list(coords), "sst", {"units": "K"})


def residuals(rows, *columns):
    design = np.column_stack([np.ones(len(rows)), *columns]).astype(float)
    return rows - design @ np.linalg.lstsq(design, rows - rows.mean(axis=0))[0] - rows.mean(axis=0)


def anomalies(data, period="month"):
    days = [
        (time - data.indexes["time"][0]).total_seconds() / 86400 for time in data.indexes["time"]
    ]
    periods = pd.get_dummies(getattr(data.time.dt, period).values)
    return residuals(data.values.reshape(len(data), -1)[:, 5:], periods, days)


def variances(rows, k=3):
    return np.linalg.svd(rows, compute_uv=False)[:k] ** 2 / (len(rows) - 1)


@pytest.mark.parametrize(
    ("calendar", "solver"),
    [("standard", "scatter"), ("noleap", "gram"), ("360_day", "krylov"), ("julian", "auto")],
)
def test_months_and_trend_in_any_calendar(tmp_path, out, monkeypatch, calendar, solver):
    cut_small(monkeypatch.setattr)
    data = field(calendar)
    for year, part in data.groupby("time.year"):  # each file counts from its own start
        part.to_netcdf(tmp_path / f"{year}.nc")
    summary = bigpca.run(tmp_path / "*.nc", out, k=3, remove=TERMS, solver=solver)
    expected = anomalies(data)
    np.testing.assert_allclose(summary["explained_variance"], variances(expected), rtol=1e-9)

    bigpca.reconstruct(out, tmp_path / "back.zarr")
    back = xr.open_zarr(tmp_path / "back.zarr").reconstruction
    errors = ((back - data) ** 2).sum(["lat", "lon"])
    np.testing.assert_allclose(errors, xr.open_zarr(out).reconstruction_error, rtol=1e-7)
    assert back.units == "K"


def test_later_rows_get_the_fitted_cycle_and_trend(out):
    data = field(periods=120)
    pca = bigpca.PCA(3, remove=TERMS).fit(data[:96])
    design = np.column_stack(
        [pd.get_dummies(data.time.dt.month.values), (data.time - data.time[0]).dt.days]
    ).astype(float)
    rows = data.values.reshape(120, -1)[:, 5:]
    later = rows[96:] - design[96:] @ np.linalg.lstsq(design[:96], rows[:96])[0]
    pca.save(out)
    for model in (pca, bigpca.load(out), pickle.loads(pickle.dumps(pca))):
        scores = np.asarray(model.transform(data[96:]))
        np.testing.assert_allclose(scores, later @ pca.components_[:, 5:].T, atol=1e-8)
    assert xr.open_zarr(out).bigpca_format == 2

    labelled = xr.DataArray(scores, {"time": data.time[96:]}, ("time", "component"))
    assert np.nanmax(np.abs(pca.inverse_transform(labelled) - data[96:].values.reshape(24, -1))) < 1
    with pytest.raises(bigpca.InputError, match="scores need their rows' month and trend"):
        pca.inverse_transform(scores)
    with pytest.raises(bigpca.InputError, match="month needs the rows' dates"):
        pca.transform(data.values[:3])


def test_days_of_the_year_with_a_later_leap_day():
    data = field(start="2001-01-01", periods=3 * 365, freq="D")
    pca = bigpca.PCA(3, remove=["dayofyear", "trend"]).fit(data)
    np.testing.assert_allclose(pca.explained_variance_, variances(anomalies(data, "dayofyear")))
    assert np.isfinite(pca.transform(field(start="2004-12-30", periods=3, freq="D"))).all()


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_tables_dates_and_labels(tmp_path, out, suffix):
    rng = np.random.default_rng(1)
    table = pd.DataFrame(rng.normal(size=(400, 5)), columns=list("abcde"))
    table["site"] = rng.choice(["north", "south", "west"], 400)
    table["time"] = pd.date_range("2020-01-01", periods=400)
    table["a"] += 5 * (table.site == "west") + table.time.dt.month
    path = tmp_path / f"table.{suffix}"
    getattr(table, f"to_{suffix}")(path, index=False)
    summary = bigpca.run(path, out, k=5, index="time", remove=["site", "month"])
    dummies = [pd.get_dummies(column) for column in (table.site, table.time.dt.month)]
    expected = variances(residuals(table[list("abcde")].values, *dummies), 5)
    np.testing.assert_allclose(summary["explained_variance"], expected, rtol=1e-9)
    bigpca.reconstruct(out, tmp_path / "back.zarr")
    back = xr.open_zarr(tmp_path / "back.zarr").reconstruction
    np.testing.assert_allclose(back, table[list("abcde")], atol=1e-9)

    with pytest.raises(bigpca.InputError, match="no mean for site 'east'"):
        bigpca.load(out).transform(table.assign(site="east"))


def test_a_wholly_explained_feature_is_not_scaled_up():
    data = field()
    data[:, 3, 3] = 7 + 0.1 * data.time.dt.month
    for clip in (None, 50):
        pca = bigpca.PCA(3, remove=TERMS, standardize=True, clip=clip).fit(data)
        assert pca.explained_variance_[0] / pca.explained_variance_ratio_[0] == pytest.approx(42)


@pytest.mark.parametrize("missing", ["mean", "drop-rows", "drop-columns"])
def test_gaps_are_dealt_with_first(missing):
    data = field()
    data[40, 2, 2] = np.nan
    pca = bigpca.PCA(3, remove=TERMS, missing=missing).fit(data)
    mended = {
        "mean": data.fillna(data.mean("time")),
        "drop-rows": data.drop_isel(time=40),
        "drop-columns": data.where(data[40].notnull()),
    }[missing]
    expected = bigpca.PCA(3, remove=TERMS).fit(mended).explained_variance_
    np.testing.assert_allclose(pca.explained_variance_, expected, rtol=1e-9)


def test_a_later_gap_gets_the_inputs_mean():
    data = field()
    pca = bigpca.PCA(3, remove=TERMS, missing="mean").fit(data)
    later, filled = data[:2].copy(), data[:2].copy()
    later[0, 2, 2], filled[0, 2, 2] = np.nan, data[:, 2, 2].mean()
    np.testing.assert_allclose(pca.transform(later), pca.transform(filled), atol=1e-8)


def test_terms_that_leave_nothing_are_refused():
    months = xr.date_range("2000-01-01", periods=13, freq="MS")
    field = xr.DataArray(
        np.random.default_rng(0).normal(size=(13, 4)), {"time": months}, ("time", "x")
    )
    with pytest.raises(bigpca.InputError, match="fits all 12 rows exactly"):
        bigpca.PCA(1, remove="month").fit(field[:12])
    variance = np.square(field[12] - field[0]).sum() / 2 / 12
    assert bigpca.PCA(1, remove="month").fit(field).explained_variance_ == pytest.approx(
        float(variance)
    )
