"""`--nodata`, and the units of what row steps give."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import xarray as xr
from reference import arrays, assert_exact, signal, summary_of, svd

import bigpca

ROWS = signal(200, 6)


def test_an_image_border_is_left_out(tmp_path, out):
    image = np.full((14, 24, 6), -9999, np.int16)
    pixels = (100 * ROWS).astype(np.int16)
    image[2:-2, 2:-2] = pixels.reshape(10, 20, 6)
    np.save(tmp_path / "image.npy", image)
    axes = ("--sample-dims", 0, "--sample-dims", 1)
    summary = summary_of("run", tmp_path / "image.npy", out, "-k", 2, *axes, "--nodata", -9999)
    found = arrays(out)
    assert summary["n_samples"] == 200
    assert_exact(found["explained_variance"], found["components"], svd(pixels), 1e-6)
    assert np.isnan(found["scores"][0]).all() and np.isfinite(found["scores"][2:-2, 2:-2]).all()


@pytest.mark.parametrize("solver", ["scatter", "gram", "krylov"])
@pytest.mark.parametrize("container", [np.asarray, scipy.sparse.csr_array, pd.DataFrame])
def test_genotypes_of_minus_one_are_missing(container, solver):
    genotypes = np.random.default_rng(0).integers(-1, 3, (80, 30), np.int8)
    gaps = np.where(genotypes < 0, np.nan, genotypes)
    filled = np.where(genotypes < 0, np.nanmean(gaps, axis=0), genotypes)
    pca = bigpca.PCA(3, nodata=-1, missing="mean", solver=solver).fit(container(genotypes))
    assert_exact(pca.explained_variance_, pca.components_, svd(filled), 1e-6)
    scores = pca.transform(container(genotypes))
    np.testing.assert_allclose(scores, svd(filled).scores(3), atol=1e-4)
    assert genotypes.min() == -1


@pytest.mark.parametrize("mark", [-999.9, -3.4028235e38, 1e20])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_mark_is_found_after_rounding_to_float32(mark, dtype):
    rows = ROWS.astype("f4")
    rows[:5] = mark
    assert bigpca.PCA(2, nodata=[mark, np.nan]).fit(rows.astype(dtype)).n_samples_ == 195


def test_a_model_replays_its_marks_unless_others_are_given(store, model, out):
    rows = ROWS.copy()
    rows[:5] = -1
    bigpca.fit(store(rows), model, k=2, nodata=-1)
    assert bigpca.transform(rows, out, model=model)["skipped_rows"] == 5
    rows[:7] = -2
    assert bigpca.transform(rows, out, model=model, nodata=-2, overwrite=True)["skipped_rows"] == 7
    assert np.isnan(bigpca.load(model, nodata=-2).transform(rows)).any(axis=1).sum() == 7
    with pytest.raises(bigpca.InputError, match="nodata` conflicts with the model"):
        bigpca.update(store(rows), model, nodata=-2)


def test_the_zeros_of_a_sparse_matrix_cannot_be_missing():
    with pytest.raises(bigpca.InputError, match="sparse matrix leaves out"):
        bigpca.PCA(2, nodata=0).fit(scipy.sparse.csr_array(ROWS))


@pytest.mark.parametrize(
    ("steps", "units"),
    [
        ({}, "counts"),
        ({"log1p": True}, "log1p(counts)"),
        ({"log1p": True, "normalize_total": 100}, "log1p(parts per 100 of the row's total)"),
        ({"normalize_l2": True}, "share of the row's norm"),
    ],
)
def test_reconstructions_say_which_row_steps_stay_applied(steps, units, model, out):
    counts = xr.DataArray(abs(ROWS), dims=("time", "band"), attrs={"units": "counts"})
    bigpca.run(counts, model, k=6, **steps)
    bigpca.reconstruct(model, out)
    result = xr.open_zarr(out)
    assert result.reconstruction.units == result["mean"].units == units
    if steps == {"log1p": True}:
        np.testing.assert_allclose(result.reconstruction, np.log1p(counts), atol=1e-12)
