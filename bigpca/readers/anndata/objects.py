"""AnnData objects: in memory, backed by a file, or holding dask arrays."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import dask.array
import numpy as np
import zarr

from bigpca.errors import InputError, require
from bigpca.filesystem import Location, locate
from bigpca.readers.anndata.annotated import AnnotatedSource, Annotations
from bigpca.readers.anndata.files import annotate, choose, chosen_matrix, stored_matrix
from bigpca.readers.arrays.cursor import read_range
from bigpca.readers.arrays.deferred import DeferredSource, dask_sources
from bigpca.readers.arrays.grids import Grid, SlicedGrid
from bigpca.readers.arrays.matrices import matrix_source
from bigpca.readers.cf.coordinates import as_text
from bigpca.readers.source import Selection, Source


def _location_of(node: Any) -> Location | None:
    if not isinstance(node, zarr.Array | zarr.Group):
        return locate(node.file.filename)
    return locate(node.store.root) if isinstance(node.store, zarr.storage.LocalStore) else None


def _matrices(matrix: Any, name: str) -> Sequence[Source]:
    anndata, h5py = require("anndata", "sparse"), require("h5py", "sparse")
    if isinstance(matrix, dask.array.Array):
        return dask_sources(matrix, Selection())
    if isinstance(matrix, anndata.abc.CSRDataset | anndata.abc.CSCDataset):
        matrix = matrix.group
    if isinstance(matrix, h5py.HLObject | zarr.Array | zarr.Group):
        return [stored_matrix(_location_of(matrix), matrix, name)]
    return [matrix_source(matrix)]


def _loaded(table: Any) -> Any:
    return table.to_memory() if hasattr(table, "to_memory") else table


def _object_column(adata: Any, name: str | None, option: str) -> Grid:
    if name is None:
        return SlicedGrid(as_text(np.asarray(adata.obs_names)))
    choose(name, list(adata.obs.columns), option, "the input")
    column = _loaded(adata.obs[[name]])[name]
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf":
        return SlicedGrid(column.to_numpy())
    if getattr(column.dtype, "categories", column).dtype.kind in "biuf":
        return SlicedGrid(column.astype("Float64").to_numpy(np.float64, na_value=np.nan))
    return SlicedGrid(np.where(column.isna(), "", as_text(column.to_numpy(object))))


def _bind(reader: Callable[[Any], Source], annotations: Annotations, block: Any) -> Source:
    return AnnotatedSource(reader(block), annotations)


def _band(column: Grid, start: int, stop: int) -> Grid:
    return SlicedGrid(read_range(column, start, stop))


def _deferred(blocks: Sequence[Any], notes: Annotations) -> Iterator[Source]:
    """Each block of a dask matrix takes its own rows' annotations along."""
    edges = itertools.pairwise(itertools.accumulate((b.n_rows for b in blocks), initial=0))
    for block, edge in zip(blocks, edges, strict=True):
        labels, weights = _band(notes.labels, *edge), notes.weights and _band(notes.weights, *edge)
        reader = partial(_bind, block.reader, Annotations(notes.schema, labels, weights))
        yield DeferredSource(block.deferred, reader, notes.schema, block.n_rows)


def anndata_sources(adata: Any, selection: Selection) -> Sequence[Source]:
    if not isinstance(adata, require("anndata", "sparse").AnnData):
        raise InputError(f"the input is a {type(adata).__name__}. Pass the AnnData that holds it.")
    has_x = "X" in adata.file if adata.isbacked else adata.X is not None
    held = ["X"] * has_x + ["raw/X"] * (adata.raw is not None)
    held += [f"{g}/{key}" for g in ("layers", "obsm") for key in getattr(adata, g) if key]
    name = chosen_matrix(selection, held, "the input")
    group, _, key = name.partition("/")
    owner = adata.raw if group == "raw" else adata
    matrices = _matrices(owner.X if group in ("X", "raw") else getattr(adata, group)[key], name)
    var = None if group == "obsm" else _loaded(owner.var)
    obs, is_logged = partial(_object_column, adata), name == "X" and "log1p" in adata.uns
    notes = annotate(matrices, var, obs, selection, "the input", is_logged)
    if isinstance(matrices[0], DeferredSource):
        return list(_deferred(matrices, notes))
    return [AnnotatedSource(matrices[0], notes)]
