"""Rotated EOFs against xeofs, and North's errors and correlation maps against eofs."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from cubes import cube
from reference import signal

import bigpca

xeofs = pytest.importorskip("xeofs")
pytestmark = pytest.mark.filterwarnings(
    "ignore:The `dims` argument", "ignore:Deleting a single level", "ignore:Degrees of freedom"
)  # xeofs, in xarray


def field(n=72):
    times = xr.date_range("2000", periods=n, freq="MS", calendar="noleap", use_cftime=True)
    sst = cube(n=n).assign_coords(time=times)
    return sst.where((sst.lon > 0) | (sst.lat < 40))


def assert_as_xeofs(found, anomalies, k, weights=None, standardize=False):
    """xeofs' weights multiply the data, and so are the square roots of bigpca's."""
    eof = xeofs.single.EOF(n_modes=k, solver="full", standardize=standardize)
    eof.fit(anomalies, "time", weights=None if weights is None else np.sqrt(weights))
    rotated = xeofs.single.EOFRotator(n_modes=k).fit(eof)
    # xeofs standardizes with ddof 0, although its variances have ddof 1.
    factor = (len(anomalies) - 1) / len(anomalies) if standardize else 1
    components = rotated.components().reindex_like(anomalies).transpose("mode", "lat", "lon")
    scores = rotated.scores().transpose("time", "mode") * factor**0.5
    np.testing.assert_allclose(found.components, components, atol=1e-8)
    np.testing.assert_allclose(found.scores, scores, atol=1e-7)
    np.testing.assert_allclose(found.explained_variance, factor * rotated.explained_variance())
    np.testing.assert_allclose(found.explained_variance_ratio, rotated.explained_variance_ratio())


@pytest.mark.parametrize("options", [{}, {"feature_weights": "coslat"}, {"standardize": True}])
def test_varimax_is_that_of_xeofs(options):
    sst = field()
    found = bigpca.PCA(5, **options).fit(sst).to_xarray(sst, "varimax")
    weights = np.cos(np.radians(sst.lat)) if "feature_weights" in options else None
    assert_as_xeofs(found, sst, 5, weights, "standardize" in options)


@pytest.mark.parametrize("weighted", [False, True])
def test_norths_errors_and_the_maps_are_those_of_eofs(weighted):
    sst = field()
    roots = np.sqrt(np.cos(np.radians(sst.lat.values)))[:, None]
    solver = pytest.importorskip("eofs.standard").Eof(sst.values, roots if weighted else None)
    found = bigpca.PCA(4, feature_weights="coslat" if weighted else None).fit(sst).to_xarray(sst)
    signs = np.sign((found.scores.values * solver.pcs(npcs=4)).sum(axis=0))[:, None, None]
    np.testing.assert_allclose(found.explained_variance_error, solver.northTest(4))
    np.testing.assert_allclose(found.correlation * signs, solver.eofsAsCorrelation(4), atol=1e-9)
    np.testing.assert_allclose(found.patterns * signs, solver.eofsAsCovariance(4), atol=1e-9)


@pytest.mark.parametrize("k", [1, 3, 6])
@pytest.mark.parametrize("whiten", [False, True])
def test_rotation_keeps_the_reconstruction_beside_constant_and_repeated_features(k, whiten):
    rows = signal(80, 4, rank=3)
    rows = np.column_stack([rows, rows[:, 0], np.full(80, 271.35)])
    pca = bigpca.PCA(k, whiten=whiten).fit(rows)
    found, real = pca.to_xarray(rows, "varimax"), min(k, 4)
    spread = 1 if whiten else found.explained_variance.values[:real] ** 0.5
    standardized = found.scores.values[:, :real] / spread
    back = standardized @ found.patterns.values[:real] + found["mean"].values
    np.testing.assert_allclose(back, pca.inverse_transform(pca.transform(rows)), atol=1e-8)
    np.testing.assert_allclose(np.cov(standardized.T), np.eye(real).squeeze(), atol=1e-9)
    assert found.correlation.isnull().all("component").values.tolist() == [False] * 5 + [True]


@pytest.mark.parametrize("whiten", [False, True])
def test_tables_and_the_bare_model_are_rotated_alike(whiten, out, tmp_path):
    rows = signal(100, 6)
    bigpca.run(rows, out, k=3, whiten=whiten, standardize=True)
    expected = bigpca.open_result(out, "varimax")
    for name in ("rows.parquet", "model.npz"):
        bigpca.export(out, tmp_path / name, rotate="varimax")
    table = pd.read_parquet(tmp_path / "rows.parquet")
    np.testing.assert_allclose(table[["pca0", "pca1", "pca2"]], expected.scores, atol=1e-12)
    with np.load(tmp_path / "model.npz") as model:
        scores = (rows - model["mean"]) @ model["matrix"]
        np.testing.assert_allclose(scores, expected.scores, atol=1e-12)
        np.testing.assert_allclose(model["explained_variance"], expected.explained_variance)


def test_scores_are_turned_back_by_their_labels_unless_they_are_rotated():
    pca = bigpca.PCA(3).fit(field())
    scores = pca.to_xarray(field()).scores
    shuffled = pca.inverse_transform(scores.sel(component=[2, 0, 1]))
    np.testing.assert_allclose(shuffled, pca.inverse_transform(scores.values))
    with pytest.raises(bigpca.InputError, match="varimax rotation"):
        pca.inverse_transform(pca.to_xarray(field(), rotate="varimax").scores)
