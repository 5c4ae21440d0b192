"""Handing a result to scanpy."""

from dataclasses import replace
from typing import Any

import numpy as np

from bigpca.errors import InputError
from bigpca.jobs.job import Job
from bigpca.options import Options
from bigpca.readers.schema import Schema
from bigpca.results.layout import stored_name


def to_anndata(result: Any, adata: Any, **options: Any) -> Any:
    """Fill the slots that `scanpy.pp.neighbors` and scanpy's plots read.

    Parameters
    ----------
    result
        The path or URL of a store that `run` or `transform` wrote.
    adata
        An AnnData, in memory or backed. Its cells and genes are matched by name, so it may hold
        fewer cells than the result, in any order.
    storage_option
        Settings for object storage.

    Returns
    -------
    AnnData
        `adata`, with ``obsm["X_pca"]``, ``varm["PCs"]`` (0 for unused genes) and ``uns["pca"]``.
    """
    if not hasattr(adata, "obsm"):
        raise InputError(
            f"adata is a {type(adata).__name__}, not an AnnData. "
            'Open a file with anndata.read_h5ad(path, backed="r").'
        )
    stored = Job("to_anndata", Options.of(options)).open_result(result)
    fitted, samples = stored.fitted(), stored.samples(with_coordinates=False)
    scores = stored.read("scores").reshape(stored.n_rows, -1)
    if samples.label_dtype is not None:
        index, as_index = fitted.settings["index"], adata.obs_names.__class__
        cells = as_index(stored.read(stored_name(samples.sample_dims[0])))
        wanted = as_index(np.asarray(adata.obs[index])) if index in adata.obs else adata.obs_names
        # An --index may be a cell type or a time, which identifies no cell.
        identifies = index is None or (cells.is_unique and cells.isin(wanted).any())
        if identifies and not cells.equals(wanted):
            places = cells.get_indexer(wanted) if cells.is_unique else np.array([-1])
            if (places < 0).any():
                raise InputError(
                    f"{stored.location} lacks some of these cells, or repeats their names."
                )
            scores = scores[places]
    if len(scores) != adata.n_obs:
        raise InputError(f"{stored.location} has {len(scores)} rows, for {adata.n_obs} cells.")
    model, features = fitted.model, fitted.features
    loadings = np.zeros((adata.n_vars, model.n_components), np.result_type(scores, np.float32))
    genes = Schema.plain(loadings.dtype, adata.n_vars, names=tuple(map(str, adata.var_names)))
    columns = replace(features, input_names="").columns_in(genes, "the AnnData")
    loadings[slice(None) if columns is None else columns] = model.components.T
    adata.obsm["X_pca"], adata.varm["PCs"] = scores.astype(loadings.dtype, copy=False), loadings
    variable = fitted.settings["columns"] == ["highly_variable"]
    adata.uns["pca"] = {
        "variance": model.variance,
        "variance_ratio": model.variance_ratio,
        "params": {
            "zero_center": not fitted.settings["no_center"],
            "use_highly_variable": variable,
            "mask_var": "highly_variable" if variable else None,
        },
    }
    return adata
