"""Several h5ad files, whose barcodes repeat."""

import anndata
import numpy as np
import pytest
from reference import signal, svd

import bigpca
from bigpca import InputError

pytestmark = pytest.mark.filterwarnings("ignore:Observation names are not unique")


def sample(path, seed, barcodes, n_variable=6):
    cells = anndata.AnnData(signal(20, 8, seed=seed))
    cells.obs_names, cells.var_names = barcodes, list("abcdefgh")
    cells.var["highly_variable"] = np.arange(8) < n_variable
    path.parent.mkdir(exist_ok=True)
    cells.write_h5ad(path)
    return cells


def barcodes(start):
    return [f"AC{number}G-1" for number in range(start, start + 20)]


def assert_own_scores(out, cells, fitted_rows):
    reference = svd(fitted_rows)
    expected = (np.asarray(cells.X) - reference.mean) @ reference.vectors[:2].T
    np.testing.assert_allclose(bigpca.to_anndata(out, cells).obsm["X_pca"], expected, atol=1e-9)


def test_flags_that_differ(tmp_path, out):
    sample(tmp_path / "in/a.h5ad", 0, barcodes(0))
    sample(tmp_path / "in/b.h5ad", 1, barcodes(20), n_variable=4)
    with pytest.raises(InputError, match=r"b\.h5ad and .*a\.h5ad differ in 'highly_variable'"):
        bigpca.run(tmp_path / "in", out, k=2, columns="highly_variable")
    assert bigpca.run(tmp_path / "in", out, k=2)["n_features"] == 8


def test_some_shared_barcodes(tmp_path, out):
    a = sample(tmp_path / "in/a.h5ad", 0, barcodes(0))
    b = sample(tmp_path / "in/b.h5ad", 1, barcodes(17))
    bigpca.run(tmp_path / "in", out, k=2)
    joined = [anndata.concat([b, a]), anndata.concat([a, b], index_unique="-")]
    for cells in (a, b, b[::-2].copy(), *joined):
        assert_own_scores(out, cells, np.vstack([a.X, b.X]))


def test_the_same_barcodes(tmp_path, out):
    a = sample(tmp_path / "in/a.h5ad", 0, barcodes(0))
    b = sample(tmp_path / "in/b.h5ad", 1, barcodes(0))
    bigpca.run(tmp_path / "in", out, k=2)
    for cells in (b, anndata.concat([a, b]), anndata.concat([b, a], index_unique="-")):
        with pytest.raises(InputError, match="Name each cell's file"):
            bigpca.to_anndata(out, cells)
    named = anndata.concat({"b": b, "a": a}, label="sample", index_unique="-")
    backed = anndata.read_h5ad(tmp_path / "in/b.h5ad", backed="r")
    for cells in (named, backed):
        assert_own_scores(out, cells, np.vstack([a.X, b.X]))
    backed.file.close()
