"""to_anndata: handing a result to scanpy."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from bigpca.errors import InputError
from bigpca.options import Options
from bigpca.pca.fitted import FittedModel
from bigpca.pca.inputs import names_of_input
from bigpca.readers.anndata.annotations import file_names
from bigpca.readers.decisions.labels import LACKING, made_unique
from bigpca.readers.sample_coordinates import FILE_COORDINATE
from bigpca.readers.schema import Schema
from bigpca.readers.text import some_of
from bigpca.results.format import stored_name
from bigpca.results.result import Result, open_store
from bigpca.results.scanpy_slots import gene_slots, has_scores, pca_slot
from bigpca.types import PathLike

if TYPE_CHECKING:
    from anndata import AnnData


def to_anndata(path: PathLike, adata: "AnnData", options: Options) -> "AnnData":
    if not hasattr(adata, "obsm"):
        raise InputError(
            f"adata is a {type(adata).__name__}, not an AnnData. "
            'Open a file with anndata.read_h5ad(path, backed="r").'
        )
    import pandas

    stored = open_store(path, options)
    fitted, samples = stored.fitted(), stored.samples()
    rows = _rows_of_cells(stored, samples, fitted.options.index, adata)
    scores = stored.read("scores").reshape(stored.n_rows, -1)[rows]
    dtype = np.result_type(scores, np.float32)
    may_lack = bool(stored.attrs["summary"].get("absent_features"))
    places = _places_of_genes(fitted, tuple(map(str, adata.var_names)), may_lack)
    loadings, flags = gene_slots(fitted, places, adata.n_vars, dtype)

    adata.obsm["X_pca"], adata.varm["PCs"] = scores.astype(dtype, copy=False), loadings
    adata.uns["pca"] = pca_slot(fitted)
    for name, column in flags.items():
        if fitted.options.top_variable or name not in adata.var:
            adata.var[name] = column
    files = samples.coords.get(FILE_COORDINATE)
    if files and (names := file_names(files.attrs)) and FILE_COORDINATE not in adata.obs:
        adata.obs[FILE_COORDINATE] = pandas.Categorical.from_codes(files.values[rows], names)
    is_filtered = fitted.options.min_nonzero or fitted.options.select
    return _only_cells(adata, has_scores(scores)) if is_filtered else adata


def _rows_of_cells(
    stored: Result, samples: Schema, index: str | None, adata: "AnnData"
) -> np.ndarray | slice:
    """The row (cells,) of each cell, by name where the result's rows have names."""
    from bigpca.readers.anndata.cells import StoredCells  # which loads pandas

    if samples.label_dtype is not None:
        names = stored.read(stored_name(samples.sample_dims[0]))
        cells = StoredCells(names, samples.coords.get(FILE_COORDINATE), stored.location)
        if (rows := cells.rows_of(adata, index)) is not None:
            return rows
    if stored.n_rows != adata.n_obs:
        raise InputError(f"{stored.location} has {stored.n_rows} rows, for {adata.n_obs} cells.")
    return slice(None)


def _places_of_genes(fitted: FittedModel, genes: tuple[str, ...], may_lack: bool) -> np.ndarray:
    """Where the AnnData has each active feature. Either may have had its names made unique."""
    features, names = fitted.features, names_of_input(fitted)
    if names is None:
        # The loadings need only the model's own genes, whatever rows were normalized over.
        schema = Schema.plain(float, len(genes), names=genes)
        columns = replace(features, input_names="").columns_in(schema, "the AnnData")
        return np.arange(len(genes)) if columns is None else columns
    columns = features.own_columns()
    wanted = np.array(made_unique(names), object)[slice(None) if columns is None else columns]
    held = {name: place for place, name in enumerate(made_unique(genes))}
    lacking = [name for name in wanted if name not in held]
    if lacking and (not may_lack or len(lacking) == len(wanted)):
        raise InputError(
            f"the AnnData does not have the model's features: it lacks {some_of(lacking)}."
        )
    return np.array([held.get(name, LACKING) for name in wanted], np.intp)


def _only_cells(adata: "AnnData", kept: np.ndarray) -> "AnnData":
    """NaN scores would stop scanpy. A backed matrix can be neither cut nor copied, so it stays."""
    import anndata

    if kept.all():
        return adata
    if not adata.isbacked:
        return adata[kept].copy()
    names = ("obsm", "varm", "obsp", "varp", "uns")
    slots: dict = {name: dict(getattr(adata, name)) for name in names}
    return anndata.AnnData(obs=adata.obs, var=adata.var, **slots)[kept].copy()
