"""--min-nonzero, the median total, --top-variable, --clip and a batch, beside scanpy."""

import numpy as np
import pytest
import xarray as xr
from cell_samples import JOB, assert_as_scanpy, by_scanpy, counts
from scipy import sparse

import bigpca


@pytest.fixture
def file(tmp_path):
    counts().write_h5ad(tmp_path / "cells.h5ad")
    return tmp_path / "cells.h5ad"


@pytest.mark.parametrize(
    ("total", "solver", "passes"),
    [(1e4, "scatter", 3), ("median", "scatter", 4), (1e4, "gram", None), (1e4, "krylov", None)],
)
def test_the_job_is_scanpys(file, out, total, solver, passes):
    options = {**JOB, "normalize_total": total, "n_components": 5, "solver": solver}
    summary = bigpca.run(file, out, **options)
    expected = by_scanpy(counts(), total)
    assert_as_scanpy(out, expected)
    assert summary["skipped_rows"] == 500 - expected.n_obs > 0
    if passes:
        assert summary["passes"] == bigpca.plan(file, **options)["passes"] == passes


@pytest.mark.parametrize("label", ["batch", "depth"])
def test_a_label_is_regressed_out_in_the_same_pass(file, out, tmp_path, label):
    summary = bigpca.run(file, out, n_components=5, normalize_total=1e4, remove=label, **JOB)
    assert summary["passes"] == 3
    assert_as_scanpy(out, by_scanpy(counts(), 1e4, label))
    pca = bigpca.PCA(5, normalize_total=1e4, remove=label, **JOB).fit(counts())
    np.testing.assert_allclose(pca.transform(counts()), xr.open_zarr(out).scores, atol=1e-4)
    bigpca.reconstruct(out, tmp_path / "back.zarr")


def test_new_cells_get_the_stored_steps(file, out, tmp_path):
    bigpca.run(file, out, n_components=5, normalize_total="median", **JOB)
    some = counts()[100:140, ::-1].copy()  # whose own median, genes and scale would be others
    bigpca.transform(some, tmp_path / "some.zarr", model=out)
    expected = xr.open_zarr(out).scores[100:140]
    np.testing.assert_allclose(xr.open_zarr(tmp_path / "some.zarr").scores, expected, atol=1e-5)
    np.testing.assert_allclose(bigpca.load(out).transform(some), expected, atol=1e-5)


@pytest.mark.parametrize("no_center", [False, True])
def test_clipping_sparse_rows_moves_their_zeros_too(no_center):
    rows = np.random.default_rng(0).gamma(2, size=(200, 6))
    rows[:, 0] += 50
    rows[:3, 0] = rows[rows < 1] = 0
    options = {"standardize": True, "clip": 2, "no_center": no_center}
    scaled = (rows - (0 if no_center else rows.mean(axis=0))) / rows.std(axis=0, ddof=1)
    clipped = scaled.clip(None if no_center else -2, 2)
    clipped -= 0 if no_center else clipped.mean(axis=0)
    expected = np.linalg.svd(clipped, compute_uv=False)[:3] ** 2 / 199
    for data in (rows, sparse.csr_array(rows)):
        variances = bigpca.PCA(3, **options).fit(data).explained_variance_
        np.testing.assert_allclose(variances, expected, rtol=1e-9)


def test_weights_count_as_repeated_cells():
    rows, weights = counts().X, np.arange(500) % 3
    options = {**JOB, "normalize_total": "median"}
    weighted = bigpca.PCA(4, **options).fit(rows, sample_weight=weights)
    repeated = bigpca.PCA(4, **options).fit(rows[np.repeat(np.arange(500), weights)])
    np.testing.assert_allclose(weighted.components_, repeated.components_, atol=1e-6)


def test_an_update_keeps_the_first_choices_until_a_refit(tmp_path, out):
    options = {**JOB, "normalize_total": "median", "n_components": 4}
    counts().write_h5ad(tmp_path / "a.h5ad")
    bigpca.update(tmp_path / "*.h5ad", out, **options)
    first = xr.open_zarr(out).load()
    counts(seed=1).write_h5ad(tmp_path / "b.h5ad")
    summary = bigpca.update(tmp_path / "*.h5ad", out)
    assert any("--refit" in remark or "refit=" in remark for remark in summary["remarks"])
    xr.testing.assert_equal(xr.open_zarr(out).scale, first.scale)
    assert summary["n_samples"] == first.n_samples + summary["rows_added"]

    refitted = bigpca.update(tmp_path / "*.h5ad", out, refit=True)
    fresh = bigpca.fit(tmp_path / "*.h5ad", tmp_path / "fresh.zarr", **options)
    np.testing.assert_allclose(refitted["explained_variance"], fresh["explained_variance"], 1e-6)


def test_what_cannot_work_is_refused(tmp_path):
    for seed in (0, 1):
        rows = counts(seed=seed).X
        bigpca.fit(rows, tmp_path / f"{seed}.zarr", k=2, standardize=True, clip=3)
    with pytest.raises(bigpca.InputError, match="each learned their own values"):
        bigpca.merge([tmp_path / "0.zarr", tmp_path / "1.zarr"], tmp_path / "both.zarr")
    with pytest.raises(bigpca.InputError, match="first batch alone"):
        bigpca.PCA(2, log1p=True, top_variable=9).partial_fit(rows)
    with pytest.raises(bigpca.InputError, match="Add standardize"):
        bigpca.PCA(2, clip=3).fit(rows)
    with pytest.raises(bigpca.InputError, match="Add log1p"):
        bigpca.PCA(2, top_variable=9).fit(rows * 1000)
    with pytest.raises(bigpca.InputError, match="min_nonzero"):
        bigpca.PCA(2, min_nonzero=1000).fit(rows)
    with pytest.raises(bigpca.InputError, match="no obs column 'donor'"):
        bigpca.PCA(2, remove="donor").fit(counts())


def test_gaps_in_genes_that_are_not_chosen_only_keep_a_row_from_the_choice():
    random = np.random.default_rng(0)
    values = random.poisson(random.gamma(1, 5, (200, 30))).astype(float)
    values[:, :2] = 3
    values[:50, 0] = np.nan
    rows = xr.DataArray(values, dims=("cell", "gene"), coords={"gene": np.arange(30)})
    rows.coords["batch"] = "cell", np.repeat(["x", "y", "z", "z"], 50)
    steps = {"log1p": True, "remove": "batch", "standardize": True, "clip": 2}
    found = bigpca.PCA(2, top_variable=10, missing="drop-rows", **steps).fit(rows)
    chosen = bigpca.PCA(2, top_variable=10, log1p=True).fit(rows[50:]).to_xarray().gene
    expected = bigpca.PCA(2, **steps).fit(rows.sel(gene=chosen))
    assert found.n_samples_ == 200
    np.testing.assert_allclose(found.explained_variance_, expected.explained_variance_, 1e-9)
