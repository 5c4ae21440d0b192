"""to_anndata: handing a result to scanpy."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from bigpca.errors import InputError
from bigpca.options import Options
from bigpca.readers.sample_coordinates import FILE_COORDINATE
from bigpca.readers.schema import Schema
from bigpca.results.format import stored_name
from bigpca.results.result import Result, open_result
from bigpca.types import PathLike

if TYPE_CHECKING:
    from anndata import AnnData


def to_anndata(path: PathLike, adata: "AnnData", options: Options) -> "AnnData":
    if not hasattr(adata, "obsm"):
        raise InputError(
            f"adata is a {type(adata).__name__}, not an AnnData. "
            'Open a file with anndata.read_h5ad(path, backed="r").'
        )
    stored = open_result(path, options)
    fitted = stored.fitted()
    scores = _scores_of_cells(stored, fitted.options.index, adata)
    model, dtype = fitted.model, np.result_type(scores, np.float32)
    genes = Schema.plain(dtype, adata.n_vars, names=tuple(map(str, adata.var_names)))
    # The loadings need only the model's own genes, whatever rows were normalized over.
    columns = replace(fitted.features, input_names="").columns_in(genes, "the AnnData")
    loadings = np.zeros((adata.n_vars, model.n_components), dtype)
    loadings[slice(None) if columns is None else columns] = model.components.T
    uses_highly_variable = fitted.options.columns == ("highly_variable",)
    adata.obsm["X_pca"], adata.varm["PCs"] = scores.astype(dtype, copy=False), loadings
    adata.uns["pca"] = {
        "variance": model.variance,
        "variance_ratio": model.variance_ratio,
        "params": {
            "zero_center": not fitted.options.no_center,
            "use_highly_variable": uses_highly_variable,
            "mask_var": "highly_variable" if uses_highly_variable else None,
        },
    }
    return adata


def _scores_of_cells(stored: Result, index: str | None, adata: "AnnData") -> np.ndarray:
    """The scores (cells, k), matched by name where the result's rows have names."""
    from bigpca.readers.anndata.cells import StoredCells  # which loads pandas

    samples = stored.samples()
    scores = stored.read("scores").reshape(stored.n_rows, -1)
    if samples.label_dtype is not None:
        names = stored.read(stored_name(samples.sample_dims[0]))
        cells = StoredCells(names, samples.coords.get(FILE_COORDINATE), stored.location)
        rows = cells.rows_of(adata, index)
        scores = scores if rows is None else scores[rows]
    if len(scores) != adata.n_obs:
        raise InputError(f"{stored.location} has {len(scores)} rows, for {adata.n_obs} cells.")
    return scores
