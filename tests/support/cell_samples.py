"""Made-up counts, Cell Ranger's files of them, and scanpy's way to their PCA."""

import gzip
import warnings

import anndata
import h5py
import numpy as np
import pandas as pd
import xarray as xr
from scipy import sparse

JOB = {"min_nonzero": 40, "log1p": True, "top_variable": 60, "standardize": True, "clip": 4}


def counts(n=500, d=300, seed=0):
    """Three kinds of cell in three batches, with some empty droplets and unseen genes."""
    rng = np.random.default_rng(seed)
    fixed = np.random.default_rng(9)
    base, kinds, batches = (fixed.normal(size=(m, d)) for m in (1, 3, 3))
    batch = rng.integers(3, size=n)
    rates = np.exp(1.3 * base - 1 + 0.8 * kinds[rng.integers(3, size=n)] + 0.3 * batches[batch])
    rates[::17] /= 20
    rates[:, :3] = 0
    obs = pd.DataFrame({"batch": pd.Categorical(batch), "depth": rng.normal(size=n)})
    obs.index = [f"cell{seed}-{i}" for i in range(n)]
    var = pd.DataFrame(index=[f"gene{i}" for i in range(d)])
    return anndata.AnnData(sparse.csr_matrix(rng.poisson(rates).astype("float32")), obs, var)


def by_scanpy(cells, total, regress=None):
    with warnings.catch_warnings(action="ignore"):
        import scanpy as sc

        cells = cells.copy()
        cells.X = cells.X.astype(float)
        sc.pp.filter_cells(cells, min_genes=JOB["min_nonzero"])
        sc.pp.normalize_total(cells, target_sum=None if total == "median" else total)
        sc.pp.log1p(cells)
        sc.pp.highly_variable_genes(cells, flavor="seurat", n_top_genes=60, subset=True)
        if regress:
            sc.pp.regress_out(cells, regress)
        sc.pp.scale(cells, max_value=JOB["clip"])
        sc.pp.pca(cells, n_comps=5, svd_solver="arpack", dtype="float64")
    return cells


def assert_as_scanpy(out, expected):
    result = xr.open_zarr(out)
    assert list(result.feature.values) == list(expected.var_names)
    variances = expected.uns["pca"]["variance"]
    np.testing.assert_allclose(result.explained_variance, variances, rtol=1e-6)
    scores = result.scores.dropna("sample")
    assert list(scores["sample"].values) == list(expected.obs_names)
    np.testing.assert_allclose(np.abs(scores), np.abs(expected.obsm["X_pca"]), atol=2e-3)


def write_cells(cells, path):
    path.parent.mkdir(exist_ok=True)
    with anndata.settings.override(allow_write_nullable_strings=True):
        cells.write_h5ad(path)
    return path


def write_10x_h5(path, rows, names, types=None, genome="GRCh38"):
    """Version 3 with `types`, and else version 2. As in real files, a cell's genes descend."""
    backwards = sparse.csr_array(rows[:, ::-1])
    ids = [f"ENSG{i}" for i in range(len(names))]
    texts = {"genes": ids, "gene_names": names}
    if types:
        texts = {"id": ids, "name": names, "feature_type": types, "genome": [genome] * len(ids)}
        texts = {f"features/{key}": values for key, values in texts.items()}
    with h5py.File(path, "a") as file:
        group = file.create_group("matrix" if types else genome)
        group.create_dataset("data", data=backwards.data.astype("i4"), compression="gzip")
        group["indices"] = len(names) - 1 - backwards.indices.astype("i8")
        group["indptr"], group["shape"] = backwards.indptr.astype("i8"), rows.shape[::-1]
        for key, values in {**texts, "barcodes": barcodes(len(rows))}.items():
            group[key] = np.array(values, "S")
    return path


def barcodes(n):
    return [f"AC{i}-1" for i in range(n)]


def write_mtx(folder, rows, names, types=None, prefix="", by_gene=False):
    """Version 3, which is compressed, with `types`; and else version 2."""
    cells, genes = np.nonzero(rows.T)[::-1] if by_gene else np.nonzero(rows)
    head = ["%%MatrixMarket matrix coordinate integer general", "%metadata_json: {}"]
    head.append(f"{len(names)} {len(rows)} {len(cells)}")
    entries = [f"{g + 1} {c + 1} {int(rows[c, g])}" for c, g in zip(cells, genes, strict=True)]
    columns = [[f"ENSG{i}" for i in range(len(names))], names, *([types] if types else [])]
    files = {
        "matrix.mtx": head + entries,
        "barcodes.tsv": barcodes(len(rows)),
        "features.tsv" if types else "genes.tsv": map("\t".join, zip(*columns, strict=True)),
    }
    folder.mkdir(parents=True, exist_ok=True)
    for name, lines in files.items():
        text = "".join(f"{line}\n" for line in lines).encode()
        path = folder / f"{prefix}{name}{'.gz' if types else ''}"
        path.write_bytes(gzip.compress(text, 1) if types else text)
    return folder
