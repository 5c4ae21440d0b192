"""--missing iterative."""

import numpy as np
import pytest
import xarray as xr
from places import NO_SHARED_DATA, SHARED_DATA
from scipy import sparse

import bigpca


def icy(n=240, cycle=0.0):
    """Three modes on 20 × 20 cells, and the same under ice whose edge follows the first mode."""
    rng = np.random.default_rng(0)
    y, x = np.mgrid[0:1:20j, 0:1:20j]
    modes = np.array([np.exp(3 * y), np.sin(6 * x) * np.exp(y), np.cos(5 * y + 3 * x)])
    modes = modes.reshape(3, -1) / np.linalg.norm(modes.reshape(3, -1), axis=1, keepdims=True)
    series, season = rng.normal(size=(n, 3)), np.cos(np.arange(n) * np.pi / 6)
    rows = series * [30, 18, 10] @ modes + 0.1 * rng.normal(size=(n, 400))
    rows += 275 + cycle * np.outer(season, y)
    times = xr.date_range("2000-01-01", periods=n, freq="MS")
    whole = xr.DataArray(rows.reshape(n, 20, 20), {"time": times}, ("time", "y", "x"), "sst")
    edge = 0.9 + 0.12 * np.tanh(series[:, 0] + season)
    return whole, whole.where(y < edge[:, None, None])


@pytest.mark.parametrize(
    ("solver", "remove"), [("scatter", None), ("gram", "month"), ("krylov", None)]
)
def test_a_moving_ice_edge_keeps_the_amplitudes(out, solver, remove):
    whole, gappy = icy(cycle=5 if remove else 0)
    assert 0.1 < gappy.isnull().mean() < 0.15
    true = bigpca.PCA(3, remove=remove).fit(whole)
    summary = bigpca.run(gappy, out, k=3, missing="iterative", remove=remove, solver=solver)
    assert not any("settled" in remark for remark in summary["remarks"])

    def under_ice(pca):
        patterns = pca.components_ * np.sqrt(pca.explained_variance_)[:, None]
        return np.linalg.norm(patterns[:, gappy.isnull().any("time").values.ravel()])

    assert under_ice(bigpca.load(out)) == pytest.approx(under_ice(true), rel=0.05)
    if not remove:
        assert under_ice(bigpca.PCA(3, missing="mean").fit(gappy)) < 0.7 * under_ice(true)
    amplitudes = np.sqrt(summary["explained_variance"] / true.explained_variance_)
    np.testing.assert_allclose(amplitudes, 1, rtol=0.05)
    np.testing.assert_allclose(xr.open_zarr(out).scores, bigpca.load(out).transform(gappy))


def test_later_rows_are_scored_from_the_cells_that_they_have():
    rows = icy()[0].values.reshape(240, -1)
    pca = bigpca.PCA(3, missing="iterative").fit(rows)
    np.testing.assert_array_equal(pca.components_, bigpca.PCA(3).fit(rows).components_)
    later = rows[:4].copy()
    later[1:, 300:], later[3] = np.nan, np.nan
    solved = np.linalg.lstsq(pca.components_[:, :300].T, (later[1:3] - pca.mean_)[:, :300].T)[0].T
    for data in (later, sparse.csr_array(later)):
        scores = pca.transform(data)
        np.testing.assert_allclose(scores[1:3], solved, atol=0.02)
        np.testing.assert_allclose(scores[0], pca.transform(rows[:1])[0])
        assert np.isnan(scores[3]).all()


@pytest.mark.skipif(not SHARED_DATA.exists(), reason=NO_SHARED_DATA)
def test_coads(out):
    path = SHARED_DATA / "climate" / "coads_climatology.cdf"
    summary = bigpca.run(path, out, k=2, variable="SST", missing="iterative")
    result = xr.open_zarr(out, decode_times=False)
    assert int(result["mean"].isnull().sum()) == 5641
    assert np.isfinite(result.scores).all()
    assert summary["explained_variance_ratio"][0] > 0.8  # the seasons


def test_rows_cannot_be_added(store, tmp_path, out):
    rows = icy(30)[1].values.reshape(30, -1)[:, -60:]
    options = {"n_components": 2, "missing": "iterative"}
    bigpca.fit(store(rows), out, **options)
    for call in (
        lambda: bigpca.update(store(rows), out),
        lambda: bigpca.update(store(rows), tmp_path / "new.zarr", **options),
        lambda: bigpca.merge([out, out], tmp_path / "both.zarr"),
        lambda: bigpca.PCA(**options).partial_fit(rows),
        lambda: bigpca.load(out).partial_fit(rows),
    ):
        with pytest.raises(bigpca.InputError, match="rows cannot be added"):
            call()
