"""AnnData through the commands, and back into scanpy's slots."""

import anndata
import dask.array
import dask.dataframe
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from reference import arrays, assert_result, signal, svd
from round_trips import exported, saved

import bigpca
from bigpca import InputError

ROWS = signal(48, 20)
COUNTS = np.random.default_rng(0).poisson(np.exp(signal(80, 20) / 6)).astype("f4")
VARIABLE = np.arange(20) % 3 > 0
LOGGED = np.log1p(1e4 * COUNTS.astype(float) / COUNTS.sum(axis=1, keepdims=True))[:, VARIABLE]
STEPS = {"normalize_total": 1e4, "log1p": True, "columns": "highly_variable"}


def cells(kind):
    obs = pd.DataFrame(index=pd.Index([f"cell{i}" for i in range(80)], dtype=object))
    genes = pd.Index([f"gene{i}" for i in range(20)], dtype=object)
    var = pd.DataFrame({"highly_variable": VARIABLE}, genes)
    return anndata.AnnData(kind(2 * COUNTS**2), obs, var, layers={"counts": kind(COUNTS)})


@pytest.mark.parametrize("form", ["zarr", "h5ad", "memory"])
@pytest.mark.parametrize("kind", [np.array, scipy.sparse.csr_matrix, scipy.sparse.csc_matrix])
def test_raw_counts_to_single_cell_pca(kind, form, tmp_path, out):
    adata, reference = cells(kind), svd(LOGGED)
    bigpca.run(saved(adata, tmp_path / f"a.{form}"), out, k=3, variable="layers/counts", **STEPS)
    np.testing.assert_allclose(arrays(out)["explained_variance"], reference.values[:3], 1e-6)
    assert exported(out).iloc[:, 1].tolist() == adata.obs_names.tolist()

    other = adata[::-2, ::-1].copy()
    other.var["highly_variable"] = False  # the model's genes count, not these
    bigpca.transform(saved(other, tmp_path / f"b.{form}"), tmp_path / "new.zarr", model=out)
    scores = reference.scores(3)[::-2]
    np.testing.assert_allclose(arrays(tmp_path / "new.zarr")["scores"], scores, atol=1e-4)
    bigpca.to_anndata(out, other)
    np.testing.assert_allclose(other.obsm["X_pca"], scores, atol=1e-4)
    np.testing.assert_allclose(
        other.varm["PCs"][::-1][VARIABLE].T, reference.vectors[:3], atol=1e-5
    )
    assert not other.varm["PCs"][::-1][~VARIABLE].any()
    assert set(other.uns["pca"]) == {"variance", "variance_ratio", "params"}


def test_cells_are_matched_by_the_index(out):
    adata = cells(np.array)
    adata.obs["barcode"] = np.arange(80) + 1000
    bigpca.run(adata, out, k=3, index="barcode")
    backwards = bigpca.to_anndata(out, adata[::-1].copy())
    np.testing.assert_array_equal(backwards.obsm["X_pca"], arrays(out)["scores"][::-1])


def test_columns_as_positions_but_not_as_a_mask(out):
    with pytest.raises(bigpca.InputError, match="flatnonzero"):
        bigpca.run(ROWS, out, k=3, columns=VARIABLE)
    bigpca.run(ROWS, out, k=3, columns=np.flatnonzero(VARIABLE))
    assert_result(out, ROWS[:, VARIABLE], 3)


def test_a_dask_array_of_sparse_blocks(out):
    blocks = dask.array.from_array(ROWS, (13, 7)).map_blocks(scipy.sparse.csr_matrix)
    bigpca.run(blocks, out, k=3)
    assert_result(out, ROWS, 3)


def raw_counts():
    counts = np.random.default_rng(0).poisson(0.7, (80, 30)).astype("f4")
    data = anndata.AnnData(scipy.sparse.csr_matrix(counts))
    data.var_names = [f"gene{i}" for i in range(30)]
    return data


def test_genes_are_chosen_by_a_named_mask(out):
    data = raw_counts()
    with pytest.raises(InputError, match="boolean column of var: those are none"):
        bigpca.run(data, out, columns="highly_variable")
    bigpca.run(data, out, k=3, columns=pd.Series(np.arange(30) % 3 == 0, data.var_names))
    assert_result(out, data.X.toarray()[:, ::3], 3)
    with pytest.raises(InputError, match="read_h5ad"):
        bigpca.to_anndata(out, "cells.h5ad")


def test_logging_twice_is_refused(out, model):
    data = raw_counts()
    counts = data.X.toarray()
    data.uns["log1p"], data.layers["counts"] = {"base": None}, data.X
    bigpca.fit(data, model, k=3, log1p=True)  # X still holds counts
    data.X = data.X.log1p()
    with pytest.raises(InputError, match="logarithm twice"):
        bigpca.fit(data, out, k=3, log1p=True)
    with pytest.raises(InputError, match="logarithm twice"):
        bigpca.transform(data, out, model=model)
    bigpca.run(data, out, k=3, log1p=True, variable="layers/counts")
    assert_result(out, np.log1p(counts.astype(float)).astype("f4"), 3)


def test_a_model_normalized_over_its_excluded_columns_still_is():
    data = raw_counts()
    pca = bigpca.PCA(3, normalize_total=10, exclude="gene0").fit(data)
    np.testing.assert_allclose(pca.transform(data.to_df()), pca.transform(data), atol=1e-5)
